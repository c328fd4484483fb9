-- No server has the schema open, so no snapshot needs its history, and every key counts as older than any snapshot.
-- Columns with a constant default are added without rewriting a row.
ALTER TABLE keys ADD stamp bigint NOT NULL DEFAULT 0, ADD lane integer NOT NULL DEFAULT 1;
TRUNCATE history;
ALTER TABLE history DROP is_lock, ADD before_stamp bigint, ADD before_lane integer;
UPDATE trimmed SET (through, rank) = (SELECT array_agg(stamp ORDER BY lane), sum(stamp) FROM lanes);
DELETE FROM turns;
DROP FUNCTION commit_group;
