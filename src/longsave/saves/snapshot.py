"""The state of several providers, apart from the live game."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from copy import copy
from typing import Any, TypeVar, overload

from msgspec import Struct
from msgspec.structs import replace

from longsave.errors import InvalidRequest
from longsave.saves.results import SaveInfo
from longsave.saves.slots.last_read import LastRead
from longsave.saves.slots.playthrough import Playthrough
from longsave.saves.state.provider import Provider
from longsave.saves.state.registry import Registration, Registry
from longsave.saves.state.upgrading import Carried

T = TypeVar("T")


class Origin(Struct):
    """What a snapshot has besides values: where it came from, the slots that it has met, and what it carries.

    `absent` has the keys of the providers that its save lacks, and that have no default state.
    """

    playthrough: Playthrough | None = None
    absent: set[str] = set()
    last_reads: dict[str, LastRead] = {}
    carried: Carried | None = None
    priorities: dict[str, int] = {}


class Snapshot(MutableMapping[str, Any]):
    """Providers' states by key. `snapshot[cell]` is `snapshot[cell.key]`, with the cell's type.

    `menu` is the menu data that `write` stores, if there is any. `info` is that of the save which it was
    last read from or written as.
    """

    def __init__(self, states: Mapping[Any, Any] | None = None, *, menu: Any = None) -> None:
        self._states: dict[str, Any] = {}
        self._origin = Origin()
        self.menu = menu
        self.info: SaveInfo | None = None
        for key, state in (states or {}).items():
            self[key] = state

    def __copy__(self) -> Snapshot:
        """The same states, in a mapping of its own. Of two copies of one read, only the first can be written."""
        twin = Snapshot(self._states, menu=self.menu)
        last_reads = {
            slot: replace(last, attempts=set(), in_doubt=None) for slot, last in self._origin.last_reads.items()
        }
        twin._origin = replace(self._origin, playthrough=copy(self._origin.playthrough), last_reads=last_reads)
        twin.info = self.info
        return twin

    def __repr__(self) -> str:
        return f"Snapshot({self._states!r})"

    @overload
    def __getitem__(self, key: Provider[T], /) -> T: ...
    @overload
    def __getitem__(self, key: str, /) -> Any: ...
    def __getitem__(self, key: str | Provider[Any], /) -> Any:
        return self._states[_text(key)]

    @overload
    def __setitem__(self, key: Provider[T], state: T, /) -> None: ...
    @overload
    def __setitem__(self, key: str, state: Any, /) -> None: ...
    def __setitem__(self, key: str | Provider[Any], state: Any, /) -> None:
        text = _text(key)
        if not isinstance(text, str) or not text.strip():
            raise InvalidRequest(f"a snapshot's keys are providers, or their keys, which {key!r} is not.")
        self._states[text] = state

    def __delitem__(self, key: str | Provider[Any], /) -> None:
        del self._states[_text(key)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._states)

    def __len__(self) -> int:
        return len(self._states)


def _text(key: Any) -> Any:
    return getattr(key, "key", key)


def origin_of(snapshot: Snapshot) -> Origin:
    if not isinstance(snapshot, Snapshot):
        raise InvalidRequest(f"expected a Snapshot, not a {type(snapshot).__name__}. Wrap it: Snapshot({{...}}).")
    return snapshot._origin


def entries_of(snapshot: Snapshot, registry: Registry) -> dict[Registration, Any]:
    origin_of(snapshot)
    registry.check()
    for key in snapshot:
        if key not in registry.entries:
            raise InvalidRequest(f"the snapshot has the key {key!r}, and no such provider is registered.")
    return {entry: snapshot[entry.key] for entry in registry.in_order(memory_too=True) if entry.key in snapshot}
