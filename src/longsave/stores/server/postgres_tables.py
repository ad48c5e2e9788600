"""Version 1 of what `PostgresStore` keeps in a database. The `postgres` module describes it."""

from __future__ import annotations

from longsave.stores.server.commit_ids import RECENT_COMMITS, WRITER

VERSION = 1
REVISION = 1
COLLIDES = "/"
"""`longsave_commit` returns the slot's recent commits, or this and the name of a slot that is in the way."""

# Assignments, as PERFORM would start a whole query.
_SETTINGS = """_wait := set_config('lock_timeout', _wait, true);
    IF current_setting('synchronous_commit') = 'off' THEN
        _wait := set_config('synchronous_commit', 'on', true);
    END IF;"""
_WRITER = f"{WRITER.start + 1}, {WRITER.stop - WRITER.start}"
# What `commit_ids.noted` does.
_NOTED = f"""(_id || ARRAY(
            SELECT id FROM unnest(live.recent) WITH ORDINALITY AS listed (id, place)
            WHERE substr(id, {_WRITER}) <> substr(_id, {_WRITER}) OR place = cardinality(live.recent) ORDER BY place
        ))[:{RECENT_COMMITS}]"""
_INSERT_COPY = "INSERT INTO longsave_copies VALUES (_slot, _id, _longest_metadata, _longest, _metadata, _payload);"

# A function can take a lock and then look again within one round trip, and its plans are cached without
# prepared statements, which connection poolers may not carry. A plan made while the tables were tiny must
# not go on scanning them, hence enable_seqscan.
_COMMIT = f"""
CREATE OR REPLACE FUNCTION longsave_commit(
    _slot text, _folded text, _expected text, _id text, _backups bigint, _keep_as text,
    _metadata bytea, _payload bytea, _longest_metadata bigint, _longest bigint, _wait text
) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off AS $body$
DECLARE
    head longsave_slots;
    dropped text;
    other text;
BEGIN
    {_SETTINGS}
    -- Usually the backups are all there, so the oldest one's row takes the new save. The join gives the old values.
    IF _expected IS NOT NULL AND _keep_as IS NULL THEN
        UPDATE longsave_slots AS live
        SET token = _id, backups = (_expected || live.backups)[:cardinality(live.backups)], recent = {_NOTED}
        FROM longsave_slots AS was
        WHERE live.slot = _slot AND live.token = _expected AND was.slot = _slot AND was.backups = live.backups
            AND cardinality(live.backups) = _backups AND array_position(live.backups, NULL) IS NULL
        RETURNING (_expected || was.backups)[cardinality(was.backups) + 1] INTO dropped;
        IF FOUND THEN
            UPDATE longsave_copies
            SET id = _id, longest_metadata = _longest_metadata, longest = _longest,
                metadata = _metadata, payload = _payload
            WHERE slot = _slot AND id = dropped;
            IF NOT FOUND THEN
                {_INSERT_COPY}
            END IF;
            RETURN _id;
        END IF;
    END IF;

    IF _expected IS NULL THEN
        other := longsave_collision(_slot, _folded);
    END IF;
    SELECT * INTO head FROM longsave_slots WHERE slot = _slot FOR UPDATE;
    IF _id = ANY (head.recent) OR head.token IS DISTINCT FROM _expected OR head.kept ? _keep_as THEN
        RETURN array_to_string(head.recent, ' ');
    ELSIF other IS NOT NULL THEN
        RETURN '{COLLIDES}' || other;
    END IF;

    IF head.slot IS NULL THEN
        INSERT INTO longsave_slots (slot, folded, token, recent) VALUES (_slot, _folded, _id, ARRAY[_id]);
    ELSE
        IF head.token IS NULL THEN
            NULL;
        ELSIF _keep_as IS NOT NULL THEN
            head.kept := head.kept || jsonb_build_object(_keep_as, head.token);
        ELSIF _backups = 0 THEN
            dropped := head.token;
        ELSE
            head.backups := head.token || array_remove(head.backups, NULL);
            IF cardinality(head.backups) > _backups THEN
                DELETE FROM longsave_copies WHERE slot = _slot AND id = ANY (head.backups[_backups + 1:]);
                head.backups := head.backups[:_backups];
            END IF;
        END IF;
        IF dropped IS NOT NULL THEN
            DELETE FROM longsave_copies WHERE slot = _slot AND id = dropped;
        END IF;
        UPDATE longsave_slots AS live
        SET folded = _folded, token = _id, backups = head.backups, kept = head.kept, recent = {_NOTED}
        WHERE slot = _slot;
    END IF;
    {_INSERT_COPY}
    RETURN _id;
END $body$;
"""

# Locks the new name from the top down. The slots in a folder all spell it alike, so one of them is enough
# to look at. '0' is the character after '/'.
_COLLISION = """
CREATE OR REPLACE FUNCTION longsave_collision(_slot text, _folded text) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off AS $body$
DECLARE
    parts text[] := string_to_array(_slot, '/');
    path text;
    folder text;
    other text;
BEGIN
    FOR depth IN 1 .. cardinality(parts) LOOP
        path := array_to_string((string_to_array(_folded, '/'))[:depth], '/');
        folder := CASE WHEN depth < cardinality(parts) THEN array_to_string(parts[:depth], '/') || '/' END;
        SELECT slot INTO other FROM longsave_slots
        WHERE folded > path || '/' AND folded < path || '0' ORDER BY folded LIMIT 1;
        -- New slots in a folder that is already there need not wait for each other.
        IF starts_with(other, folder) THEN
            PERFORM pg_advisory_xact_lock_shared(hashtext('longsave'), hashtext(path));
        ELSE
            PERFORM pg_advisory_xact_lock(hashtext('longsave'), hashtext(path));
        END IF;
        SELECT slot INTO other FROM longsave_slots WHERE folded = path;
        IF other <> _slot THEN
            RETURN other;
        END IF;
        SELECT slot INTO other FROM longsave_slots
        WHERE folded > path || '/' AND folded < path || '0' ORDER BY folded LIMIT 1;
        IF other IS NOT NULL AND starts_with(other, folder) IS NOT TRUE THEN
            RETURN other;
        END IF;
    END LOOP;
    RETURN NULL;
END $body$;
"""

_REMOVE = f"""
CREATE OR REPLACE FUNCTION longsave_remove(_slot text, _number bigint, _label text, _id text, _wait text)
RETURNS text LANGUAGE plpgsql SET enable_seqscan = off AS $body$
DECLARE
    head longsave_slots;
BEGIN
    {_SETTINGS}
    SELECT * INTO head FROM longsave_slots WHERE slot = _slot FOR UPDATE;
    IF head.backups[_number] = _id THEN
        head.backups[_number] := NULL;
    ELSIF head.kept ->> _label = _id THEN
        head.kept := head.kept - _label;
    ELSIF _number IS NULL AND _label IS NULL AND head.token = _id THEN
        head.token := NULL;
        head.folded := NULL;
    ELSE
        RETURN NULL;
    END IF;
    DELETE FROM longsave_copies WHERE slot = _slot AND id = _id;
    IF EXISTS (SELECT FROM longsave_copies WHERE slot = _slot) THEN
        UPDATE longsave_slots
        SET folded = head.folded, token = head.token, backups = head.backups, kept = head.kept
        WHERE slot = _slot;
    ELSE
        DELETE FROM longsave_slots WHERE slot = _slot;
    END IF;
    RETURN _id;
END $body$;
"""

_KEEP = f"""
CREATE OR REPLACE FUNCTION longsave_keep(
    _slot text, _label text, _id text,
    _metadata bytea, _payload bytea, _longest_metadata bigint, _longest bigint, _wait text
) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off AS $body$
DECLARE
    holder text;
BEGIN
    {_SETTINGS}
    INSERT INTO longsave_slots AS live (slot, kept, recent) VALUES (_slot, jsonb_build_object(_label, _id), '{{}}')
    ON CONFLICT (slot) DO UPDATE SET kept = excluded.kept || live.kept RETURNING kept ->> _label INTO holder;
    IF holder = _id THEN
        {_INSERT_COPY}
    END IF;
    RETURN holder;
END $body$;
"""

# The lock is held for microseconds, as nothing waits for the disk: the commit of the save flushes this too.
_NEXT_ORDER = """
CREATE OR REPLACE FUNCTION longsave_next_order(_at_least bigint) RETURNS bigint LANGUAGE plpgsql AS $body$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    PERFORM pg_advisory_xact_lock(hashtext('longsave_order'), 'longsave_order'::regclass::oid::integer);
    RETURN setval('longsave_order', greatest(nextval('longsave_order'), _at_least));
END $body$;
"""

UPGRADE = f"""
DO $upgrade$ BEGIN
ALTER TABLE longsave_version ADD revision integer NOT NULL DEFAULT {REVISION};
CREATE SEQUENCE longsave_order;
GRANT USAGE, UPDATE ON SEQUENCE longsave_order TO PUBLIC;
{_COLLISION}
{_COMMIT}
{_REMOVE}
{_KEEP}
{_NEXT_ORDER}
END $upgrade$
"""

# One transaction. Of several servers that start at once, one makes the first table. The others wait for
# it to commit, are told that the table exists, and find everything there.
CREATE = f"""
DO $create$ BEGIN
CREATE TABLE longsave_version (version integer NOT NULL);
INSERT INTO longsave_version VALUES ({VERSION});
CREATE TABLE longsave_slots (
    slot text COLLATE "C" PRIMARY KEY,
    folded text COLLATE "C" UNIQUE,
    token text,
    backups text[] NOT NULL DEFAULT '{{}}',
    kept jsonb NOT NULL DEFAULT '{{}}',
    recent text[] NOT NULL
) WITH (fillfactor = 70);
CREATE TABLE longsave_copies (
    slot text COLLATE "C",
    id text COLLATE "C",
    longest_metadata bigint NOT NULL,
    longest bigint NOT NULL,
    metadata bytea NOT NULL,
    payload bytea NOT NULL,
    PRIMARY KEY (slot, id)
);
BEGIN
    EXECUTE 'ALTER TABLE longsave_copies ALTER metadata SET COMPRESSION lz4, ALTER payload SET COMPRESSION lz4';
EXCEPTION WHEN feature_not_supported OR syntax_error THEN
    NULL;  -- This server has only its default method, which is slower.
END;
{_COLLISION}
{_COMMIT}
{_REMOVE}
END $create$
"""
