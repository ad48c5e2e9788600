"""Whether today's types might read data as other classes than a note says. Only then does a load need the note."""

from __future__ import annotations

from collections.abc import Sequence

from longsave.codec.noted.note import UNNAMED, Note, entry_named, factory_of, slots_of, usual_entry
from longsave.types.base import Codec
from longsave.types.declared import DeclaredType
from longsave.types.records.pickled import PickledRecord
from longsave.types.records.record import Record


class Comparison:
    """It goes through the note and today's types side by side. `may_move` says that a migration may move any value."""

    def __init__(self, note: Note, today: Sequence[DeclaredType], may_move: bool) -> None:
        """`today` has every type that the annotations reach, the root first."""
        self._note, self._today, self._may_move = note, today, may_move
        self._waiting = [(0, today[0])]
        self._seen = set(self._waiting)
        self._followed: set[int] = set()
        self._homeless: set[int] = set()

    def finds_loosening(self) -> bool:
        if self._drain():
            return True
        for number, stored in enumerate(self._note.classes):
            is_left = number not in self._followed and stored.held
            entry = entry_named(self._today[0].anything, stored.name) if is_left else None
            if entry is not None and not entry.codec.built_in and (self._follow(number, entry.codec) or self._drain()):
                return True
        moved = self._inside(self._homeless)
        return any(_misreads(declared, form, name) for form, name in moved for declared in self._today)

    def _drain(self) -> bool:
        while self._waiting:
            number, declared = self._waiting.pop()
            for form, member in self._note.types[number].items():
                name, usual = self._note.classes[member].name, usual_entry(declared, form)
                if _misreads(declared, form, name) or (usual is not None and self._follow(member, usual.codec)):
                    return True
                if self._may_move and (usual is None or usual.codec.name != name):
                    self._homeless.add(number)
        return False

    def _follow(self, number: int, codec: Codec) -> bool:
        self._followed.add(number)
        stored, slots = self._note.classes[number], slots_of(codec)
        for slot, held in stored.held.items():
            if slot in slots:
                counterparts = [slots[slot]]
            elif isinstance(codec, PickledRecord) and codec.hooks.sets_state:
                return True  # The hook gets that field as under Any.
            else:
                counterparts = [] if isinstance(codec, Record) else [*slots.values()]
                if self._may_move or (isinstance(codec, Record) and codec.migrate):
                    self._homeless.add(held)
            self._waiting += (fresh := {(held, each) for each in counterparts} - self._seen)
            self._seen |= fresh
        return stored.factory not in (None, factory_of(codec))

    def _inside(self, numbers: set[int]) -> set[tuple[str, str]]:
        """The form and the class of all the unnamed data that those types hold, at any depth."""
        found, waiting, seen = set(), list(numbers), set(numbers)
        for number in waiting:
            for form, member in self._note.types[number].items():
                found.add((form, self._note.classes[member].name))
                waiting += (fresh := set(self._note.classes[member].held.values()) - seen)
                seen |= fresh
        return {(form, name) for form, name in found if form in UNNAMED}


def _misreads(declared: DeclaredType, form: str, name: str) -> bool:
    usual = usual_entry(declared, form)
    return (usual is None or usual.codec.name != name) and (declared.is_open or bool(entry_named(declared, name)))
