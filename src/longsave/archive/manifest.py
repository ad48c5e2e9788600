"""What the metadata file says, in the layout of Workes.SaveSystem with our own keys beside theirs."""

from __future__ import annotations

import hashlib
import json
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.ancestry import MAX_ORDER, Lineage, Played, order_at
from longsave.data.document import Traits
from longsave.data.plain import escape
from longsave.errors import CorruptData, InvalidRequest, SaveError, VersionTooNew
from longsave.formats.dotnet import OURS, tree_from_dotnet
from longsave.formats.json import member
from longsave.limits import MAX_VERSION
from longsave.signing import Seal
from longsave.stores.chunks.protocol import Root
from longsave.stores.names import fold, is_metadata, name_problem

FORMAT = 2
"""The newest that is read. A save is written in the lowest that can hold it."""

TYPES = "longsave.types"
"""Among the serializers' notes, which a seal covers in every format."""

_MENU = "$menu"
_TRAITS = {
    "Mismatches": "has_mismatches",
    "Links": "has_links",
    "Carried": "is_carried",
    "ForDotNet": "for_dotnet",
    "InDotNet": "in_dotnet",
}
_OUR_KEYS = ("Format", "SaveVersion", "Generation", "Parent", "Keeps", "Seal", "Ancestry", "Checksum")
_REQUIRED = object()
_spelled = json.JSONEncoder(separators=(",", ":")).encode


class Entry(Struct, frozen=True):
    key: str
    version: int
    file_name: str
    sha256: str | None
    traits: Traits = Traits()


class Menu(Struct, frozen=True):
    """`tree` is flat plain data. `for_dotnet` holds what .NET is to read, if that differs."""

    version: int
    tree: Any
    format: int = 1
    for_dotnet: tuple[Any, ...] = ()
    types: str | None = None


class Manifest(Struct, frozen=True, kw_only=True):
    """`entries` is None for a save from before there were manifests, and `version` for one that .NET wrote.

    `parent` is the `checksum` of the save that this one replaces, and `keeps` the reason, if any, for which
    that save is to be kept. With those, recovery can finish an interrupted commit as it was meant.
    `played_before` is there if play did not make this save, as for a copy or an upgrade.
    """

    lineage: Lineage
    created_at: datetime
    written_at: datetime
    generation: int
    version: int | None
    entries: tuple[Entry, ...] | None
    menu: Menu | None = None
    global_notes: dict[str, str] = {}
    notes: dict[str, dict[str, str]] = {}
    parent: str | None = None
    keeps: str | None = None
    seal: Seal | None = None
    checksum: str = ""
    has_checksums: bool = True
    played_before: Played | None = None

    @property
    def played(self) -> Played:
        return self.played_before or Played(self.lineage.order)

    @property
    def is_dotnets(self) -> bool:
        """Whether a .NET game has saved to this slot."""
        return any(entry.traits.in_dotnet for entry in self.entries or ())

    @property
    def roots(self) -> list[Root]:
        """Of the worlds of chunks that the save needs."""
        return [Root.parse(entry.traits.chunks) for entry in self.entries or () if entry.traits.chunks]

    @property
    def has_mismatches(self) -> bool:
        return any(entry.traits.has_mismatches for entry in self.entries or ())


class Altered(CorruptData):
    """A checksum does not match what is otherwise readable: damage, or an edit by hand."""


def altered(what: str) -> Altered:
    return Altered(
        f"{what} does not match its checksum: it is damaged, or was edited by hand.",
        hint="To accept an edit, run `longsave accept` on the save, or use SaveManager(editable=True).",
    )


def _hash(tree: Any) -> bytes:
    # The standard library's spelling of numbers and text is the one that will not change.
    return hashlib.sha256(_spelled(tree).encode()).digest()


def sealed_digest(manifest: Manifest) -> bytes:
    """What a seal vouches for: all that decides what loads, and nothing that a copy changes."""
    entries = sorted([entry.key, entry.version, entry.sha256 or ""] for entry in manifest.entries or ())
    menu = None if manifest.menu is None else [manifest.menu.version, manifest.menu.tree]
    notes = [
        sorted(manifest.global_notes.items()),
        sorted((k, sorted(v.items())) for k, v in manifest.notes.items()),
    ]
    return _hash(["longsave manifest 1", manifest.version, entries, menu, notes])


def notes_of_types(entries: tuple[Entry, ...], menu: Menu | None) -> dict[str, dict[str, str]]:
    types = {escape(entry.key): entry.traits.types for entry in entries} | {_MENU: menu and menu.types}
    noted = {key: note for key, note in types.items() if note}
    return {TYPES: noted} if noted else {}


def to_tree(manifest: Manifest) -> dict[str, Any]:
    lineage, menu, seal, played = manifest.lineage, manifest.menu, manifest.seal, manifest.played_before
    tree = {
        "SaveId": lineage.playthrough,
        "CreatedAtUtc": manifest.created_at.isoformat(),
        "LastWrittenAtUtc": manifest.written_at.isoformat(),
        "SerializerMetadata": {"Global": manifest.global_notes, "Providers": manifest.notes},
        "ProviderManifest": [
            {
                "SaveKey": entry.key,
                "SchemaVersion": entry.version,
                "FileName": entry.file_name,
                "Sha256": entry.sha256,
                **_format_key(entry.traits.format),
                **({"Chunks": entry.traits.chunks} if entry.traits.chunks else {}),
                **{key: True for key, name in _TRAITS.items() if getattr(entry.traits, name)},
            }
            for entry in manifest.entries or ()
        ],
        "ApplicationMetadata": menu and _menu_tree(menu),
        "Format": max([menu.format if menu else 1, *(entry.traits.format for entry in manifest.entries or ())]),
        "SaveVersion": manifest.version,
        "Generation": manifest.generation,
        "Ancestry": lineage.ancestry,
        "Saves": lineage.saves,
        "Order": lineage.order,
        **({"Played": {"Order": played.order, "Copies": played.copies}} if played else {}),
        "Parent": manifest.parent,
        "Keeps": manifest.keeps,
        "Seal": seal and {"Sequence": seal.sequence, "Subject": seal.subject, "Signature": seal.signature.hex()},
    }
    return {**tree, "Checksum": _hash(tree).hex()}


def _menu_tree(menu: Menu) -> dict[str, Any]:
    data = {"Data": menu.for_dotnet[0], OURS: menu.tree} if menu.for_dotnet else {"Data": menu.tree}
    return {"SchemaVersion": menu.version, **data, **_format_key(menu.format)}


def _menu(node: dict[str, Any], is_ours: bool) -> Menu:
    version, data = _version(node, "SchemaVersion"), member(node, "Data")
    tree = node.get(OURS, data) if is_ours else tree_from_dotnet(data)
    return Menu(version, tree, _format(node)) if tree == data else Menu(version, tree, 2, (data,))


def _format_key(format: int) -> dict[str, int]:
    return {"Format": format} if format > 1 else {}


def from_tree(tree: Any, *, editable: bool, reads_newer: bool = False) -> Manifest:
    if type(tree) is not dict:
        raise CorruptData("its data is not an object.")
    try:
        covered = {key: value for key, value in tree.items() if key != "Checksum"}
        if type(number := tree.get("Format")) is int and number > FORMAT and not reads_newer:
            one_bit_off = [known for known in range(1, FORMAT + 1) if (number ^ known).bit_count() == 1]
            if any(tree.get("Checksum") == _hash(covered | {"Format": known}).hex() for known in one_bit_off):
                raise CorruptData("its Format number is damaged.")
            raise VersionTooNew(
                f"it is format {number}, from a newer longsave; this one reads up to format {FORMAT}. Update the game."
            )
        checksum = _hash(covered).hex()
        # If any longsave key is present, require a checksum, so that damage to one name cannot turn checks off.
        is_ours = any(key in tree for key in _OUR_KEYS)
        if is_ours and tree.get("Checksum") != checksum and not editable:
            raise altered("it")
        return _manifest(tree, checksum, is_ours)
    except SaveError:
        raise
    except (ValueError, OverflowError, RecursionError) as error:
        raise CorruptData(f"a value in it is malformed ({error}).") from None


def _manifest(tree: dict[str, Any], checksum: str, is_ours: bool) -> Manifest:
    serializer = _get(tree, "SerializerMetadata", dict, None) or {}
    notes = _get(serializer, "Providers", dict, None) or {}
    listed = _get(tree, "ProviderManifest", list, _REQUIRED if is_ours else None)
    menu, seal = _get(tree, "ApplicationMetadata", dict, None), _get(tree, "Seal", dict, None)
    save_id = _get(tree, "SaveId", str)
    if not save_id.strip():
        raise CorruptData("its SaveId is blank.")
    if menu is not None and member(menu, "Data", menu) is menu:
        raise CorruptData("its ApplicationMetadata has no Data.")
    written_at, generation = _moment(tree, "LastWrittenAtUtc"), _get(tree, "Generation", int, None) or 0
    if (ancestry := _get(tree, "Ancestry", str, None)) is None:
        lineage = Lineage.unrecorded(save_id, checksum.encode(), generation, order_at(written_at))
    else:
        lineage = Lineage(save_id, ancestry, _get(tree, "Saves", int), min(_get(tree, "Order", int), MAX_ORDER))
    notes = {key: _notes(_get(notes, key, dict)) for key in notes}
    types = notes.get(TYPES, {}) if is_ours else {}
    return Manifest(
        lineage=lineage,
        created_at=_moment(tree, "CreatedAtUtc"),
        written_at=written_at,
        generation=generation,
        version=None if tree.get("SaveVersion") is None else _version(tree, "SaveVersion"),
        entries=_entries(listed, types) if listed or is_ours else None,
        menu=None if menu is None else replace(_menu(menu, is_ours), types=types.get(_MENU)),
        global_notes=_notes(_get(serializer, "Global", dict, None) or {}),
        notes=notes,
        parent=_get(tree, "Parent", str, None),
        keeps=_get(tree, "Keeps", str, None),
        seal=None if seal is None else _seal(seal),
        checksum=checksum,
        has_checksums=is_ours,
        played_before=_played(_get(tree, "Played", dict, None)),
    )


def _played(node: dict[str, Any] | None) -> Played | None:
    return None if node is None else Played(min(_get(node, "Order", int), MAX_ORDER), _get(node, "Copies", int))


def _get(node: Any, name: str, cls: type, default: Any = _REQUIRED) -> Any:
    value = member(node, name) if type(node) is dict else None
    if value is None and default is not _REQUIRED:
        return default
    if type(value) is not cls:
        raise CorruptData(f"its {name} is missing, or is not of type {cls.__name__}.")
    return value


def _version(node: Any, name: str) -> int:
    version: int = _get(node, name, int)
    if not 1 <= version <= MAX_VERSION:
        raise CorruptData(f"a {name} in it is out of range. Versions start at 1.")
    return version


def _format(node: Any) -> int:
    return min(max(int(_get(node, "Format", int, 1)), 1), FORMAT)


def _moment(tree: dict[str, Any], name: str) -> datetime:
    moment = datetime.fromisoformat(_get(tree, name, str, None) or datetime.min.isoformat())
    return moment.replace(tzinfo=UTC) if moment.tzinfo is None else moment.astimezone(UTC)


def _notes(node: dict[str, Any]) -> dict[str, str]:
    return {name: _get(node, name, str) for name in node}


def _seal(node: dict[str, Any]) -> Seal:
    parts = _get(node, "Sequence", int), _get(node, "Subject", str), bytes.fromhex(_get(node, "Signature", str))
    try:
        return Seal(*parts)
    except InvalidRequest as error:
        raise CorruptData(f"its Seal is malformed: {error}") from None


def _entries(listed: list[Any], types: dict[str, str]) -> tuple[Entry, ...]:
    entries = tuple(
        Entry(
            _get(each, "SaveKey", str),
            _version(each, "SchemaVersion"),
            _get(each, "FileName", str),
            _get(each, "Sha256", str, None),
            Traits(
                _format(each),
                chunks=_get(each, "Chunks", str, None),
                types=types.get(escape(_get(each, "SaveKey", str))),
                **{name: _get(each, key, bool, False) for key, name in _TRAITS.items()},
            ),
        )
        for each in listed
    )
    for entry in entries:
        if name_problem(entry.file_name) or is_metadata(fold(entry.file_name)) or not entry.key.strip():
            raise CorruptData(f"its manifest has the unsafe file name {entry.file_name!r}, or a blank key.")
    if min(len({each.key for each in entries}), len({each.file_name for each in entries})) < len(entries):
        raise CorruptData("its manifest lists a key or a file twice.")
    return entries
