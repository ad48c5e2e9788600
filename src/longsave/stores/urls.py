"""The server store that a URL names."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from longsave.stores.server.base import ServerStore


def open_store(location: str) -> ServerStore | None:
    """The store at a `postgres://`, `postgresql://` or `s3://` URL, or None for anything else.

    Nothing connects yet. S3's credentials and endpoint come from the `AWS_*` environment variables.
    """
    scheme, separator, rest = location.partition("://")
    scheme = scheme.lower() if separator else ""
    if scheme in ("postgres", "postgresql"):
        from longsave.stores.postgres import PostgresStore

        return PostgresStore(f"{scheme}://{rest}")
    if scheme == "s3":
        from longsave.stores.s3 import S3Store

        return S3Store(f"s3://{rest}")
    return None
