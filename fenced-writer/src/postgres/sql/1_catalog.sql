CREATE FUNCTION list_keys(start bytea, page bigint) RETURNS SETOF bytea STABLE {settings} AS $$
BEGIN
    RETURN QUERY
    SELECT r.key FROM records r WHERE r.key >= start AND r.origin < r.length
    ORDER BY r.key LIMIT page;
END $$;

-- A key is pending unless it was settled under the present generation. This finds the few older
-- generations that keys still carry, reads a page from each, and merges the pages.
CREATE FUNCTION list_pending(start bytea, page bigint)
RETURNS TABLE (key bytea, marker bigint) STABLE {settings} AS $$
DECLARE
    present bigint := (SELECT generation FROM registry WHERE only_row AND views <> '');
BEGIN
    RETURN QUERY
    WITH RECURSIVE older (generation) AS (
        SELECT 0::bigint WHERE present IS NOT NULL
        UNION ALL
        SELECT r.settled_generation FROM older, LATERAL (
            SELECT r.settled_generation FROM records r
            WHERE r.settled_generation > older.generation AND r.settled_generation < present
            ORDER BY r.settled_generation LIMIT 1
        ) r
    )
    SELECT r.key, CASE WHEN r.marker_generation = present THEN r.marker ELSE 0 END
    FROM older, LATERAL (
        SELECT * FROM records r
        WHERE (r.settled_generation, r.key) >= (older.generation, start)
            AND r.settled_generation <= older.generation
        ORDER BY r.settled_generation, r.key LIMIT page
    ) r
    ORDER BY r.key LIMIT page;
END $$;

-- Raises markers, and returns the registry's generation. One that changes meanwhile does no harm,
-- since a marker carries the generation that it counts under.
CREATE FUNCTION advance_markers(
    keys bytea[], generations bigint[], lengths bigint[], commit_ids bigint[]
) RETURNS bigint {settings} AS $$
DECLARE
    present bigint := (SELECT generation FROM registry WHERE only_row);
BEGIN
    UPDATE records r SET
        marker = lengths[n], marker_generation = present,
        settled_generation = CASE WHEN lengths[n] = r.length THEN present ELSE 0 END
    FROM generate_subscripts(keys, 1) n
    WHERE generations[n] = present AND r.key BETWEEN keys[n] AND keys[n]
        AND (r.marker_generation, r.marker) < (present, lengths[n])
        AND CASE
            WHEN lengths[n] = r.length THEN commit_ids[n] = r.commit_id
            WHEN lengths[n] > r.floor THEN commit_ids[n] = (
                SELECT e.commit_id FROM entries e WHERE e.key = r.key AND e.position = lengths[n] - 1
            )
        END;
    RETURN present;
END $$;

CREATE FUNCTION read_registry(OUT generation bigint, OUT views bytea) STABLE {settings} AS $$
BEGIN
    SELECT r.generation, r.views INTO STRICT generation, views FROM registry r WHERE r.only_row;
END $$;

CREATE FUNCTION replace_registry(new_generation bigint, new_views bytea)
RETURNS boolean {settings} AS $$
BEGIN
    UPDATE registry SET generation = new_generation, views = new_views
    WHERE only_row AND generation + 1 = new_generation;
    RETURN FOUND;
END $$;

-- Raises floors past expired entries and deletes those, a bounded number of them.
CREATE FUNCTION prune_logs(
    keys bytea[], too_old bigint, keep_last bigint, protected bigint,
    OUT removed bigint, OUT more boolean
) {settings} AS $$
DECLARE
    budget bigint := 20000;
    present registry;
    this_key bytea;
    start bigint;
    stop bigint;
    due_keys bytea[] := '{}';
    starts bigint[] := '{}';
    stops bigint[] := '{}';
    raised integer[];
BEGIN
    -- The lock keeps a view from being registered between this look and the deletions.
    SELECT * INTO STRICT present FROM registry WHERE only_row FOR SHARE;

    -- No record is locked yet: entries never change, and one that may go now may go later.
    FOREACH this_key IN ARRAY keys LOOP
        SELECT r.floor, coalesce((
            SELECT e.position FROM entries e
            WHERE e.key = r.key AND e.position >= r.floor AND e.position < r.reach AND NOT
                (e.micros < protected AND (e.micros < too_old OR r.length - e.position > keep_last))
            ORDER BY e.position LIMIT 1
        ), r.reach) INTO start, stop
        FROM (
            SELECT r.key, r.floor, r.length, r.floor + least(budget, CASE
                WHEN present.views = '' THEN r.length
                WHEN r.marker_generation = present.generation THEN r.marker
                ELSE 0
            END - r.floor) AS reach
            FROM records r WHERE r.key = this_key LIMIT 1
        ) r;
        CONTINUE WHEN NOT FOUND OR stop <= start;
        due_keys := array_append(due_keys, this_key);
        starts := array_append(starts, start);
        stops := array_append(stops, stop);
        budget := budget - (stop - start);
        EXIT WHEN budget = 0;
    END LOOP;

    WITH updated AS (
        UPDATE records r SET
            floor = stops[n],
            floor_commit_id = coalesce((
                SELECT e.commit_id FROM entries e WHERE e.key = r.key AND e.position = stops[n] - 1
            ), r.floor_commit_id),
            purged = CASE WHEN r.purged = r.floor THEN stops[n] ELSE r.purged END
        FROM generate_subscripts(due_keys, 1) n
        WHERE r.key BETWEEN due_keys[n] AND due_keys[n] AND r.floor = starts[n]
        RETURNING n
    )
    SELECT coalesce(array_agg(n), '{}'), coalesce(sum(stops[n] - starts[n]), 0)
    INTO raised, removed FROM updated;

    DELETE FROM entries e USING unnest(raised) n
    WHERE e.key = ANY (ARRAY[due_keys[n]])
        AND e.position >= starts[n] AND e.position < stops[n];
    more := budget = 0 OR cardinality(raised) < cardinality(due_keys);
END $$;
