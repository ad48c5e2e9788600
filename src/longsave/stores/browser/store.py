"""Slots in the page's `localStorage`.

Each copy of a slot is two items that never change, `<slot>|<id>.head` for its metadata and `<slot>|<id>.body`
for the rest. The item `<slot>|index` says which copy is which, so writing it commits everything at once.
A copy exists while its head does, so deleting needs no free room.

A copy that the index lacks is listed as a kept save. So where `tabs` cannot stop two writers, the one
whose index is overwritten still loses nothing.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import msgspec

from longsave.errors import CorruptData, InvalidRequest, TooLarge
from longsave.stores.browser import items, tabs
from longsave.stores.names import check_no_collision, check_slot, is_metadata
from longsave.stores.protocol import Copy, Store, Stored, changed_meanwhile, no_leases

_PART = re.compile(r"([^|]+)\|([0-9]{1,30})\.(head|body)")
_ORDER_KEY = "longsave:order"


class _Index(msgspec.Struct):
    revision: int = 0
    copies: list[tuple[int | str | None, int]] = []


class _Slot:
    """One slot as this tab sees it. `copies` has the id of each copy that exists."""

    def __init__(self, key: str, heads: set[int], bodies: set[int]) -> None:
        self.key, self._headless = key, bodies - heads
        try:
            index = msgspec.json.decode(items.get(f"{key}|index") or "", type=_Index)
        except (msgspec.DecodeError, UnicodeError):
            index = _Index(max(heads), [(None, max(heads))]) if heads else _Index()
        self.revision = index.revision
        self.copies: dict[Copy, int] = {copy: each for copy, each in index.copies if each in heads}
        self.copies.update({f"{each}-conflict": each for each in sorted(heads - set(self.copies.values()))})

    @property
    def token(self) -> str | None:
        return str(self.copies[None]) if None in self.copies else None

    @property
    def history(self) -> list[int | str]:
        return [copy for copy in self.copies if isinstance(copy, int | str)]

    def read(self, copy: Copy, max_bytes: int, metadata_only: bool) -> Stored | None:
        if (copy_id := self.copies.get(copy)) is None:
            return None
        files: dict[str, bytes] = {}
        try:
            for part in ["head"] if metadata_only else ["head", "body"]:
                files |= items.unpack(items.get(f"{self.key}|{copy_id}.{part}") or "", max_bytes)
        except TooLarge as error:
            return Stored({}, str(copy_id), error)
        except CorruptData as error:  # The metadata may be whole, and tells which backups belong to the save.
            return Stored(files, str(copy_id), error)
        return Stored(files, str(copy_id))

    def add(self, copy: Copy, files: Mapping[str, bytes], others: Mapping[Copy, int]) -> str:
        """Make the slot hold `files` as `copy`, beside `others` and nothing else."""
        head = items.pack({name: raw for name, raw in files.items() if is_metadata(name)})
        body = items.pack({name: raw for name, raw in files.items() if not is_metadata(name)})
        new = tabs.next_revision(self.revision)
        index = msgspec.json.encode({"revision": new, "copies": [*others.items(), (copy, new)]})
        with tabs.claim(self.key, self.revision, new):
            try:
                items.put(f"{self.key}|{new}.body", body)
                items.put(f"{self.key}|{new}.head", head)
                items.put(f"{self.key}|index", index.decode())
            except Exception:
                self._delete(new)
                raise
        # A body with no head is from a tab that died while writing, unless it is recent.
        abandoned = {each for each in self._headless if each < self.revision}
        for each in {*self.copies.values(), *abandoned} - set(others.values()):
            self._delete(each)
        return str(new)

    def remove(self, copy: Copy) -> bool:
        if copy not in self.copies:
            return False
        self._delete(self.copies.pop(copy))
        if not self.copies:
            for key in items.keys(f"{self.key}|"):
                items.delete(key)
            tabs.forget(self.key)
        return True

    def _delete(self, copy_id: int) -> None:
        items.delete(f"{self.key}|{copy_id}.head")
        items.delete(f"{self.key}|{copy_id}.body")


class BrowserStore(Store):
    """What a path means in a web page. The path only sets these slots apart from others on the same site."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        if not os.fspath(root).strip():
            raise InvalidRequest("the save folder is blank. Name one, such as user_dir('My Game').")
        self._root = os.path.abspath(root)
        self._prefix = f"longsave:{os.path.join(self._root, '')}"

    def __repr__(self) -> str:
        return f"BrowserStore({self._root!r})"

    def slots(self, prefix: str = "") -> list[str]:
        with items.reporting("list the slots"):
            return [slot for slot, held in self._find(prefix).items() if None in held.copies]

    def vacated(self, prefix: str = "") -> dict[str, list[int | str]]:
        with items.reporting("list the slots"):
            found = self._find(prefix)
        return {slot: held.history for slot, held in found.items() if held.copies and None not in held.copies}

    def read(self, slot: str, copy: Copy = None, *, max_bytes: int, metadata_only: bool = False) -> Stored | None:
        with self._opened(slot, "read") as held:
            return held.read(copy, max_bytes, metadata_only)

    def history(self, slot: str) -> list[int | str]:
        with self._opened(slot, "read") as held:
            return held.history

    def commit(
        self,
        slot: str,
        files: Mapping[str, bytes],
        *,
        expected: str | None,
        backups: int,
        keep_as: str | None = None,
    ) -> str:
        with self._opened(slot, "write") as held:
            if expected != held.token or (keep_as is not None and keep_as in held.copies):
                raise changed_meanwhile(slot)
            others = dict(held.copies)
            old = others.pop(None, None)
            if old is None:
                check_no_collision(slot, self.slots())
            elif keep_as is not None:
                others[keep_as] = old
            elif backups:
                older = [others.pop(number) for number in sorted(n for n in others if isinstance(n, int))]
                others.update(enumerate([old, *older][:backups], 1))
            return held.add(None, files, others)

    def keep(self, slot: str, label: str, files: Mapping[str, bytes]) -> bool:
        with self._opened(slot, "write") as held:
            if label in held.copies:
                raise changed_meanwhile(slot)
            held.add(label, files, held.copies)
        return True

    def remove(self, slot: str, copy: Copy = None) -> bool:
        with self._opened(slot, "delete from") as held:
            return held.remove(copy)

    def remove_if(self, slot: str, expected: str, *, lease: str | None = None) -> None:
        if lease is not None:
            raise no_leases(self)
        with self._opened(slot, "delete") as held:
            if expected != held.token:
                raise changed_meanwhile(slot)
            tabs.check_current(held.key, held.revision)
            held.remove(None)

    def next_order(self, at_least: int) -> int:
        with items.reporting("number the save"):
            order = at_least
            with suppress(ValueError):
                order = max(at_least, int(items.get(_ORDER_KEY) or 0) + 1)
            items.put(_ORDER_KEY, f"{order:019}")  # At a fixed width, it needs no more room than the last.
            return order

    @contextmanager
    def _opened(self, slot: str, verb: str) -> Iterator[_Slot]:
        check_slot(slot)
        try:
            with items.reporting(f"{verb} slot {slot!r}"):
                yield self._find(f"{slot}|").get(slot) or _Slot(self._prefix + slot, set(), set())
        except tabs.Stale:
            raise changed_meanwhile(slot) from None

    def _find(self, prefix: str) -> dict[str, _Slot]:
        parts: dict[str, dict[str, set[int]]] = {}
        for key in items.keys(self._prefix + prefix):
            if found := _PART.fullmatch(key, len(self._prefix)):
                parts.setdefault(found[1], {"head": set(), "body": set()})[found[3]].add(int(found[2]))
        return {slot: _Slot(self._prefix + slot, ids["head"], ids["body"]) for slot, ids in parts.items()}
