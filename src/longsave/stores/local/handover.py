"""Moving one slot, with its history, from one kind of store to another. Everything here needs the slot's lock.

1. `copy_slot` gives the new holder the history, and then the save. It is the holder from that last moment.
2. `drain` removes the old holder's copies, the save last. One that the new holder lacks becomes a kept save first.

So a crash leaves one kind with the whole slot and the other with some duplicates, which the next `drain` removes.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol, TypeVar
from unicodedata import normalize

from longsave.stores.local.layout import OUR_JSON
from longsave.stores.local.litter import without_finders
from longsave.stores.names import is_metadata
from longsave.stores.protocol import Copy, Store, Stored, changed_meanwhile

T = TypeVar("T")


class Holder(Store, Protocol):
    """The slots of one kind under a root."""

    def _holds(self, slot: str) -> bool:
        """Whether it has the slot's save, or a leftover. This is asked at most calls, so it must be quick."""

    def _history_length(self, slot: str) -> int:
        """How many backups and kept saves it has. Unlike `history`, this does not check the name."""

    def _check_name_is_free(self, slot: str) -> None:
        """Raises `InvalidRequest` if a new slot of this name would collide with one of these."""

    def _refuses_takeover(self, slot: str) -> bool:
        """True for a slot that only this kind can hold. It stays here, and the other kinds save it here."""

    def _exclusively(self, slot: str, work: Callable[[], T]) -> T:
        """Do `work` while keeping out any writer that the slot's lock file does not."""

    def _export(self, slot: str, copy: Copy) -> Stored | None:
        """One copy as files, even a damaged one. Raises `SaveError` if that would lose any of it."""

    def _adopt(
        self, slot: str, history: Iterable[tuple[int | str, Mapping[str, bytes]]], files: Mapping[str, bytes] | None
    ) -> None:
        """Durably make a slot of which it has nothing. The save, if there is one, must come last."""


def copy_slot(slot: str, source: Holder, target: Holder) -> None:
    current = source._export(slot, None)
    history = ((copy, _exported(source, slot, copy).files) for copy in source.history(slot))
    target._adopt(slot, history, None if current is None else current.files)


def drain(slot: str, source: Holder, holder: Holder, spared: str | None) -> None:
    """Leave `source` with no copy of the slot. `spared` is a label that the caller is about to use."""
    history, current, old = holder.history(slot), holder._export(slot, None), source._export(slot, None)
    known = {_fingerprint(_exported(holder, slot, copy)) for copy in history}
    known.update([] if current is None else [_fingerprint(current)])
    number = max((int(copy.partition("-")[0]) for copy in [*history, spared] if isinstance(copy, str)), default=0)
    oldest_first = sorted(source.history(slot), key=lambda copy: (0, copy) if isinstance(copy, str) else (1, -copy))
    copies: list[Copy] = [*oldest_first, *source.leftovers(slot), *([] if old is None else [None])]
    for copy in copies:
        stored = old if copy is None and old is not None else _exported(source, slot, copy)
        if (fingerprint := _fingerprint(stored)) not in known:
            number += 1
            reason = copy.partition("-")[2] if isinstance(copy, str) else "replaced"
            holder.keep(slot, f"{number:04}-{reason}", stored.files)
            known.add(fingerprint)
    if old is not None and not _is_plainly_a_save(old):
        copies.reverse()  # Without its history it would no longer be known for a save.
    for copy in copies:
        source.remove(slot, copy)


def _is_plainly_a_save(stored: Stored) -> bool:
    return any(is_metadata(name) and (name != "metadata.json" or OUR_JSON in raw) for name, raw in stored.files.items())


def _exported(holder: Holder, slot: str, copy: Copy) -> Stored:
    if (stored := holder._export(slot, copy)) is None:
        raise changed_meanwhile(slot)
    return stored


def _fingerprint(stored: Stored) -> bytes:
    files = without_finders(stored.files)
    marks = sorted((normalize("NFC", name), hashlib.sha256(raw).digest()) for name, raw in files.items())
    return hashlib.sha256(ascii(marks).encode()).digest()
