-- A function takes many operations as parallel arrays, and `n` numbers them from 1. Operations that
-- write come sorted by key, one for each key, so that all callers lock rows in one order.
--
-- A server keeps a function's plans, perhaps made while the tables were empty, so each query has
-- only one possible plan under the settings that its function carries:
--   * a subquery with LIMIT or OFFSET runs once for each operation;
--   * `key BETWEEN k AND k` does the same for an UPDATE, where `=` would allow a scan of the table;
--   * so does `key = ANY (ARRAY[k])`, which also lets an index's later columns narrow the search;
--   * `id BETWEEN i AND i ORDER BY id` can only be answered by the index on ids.

-- Returns each key's record, as a row without a position, and the entries asked for by range or id.
CREATE FUNCTION read_logs(
    keys bytea[], starts bigint[], limits bigint[], page_bytes bigint,
    id_operations integer[], ids bytea[]
) RETURNS TABLE (
    operation integer, commit_id bigint, micros bigint, bytes bytea, "position" bigint, id bytea,
    length bigint, origin bigint, floor bigint, floor_commit_id bigint, version bigint
) STABLE {settings} AS $$
BEGIN
    RETURN QUERY
    WITH record AS MATERIALIZED (
        SELECT n, r.*
        FROM generate_subscripts(keys, 1) n,
            LATERAL (SELECT * FROM records r WHERE r.key = keys[n] LIMIT 1) r
    ), entry AS (
        SELECT r.n, e.commit_id, e.micros, e.payload, e.position, e.id
        FROM record r, LATERAL (
            SELECT e.*, sum(octet_length(e.payload))
                OVER (ORDER BY e.position ROWS UNBOUNDED PRECEDING) AS bytes_so_far
            FROM entries e
            WHERE e.key = r.key AND e.position >= greatest(starts[r.n], r.floor)
            ORDER BY e.position LIMIT limits[r.n]
        ) e
        WHERE limits[r.n] > 0 AND e.bytes_so_far - octet_length(e.payload) < page_bytes
        UNION ALL
        SELECT id_operations[i], e.commit_id, e.micros, e.payload, e.position, e.id
        FROM generate_subscripts(ids, 1) i, LATERAL (
            SELECT * FROM entries e
            WHERE e.key = keys[id_operations[i]] AND e.id BETWEEN ids[i] AND ids[i]
            ORDER BY e.id LIMIT 1
        ) e
    )
    SELECT r.n, r.commit_id, r.micros, r.state, NULL, NULL,
        r.length, r.origin, r.floor, r.floor_commit_id, r.version
    FROM record r
    UNION ALL
    SELECT e.*, NULL, NULL, NULL, NULL, NULL FROM entry e;
END $$;

-- Deletes entries that lie below their key's floor, a bounded number of them, and counts them.
-- Raising the floor is what hides an entry, so deleting a key is quick however long its log.
-- The caller has locked the keys' records.
CREATE FUNCTION purge(keys bytea[]) RETURNS bigint {settings} AS $$
DECLARE
    budget constant bigint := 10000;
    spent bigint := 0;
    this_key bytea;
    start bigint;
    stop bigint;
BEGIN
    FOREACH this_key IN ARRAY keys LOOP
        SELECT r.purged, r.purged + least(r.floor - r.purged, budget - spent) INTO start, stop
        FROM records r WHERE r.key = this_key;
        DELETE FROM entries e WHERE e.key = this_key AND e.position >= start AND e.position < stop;
        UPDATE records r SET purged = stop WHERE r.key = this_key;
        spent := spent + (stop - start);
        EXIT WHEN spent = budget;
    END LOOP;
    RETURN spent;
END $$;

CREATE FUNCTION purge_any() RETURNS bigint {settings} AS $$
BEGIN
    RETURN purge(ARRAY(
        SELECT r.key FROM records r WHERE r.purged < r.floor LIMIT 256 FOR NO KEY UPDATE SKIP LOCKED
    ));
END $$;

-- Applies each commit whose fence holds and whose ids are new, and tells which those were.
-- Nothing at all is written for the others. Without `look_up_ids`, a known id is an error instead.
CREATE FUNCTION apply_commits(
    look_up_ids boolean,
    keys bytea[], expected_lengths bigint[], expected_commit_ids bigint[],
    lengths bigint[], commit_ids bigint[], origins bigint[], floors bigint[],
    floor_commit_ids bigint[], times bigint[], versions bigint[], states bytea[],
    entry_operations integer[], positions bigint[], ids bytea[], payloads bytea[]
) RETURNS boolean[] {settings} AS $$
DECLARE
    applied boolean[] := array_fill(false, ARRAY[cardinality(keys)]);
    moved integer[];
    created bytea[];
    unpurged bytea[];
    freed bigint[];
    next_created integer := 1;
    m integer;
BEGIN
    -- The ids are looked up in the snapshot in which the fence matched. A commit that adds one
    -- later moves the fence, which the UPDATE checks again once it has the row's lock.
    WITH known AS (
        SELECT entry_operations[i] AS n, e.position,
            e.position >= (SELECT r.floor FROM records r WHERE r.key = e.key) AS is_retained
        FROM generate_subscripts(ids, 1) i, LATERAL (
            SELECT e.key, e.position FROM entries e
            WHERE e.key = keys[entry_operations[i]] AND e.id BETWEEN ids[i] AND ids[i]
            ORDER BY e.id LIMIT 1
        ) e
        WHERE look_up_ids AND expected_lengths[entry_operations[i]] > 0
    ), updated AS (
        UPDATE records r SET
            length = lengths[n], commit_id = commit_ids[n], origin = origins[n],
            floor = greatest(r.floor, floors[n]),
            floor_commit_id =
                CASE WHEN floors[n] > r.floor THEN floor_commit_ids[n] ELSE r.floor_commit_id END,
            micros = times[n], version = versions[n], state = states[n], settled_generation = 0
        FROM generate_subscripts(keys, 1) n
        WHERE expected_lengths[n] > 0 AND n NOT IN (SELECT k.n FROM known k WHERE k.is_retained)
            AND r.key BETWEEN keys[n] AND keys[n]
            AND r.length = expected_lengths[n] AND r.commit_id = expected_commit_ids[n]
        RETURNING n, r.key, r.purged < r.floor AND r.floor = r.length AS deleted
    )
    SELECT coalesce(array_agg(n), '{}'), array_agg(key) FILTER (WHERE deleted),
        ARRAY(SELECT ARRAY[k.n, k.position] FROM known k WHERE NOT k.is_retained)
    INTO moved, unpurged, freed FROM updated;
    FOREACH m IN ARRAY moved LOOP
        applied[m] := true;
    END LOOP;

    -- An entry below the floor has given up its id, but holds it in the index until it is purged.
    FOR f IN 1 .. coalesce(array_length(freed, 1), 0) LOOP
        CONTINUE WHEN NOT applied[freed[f][1]];
        DELETE FROM entries e WHERE e.key = keys[freed[f][1]] AND e.position = freed[f][2];
    END LOOP;

    IF 0 = ANY (expected_lengths) THEN
        -- Looking first avoids waiting, out of order, for whoever is updating an existing record.
        WITH inserted AS (
            INSERT INTO records (key, length, commit_id, origin, floor, floor_commit_id, purged,
                micros, version, state)
            SELECT keys[n], lengths[n], commit_ids[n], origins[n], floors[n], floor_commit_ids[n],
                floors[n], times[n], versions[n], states[n]
            FROM generate_subscripts(keys, 1) n
            WHERE expected_lengths[n] = 0 AND expected_commit_ids[n] = 0
                AND NOT EXISTS (SELECT FROM records r WHERE r.key = keys[n] OFFSET 0)
            ON CONFLICT DO NOTHING
            RETURNING key
        )
        SELECT array_agg(key) INTO created FROM inserted;
        -- Both lists are in key order.
        FOR n IN 1 .. cardinality(keys) LOOP
            IF keys[n] = created[next_created] THEN
                applied[n] := true;
                next_created := next_created + 1;
            END IF;
        END LOOP;
    END IF;

    INSERT INTO entries (key, position, commit_id, micros, id, payload)
    SELECT keys[entry_operations[i]], positions[i], commit_ids[entry_operations[i]],
        times[entry_operations[i]], ids[i], payloads[i]
    FROM generate_subscripts(ids, 1) i
    WHERE applied[entry_operations[i]];

    IF unpurged IS NOT NULL THEN
        PERFORM purge(unpurged);
    END IF;
    RETURN applied;
END $$;

-- A commit that is alone in its statement has no neighbours to fail, so it leaves its ids to the
-- unique index, which spares nearly half the work. If one is known, all is undone and done again.
CREATE FUNCTION commit_logs(
    keys bytea[], bigint[], bigint[], bigint[], bigint[], bigint[], bigint[], bigint[], bigint[],
    bigint[], bytea[], integer[], bigint[], bytea[], bytea[]
) RETURNS boolean[] LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(keys) = 1 THEN
        BEGIN
            RETURN apply_commits(false, $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15);
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END IF;
    RETURN apply_commits(true, $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15);
END $$;

-- Holds off a key's other writers until the transaction ends. The advisory lock is there for its
-- queue, which is fair; the waiters for a row race anew each time it changes.
CREATE FUNCTION take_turn(this_key bytea) RETURNS void {settings} AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(
        hashtextextended(encode(this_key, 'hex'), 'records'::regclass::oid::bigint));
    PERFORM FROM records r WHERE r.key = this_key FOR NO KEY UPDATE;
END $$;
