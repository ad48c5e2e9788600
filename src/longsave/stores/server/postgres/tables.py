"""Making the tables that the `postgres` module describes, and adding to those that 1.0.0 made."""

from __future__ import annotations

from longsave.stores.chunks.in_postgres import TABLES as CHUNK_TABLES
from longsave.stores.server.postgres.functions import FUNCTIONS

VERSION = 1
REVISION = 1

_TABLES = f"""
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
"""

# The new tables and the sequence are given the rights that roles already have on the slots.
_ADDITIONS = f"""
ALTER TABLE longsave_version ADD revision integer NOT NULL DEFAULT {REVISION};
ALTER TABLE longsave_slots ADD lease text, ADD holder text, ADD lease_ends timestamptz;
CREATE SEQUENCE longsave_order;
{CHUNK_TABLES}
FOR holder, privilege IN
    SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, privilege_type
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE oid = 'longsave_slots'::regclass
LOOP
    EXECUTE 'GRANT ' || privilege || ' ON longsave_blobs, longsave_roots, longsave_garbage TO ' || holder;
    IF privilege = 'UPDATE' THEN
        EXECUTE 'GRANT USAGE, UPDATE ON SEQUENCE longsave_order TO ' || holder;
    END IF;
END LOOP;
"""


def set_up(schema: str, *, is_new: bool) -> str:
    """One transaction that makes the tables, or adds to those that 1.0.0 made. It rewrites no row.

    Of several servers that start at once, one does it. The others wait for it, and are told that it is done.
    Saves queue up behind its wait for the tables, so that wait is short.
    """
    return f"""
DO $set_up$
DECLARE
    target text := convert_from(decode('{schema.encode().hex()}', 'hex'), 'UTF8');
    holder text;
    privilege text;
BEGIN
IF to_regnamespace(quote_ident(target)) IS NULL THEN
    EXECUTE 'CREATE SCHEMA ' || quote_ident(target);
END IF;
PERFORM set_config('search_path', quote_ident(target), true), set_config('lock_timeout', '250ms', true);
{_TABLES if is_new else ""}
{_ADDITIONS}
{FUNCTIONS}
END $set_up$
"""
