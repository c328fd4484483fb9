-- Each step can be taken again, for a store whose DDL is not transactional.

-- A server of format 1 that was only paused can then neither commit nor take the lease.
DROP FUNCTION IF EXISTS heartbeat, commit_group;
DELETE FROM servers;
DELETE FROM turns;
UPDATE lease SET holder = NULL;

-- No snapshot is left to need the history, and every key counts as older than any snapshot to come.
TRUNCATE history;
UPDATE trimmed SET (through, rank) = (SELECT array_agg(stamp ORDER BY lane), sum(stamp) FROM lanes);

-- Columns with a constant default are added without rewriting a row.
ALTER TABLE keys ADD IF NOT EXISTS stamp bigint NOT NULL DEFAULT 0, ADD IF NOT EXISTS lane integer NOT NULL DEFAULT 1;
ALTER TABLE history DROP IF EXISTS is_lock, ADD IF NOT EXISTS before_stamp bigint, ADD IF NOT EXISTS before_lane integer;
ALTER TABLE lanes ADD IF NOT EXISTS bulk bigint NOT NULL DEFAULT 0;
