"""What operating systems, file servers and sync programs drop into any folder."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from longsave.stores.local.disk import Disk

ZIP_START = b"PK"

_APPLE_DOUBLE_START = b"\0\5\26\7"
_FILES = {".DS_Store", ".directory", "Thumbs.db", "desktop.ini", "steam_autocloud.vdf"}
_FOLDERS = re.compile(
    r"__MACOSX|\.AppleDouble|\.Trash(es|-[0-9]+)?|\$(?i:recycle\.bin)|#recycle|@eaDir|\.stversions|\.dropbox\.cache"
)


def is_system_folder(name: str) -> bool:
    """Such a folder mirrors the names around it, or holds deleted files."""
    return _FOLDERS.fullmatch(name) is not None


def is_litter(disk: Disk, folder: str, name: str) -> bool:
    """macOS puts a `._name` beside each file on a foreign drive. A game may use such a name too, so content decides."""
    if not name.startswith("._"):
        return name in _FILES
    try:
        start = disk.read(os.path.join(folder, name), 0, len(_APPLE_DOUBLE_START))
    except FileNotFoundError:  # It has gone with the file that it describes.
        return True
    return not start.startswith(ZIP_START) if name.endswith(".save") else start == _APPLE_DOUBLE_START


def may_be_finders(file_name: str) -> bool:
    return file_name.rpartition("/")[2].startswith(("._", ".DS_Store"))


def without_finders(files: Mapping[str, bytes]) -> Mapping[str, bytes]:
    """Finder's files describe their neighbours, so they must not be carried into another save."""

    def is_finders(name: str) -> bool:
        return may_be_finders(name) and (name.endswith(".DS_Store") or files[name].startswith(_APPLE_DOUBLE_START))

    return {name: raw for name, raw in files.items() if not is_finders(name)}
