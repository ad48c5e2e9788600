"""A manager's options, checked and frozen. Tools change a copy of them to put a game's manager to other work."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from longsave.archive.format import Format
from longsave.errors import InvalidRequest
from longsave.limits import Limits
from longsave.saves.slots.writing import Signer
from longsave.saves.state.upgrading import SaveMigration
from longsave.schema.migration import Chain
from longsave.schema.schema import log_warning
from longsave.signing import Verifier
from longsave.stores.default import store_at
from longsave.stores.names import MAX_BACKUPS
from longsave.stores.protocol import Store


@dataclass(frozen=True, kw_only=True)
class Config:
    """The arguments of `SaveManager`. The first of `formats` is written, and `chain` is the whole save's."""

    store: Store
    formats: tuple[Format, ...]
    backups: int
    chain: Chain[SaveMigration]
    assume_version: int | None
    slot_path: Callable[[Any], str | os.PathLike[str]] | None
    file_name: Callable[[str], str] | None
    missing_file: Literal["error", "skip"]
    editable: bool
    strict: bool
    signer: Signer | None
    verifier: Verifier | None
    limits: Limits
    on_warning: Callable[[str], object] | None

    def __post_init__(self) -> None:
        if type(self.backups) is not int or not 0 <= self.backups <= MAX_BACKUPS:
            raise InvalidRequest(f"backups must be from 0 to {MAX_BACKUPS}, not {self.backups!r}.")
        for name in ("slot_path", "file_name", "signer", "on_warning"):
            if (given := getattr(self, name)) is not None and not callable(given):
                raise InvalidRequest(f"{name} must be a function, not {given!r}.")
        if not isinstance(self.limits, Limits) or not isinstance(self.verifier, Verifier | None):
            raise InvalidRequest("limits takes a Limits(...), and verifier a Verifier(...) or None.")
        if self.missing_file not in ("error", "skip"):
            raise InvalidRequest(f'missing_file is "error" or "skip", not {self.missing_file!r}.')
        assumed, version = self.assume_version, self.chain.version
        if assumed is not None and not (type(assumed) is int and 1 <= assumed <= version):
            raise InvalidRequest(f"assume_version must be from 1 to {version}, not {assumed!r}.")

    @property
    def is_lenient(self) -> bool:
        """Whether a value that only breaks its annotation is saved and loaded. A sealed save is held to its types."""
        return not self.strict and self.verifier is None

    def warn(self, message: str) -> None:
        try:
            (self.on_warning or log_warning)(message)
        except Exception:  # The save or load has happened, and must not seem to have failed.
            log_warning(f"{message} (on_warning raised an error on this warning.)")


def formats_of(written: object, also_read: object) -> tuple[Format, ...]:
    pairs = [written, *(also_read if isinstance(also_read, Iterable) else [also_read])]
    return tuple(map(_format_of, pairs))


def _format_of(pair: Any) -> Format:
    if not isinstance(pair, tuple | list) or len(pair) != 2 or not isinstance(pair[1], Iterable):
        raise InvalidRequest(
            "a format is a serializer and a list of transforms. Write transforms=[Gzip()], or "
            "also_read=[(Json(), [Gzip()])]."
        )
    return Format(*pair)


def store_for(given: Store | str | os.PathLike[str]) -> Store:
    if isinstance(given, str) and "://" in given:
        raise InvalidRequest("a URL is not a folder. Pass PostgresStore(url), S3Store(url) or HttpStore(url, token).")
    if isinstance(given, str | os.PathLike):
        return store_at(given)
    if isinstance(given, type) or not hasattr(given, "commit"):
        raise InvalidRequest(f"{given!r} is neither a folder nor a store.")
    if not hasattr(given, "keep"):
        raise InvalidRequest(f"{given!r} lacks some of a store's methods. Make its class a subclass of longsave.Store.")
    return given
