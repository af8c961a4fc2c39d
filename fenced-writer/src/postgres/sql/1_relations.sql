-- Keys, ids and table names are bytea: they may hold any byte, and they sort byte by byte.

CREATE TABLE ferry_version (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    version integer NOT NULL,
    -- The oldest version whose programs can still use this schema.
    usable_from integer NOT NULL
);
INSERT INTO ferry_version (version, usable_from) VALUES (1, 1);

CREATE TABLE registry (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    generation bigint NOT NULL,
    views bytea NOT NULL
);
INSERT INTO registry (generation, views) VALUES (0, '');

-- One row for each key, never removed. Free room in each page lets an update stay in that page
-- and leave the indexes alone.
CREATE TABLE records (
    key bytea PRIMARY KEY,
    length bigint NOT NULL,
    commit_id bigint NOT NULL,
    origin bigint NOT NULL,
    floor bigint NOT NULL,
    floor_commit_id bigint NOT NULL,
    micros bigint NOT NULL,
    version bigint NOT NULL,
    -- Entries from here to the floor are deleted in all but fact: see purge().
    purged bigint NOT NULL DEFAULT 0,
    marker bigint NOT NULL DEFAULT 0,
    marker_generation bigint NOT NULL DEFAULT 0,
    -- The generation under which the marker reached the length, or 0 if it has not.
    settled_generation bigint NOT NULL DEFAULT 0,
    state bytea NOT NULL
) WITH (fillfactor = 70);

-- `IS NOT NULL` leaves out no row, here or below. It keeps the planner, which may believe a table
-- tiny, from choosing the index for a query that does not name that column.
CREATE INDEX records_pending ON records (settled_generation, key)
    WHERE settled_generation IS NOT NULL;
CREATE INDEX records_unpurged ON records (key) WHERE purged < floor;

CREATE TABLE entries (
    position bigint NOT NULL,
    commit_id bigint NOT NULL,
    micros bigint NOT NULL,
    key bytea NOT NULL,
    id bytea NOT NULL,
    payload bytea NOT NULL,
    PRIMARY KEY (key, position)
);
CREATE UNIQUE INDEX entries_by_id ON entries (key, id) WHERE id IS NOT NULL;

-- One row for each key in each view table. Whoever changes that key's rows locks it first.
CREATE TABLE view_keys (
    key bytea NOT NULL,
    view_table bytea NOT NULL,
    floor bigint NOT NULL DEFAULT 0,
    -- Rows from here to the floor are deleted in all but fact.
    purged bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (key, view_table)
) WITH (fillfactor = 90);
CREATE INDEX view_keys_by_table ON view_keys (view_table, key);

CREATE TABLE view_rows (
    index bigint NOT NULL,
    length bigint NOT NULL,
    commit_id bigint NOT NULL,
    key bytea NOT NULL,
    view_table bytea NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (key, view_table, index)
) WITH (fillfactor = 85);
