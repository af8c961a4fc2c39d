UPDATE ferry_version SET version = 2 WHERE only_row;

-- Takes turns at many keys, and tells at which. It waits only for `awaited`, and holds nothing
-- meanwhile, so it cannot deadlock. A key without a record has nothing to lock, and counts as taken.
CREATE FUNCTION take_turns(awaited bytea, keys bytea[]) RETURNS boolean[] {settings} AS $$
BEGIN
    PERFORM take_turn(awaited);
    RETURN ARRAY(
        SELECT EXISTS (SELECT FROM records r WHERE r.key = keys[n] FOR NO KEY UPDATE SKIP LOCKED)
            OR NOT EXISTS (SELECT FROM records r WHERE r.key = keys[n] OFFSET 0)
        FROM generate_subscripts(keys, 1) n
    );
END $$;

-- As commit_logs(), but the caller says whether to leave the ids to the unique index.
CREATE FUNCTION try_commits(
    look_up_ids boolean, bytea[], bigint[], bigint[], bigint[], bigint[], bigint[], bigint[],
    bigint[], bigint[], bigint[], bytea[], integer[], bigint[], bytea[], bytea[]
) RETURNS boolean[] LANGUAGE plpgsql AS $$
BEGIN
    IF NOT look_up_ids THEN
        BEGIN
            RETURN apply_commits(false, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16);
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END IF;
    RETURN apply_commits(true, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16);
END $$;
