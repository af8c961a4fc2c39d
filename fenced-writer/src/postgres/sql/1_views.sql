CREATE FUNCTION read_rows(
    keys bytea[], view_tables bytea[], firsts bigint[], lasts bigint[], limits bigint[],
    page_bytes bigint
) RETURNS TABLE (operation integer, index bigint, length bigint, commit_id bigint, value bytea)
STABLE {settings} AS $$
BEGIN
    RETURN QUERY
    SELECT n, v.index, v.length, v.commit_id, v.value
    FROM generate_subscripts(keys, 1) n, LATERAL (
        SELECT k.floor FROM view_keys k
        WHERE k.key = keys[n] AND k.view_table = view_tables[n] LIMIT 1
    ) k, LATERAL (
        SELECT v.*, sum(octet_length(v.value))
            OVER (ORDER BY v.index ROWS UNBOUNDED PRECEDING) AS bytes_so_far
        FROM view_rows v
        WHERE v.key = keys[n] AND v.view_table = view_tables[n]
            AND v.index BETWEEN greatest(firsts[n], k.floor) AND lasts[n]
        ORDER BY v.index LIMIT limits[n]
    ) v
    WHERE v.bytes_so_far - octet_length(v.value) < page_bytes;
END $$;

-- Creates or locks each key's row in view_keys, in order, and returns the floors. ON CONFLICT locks
-- a row even if it does not update it.
CREATE FUNCTION lock_view_keys(keys bytea[], view_tables bytea[]) RETURNS bigint[] {settings} AS $$
BEGIN
    INSERT INTO view_keys (key, view_table)
    SELECT keys[n], view_tables[n] FROM generate_subscripts(keys, 1) n
    ON CONFLICT (key, view_table) DO UPDATE SET floor = 0 WHERE false;
    RETURN ARRAY(
        SELECT (
            SELECT k.floor FROM view_keys k WHERE k.key = keys[n] AND k.view_table = view_tables[n]
        ) FROM generate_subscripts(keys, 1) n
    );
END $$;

-- Writes each row whose condition holds, and tells which those were. An expected length of -1
-- stands for no row.
CREATE FUNCTION put_rows(
    keys bytea[], view_tables bytea[], row_operations integer[], indexes bigint[],
    expected_lengths bigint[], expected_commit_ids bigint[],
    lengths bigint[], commit_ids bigint[], row_values bytea[]
) RETURNS boolean[] {settings} AS $$
DECLARE
    floors bigint[] := lock_view_keys(keys, view_tables);
    accepted boolean[];
BEGIN
    accepted := ARRAY(
        SELECT indexes[i] >= floors[row_operations[i]] AND coalesce((
            SELECT v.length = expected_lengths[i] AND v.commit_id = expected_commit_ids[i]
            FROM view_rows v
            WHERE v.key = keys[row_operations[i]] AND v.view_table = view_tables[row_operations[i]]
                AND v.index = indexes[i]
        ), expected_lengths[i] = -1)
        FROM generate_subscripts(indexes, 1) i
    );

    INSERT INTO view_rows (key, view_table, index, length, commit_id, value)
    SELECT keys[row_operations[i]], view_tables[row_operations[i]], indexes[i],
        lengths[i], commit_ids[i], row_values[i]
    FROM generate_subscripts(indexes, 1) i
    WHERE accepted[i] AND expected_lengths[i] = -1;

    UPDATE view_rows v SET length = lengths[i], commit_id = commit_ids[i], value = row_values[i]
    FROM generate_subscripts(indexes, 1) i
    WHERE accepted[i] AND expected_lengths[i] <> -1
        AND v.key = ANY (ARRAY[keys[row_operations[i]]])
        AND v.view_table = view_tables[row_operations[i]] AND v.index = indexes[i];
    RETURN accepted;
END $$;

-- Deletes up to `budget` of a key's rows from `first` to `last`. Returns how many, and the index of
-- the last one.
CREATE FUNCTION delete_rows(
    this_key bytea, this_table bytea, first bigint, last bigint, budget bigint,
    OUT removed bigint, OUT reached bigint
) {settings} AS $$
BEGIN
    SELECT count(*), max(v.index) INTO removed, reached FROM (
        SELECT v.index FROM view_rows v
        WHERE v.key = this_key AND v.view_table = this_table AND v.index BETWEEN first AND last
        ORDER BY v.index LIMIT budget
    ) v;
    DELETE FROM view_rows v
    WHERE v.key = this_key AND v.view_table = this_table AND v.index BETWEEN first AND reached;
END $$;

-- Raises floors, which hides the rows below them, and deletes a bounded number of those rows.
-- Tells for each key whether all of them are gone.
CREATE FUNCTION truncate_rows(keys bytea[], view_tables bytea[], new_floors bigint[])
RETURNS boolean[] {settings} AS $$
DECLARE
    budget bigint := 20000;
    floors bigint[] := lock_view_keys(keys, view_tables);
    finished boolean[] := '{}';
    stop bigint;
    step record;
BEGIN
    FOR n IN 1 .. cardinality(keys) LOOP
        stop := greatest(floors[n], new_floors[n]);
        SELECT d.*, k.purged INTO step
        FROM view_keys k, delete_rows(k.key, k.view_table, k.purged, stop - 1, budget) d
        WHERE k.key = keys[n] AND k.view_table = view_tables[n];
        finished[n] := step.removed < budget;
        budget := budget - step.removed;
        UPDATE view_keys k SET floor = stop,
            purged = CASE WHEN finished[n] THEN stop ELSE coalesce(step.reached + 1, k.purged) END
        WHERE k.key = keys[n] AND k.view_table = view_tables[n] AND k.purged < stop;
    END LOOP;
    RETURN finished;
END $$;

-- Empties a bounded part of a view table, from the key `start` on. Returns where to go on, or NULL
-- at the end.
CREATE FUNCTION clear_rows(this_table bytea, start bytea) RETURNS bytea {settings} AS $$
DECLARE
    budget bigint := 20000;
    this_key bytea := start;
BEGIN
    FOR visited IN 1 .. 1000 LOOP
        SELECT k.key INTO this_key FROM view_keys k
        WHERE (k.view_table, k.key) >= (this_table, this_key) AND k.view_table <= this_table
        ORDER BY k.view_table, k.key LIMIT 1 FOR UPDATE;
        EXIT WHEN NOT FOUND;
        budget := budget - (delete_rows(this_key, this_table, 0, 9223372036854775807, budget)).removed;
        EXIT WHEN budget = 0;
        DELETE FROM view_keys k WHERE k.key = this_key AND k.view_table = this_table;
    END LOOP;
    RETURN this_key;
END $$;
