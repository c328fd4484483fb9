-- The functions of the schema. Arrays of several snapshots are flat: the 16 lanes of the first, then those of the second.

CREATE OR REPLACE FUNCTION micros() RETURNS bigint LANGUAGE sql AS $$
    SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint
$$;

-- Sets keys aside for one server, unless another has one of them. The locks let commits under way end.
CREATE OR REPLACE FUNCTION take_turn(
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

CREATE OR REPLACE FUNCTION end_turn(me bytea, my_ticket bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    DELETE FROM turns WHERE key = ANY (ARRAY(
        SELECT key FROM turns WHERE server = me AND ticket = my_ticket OR until < micros() FOR UPDATE SKIP LOCKED
    ));
END $$;

-- Says that a server lives, and gives it the lease if the holder has fallen silent or has a weaker claim.
-- Nothing here need wait for the disk: any commit that relies on it comes later in the log.
CREATE OR REPLACE FUNCTION take_heartbeat(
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
CREATE OR REPLACE FUNCTION trim_history(forgotten_after bigint) RETURNS void LANGUAGE plpgsql AS $$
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
