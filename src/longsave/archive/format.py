"""A serializer with its transforms, and recognising one from the names of a save's files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from longsave.archive.summary import SUMMARY_FILE
from longsave.errors import CorruptData, InvalidRequest, ProviderFailed, SaveError, WrongKey, describe, out_of_memory
from longsave.formats.binary import Binary
from longsave.formats.custom import codec_of
from longsave.formats.encryption import Encrypt
from longsave.formats.json import Json
from longsave.formats.serializer import Serializer
from longsave.formats.transforms import Gzip, Transform, Zstd
from longsave.limits import too_many_bytes
from longsave.stores.chunks.protocol import ROOTS_FILE
from longsave.stores.names import is_metadata, name_problem

METADATA = "metadata"

_KEYLESS = r"metadata(\.json|\.bin)((?:\.gz|\.zst){0,4})"


class Format:
    def __init__(self, serializer: Serializer, transforms: Iterable[Transform] = ()) -> None:
        if not isinstance(transforms, Iterable):
            raise InvalidRequest(f"transforms are given as a list, such as [{transforms!r}].")
        self.serializer, self.codec, self.transforms = serializer, codec_of(serializer), tuple(transforms)
        for transform in self.transforms:
            if isinstance(transform, type) or not all(hasattr(transform, n) for n in ("suffix", "encode", "decode")):
                raise InvalidRequest(f"{transform!r} is not a transform. Pass one such as Zstd().")
        parts = [self.codec.extension, *(transform.suffix for transform in self.transforms)]
        for part in parts:
            if not isinstance(part, str) or not part.startswith(".") or name_problem(METADATA + part):
                raise InvalidRequest(f"{part!r} cannot end a file's name. Use a dot and letters, such as '.sav'.")
        self.extension = "".join(parts)
        self.metadata_name = METADATA + self.extension
        self.is_dotnets = type(serializer) is Json and [*map(type, self.transforms)] in ([], [Gzip])
        self.hides_content = any(type(transform) not in (Gzip, Zstd) for transform in self.transforms)
        self.encrypts = any(isinstance(transform, Encrypt) for transform in self.transforms)

    def wrap(self, canonical: bytes, max_bytes: int) -> bytes:
        """The file for a codec's bytes. Each stage is held to the limit that `unwrap` will hold it to."""
        data = self.codec.laid_out(canonical)
        if len(data) > max_bytes:
            raise too_many_bytes(max_bytes)
        for index, transform in enumerate(self.transforms):
            data = _encoded(transform, data, with_overhead(max_bytes) if index else max_bytes)
            if len(data) > with_overhead(max_bytes):
                raise too_many_bytes(max_bytes)
        return data

    def unwrap(self, data: bytes, max_bytes: int) -> bytes:
        for index, transform in reversed(list(enumerate(self.transforms))):
            bound = with_overhead(max_bytes) if index else max_bytes
            try:
                data = _as_bytes(transform.decode(data, bound))
            except SaveError:
                raise
            except MemoryError:
                raise out_of_memory() from None
            except Exception as error:
                raise CorruptData(f"the transform {transform.suffix} refused it ({describe(error)}).") from error
            if len(data) > bound:
                raise too_many_bytes(max_bytes)
        if len(data) > max_bytes:
            raise too_many_bytes(max_bytes)
        return data


def _encoded(transform: Transform, data: bytes, max_bytes: int) -> bytes:
    try:
        encoded = _as_bytes(transform.encode(data))
        # What is written must load, and only the built-in ones are known to undo themselves.
        is_undone = type(transform) in (Gzip, Zstd, Encrypt) or transform.decode(encoded, max_bytes) == data
    except Exception as error:
        raise ProviderFailed(f"the transform {transform.suffix} raised {describe(error)}") from error
    if not is_undone:
        raise ProviderFailed(f"the decode of the transform {transform.suffix} does not undo its encode.")
    return encoded


def _as_bytes(data: bytes) -> bytes:
    return data if type(data) is bytes else bytes(memoryview(data))


def with_overhead(max_bytes: int) -> int:
    """How large a file may be whose content is within the limit: transforms add headers, and metadata must fit."""
    return max_bytes + max_bytes // 64 + (1 << 16)


def keyless_format(metadata_name: str) -> Format | None:
    found = re.fullmatch(_KEYLESS, metadata_name)
    if found is None:
        return None
    transforms: list[Transform] = [Gzip() if each == "gz" else Zstd() for each in found[2].split(".")[1:]]
    return Format(Json() if found[1] == Json.extension else Binary(), transforms)


def candidates(listed: Sequence[Format], names: Iterable[str]) -> Iterator[Format]:
    """The formats that these files may be in, best first. The first listed is the one that is written."""
    present = sorted(filter(is_metadata, names))
    yield from (format for format in listed if format.metadata_name in present)
    if not listed[0].encrypts:  # Otherwise a player could swap a plain save in.
        yield from filter(None, map(keyless_format, present))


def unrecognised(listed: Sequence[Format], names: Iterable[str]) -> SaveError:
    present = sorted(set(filter(is_metadata, names)) - {ROOTS_FILE, SUMMARY_FILE})
    if not present:
        return CorruptData(f"it has no {listed[0].metadata_name}, so the save is incomplete.")
    advice = "To read it, list its format in SaveManager(also_read=[(serializer, transforms)])."
    if any(Encrypt.suffix[1:] in name.split(".") for name in present):
        return WrongKey(f"{present[0]} is encrypted, and no key for it was given.", hint=advice)
    if listed[0].encrypts and any(map(keyless_format, present)):
        return WrongKey(f"{present[0]} is not encrypted, and this manager reads only encrypted saves.", hint=advice)
    return UnknownFormat(f"{present[0]} is in an unknown format.", hint=advice)


class UnknownFormat(CorruptData):
    """It may be whole, so it is neither discarded nor fallen back from."""
