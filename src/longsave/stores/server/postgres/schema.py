"""Which schema holds a store's tables. Two games must never share them by accident."""

from __future__ import annotations

import re
from urllib.parse import unquote

from longsave.errors import InvalidRequest
from longsave.stores.names import is_text

_LONGEST_NAME = 63  # PostgreSQL would cut a longer one short, without an error.
_IN_QUERY = re.compile(r"(?<=[?&])schema=([^&]*)&?")
_IN_OPTIONS = re.compile(r"search[_-]path=((?:\\.|[^\s\\])+)", re.IGNORECASE)
_NAME = re.compile(r'"((?:[^"]|"")*)"|([^\s,]+)')

SURROUNDINGS = """
SELECT current_setting('search_path'), current_user::text, current_schema()::text, (
    SELECT nspname::text FROM pg_class JOIN pg_namespace ON relnamespace = pg_namespace.oid
    WHERE pg_class.oid = to_regclass('longsave_version')
)
"""


def split_schema(url: str) -> tuple[str, str | None]:
    """Take `schema=` out of a URL's query, as libpq does not know it."""
    if not url.startswith(("postgres://", "postgresql://")) or not (found := _IN_QUERY.search(url)):
        return url, None
    return (url[: found.start()] + url[found.end() :]).rstrip("?&"), unquote(found[1])


def check_schema(name: str) -> None:
    is_name = isinstance(name, str) and is_text(name)
    if not is_name or not 0 < len(name.encode()) <= _LONGEST_NAME or name == "$user" or name.startswith("pg_"):
        raise InvalidRequest(
            f"schema={name!r} cannot be used. Give a name of 1 to {_LONGEST_NAME} bytes that does not start with 'pg_'."
        )


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def default_schema(address: str, options: str, path: str, user: str, current: str, holder: str) -> str:
    """The first schema of the search path. The last four arguments are the columns of `SURROUNDINGS`.

    Where PostgreSQL would quietly use another, the saves there may be this game's or another's, so this refuses.
    """
    asked = _IN_OPTIONS.findall(options)
    names = _names(re.sub(r"\\(.)", r"\1", asked[-1]) if asked else path)
    # "$user" is in the default path, and stands for a schema that usually does not exist.
    names = [user if name == "$user" else name for name in names if name != "$user" or current == user]
    wanted, used = names[0] if names else "", holder or current
    if used and used == wanted:
        return used
    if not used:
        raise InvalidRequest(
            f"no schema of the search_path of {address} exists. Give the store schema={wanted or 'mygame'!r}, and "
            "it makes one."
        )
    cause = "a pooler has dropped the URL's options, so it" if asked and _names(path) != names else "PostgreSQL"
    raise InvalidRequest(
        f"the search_path of {address} starts with {wanted!r}, but {cause} would use the schema {used!r}, which "
        f"other games may share. Give the store schema={used!r} if this game's saves are there, or else "
        f"schema={wanted!r}."
    )


def _names(path: str) -> list[str]:
    return [bare.lower() if bare else inner.replace('""', '"') for inner, bare in _NAME.findall(path)]
