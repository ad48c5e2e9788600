"""Keys and limits: what a command needs in order to read saves without the game's code."""

from __future__ import annotations

import base64
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, wraps
from itertools import product
from pathlib import Path
from typing import Any

import click

from longsave.archive.archive import Archive
from longsave.archive.chunks.survey import Surveyed
from longsave.archive.format import Format
from longsave.formats.binary import Binary
from longsave.formats.encryption import Encrypt
from longsave.formats.json import Json
from longsave.formats.transforms import Gzip, Transform, Zstd
from longsave.limits import Limits

KEY_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

_KEY_BYTES = 32
_LONGEST_KEY_FILE = 1024


@dataclass(frozen=True)
class Access:
    keys: Sequence[Encrypt]
    limits: Limits
    surveyed: dict[tuple[str, str], Surveyed] = field(default_factory=dict)
    """What this command has found of chunks, by store and world."""

    @cached_property
    def strict(self) -> Archive:
        # A keyless format comes first, so that all of those are recognised.
        compressions: list[list[Transform]] = [[], [Gzip()], [Zstd()]]
        chains = [[*before, key, *after] for key, before, after in product(self.keys, compressions, compressions)]
        encrypted = [Format(serializer, chain) for chain in chains for serializer in (Json(), Binary())]
        return Archive([Format(Json()), *encrypted], self.limits)

    @cached_property
    def lenient(self) -> Archive:
        """It lets a checksum differ."""
        return Archive(self.strict.formats, self.limits, editable=True)


def access_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options for keys and limits, and passes them as `access`."""

    @click.option(
        "--key-file",
        "key_files",
        type=KEY_FILE,
        multiple=True,
        envvar="LONGSAVE_KEY_FILE",
        help="The key of an encrypted save. Also: LONGSAVE_KEY, LONGSAVE_KEY_FILE.",
    )
    @click.option("--max-bytes", type=click.IntRange(1), default=Limits.max_bytes, metavar="N", help="As in Limits.")
    @click.option("--max-depth", type=click.IntRange(1), default=Limits.max_depth, metavar="N", help="As in Limits.")
    @wraps(command)
    def with_access(key_files: Sequence[Path], max_bytes: int, max_depth: int, **options: Any) -> None:
        keys = list(map(key_in_file, key_files))
        if text := os.environ.get("LONGSAVE_KEY"):
            keys.append(_key_in_text(os.fsencode(text), "LONGSAVE_KEY"))
        command(access=Access(list(map(encrypt_with, keys)), Limits(max_bytes, max_depth)), **options)

    return with_access


@cache
def encrypt_with(key: bytes) -> Encrypt:
    """One object for each key, so that formats can be compared."""
    return Encrypt(key)


def key_in_file(path: Path) -> bytes:
    with path.open("rb") as file:
        raw = file.read(_LONGEST_KEY_FILE)
    return raw if len(raw) == _KEY_BYTES else _key_in_text(raw, str(path))


def _key_in_text(raw: bytes, source: str) -> bytes:
    with suppress(ValueError):
        text = raw.decode("utf-16" if raw.startswith(b"\xff\xfe") else "utf-8-sig").strip()  # As PowerShell writes.
        key = bytes.fromhex(text) if len(text) == 2 * _KEY_BYTES else base64.b64decode(text + "=", b"-_")
        if len(key) == _KEY_BYTES:
            return key
    raise click.UsageError(f"{source} does not hold a key. A key is 32 bytes: raw in a file, or as hex or base64.")
