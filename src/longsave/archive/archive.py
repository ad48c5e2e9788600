"""Packing content into a save's files, and opening them again with every checksum verified."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.content import Content, global_notes_of
from longsave.archive.dotnet import dropped_by_dotnet, spares_of
from longsave.archive.format import (
    METADATA,
    Format,
    UnknownFormat,
    candidates,
    keyless_format,
    unrecognised,
    with_overhead,
)
from longsave.archive.manifest import Entry, Manifest, altered, from_tree, notes_of_types, sealed_digest, to_tree
from longsave.archive.summary import SUMMARY_FILE, summary_file
from longsave.data.document import Traits
from longsave.errors import CorruptData, MissingProviderFile, SaveError, VersionTooNew, WrongKey
from longsave.formats.hand_edited import MAX_BYTES, read_by_hand
from longsave.formats.json import Json
from longsave.formats.serializer import NoData, SerializerContext
from longsave.limits import Budget, Limits
from longsave.signing import Seal
from longsave.stores.chunks.protocol import PACK_FILE, ROOTS_FILE, roots_in
from longsave.stores.names import fold, is_metadata, name_problem
from longsave.stores.protocol import Stored

_METADATA_DEPTH = 64
_SMALL = 1 << 16


class Head(Struct, frozen=True):
    """What a save is, without its content.

    The manifest's entries describe the files as they are, even where those were edited or it had none.
    `attachments` are the other files in the slot: a screenshot, say. `has_players_text` says that a file has
    comments or mistakes, which the next save will not.
    """

    format: Format
    manifest: Manifest
    attachments: Mapping[str, bytes] = {}
    is_legacy: bool = False
    has_players_text: bool = False

    @property
    def is_from_dotnet(self) -> bool:
        return self.format.is_dotnets and not self.manifest.has_checksums

    @property
    def identity(self) -> tuple[str, ...]:
        """Equal for two copies of one save, however their whitespace and attachments differ."""
        return (self.manifest.checksum, *(entry.sha256 or "" for entry in self.manifest.entries or ()))


class Opened(Struct, frozen=True):
    """`from_before` names the providers that a .NET save dropped, and that are as the save before it had them."""

    head: Head
    contents: dict[str, Content]
    from_before: tuple[str, ...] = ()


class Archive:
    def __init__(
        self,
        formats: Sequence[Format],
        limits: Limits,
        *,
        editable: bool = False,
        forgiving: bool = False,
        reads_newer: bool = False,
        keys_by_name: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        """The first format is the one written. `keys_by_name` is for saves with no manifest to say.

        `editable` accepts a file that does not match its checksum, and `forgiving` one that is not strict JSON.
        `reads_newer` takes a later format's manifest, which is enough to check its files and to move them.
        """
        self._forgiving, self._reads_newer = forgiving, reads_newer
        self.formats, self.limits, self.editable, self._keys_by_name = formats, limits, editable, keys_by_name
        self._metadata_limits = Limits(max(limits.max_bytes, 1 << 15), max(limits.max_depth, _METADATA_DEPTH))

    @property
    def max_file_bytes(self) -> int:
        return with_overhead(self._metadata_limits.max_bytes)

    def pack(
        self,
        head: Head,
        contents: Sequence[Content],
        sealer: Callable[[bytes], Seal] | None = None,
    ) -> tuple[Head, dict[str, bytes]]:
        """The files of a save, and its head with the entries, seal and checksum filled in."""
        files = {}
        for content in contents:
            try:
                files[content.file_name] = content.file(self.limits)
            except SaveError as error:
                raise error.within(content.file_name) from error.__cause__
        is_sealed = sealer is not None or head.manifest.seal is not None
        entries = tuple(each.entry() for each in contents)
        manifest = replace(
            head.manifest,
            entries=entries,
            notes={each.key: each.notes for each in contents if each.notes}
            | notes_of_types(entries, head.manifest.menu)
            | ({} if is_sealed else spares_of(contents)),
            global_notes=global_notes_of(contents),
        )
        if sealer is not None:
            manifest = replace(manifest, seal=sealer(sealed_digest(manifest)))
        tree, format = to_tree(manifest), head.format
        raw = format.codec.write_tree(tree, SerializerContext(METADATA, 1, limits=self._metadata_limits))
        files[format.metadata_name] = format.wrap(raw, self._metadata_limits.max_bytes)
        if manifest.roots:
            files[ROOTS_FILE] = "".join(f"{root}\n" for root in manifest.roots).encode()
        if keyless_format(format.metadata_name) is None:
            files[SUMMARY_FILE] = summary_file(manifest.lineage, format.metadata_name, files)
        taken = set(map(fold, files))
        attachments = {name: raw for name, raw in head.attachments.items() if fold(name.partition("/")[0]) not in taken}
        return Head(format, replace(manifest, checksum=tree["Checksum"]), attachments), {
            **attachments,
            **files,
        }

    def head(self, files: Mapping[str, bytes]) -> Head:
        """From the metadata file alone."""
        failures: list[SaveError] = []
        name = None
        for format in candidates(self.formats, files):
            # Formats may share an extension, as two keys do. Another file is no stand-in for a damaged one.
            if format.metadata_name == name or all(isinstance(error, WrongKey) for error in failures):
                name = format.metadata_name
                try:
                    manifest = self._manifest(format, files[name])
                    return Head(format, manifest, is_legacy=manifest.entries is None)
                except SaveError as error:
                    failures.append(error.within(name))
        if not failures:
            raise unrecognised(self.formats, files)
        raise min(failures, key=lambda error: (not isinstance(error, VersionTooNew), isinstance(error, WrongKey)))

    def open(self, files: Mapping[str, bytes]) -> Opened:
        head = self.head(files)
        format, manifest = head.format, head.manifest
        if manifest.roots and set(manifest.roots) != set(roots_in(files)):  # A store goes by that file alone.
            raise CorruptData(f"{ROOTS_FILE} is missing or damaged, or is that of another save.")
        if manifest.entries is None:
            contents = self._unlisted(head, files)
            used = {content.file_name for content in contents}
        else:
            budget, wanted = Budget(self.limits), set(self._keys_by_name().values())
            contents = [self._listed(head, entry, files, budget, entry.key in wanted) for entry in manifest.entries]
            used = {entry.file_name for entry in manifest.entries}
        dropped = dropped_by_dotnet(manifest, format, contents, self.limits) if head.is_from_dotnet else []
        contents += dropped
        ours = {ROOTS_FILE, SUMMARY_FILE, PACK_FILE, *(each.metadata_name for each in self.formats)}
        attachments = {
            name: raw
            for name, raw in files.items()
            if name not in used and name not in ours and not keyless_format(name) and _stays_inside(name)
        }
        entries = tuple(each.entry() for each in contents)
        has_players_text = any(each.remarks is not None for each in contents)
        head = Head(format, replace(manifest, entries=entries), attachments, head.is_legacy, has_players_text)
        return Opened(head, {content.key: content for content in contents}, tuple(each.key for each in dropped))

    def _manifest(self, format: Format, file: bytes) -> Manifest:
        raw = format.unwrap(file, self._metadata_limits.max_bytes)
        version, tree = format.codec.read_tree(raw, SerializerContext(METADATA, 1, limits=self._metadata_limits))
        manifest = from_tree(tree, editable=self._accepts_edits(format), reads_newer=self._reads_newer)
        if version != 1:
            raise CorruptData(f"its envelope has version {version}, and only 1 exists.")
        return manifest

    def _accepts_edits(self, format: Format) -> bool:
        return self.editable and not format.encrypts  # There, a mismatch means that files were swapped.

    def _listed(self, head: Head, entry: Entry, files: Mapping[str, bytes], budget: Budget, is_wanted: bool) -> Content:
        if entry.file_name not in files:
            raise MissingProviderFile(f"{entry.file_name}, which holds {entry.key!r}, is missing.")
        name = entry.file_name.removesuffix(head.format.extension)
        content = self._content(head, entry, name, files)
        is_altered = content.sha256() != entry.sha256
        if is_altered and head.manifest.has_checksums and not self._accepts_edits(head.format):
            raise altered(entry.file_name)
        budget.spend(content.size)
        if not is_wanted and content.size > 2 * len(files[entry.file_name]) + _SMALL:
            content.keep_only(files[entry.file_name], self.limits)
        return content

    def _content(self, head: Head, entry: Entry, name: str, files: Mapping[str, bytes]) -> Content:
        format, manifest, file_name = head.format, head.manifest, entry.file_name
        notes = manifest.notes.get(entry.key, {})
        traits = Traits(for_dotnet=True, in_dotnet=True) if head.is_from_dotnet else entry.traits

        def holding(raw: bytes) -> Content:
            return Content(entry.key, entry.version, name, raw, format, notes, manifest.global_notes, traits)

        try:
            content = holding(format.unwrap(files[file_name], self.limits.max_bytes))
            if format.codec.may_be_canonical(content.raw) and content.sha256() == entry.sha256:
                return content
            is_json = isinstance(format.serializer, Json)
            if self._forgiving and is_json and self._accepts_edits(format) and len(content.raw) <= MAX_BYTES:
                return self._by_hand(content, holding, entry, files[file_name])
            canonical = format.codec.canonical(content.raw, self.limits)
        except WrongKey:
            raise CorruptData(f"{file_name} is encrypted with another key than the rest of the save.") from None
        except SaveError as error:
            raise error.within(file_name) from error.__cause__
        return content if canonical == content.raw else holding(canonical)

    def _by_hand(self, typed: Content, holding: Callable[[bytes], Content], entry: Entry, file: bytes) -> Content:
        strict = None
        with suppress(CorruptData):
            strict = holding(typed.format.codec.canonical(typed.raw, self.limits))
        if strict is not None and strict.sha256() == entry.sha256:
            return strict
        raw, remarks = read_by_hand(typed.raw, self.limits)
        content = holding(raw)
        if remarks or strict is None:
            content.typed_as(file, remarks)
        return content

    def _unlisted(self, head: Head, files: Mapping[str, bytes]) -> list[Content]:
        """With no manifest, every file that parses is some provider's, and one that is expected must parse."""
        contents, keys = [], self._keys_by_name()
        for file_name in sorted(files):
            name = file_name.removesuffix(head.format.extension)
            if name != file_name and not is_metadata(file_name) and not name_problem(file_name):
                with suppress(*[] if name in keys else [CorruptData]):
                    content = self._content(head, Entry(keys.get(name, name), 1, file_name, None), name, files)
                    try:
                        content.version = content.parse(self.limits)[0]
                    except NoData as error:
                        content.version = error.version
                    contents.append(content)
        expected = {content.key for content in contents if content.name in keys}
        return [content for content in contents if content.name in keys or content.key not in expected]


def is_damage(error: SaveError) -> bool:
    """As opposed to a save that may be whole, and that this manager cannot read."""
    return isinstance(error, CorruptData | MissingProviderFile) and not isinstance(error, UnknownFormat)


def open_stored(archive: Archive, stored: Stored) -> Opened:
    if stored.problem is not None:
        raise stored.problem
    return archive.open(stored.files)


def open_whole(archive: Archive, stored: Stored) -> Opened:
    """Like `open_stored`, but what no checksum vouches for must also parse."""
    opened = open_stored(archive, stored)
    if not opened.head.manifest.has_checksums or archive.editable:
        for content in opened.contents.values():
            content.document(archive.limits)
    return opened


def _stays_inside(name: str) -> bool:
    return all(part not in ("", ".", "..") for part in name.replace("\\", "/").split("/"))
