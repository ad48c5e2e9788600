"""The server store that a URL names."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from longsave.errors import InvalidRequest

if TYPE_CHECKING:
    from longsave.stores.server.base import ServerStore


def open_store(location: str) -> ServerStore | None:
    """The store at a `postgres://`, `postgresql://`, `s3://` or `http(s)://` URL, or None for anything else.

    Nothing connects yet. S3's credentials and endpoint come from the `AWS_*` environment variables, and
    the service's token from `LONGSAVE_TOKEN`.
    """
    scheme, separator, rest = location.partition("://")
    scheme = scheme.lower() if separator else ""
    if scheme in ("postgres", "postgresql"):
        from longsave.stores.postgres import PostgresStore

        return PostgresStore(f"{scheme}://{rest}")
    if scheme == "s3":
        from longsave.stores.s3 import S3Store

        return S3Store(f"s3://{rest}")
    if scheme in ("http", "https"):
        from longsave.stores.http import HttpStore

        if not (token := os.environ.get("LONGSAVE_TOKEN")):
            raise InvalidRequest("a service needs a player's token. Give it in LONGSAVE_TOKEN.")
        return HttpStore(f"{scheme}://{rest}", token)
    return None
