"""The error for an optional dependency that is not installed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from longsave.errors import InvalidRequest


class MissingExtra(InvalidRequest, ImportError):
    """Caught by `except ImportError` and by `except SaveError` alike."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports of `feature`, so that their failure names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise MissingExtra(
            f"{feature} needs the '{extra}' extra ({error}). Install longsave as \"longsave[{extra}]\"."
        ) from error
