"""From the game's state to a draft of a save, on the caller's thread."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Mapping
from typing import Any

from longsave.archive.content import Content, global_notes_of
from longsave.archive.format import Format
from longsave.archive.manifest import Menu
from longsave.codec.model import Written
from longsave.data.collector import collector_paused
from longsave.data.document import Document
from longsave.data.flat import flatten
from longsave.errors import ProviderFailed, SaveError, Warn, describe
from longsave.limits import Limits
from longsave.saves.slots.writing import Draft
from longsave.saves.state.registry import Registration, Registry
from longsave.saves.state.upgrading import Part
from longsave.schema.schema import model_of, to_data
from longsave.stores.names import fold, is_metadata, name_problem
from longsave.types.paths import shown


class Encoder:
    def __init__(self, registry: Registry, format: Format, limits: Limits, version: int) -> None:
        self._registry, self._format, self._limits, self._version = registry, format, limits, version
        self._unchanged: dict[Registration, tuple[object, Content]] = {}
        self._sharing: dict[tuple[Registration, Registration], tuple[int, str]] = {}

    def forget_revisions(self) -> None:
        self._unchanged = {}

    def capture(self, carried: Mapping[str, Part], carried_menu: Menu | None, warn: Warn) -> Draft:
        """A draft of the providers as they are now."""
        states: dict[Registration, Any] = {}
        revisions, reused = {}, {}
        for entry in self._registry.in_order():
            entry.call("before_save")
            revisions[entry], is_unchanged = self._revision(entry)
            if is_unchanged:
                reused[entry] = self._unchanged[entry][1]
            else:
                states[entry] = entry.call("capture")
        known = self._registry.menu
        menu = carried_menu if known is None else self.menu(known.call("capture"))
        made = {**reused, **self.encode(states, warn, [*reused.values()])}
        self._unchanged = {entry: (mark, made[entry]) for entry, mark in revisions.items() if mark is not None}
        return self.draft([made[entry] for entry in revisions], carried, menu)

    def _revision(self, entry: Registration) -> tuple[object, bool]:
        """A copy, as the provider may change the very object. Also whether it is that of the last save."""
        revision = entry.call("revision")
        if revision is None:
            return None, False
        try:
            is_unchanged = entry in self._unchanged and bool(self._unchanged[entry][0] == revision)
            return copy.deepcopy(revision), is_unchanged
        except Exception as error:
            raise ProviderFailed(
                f"{entry.label}: its revision() cannot be copied and compared ({describe(error)}). Return a counter."
            ) from error

    def encode(
        self, states: Mapping[Registration, Any], warn: Warn, beside: list[Content]
    ) -> dict[Registration, Content]:
        contents: dict[Registration, Content] = {}
        written = {}
        with collector_paused():
            for entry, state in states.items():
                with entry.named_in_errors():
                    written[entry] = model_of(entry.schema).write(state)
                    document = Document.of_columns(written[entry].columns)
                    part = Part(entry.schema.version, document, entry.name)
                    contents[entry] = self._content(entry.key, part, entry.schema, [*beside, *contents.values()])
            self._warn_of_sharing(states, written, warn)
        return contents

    def menu(self, value: Any) -> Menu:
        known = self._registry.menu
        assert known is not None
        with known.named_in_errors():
            return Menu(known.schema.version, flatten(to_data(value, known.schema)))

    def draft(self, contents: list[Content], carried: Mapping[str, Part], menu: Menu | None) -> Draft:
        """`carried` data goes in too, in today's format, unless its key has been taken over."""
        for key, part in carried.items():
            if all(content.key != key for content in contents):
                taken = {fold(content.name) for content in contents}
                usable = part.name if not name_problem(part.name) and not is_metadata(f"{fold(part.name)}.") else "data"
                names = itertools.chain([usable], (f"{usable}-{number}" for number in itertools.count(2)))
                name = next(name for name in names if fold(name) not in taken)
                try:
                    contents.append(self._content(key, Part(part.version, part.document, name), None, contents))
                except SaveError as error:
                    raise error.within(f"the carried data of {key!r}") from error.__cause__
        return Draft(format=self._format, contents=contents, version=self._version, menu=menu)

    def _content(self, key: str, part: Part, schema: Any, before: list[Content]) -> Content:
        notes = global_notes_of(before)
        return Content.encode(key, part.version, part.name, part.document, self._format, self._limits, schema, notes)

    def _warn_of_sharing(
        self, states: Mapping[Registration, Any], written: dict[Registration, Written], warn: Warn
    ) -> None:
        owners: dict[int, Registration] = {}
        for entry in written if len(written) > 1 else ():
            held = written[entry].maybe_shared()
            common = owners.keys() & held.keys()
            firsts = {owners[key]: key for key in reversed(held) if key in common} if common else {}
            for other, key in firsts.items():
                if self._sharing.get((other, entry), (None,))[0] != key:  # Finding the paths is slow.
                    paths = [shown(model_of(e.schema).path_to(states[e], held[key])) for e in (other, entry)]
                    self._sharing[other, entry] = (
                        key,
                        (
                            f"one {type(held[key]).__name__} is both at {paths[0]} of {other.label} and at {paths[1]} "
                            f"of {entry.label}, and will load as two. Save both in one provider, or store an id."
                        ),
                    )
                warn(self._sharing[other, entry][1])
            owners.update(dict.fromkeys(held.keys() - common, entry))
