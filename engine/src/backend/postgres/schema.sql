-- What Trefoil keeps in its schema. Times are microseconds since 1970 by this server's clock.
-- On YugabyteDB the commented ASC is made real, which asks for range order in place of a hash.

-- The keys and values of a database file, as they are now, and the commit that wrote each.
CREATE TABLE keys (
    key bytea,
    value bytea NOT NULL,
    stamp bigint NOT NULL DEFAULT 0,
    lane integer NOT NULL DEFAULT 1,
    PRIMARY KEY (key /*ASC*/)
);

-- What each recent commit replaced or deleted, and the commit that had written that. An entry without a `before`
-- is of a key that was absent, or was only locked. A bulk commit leaves out its new keys.
CREATE TABLE history (
    key bytea,
    stamp bigint,
    lane integer NOT NULL,
    before bytea,
    before_stamp bigint,
    before_lane integer,
    PRIMARY KEY (key /*ASC*/, stamp /*ASC*/)
);
-- The `+ 0` leaves each statement one index to choose. Vacuum often finds this table empty, and the
-- planner then sees no harm in reading the whole of the wrong one.
CREATE INDEX history_by_age ON history (lane /*ASC*/, (stamp + 0) /*ASC*/);

-- The stamp of each lane's last commit, of its last that changed the catalog, and one that only snapshots
-- with its last bulk commit have reached.
CREATE TABLE lanes (lane integer PRIMARY KEY, stamp bigint NOT NULL, catalog bigint NOT NULL, bulk bigint NOT NULL DEFAULT 0);
INSERT INTO lanes SELECT lane, 0, 0 FROM generate_series(1, 16) AS lane;

-- The oldest snapshot that history still serves. A snapshot's rank is the sum of its stamps.
CREATE TABLE trimmed (through bigint[] NOT NULL, rank bigint NOT NULL);
INSERT INTO trimmed VALUES (array_fill(0, ARRAY[16]), 0);

-- Each process that has the database open, its oldest snapshot, and how strong its claim to the lease is.
CREATE TABLE servers (
    id bytea PRIMARY KEY,
    lane integer NOT NULL,
    seen bigint NOT NULL,
    oldest bigint[] NOT NULL,
    rank bigint NOT NULL,
    claim integer NOT NULL
);

-- Who runs the background jobs. The number changes with every new holder.
CREATE TABLE lease (holder bytea, number bigint NOT NULL);
INSERT INTO lease VALUES (NULL, 0);

-- When other servers want the holder to run a job.
CREATE TABLE alarms (job text NOT NULL, due bigint NOT NULL);

-- Keys set aside for a statement that keeps losing. One that begins with ff stands for those with a prefix.
CREATE TABLE turns (key bytea PRIMARY KEY, server bytea NOT NULL, ticket bigint NOT NULL, until bigint NOT NULL);

-- Where a publication covers a table without a primary key, its rows cannot otherwise be changed.
ALTER TABLE trimmed REPLICA IDENTITY FULL;
ALTER TABLE lease REPLICA IDENTITY FULL;
ALTER TABLE alarms REPLICA IDENTITY FULL;
