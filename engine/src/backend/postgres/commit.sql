-- Adds up counters, which are pairs of eight-byte numbers: a slot and an amount.
CREATE OR REPLACE FUNCTION sum_counters(pairs bytea) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(string_agg(slot || int8send(total), ''), '')
        FROM (
            SELECT substring(pairs FROM place FOR 8) AS slot,
                sum(('x' || encode(substring(pairs FROM place + 8 FOR 8), 'hex'))::bit(64)::bigint)::bigint AS total
            FROM generate_series(1, length(pairs) - 15, 16) AS place GROUP BY 1 ORDER BY 1
        ) AS sums WHERE total <> 0
    );
END $$;

-- Validates and applies a group of commits that do not conflict with each other. Each is a `member`,
-- numbered from 1. Its outcome is 0 if done, 1 for a conflict, 2 if it must wait, 3 if its lease is over.
--
-- Setting a plan up costs more than running it for a few keys, so what is seldom needed has a statement of its own.
CREATE OR REPLACE FUNCTION commit_group(
    me bytea, my_lane integer, lock_ids bigint[], locks_shared boolean[],
    snapshots bigint[], ranks bigint[], leases bigint[], changes_catalog boolean,
    guard_members integer[], guarded bytea[],
    range_members integer[], range_starts bytea[], range_ends bytea[],
    members integer[], changed bytea[], tails bytea[], new_values bytea[], are_locks boolean[],
    counter_members integer[], counters bytea[], amounts bytea[], lone_members integer[]
) RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    is_bulk boolean = cardinality(changed) > 32;
    outcomes integer[];
    -- For each changed key, and then each guarded one: 0 if absent, 1 if present, minus its member if it has lost.
    states integer[];
    losers integer[];
    held_up integer[];
    set_aside bytea[];
    oldest_rank bigint;
    present_rank bigint = -1;
    current_lease bigint;
    base bigint;
    counter record;
    ignored text;
BEGIN
    FOR n IN 1..cardinality(lock_ids) LOOP
        ignored := CASE WHEN locks_shared[n] THEN pg_advisory_xact_lock_shared(lock_ids[n])
            ELSE pg_advisory_xact_lock(lock_ids[n]) END;
    END LOOP;

    -- Each statement from here on sees what the last holders of those locks committed.
    IF cardinality(range_members) > 0 THEN
        losers := ARRAY(
            SELECT r.member
            FROM (SELECT unnest(range_members) AS member, unnest(range_starts) AS low, unnest(range_ends) AS high) AS r
            WHERE coalesce(
                (SELECT true FROM history h WHERE h.key >= r.low AND h.key < r.high
                 AND h.stamp > snapshots[(r.member - 1) * 16 + h.lane] LIMIT 1),
                -- Only a bulk commit can have added a key that history does not show.
                CASE WHEN (SELECT bool_or(l.bulk > snapshots[(r.member - 1) * 16 + l.lane]) FROM lanes l) THEN (
                    SELECT true FROM keys k WHERE k.key >= r.low AND k.key < r.high
                    AND k.stamp > snapshots[(r.member - 1) * 16 + k.lane] LIMIT 1
                ) END
            )
        );
    END IF;
    -- A member whose snapshot is the latest has nothing to look for in history.
    IF is_bulk THEN
        present_rank := (SELECT sum(stamp) FROM lanes);
    END IF;
    SELECT
        ARRAY(
            SELECT CASE
                WHEN ranks[c.member] <> present_rank AND (
                    SELECT h.stamp > snapshots[(c.member - 1) * 16 + h.lane] FROM history h
                    WHERE h.key = c.key ORDER BY h.stamp DESC LIMIT 1
                ) THEN -c.member
                ELSE coalesce((
                    SELECT CASE WHEN k.stamp > snapshots[(c.member - 1) * 16 + k.lane] THEN -c.member ELSE 1 END
                    FROM keys k WHERE k.key = c.key
                ), 0)
            END
            FROM (SELECT unnest(members || guard_members) AS member, unnest(changed || guarded) AS key) AS c
        ),
        ARRAY(SELECT key FROM turns WHERE server <> me AND until > micros()),
        rank
    INTO states, set_aside, oldest_rank FROM trimmed;
    IF cardinality(set_aside) > 0 THEN
        losers := losers || ARRAY(
            SELECT c.member FROM unnest(members, changed) AS c (member, key) WHERE c.key = ANY (set_aside)
        );
        -- A territory is ff, 20 bytes of its holder, and a prefix. Two that run alone never wait for each other.
        held_up := ARRAY(
            SELECT DISTINCT c.member
            FROM unnest(set_aside) AS turn, unnest(members || counter_members, changed || counters) AS c (member, key)
            WHERE c.member <> ALL (lone_members) AND get_byte(turn, 0) = 255
                AND substring(c.key FOR greatest(length(turn) - 21, 0)) = substring(turn FROM 22)
        );
    END IF;
    FOR m IN 1..cardinality(ranks) LOOP
        IF leases[m] IS NOT NULL THEN
            current_lease := (SELECT number FROM lease);
        END IF;
        outcomes[m] := CASE
            WHEN leases[m] <> current_lease THEN 3
            WHEN m = ANY (held_up) THEN 2
            WHEN ranks[m] < oldest_rank OR -m = ANY (states) OR m = ANY (losers) THEN 1
            ELSE 0
        END;
    END LOOP;
    IF 0 <> ALL (outcomes) THEN
        RETURN outcomes;
    END IF;
    states := states[1:cardinality(changed)];

    -- Later than every commit so far. The floor of 2^48 gives each stamp seven bytes in a key.
    UPDATE lanes SET
        stamp = greatest(stamp, (SELECT max(stamp) FROM lanes), micros(), 281474976710656) + cardinality(ranks),
        catalog = CASE WHEN changes_catalog THEN greatest(catalog + 1, micros()) ELSE catalog END,
        bulk = CASE WHEN is_bulk THEN stamp + 1 ELSE bulk END
    WHERE lane = my_lane RETURNING stamp - cardinality(ranks) INTO base;

    -- A queue entry comes as the two ends of its key, and its commit's stamp goes between them.
    IF tails IS NOT NULL THEN
        changed := ARRAY(
            SELECT c.key || coalesce('\x47'::bytea || substring(int8send(base + c.member) FROM 2) || c.tail, '')
            FROM (SELECT unnest(members) AS member, unnest(changed) AS key, unnest(tails) AS tail) AS c
        );
    END IF;

    -- These keys are the lane's own, and the lock on its row keeps them from another server of that lane.
    IF cardinality(counters) > 0 THEN
        FOR counter IN
            SELECT c.key, max(c.member) AS member, string_agg(c.amount, '') AS added,
                (SELECT value FROM keys k WHERE k.key = c.key) AS stored
            FROM unnest(counter_members, counters, amounts) AS c (member, key, amount)
            WHERE outcomes[c.member] = 0 GROUP BY c.key
        LOOP
            members := members || counter.member;
            changed := changed || counter.key;
            new_values := new_values || sum_counters(counter.added || coalesce(counter.stored, ''));
            are_locks := are_locks || false;
            states := states || (counter.stored IS NOT NULL)::integer;
        END LOOP;
    END IF;

    IF NOT is_bulk OR 1 = ANY (states) OR array_position(new_values, NULL) IS NOT NULL THEN
        INSERT INTO history
        SELECT c.key, base + c.member, my_lane, k.value, k.stamp, k.lane
        FROM (
            SELECT unnest(members) AS member, unnest(changed) AS key, unnest(states) AS state,
                unnest(new_values) IS NULL AS has_no_value, unnest(are_locks) AS is_lock
        ) AS c
        LEFT JOIN LATERAL (SELECT * FROM keys WHERE key = c.key AND NOT c.is_lock OFFSET 0) AS k ON true
        WHERE outcomes[c.member] = 0 AND (NOT is_bulk OR c.state = 1 OR c.has_no_value);
    END IF;
    -- A plain insert takes half the time of one that allows for a conflict.
    IF 0 = ANY (states) THEN
        INSERT INTO keys
        SELECT c.key, c.value, base + c.member, my_lane
        FROM (SELECT unnest(members) AS member, unnest(changed) AS key, unnest(states) AS state, unnest(new_values) AS value) AS c
        WHERE outcomes[c.member] = 0 AND c.state = 0 AND c.value IS NOT NULL;
    END IF;
    IF 1 = ANY (states) THEN
        INSERT INTO keys
        SELECT c.key, c.value, base + c.member, my_lane
        FROM (SELECT unnest(members) AS member, unnest(changed) AS key, unnest(states) AS state, unnest(new_values) AS value) AS c
        WHERE outcomes[c.member] = 0 AND c.state = 1 AND c.value IS NOT NULL
        ON CONFLICT (key) DO UPDATE SET value = excluded.value, stamp = excluded.stamp, lane = excluded.lane;
    END IF;
    IF array_position(new_values, NULL) IS NOT NULL THEN
        DELETE FROM keys WHERE key = ANY (ARRAY(
            SELECT c.key FROM unnest(members, changed, new_values, are_locks) AS c (member, key, value, is_lock)
            WHERE outcomes[c.member] = 0 AND c.value IS NULL AND NOT c.is_lock
        ));
    END IF;
    RETURN outcomes;
END $$;
