"""Keeping a slot whole while a .NET game and a Python one take turns at it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec.structs import replace

from longsave.archive.content import Content, free_name
from longsave.archive.format import Format
from longsave.archive.manifest import Manifest
from longsave.data.document import Traits
from longsave.errors import CorruptData, SaveError
from longsave.formats.transforms import Gzip
from longsave.limits import MAX_VERSION, Budget, Limits

SPARES = "longsave.spares"
"""A name in `SerializerMetadata`, which is all that .NET passes on from the save that it replaces."""


class _Spare(msgspec.Struct):
    version: Annotated[int, msgspec.Meta(ge=1, le=MAX_VERSION)]
    name: str
    traits: Traits
    gzipped: bytes


def spares_of(contents: Sequence[Content]) -> dict[str, dict[str, str]]:
    """The notes for a shared save: a copy of each provider that .NET may not have, and would then drop."""
    if len(contents) < 2 or not any(each.traits.for_dotnet for each in contents):
        return {}
    spares = {
        each.key: msgspec.json.encode(_Spare(each.version, each.name, each.traits, Gzip(1).encode(each.raw))).decode()
        for each in contents
        if not each.traits.in_dotnet
    }
    return {SPARES: spares} if spares else {}


def dropped_by_dotnet(manifest: Manifest, format: Format, present: Sequence[Content], limits: Limits) -> list[Content]:
    """The providers that the save before had, and that this one, which .NET wrote, lacks."""
    found: list[Content] = []
    budget = Budget(limits)
    for key, text in manifest.notes.get(SPARES, {}).items():
        if all(each.key != key for each in present):
            try:
                spare = msgspec.json.decode(text, type=_Spare)
            except msgspec.DecodeError as error:
                raise CorruptData(f"its metadata has a damaged copy of {key!r} ({error}).") from None
            raw = Gzip().decode(spare.gzipped, limits.max_bytes)
            budget.spend(len(raw))
            name = free_name(spare.name, [each.name for each in [*present, *found]])
            found.append(Content(key, spare.version, name, raw, format, {}, {}, replace(spare.traits, is_carried=True)))
    return found


def format_for(theirs: Format, wanted: Format) -> Format:
    """A .NET game sees only the format that it writes, so its slots stay compressed, or stay plain."""
    if theirs.is_dotnets and wanted.is_dotnets and wanted.extension != theirs.extension:
        return Format(wanted.serializer, theirs.transforms)
    return wanted


def contents_for(old: Manifest, format: Format, contents: Sequence[Content], limits: Limits) -> list[Content]:
    """What .NET has written to this slot is written for it again, whatever the schema's naming."""
    theirs = {entry.key for entry in old.entries or () if entry.traits.in_dotnet and format.is_dotnets}
    fitted = []
    for content in contents:
        if content.key in theirs:
            try:
                content = content.shared(limits, trusts_names=False)
            except SaveError as error:
                raise error.within(f"provider {content.key!r}") from error.__cause__
        fitted.append(content.repacked(format, replace(content.traits, in_dotnet=content.key in theirs)))
    return fitted
