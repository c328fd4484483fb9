-- What Trefoil keeps in its schema. Times are microseconds since 1970 by this server's clock.
-- Arrays of several snapshots are flat: the 16 lanes of the first, then those of the second.
-- On YugabyteDB the commented ASC is made real, which asks for range order in place of a hash.

-- The keys and values of a database file, as they are now.
CREATE TABLE keys (key bytea, value bytea NOT NULL, PRIMARY KEY (key /*ASC*/));

-- What each recent commit replaced. `before` is null where the key was absent, or was only locked.
CREATE TABLE history (
    key bytea,
    stamp bigint,
    lane integer NOT NULL,
    is_lock boolean NOT NULL,
    before bytea,
    PRIMARY KEY (key /*ASC*/, stamp /*ASC*/)
);
-- The `+ 0` leaves each statement one index to choose. Vacuum often finds this table empty, and the
-- planner then sees no harm in reading the whole of the wrong one.
CREATE INDEX history_by_age ON history (lane /*ASC*/, (stamp + 0) /*ASC*/);

-- The stamp of each lane's last commit, and of its last that changed the catalog.
CREATE TABLE lanes (lane integer PRIMARY KEY, stamp bigint NOT NULL, catalog bigint NOT NULL);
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

-- Keys set aside for a statement that keeps losing. The empty key stands for all of them, and one that
-- begins with ff for those with a prefix.
CREATE TABLE turns (key bytea PRIMARY KEY, server bytea NOT NULL, ticket bigint NOT NULL, until bigint NOT NULL);

-- Where a publication covers a table without a primary key, its rows cannot otherwise be changed.
ALTER TABLE trimmed REPLICA IDENTITY FULL;
ALTER TABLE lease REPLICA IDENTITY FULL;
ALTER TABLE alarms REPLICA IDENTITY FULL;

CREATE FUNCTION micros() RETURNS bigint LANGUAGE sql AS $$
    SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint
$$;

-- Validates and applies a group of commits that do not conflict with each other. Each is a `member`,
-- numbered from 1. Its outcome is 0 if done, 1 for a conflict, 2 if it must wait, 3 if its lease is over.
CREATE FUNCTION commit_group(
    me bytea, my_lane integer, lock_ids bigint[], locks_shared boolean[],
    snapshots bigint[], ranks bigint[], leases bigint[], changes_catalog boolean,
    guard_members integer[], guarded bytea[],
    range_members integer[], range_starts bytea[], range_ends bytea[],
    members integer[], changed bytea[], tails bytea[], new_values bytea[], are_locks boolean[]
) RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    outcomes integer[];
    losers integer[];
    set_aside bytea[];
    oldest_rank bigint;
    current_lease bigint;
    base bigint;
BEGIN
    PERFORM CASE WHEN shared THEN pg_advisory_xact_lock_shared(id) ELSE pg_advisory_xact_lock(id) END
    FROM unnest(lock_ids, locks_shared) AS wanted (id, shared);

    -- Each statement from here on sees what the last holders of those locks committed. Setting a plan
    -- up costs more than running it, so what is seldom needed has a statement of its own.
    IF cardinality(range_members) > 0 THEN
        losers := ARRAY(
            SELECT r.member FROM unnest(range_members, range_starts, range_ends) AS r (member, low, high)
            WHERE (SELECT true FROM history h WHERE h.key >= r.low AND h.key < r.high
                   AND h.stamp > snapshots[(r.member - 1) * 16 + h.lane] LIMIT 1)
        );
    END IF;
    SELECT
        losers || ARRAY(
            SELECT c.member FROM unnest(members || guard_members, changed || guarded) AS c (member, key)
            WHERE (SELECT h.stamp > snapshots[(c.member - 1) * 16 + h.lane] FROM history h
                   WHERE h.key = c.key ORDER BY h.stamp DESC LIMIT 1)
        ),
        ARRAY(SELECT key FROM turns WHERE server <> me AND until > micros()),
        rank
    INTO losers, set_aside, oldest_rank FROM trimmed;
    IF cardinality(set_aside) > 0 THEN
        losers := losers || ARRAY(
            SELECT c.member FROM unnest(members, changed) AS c (member, key) WHERE c.key = ANY (set_aside)
        );
    END IF;
    FOR m IN 1..cardinality(ranks) LOOP
        IF leases[m] IS NOT NULL THEN
            current_lease := (SELECT number FROM lease);
        END IF;
        outcomes[m] := CASE
            WHEN leases[m] <> current_lease THEN 3
            WHEN ranks[m] < oldest_rank OR m = ANY (losers) THEN 1
            WHEN ''::bytea = ANY (set_aside) THEN 2
            ELSE 0
        END;
    END LOOP;
    IF 0 <> ALL (outcomes) THEN
        RETURN outcomes;
    END IF;

    -- Later than every commit so far. The floor of 2^48 gives each stamp seven bytes in a key.
    UPDATE lanes SET
        stamp = greatest(stamp, (SELECT max(stamp) FROM lanes), micros(), 281474976710656) + cardinality(ranks),
        catalog = CASE WHEN changes_catalog THEN greatest(catalog + 1, micros()) ELSE catalog END
    WHERE lane = my_lane RETURNING stamp - cardinality(ranks) INTO base;

    -- A queue entry comes as the two ends of its key, and its commit's stamp goes between them.
    IF tails IS NOT NULL THEN
        changed := ARRAY(
            SELECT c.key || coalesce('\x47'::bytea || substring(int8send(base + c.member) FROM 2) || c.tail, '')
            FROM unnest(members, changed, tails) WITH ORDINALITY AS c (member, key, tail, place) ORDER BY c.place
        );
    END IF;

    INSERT INTO history
    SELECT c.key, base + c.member, my_lane, c.is_lock, (SELECT value FROM keys WHERE key = c.key AND NOT c.is_lock)
    FROM unnest(members, changed, are_locks) AS c (member, key, is_lock) WHERE outcomes[c.member] = 0;

    INSERT INTO keys
    SELECT c.key, c.value FROM unnest(members, changed, new_values) AS c (member, key, value)
    WHERE outcomes[c.member] = 0 AND c.value IS NOT NULL
    ON CONFLICT (key) DO UPDATE SET value = excluded.value;

    IF array_position(new_values, NULL) IS NOT NULL THEN
        DELETE FROM keys WHERE key = ANY (ARRAY(
            SELECT c.key FROM unnest(members, changed, new_values, are_locks) AS c (member, key, value, is_lock)
            WHERE outcomes[c.member] = 0 AND c.value IS NULL AND NOT c.is_lock
        ));
    END IF;
    RETURN outcomes;
END $$;

-- Sets keys aside for one server, unless another has one of them. The locks let commits under way end.
CREATE FUNCTION take_turn(
    me bytea, my_ticket bigint, wanted bytea[], lasts bigint, lock_ids bigint[], locks_shared boolean[]
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    PERFORM CASE WHEN shared THEN pg_advisory_xact_lock_shared(id) ELSE pg_advisory_xact_lock(id) END
    FROM unnest(lock_ids, locks_shared) AS l (id, shared);
    IF EXISTS (SELECT FROM turns WHERE key = ANY (wanted) AND server <> me AND until > micros()) THEN
        RETURN false;
    END IF;
    INSERT INTO turns SELECT key, me, my_ticket, micros() + lasts FROM unnest(wanted) AS key
    ON CONFLICT (key) DO UPDATE SET server = me, ticket = my_ticket, until = excluded.until;
    RETURN true;
END $$;

CREATE FUNCTION end_turn(me bytea, my_ticket bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    DELETE FROM turns WHERE key = ANY (ARRAY(
        SELECT key FROM turns WHERE server = me AND ticket = my_ticket OR until < micros() FOR UPDATE SKIP LOCKED
    ));
END $$;

-- Says that a server lives, and gives it the lease if the holder has fallen silent or has a weaker claim.
-- Nothing here need wait for the disk: any commit that relies on it comes later in the log.
CREATE FUNCTION heartbeat(
    me bytea, my_oldest bigint[], my_rank bigint, my_claim integer, jobs text[], dues bigint[],
    everything bigint, lease_lasts bigint, forgotten_after bigint,
    OUT my_lane integer, OUT held bigint, OUT one_has_died boolean, OUT woken text[], OUT woken_for bigint[]
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    UPDATE servers SET seen = micros(), oldest = my_oldest, rank = my_rank, claim = my_claim
    WHERE id = me RETURNING lane INTO my_lane;
    IF NOT FOUND THEN
        my_lane := (SELECT l.lane FROM lanes l ORDER BY (SELECT count(*) FROM servers s WHERE s.lane = l.lane), random() LIMIT 1);
        INSERT INTO servers VALUES (me, my_lane, micros(), my_oldest, my_rank, my_claim);
    END IF;

    IF my_claim > 0 AND NOT EXISTS (
        SELECT FROM lease JOIN servers ON id = holder WHERE seen > micros() - lease_lasts AND claim >= my_claim
    ) THEN
        -- No commit may be between its check of the old number and its end.
        PERFORM pg_advisory_xact_lock(everything);
        UPDATE lease SET holder = me, number = greatest(number + 1, micros())
        WHERE NOT EXISTS (SELECT FROM servers WHERE id = holder AND seen > micros() - lease_lasts AND claim >= my_claim);
    END IF;

    held := (SELECT number FROM lease WHERE holder = me);
    IF held IS NULL THEN
        INSERT INTO alarms SELECT * FROM unnest(jobs, dues);
        RETURN;
    END IF;
    DELETE FROM servers WHERE id = ANY (ARRAY(
        SELECT id FROM servers WHERE seen < micros() - forgotten_after FOR UPDATE SKIP LOCKED
    ));
    one_has_died := FOUND;
    WITH rung AS (DELETE FROM alarms RETURNING job, due) SELECT array_agg(job), array_agg(due) INTO woken, woken_for FROM rung;
END $$;

-- Deletes the history that no living server's snapshots need.
CREATE FUNCTION trim_history(forgotten_after bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    done trimmed;
    slowest trimmed;
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    -- Whoever comes after the last server will begin no earlier than now.
    SELECT oldest, rank INTO slowest FROM servers WHERE seen >= micros() - forgotten_after
    UNION ALL SELECT array_agg(stamp ORDER BY lane), sum(stamp)::bigint FROM lanes
    ORDER BY rank LIMIT 1;
    SELECT * INTO done FROM trimmed WHERE rank < slowest.rank FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE trimmed SET through = slowest.through, rank = slowest.rank;
        FOR each_lane IN 1..16 LOOP
            CONTINUE WHEN done.through[each_lane] = slowest.through[each_lane];
            DELETE FROM history
            WHERE lane = each_lane AND stamp + 0 > done.through[each_lane] AND stamp + 0 <= slowest.through[each_lane];
        END LOOP;
    END IF;
END $$;

-- The version covers the functions too. It comes last, for a store whose DDL is not transactional.
CREATE TABLE format (trefoil_version integer PRIMARY KEY);
INSERT INTO format VALUES (2);
