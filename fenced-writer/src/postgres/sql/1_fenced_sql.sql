-- Views over the user's own tables. Each keeps its fences as a view table named after its epoch, so
-- that a new epoch forgets them all at once.
CREATE TABLE sql_views (
    name bytea PRIMARY KEY,
    epoch bigint NOT NULL DEFAULT 0,
    stamp bigint
);

-- No UTF-8 starts with this byte, so no other view table has such a name.
CREATE FUNCTION fence_table(view_name bytea) RETURNS bytea STABLE {settings} AS $$
BEGIN
    RETURN decode('ff', 'hex')
        || int8send(coalesce((SELECT epoch FROM sql_views WHERE name = view_name), 0)) || view_name;
END $$;

-- The first lock keeps clearing apart from all else. The second lets only one transaction at a time
-- serve several keys: two of those could lock the user's rows in opposite orders.
CREATE FUNCTION lock_sql_view(view_name bytea, to_clear boolean, for_many boolean)
RETURNS void {settings} SET lock_timeout = 0 AS $$
DECLARE
    lock_id bigint := hashtextextended(encode(view_name, 'hex'), 'sql_views'::regclass::oid::bigint);
BEGIN
    IF to_clear THEN
        PERFORM pg_advisory_xact_lock(lock_id);
    ELSE
        PERFORM pg_advisory_xact_lock_shared(lock_id);
    END IF;
    IF for_many THEN
        PERFORM pg_advisory_xact_lock(lock_id # 1);
    END IF;
END $$;

CREATE FUNCTION read_fences(view_name bytea, keys bytea[])
RETURNS TABLE (operation integer, length bigint, commit_id bigint) STABLE {settings} AS $$
DECLARE
    this_table bytea := fence_table(view_name);
BEGIN
    RETURN QUERY
    SELECT n, v.length, v.commit_id FROM generate_subscripts(keys, 1) n, LATERAL (
        SELECT * FROM view_rows v WHERE v.key = keys[n] AND v.view_table = this_table LIMIT 1
    ) v;
END $$;

-- Moves each fence that is as expected, and tells which those were.
CREATE FUNCTION move_fences(
    view_name bytea, keys bytea[], expected_lengths bigint[], expected_commit_ids bigint[],
    lengths bigint[], commit_ids bigint[]
) RETURNS boolean[] {settings} AS $$
DECLARE
    size integer[] := ARRAY[cardinality(keys)];
BEGIN
    PERFORM lock_sql_view(view_name, false, cardinality(keys) > 1);
    RETURN put_rows(
        keys, array_fill(fence_table(view_name), size), ARRAY(SELECT generate_subscripts(keys, 1)),
        array_fill(0::bigint, size), array_replace(expected_lengths, 0::bigint, -1::bigint),
        expected_commit_ids, lengths, commit_ids, array_fill(''::bytea, size));
END $$;

-- Returns the name of the table of fences that no longer counts.
CREATE FUNCTION begin_epoch(view_name bytea) RETURNS bytea {settings} AS $$
DECLARE
    old_table bytea;
BEGIN
    PERFORM lock_sql_view(view_name, true, false);
    old_table := fence_table(view_name);
    INSERT INTO sql_views AS v (name, epoch) VALUES (view_name, 1)
    ON CONFLICT (name) DO UPDATE SET epoch = v.epoch + 1, stamp = NULL;
    RETURN old_table;
END $$;

CREATE FUNCTION stamp_sql_view(view_name bytea, fresh bigint) RETURNS bigint {settings} AS $$
DECLARE
    held bigint := (SELECT stamp FROM sql_views WHERE name = view_name);
BEGIN
    IF held IS NULL THEN
        INSERT INTO sql_views AS v (name, stamp) VALUES (view_name, fresh)
        ON CONFLICT (name) DO UPDATE SET stamp = coalesce(v.stamp, fresh)
        RETURNING stamp INTO held;
    END IF;
    RETURN held;
END $$;
