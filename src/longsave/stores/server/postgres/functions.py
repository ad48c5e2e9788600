"""The SQL functions through which `PostgresStore` makes every change.

A function can take a lock and then look again within one round trip, and its plans are cached without prepared
statements, which connection poolers may not carry.
"""

from __future__ import annotations

import msgspec

from longsave.stores.server.commit_ids import RECENT_COMMITS, WRITER


class Refusal(msgspec.Struct):
    """What a function returns, as JSON, when it has changed nothing. One that has done its work returns null."""

    slot: str
    recent: dict[str, list[str] | None] | None = None
    collides_with: str | None = None
    is_fenced: bool = False
    holder: str | None = None
    seconds: float | None = None


def _live_lease(row: str) -> str:
    return f"(CASE WHEN {row}.lease_ends > clock_timestamp() THEN {row}.lease END)"


_IS_FENCED = f"{_live_lease('head')} IS DISTINCT FROM _lease"
_FENCED = f"""jsonb_build_object(
            'slot', _slot, 'is_fenced', true, 'seconds', extract(epoch FROM head.lease_ends - clock_timestamp()),
            'holder', CASE WHEN {_live_lease("head")} IS NOT NULL THEN head.holder END
        )"""
_WRITER = f"{WRITER.start + 1}, {WRITER.stop - WRITER.start}"
# What `commit_ids.noted` does.
_NOTED = f"""(_id || ARRAY(
            SELECT id FROM unnest(live.recent) WITH ORDINALITY AS listed (id, place)
            WHERE substr(id, {_WRITER}) <> substr(_id, {_WRITER}) OR place = cardinality(live.recent) ORDER BY place
        ))[:{RECENT_COMMITS}]"""
_INSERT_COPY = "INSERT INTO longsave_copies VALUES (_slot, _id, _longest_metadata, _longest, _metadata, _payload);"

# Runs before each of the others, in their transaction. The schema is an argument, and not part of the functions,
# so that one which is renamed or copied uses its own tables. A plan made while the tables were tiny must not go
# on scanning them, hence enable_seqscan. These are assignments, as PERFORM would start a whole query.
_BEGIN = """
CREATE OR REPLACE FUNCTION longsave_begin(_path text, _wait text) RETURNS text LANGUAGE plpgsql AS $body$
BEGIN
    _path := set_config('search_path', _path, true) || set_config('lock_timeout', _wait, true)
        || set_config('enable_seqscan', 'off', true);
    IF current_setting('synchronous_commit') = 'off' THEN
        _path := set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN NULL;
END $body$;
"""

_WRITE = f"""
CREATE OR REPLACE FUNCTION longsave_write(
    _slot text, _folded text, _expected text, _id text, _backups bigint, _keep_as text, _lease text,
    _metadata bytea, _payload bytea, _longest_metadata bigint, _longest bigint
) RETURNS jsonb LANGUAGE plpgsql AS $body$
DECLARE
    head longsave_slots;
    dropped text;
    other text;
    refusal jsonb;
BEGIN
    -- Usually the backups are all there, so the oldest one's row takes the new save. The join gives the old values.
    IF _expected IS NOT NULL AND _keep_as IS NULL THEN
        UPDATE longsave_slots AS live
        SET token = _id, backups = (_expected || live.backups)[:cardinality(live.backups)], recent = {_NOTED}
        FROM longsave_slots AS was
        WHERE live.slot = _slot AND live.token = _expected AND was.slot = _slot AND was.backups = live.backups
            AND cardinality(live.backups) = _backups AND array_position(live.backups, NULL) IS NULL
            AND {_live_lease("live")} IS NOT DISTINCT FROM _lease
        RETURNING (_expected || was.backups)[cardinality(was.backups) + 1] INTO dropped;
        IF FOUND THEN
            UPDATE longsave_copies
            SET id = _id, longest_metadata = _longest_metadata, longest = _longest,
                metadata = _metadata, payload = _payload
            WHERE slot = _slot AND id = dropped;
            IF NOT FOUND THEN
                {_INSERT_COPY}
            END IF;
            RETURN NULL;
        END IF;
    END IF;

    IF _expected IS NULL THEN
        other := longsave_collision(_slot, _folded);
    END IF;
    SELECT * INTO head FROM longsave_slots WHERE slot = _slot FOR UPDATE;
    IF {_IS_FENCED} THEN
        refusal := {_FENCED};
    ELSIF _id = ANY (head.recent) OR head.token IS DISTINCT FROM _expected OR head.kept ? _keep_as THEN
        refusal := jsonb_build_object('slot', _slot);
    ELSIF other IS NOT NULL THEN
        refusal := jsonb_build_object('slot', _slot, 'collides_with', other);
    END IF;
    IF refusal IS NOT NULL THEN
        RETURN refusal || jsonb_build_object('recent', jsonb_build_object(_slot, head.recent));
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
    RETURN NULL;
END $body$;
"""

# The caller sorts the slots. Every transaction locks its new names first and its rows afterwards, each in that
# order, so no two can wait for each other.
_WRITE_ALL = """
CREATE OR REPLACE FUNCTION longsave_write_all(
    _slot text[], _folded text[], _expected text[], _id text[], _backups bigint[], _keep_as text[], _lease text[],
    _metadata bytea[], _payload bytea[], _longest_metadata bigint[], _longest bigint[]
) RETURNS jsonb LANGUAGE plpgsql AS $body$
DECLARE
    refusal jsonb;
    one record;
BEGIN
    IF array_position(_expected, NULL) IS NOT NULL THEN
        PERFORM longsave_collision(slot, folded)
        FROM unnest(_slot, _folded, _expected) AS named (slot, folded, expected) WHERE expected IS NULL;
    END IF;
    FOR one IN SELECT * FROM unnest(
        _slot, _folded, _expected, _id, _backups, _keep_as, _lease, _metadata, _payload, _longest_metadata, _longest
    ) AS parts (slot, folded, expected, id, backups, keep_as, lease, metadata, payload, longest_metadata, longest)
    LOOP
        refusal := longsave_write(
            one.slot, one.folded, one.expected, one.id, one.backups, one.keep_as, one.lease,
            one.metadata, one.payload, one.longest_metadata, one.longest
        );
        IF refusal IS NOT NULL THEN
            RAISE SQLSTATE 'LS001';
        END IF;
    END LOOP;
    RETURN NULL;
EXCEPTION WHEN SQLSTATE 'LS001' THEN  -- This undoes the slots before the one that was refused.
    RETURN refusal || jsonb_build_object(
        'recent', (SELECT jsonb_object_agg(slot, recent) FROM longsave_slots WHERE slot = ANY (_slot))
    );
END $body$;
"""

# Locks the new name from the top down. The slots in a folder all spell it alike, so one of them is enough
# to look at. '0' is the character after '/'.
_COLLISION = """
CREATE OR REPLACE FUNCTION longsave_collision(_slot text, _folded text) RETURNS text
LANGUAGE plpgsql AS $body$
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

_DELETE = f"""
CREATE OR REPLACE FUNCTION longsave_delete(_slot text, _number bigint, _label text, _id text, _lease text)
RETURNS jsonb LANGUAGE plpgsql AS $body$
DECLARE
    head longsave_slots;
BEGIN
    SELECT * INTO head FROM longsave_slots WHERE slot = _slot FOR UPDATE;
    IF head.backups[_number] = _id THEN
        head.backups[_number] := NULL;
    ELSIF head.kept ->> _label = _id THEN
        head.kept := head.kept - _label;
    ELSIF _number IS NULL AND _label IS NULL AND {_IS_FENCED} THEN
        RETURN {_FENCED};
    ELSIF _number IS NULL AND _label IS NULL AND head.token = _id THEN
        head.token := NULL;
        head.folded := NULL;
    ELSE
        RETURN jsonb_build_object('slot', _slot);
    END IF;
    DELETE FROM longsave_copies WHERE slot = _slot AND id = _id;
    IF EXISTS (SELECT FROM longsave_copies WHERE slot = _slot) OR head.lease_ends > clock_timestamp() THEN
        UPDATE longsave_slots
        SET folded = head.folded, token = head.token, backups = head.backups, kept = head.kept
        WHERE slot = _slot;
    ELSE
        DELETE FROM longsave_slots WHERE slot = _slot;
    END IF;
    RETURN NULL;
END $body$;
"""

_KEEP = f"""
CREATE OR REPLACE FUNCTION longsave_keep(
    _slot text, _label text, _id text, _metadata bytea, _payload bytea, _longest_metadata bigint, _longest bigint
) RETURNS text LANGUAGE plpgsql AS $body$
DECLARE
    labelled text;
BEGIN
    INSERT INTO longsave_slots AS live (slot, kept, recent) VALUES (_slot, jsonb_build_object(_label, _id), '{{}}')
    ON CONFLICT (slot) DO UPDATE SET kept = excluded.kept || live.kept RETURNING kept ->> _label INTO labelled;
    IF labelled = _id THEN
        {_INSERT_COPY}
    END IF;
    RETURN labelled;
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

_LEASE_ENDS = "clock_timestamp() + _microseconds * interval '1 microsecond'"
_LEASES = f"""
CREATE OR REPLACE FUNCTION longsave_acquire(_slot text, _lease text, _holder text, _microseconds bigint, _steal bigint)
RETURNS jsonb LANGUAGE plpgsql AS $body$
DECLARE
    head longsave_slots;
BEGIN
    -- This locks the row even where it does not change it.
    INSERT INTO longsave_slots AS live (slot, recent, lease, holder, lease_ends)
    VALUES (_slot, '{{}}', _lease, _holder, {_LEASE_ENDS})
    ON CONFLICT (slot) DO UPDATE SET lease = _lease, holder = _holder, lease_ends = {_LEASE_ENDS}
    WHERE _steal = 1 OR coalesce({_live_lease("live")}, _lease) = _lease;
    IF FOUND THEN
        RETURN NULL;
    END IF;
    SELECT * INTO head FROM longsave_slots WHERE slot = _slot;
    RETURN {_FENCED};
END $body$;

CREATE OR REPLACE FUNCTION longsave_renew(_slot text, _lease text, _microseconds bigint)
RETURNS jsonb LANGUAGE plpgsql AS $body$
BEGIN
    UPDATE longsave_slots AS live SET lease_ends = {_LEASE_ENDS} WHERE slot = _slot AND {_live_lease("live")} = _lease;
    RETURN CASE WHEN NOT FOUND THEN jsonb_build_object('slot', _slot) END;
END $body$;

CREATE OR REPLACE FUNCTION longsave_release(_slot text, _lease text) RETURNS jsonb LANGUAGE plpgsql AS $body$
BEGIN
    UPDATE longsave_slots SET lease = NULL, holder = NULL, lease_ends = NULL WHERE slot = _slot AND lease = _lease;
    IF FOUND AND NOT EXISTS (SELECT FROM longsave_copies WHERE slot = _slot) THEN
        DELETE FROM longsave_slots WHERE slot = _slot;
    END IF;
    RETURN NULL;
END $body$;
"""

# What longsave 1.0.0 calls. In a rolling update its servers go on writing, and must be kept out of leased slots too.
_RAISE_IF_FENCED = """IF refusal ? 'is_fenced' THEN
        RAISE 'the slot is leased to %', refusal -> 'holder';
    END IF;"""
_FOR_RELEASE_1 = f"""
CREATE OR REPLACE FUNCTION longsave_commit(
    _slot text, _folded text, _expected text, _id text, _backups bigint, _keep_as text,
    _metadata bytea, _payload bytea, _longest_metadata bigint, _longest bigint, _wait text
) RETURNS text LANGUAGE plpgsql AS $body$
DECLARE
    refusal jsonb;
BEGIN
    _wait := longsave_begin(current_setting('search_path'), _wait);
    refusal := longsave_write(
        _slot, _folded, _expected, _id, _backups, _keep_as, NULL, _metadata, _payload, _longest_metadata, _longest
    );
    IF refusal IS NULL OR refusal -> 'recent' -> _slot ? _id THEN
        RETURN _id;
    END IF;
    {_RAISE_IF_FENCED}
    RETURN coalesce('/' || (refusal ->> 'collides_with'), translate(refusal -> 'recent' ->> _slot, '[]",', ''));
END $body$;

CREATE OR REPLACE FUNCTION longsave_remove(_slot text, _number bigint, _label text, _id text, _wait text)
RETURNS text LANGUAGE plpgsql AS $body$
DECLARE
    refusal jsonb;
BEGIN
    _wait := longsave_begin(current_setting('search_path'), _wait);
    refusal := longsave_delete(_slot, _number, _label, _id, NULL);
    {_RAISE_IF_FENCED}
    RETURN CASE WHEN refusal IS NULL THEN _id END;
END $body$;
"""

FUNCTIONS = "".join((_BEGIN, _COLLISION, _WRITE, _WRITE_ALL, _DELETE, _KEEP, _NEXT_ORDER, _LEASES, _FOR_RELEASE_1))
