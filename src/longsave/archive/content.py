"""One provider's part of a save, between the codec and the transforms."""

from __future__ import annotations

import copy
import hashlib
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from longsave.archive.format import Format
from longsave.archive.manifest import Entry
from longsave.data.document import Document, Traits
from longsave.data.outline import Outline
from longsave.errors import CorruptData, SaveError
from longsave.formats.dotnet import has_our_form, may_need_changes, read_shared, write_shared
from longsave.formats.serializer import NoData, SerializerContext
from longsave.limits import Limits
from longsave.stores.names import fold, is_metadata, name_problem

_PLAIN = Traits()
_serials = itertools.count()


def _none() -> None:
    return None


class Content:
    """`raw` is what the codec writes or reads. `name` is the file's, without its extension.

    `notes` and `global_notes` are a custom serializer's stored metadata.
    """

    def __init__(
        self,
        key: str,
        version: int,
        name: str,
        raw: bytes,
        format: Format,
        notes: Mapping[str, str],
        global_notes: Mapping[str, str],
        traits: Traits = _PLAIN,
    ) -> None:
        self.key, self.version, self.name, self.format = key, version, name, format
        self.notes, self.global_notes, self.traits = dict(notes), dict(global_notes), traits
        self.serial, self.size = next(_serials), len(raw)
        self.memory = 0
        """What its objects are estimated to take, if it was made from objects."""
        self.remarks: list[str] | None = None
        """For a file that a player edited and that is not strict JSON: what to tell them, if anything."""
        self._raw: bytes | Limits = raw
        self._file: bytes | None = None
        self._sha256: str | None = None

    @property
    def raw(self) -> bytes:
        if not isinstance(self._raw, Limits):
            return self._raw
        assert self._file is not None
        return self.format.codec.canonical(self.format.unwrap(self._file, self._raw.max_bytes), self._raw)

    def keep_only(self, file: bytes, limits: Limits) -> None:
        """For data that is likely to be passed on unread, and that is smaller as it was stored."""
        self.sha256()
        self._file, self._raw = file, limits

    def typed_as(self, file: bytes, remarks: list[str]) -> None:
        """A copy of the save then has the file as the player left it."""
        self._file, self.remarks = file, remarks

    def renamed(self, key: str, name: str) -> Content:
        content = copy.copy(self)
        content.key, content.name = key, name
        return content

    @classmethod
    def encode(
        cls,
        key: str,
        version: int,
        name: str,
        document: Document,
        format: Format,
        limits: Limits,
        schema: Any = None,
        global_notes: Mapping[str, str] | None = None,
    ) -> Content:
        context = SerializerContext(key, version, schema, {}, dict(global_notes or {}), limits)
        raw, traits = format.codec.write(document, context), document.traits or _PLAIN
        ours = replace(traits, for_dotnet=False, in_dotnet=traits.in_dotnet and format.is_dotnets)
        content = cls(key, version, name, raw, format, context.metadata, context.global_metadata, ours)
        return content.shared(limits) if traits.for_dotnet and format.is_dotnets else content

    def shared(self, limits: Limits, *, trusts_names: bool = True) -> Content:
        """The same data, in a JSON file that .NET reads rightly. Raises `SchemaMismatch` if there can be none."""
        content = self.repacked(self.format, replace(self.traits, for_dotnet=True))
        if not self.traits.for_dotnet and may_need_changes(self.raw):
            context = SerializerContext(self.key, self.version, limits=limits)
            raw = write_shared(self.document(limits), context, trusts_names=trusts_names)
            content._raw, content.size, content._file, content._sha256 = raw, len(raw), None, None
            if has_our_form(raw):
                content.traits = replace(content.traits, format=2)
        return content

    def repacked(self, format: Format, traits: Traits) -> Content:
        """`format` has the same serializer."""
        content = copy.copy(self)
        content.traits = traits
        if format is not self.format:
            content.format, content._raw, content._file = format, self.raw, None
        return content

    @property
    def file_name(self) -> str:
        return self.name + self.format.extension

    def entry(self) -> Entry:
        return Entry(self.key, self.version, self.file_name, self.sha256(), self.traits)

    def sha256(self) -> str:
        if self._sha256 is None:
            self._sha256 = hashlib.sha256(self.raw).hexdigest()
        return self._sha256

    def file(self, limits: Limits) -> bytes:
        """The bytes to store. They are kept, so that an unchanged provider is not compressed again."""
        if self._file is None:
            self._file = self.format.wrap(self.raw, limits.max_bytes)
        return self._file

    def parse(self, limits: Limits, schema: Any = None, outline: Callable[[], Outline] = _none) -> tuple[int, Document]:
        """The version that the file claims, and what it holds."""
        context = SerializerContext(self.key, self.version, schema, dict(self.notes), dict(self.global_notes), limits)
        try:
            shared = read_shared(self.raw, context) if self.traits.for_dotnet else None
            return shared or self.format.codec.read_expecting(self.raw, context, outline)
        except SaveError as error:
            raise error.within(self.file_name) from error.__cause__

    def document(self, limits: Limits, schema: Any = None, outline: Callable[[], Outline] = _none) -> Document:
        try:
            version, document = self.parse(limits, schema, outline)
        except NoData as error:
            if error.version == self.version:
                raise
            version = error.version
        if version != self.version:
            raise CorruptData(f"{self.file_name} is at version {version}, and the manifest says {self.version}.")
        return replace(document, traits=self.traits)


def free_name(wanted: str, others: Iterable[str]) -> str:
    """A safe name for one more file beside the `others`."""
    taken = set(map(fold, others))
    usable = wanted if not name_problem(wanted) and not is_metadata(f"{fold(wanted)}.") else "data"
    names = itertools.chain([usable], (f"{usable}-{number}" for number in itertools.count(2)))
    return next(name for name in names if fold(name) not in taken)


def global_notes_of(contents: Iterable[Content]) -> dict[str, str]:
    """The latest word on each. A provider that was not encoded again has those of an earlier save."""
    in_order = sorted(contents, key=lambda content: content.serial)
    return {name: note for content in in_order for name, note in content.global_notes.items()}
