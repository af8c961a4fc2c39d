-- As clear_rows(), but only while the sentinel row stands, which goes with the last part. The lock
-- keeps one caller's part from outlasting another's last.
CREATE FUNCTION clear_rows_if(
    this_table bytea, start bytea,
    sentinel_key bytea, sentinel_index bigint, lengths bigint[], commit_ids bigint[]
) RETURNS bytea {settings} AS $$
DECLARE
    sentinel view_rows;
    next_start bytea;
BEGIN
    PERFORM pg_advisory_xact_lock(
        hashtextextended(encode(this_table, 'hex'), 'view_keys'::regclass::oid::bigint));
    SELECT * INTO sentinel FROM view_rows v
    WHERE v.key = sentinel_key AND v.view_table = this_table AND v.index = sentinel_index
        AND v.length = lengths[1] AND v.commit_id = commit_ids[1];
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;

    next_start := clear_rows(this_table, start);
    IF next_start IS NULL THEN
        DELETE FROM view_rows v
        WHERE v.key = sentinel_key AND v.view_table = this_table AND v.index = sentinel_index;
    ELSIF sentinel_key BETWEEN start AND next_start THEN
        PERFORM lock_view_keys(ARRAY[sentinel_key], ARRAY[this_table]);
        INSERT INTO view_rows SELECT (sentinel).* ON CONFLICT DO NOTHING;
    END IF;
    RETURN next_start;
END $$;

-- As begin_epoch(), but does nothing and returns NULL unless the view has this stamp.
CREATE FUNCTION begin_epoch_if(view_name bytea, expected bigint) RETURNS bytea {settings} AS $$
BEGIN
    PERFORM lock_sql_view(view_name, true, false);
    IF (SELECT stamp FROM sql_views WHERE name = view_name) = expected THEN
        RETURN begin_epoch(view_name);
    END IF;
    RETURN NULL;
END $$;
