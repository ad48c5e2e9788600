"""The frozen releases on disk. This is a stored format, which every later release of longsave reads."""

from __future__ import annotations

import itertools
import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longsave.errors import CorruptData, InvalidRequest, NotFound, SaveError, StoreFailed, VersionTooNew, describe
from longsave.guard.game import Files, Game
from longsave.guard.text import in_natural_order
from longsave.guard.worlds import earlier_versions
from longsave.saves.manager import SaveManager
from longsave.saves.state.registry import MENU_KEY
from longsave.shapes.shape import FUNCTION, Shape, shape_from_data, shape_to_data
from longsave.stores.names import DATABASE_FILE, check_name, is_metadata

HISTORY_FORMAT = 1
DEFAULT_HISTORY = "save-history"
SHAPES, GOLDEN, ACCEPTED = "shapes.json", "golden", "accepted.txt"

_ZIPS = (".save", ".zip")


class FrozenPart(Struct, frozen=True):
    """A provider of chunks has the shape of its `keys`, and the `earlier` versions that its chunks may be at."""

    version: int
    shape: Shape
    keys: Shape | None = None
    earlier: tuple[int, ...] = ()


class Release(Struct, frozen=True):
    """`accepted` has the ids of the findings that the game's developer has chosen to live with."""

    name: str
    folder: Path
    version: int
    sealed: bool
    parts: dict[str, FrozenPart]
    accepted: frozenset[str]


def freeze(
    manager: SaveManager[Any], name: str, history: str | os.PathLike[str] = DEFAULT_HISTORY, *, force: bool = False
) -> Path:
    """Record today's shapes, and a save of the live state, as the release `name`. Returns its folder.

    With `force`, a release of that name is frozen anew. Saves that were added to it stay, and what is replaced
    is kept in a hidden folder beside them.
    """
    check_name(name, "release name")
    if name.startswith("."):
        raise InvalidRequest(f"the release name {name!r} starts with a dot, which would hide it. Choose another.")
    game, folder = Game(manager), Path(history, name)
    if not game.parts:
        raise InvalidRequest("the manager has no providers, so there is nothing to freeze. Register them first.")
    if not force and any((folder / each).exists() for each in (SHAPES, GOLDEN)):
        raise InvalidRequest(
            f"{folder} is frozen already. Choose another name or, if that release never shipped, use --force."
        )
    for part in game.parts.values():
        part.model.compiler.packages.import_all()  # The shapes must not depend on what the game has imported so far.
    with game.small_worlds():
        files, shapes = game.capture(), _laid_out(_record_of(game)) + "\n"
    try:
        game.try_loading(files)
    except SaveError as error:
        raise error.within("a save of the live state would not load") from error.__cause__
    try:
        _write(folder, files, shapes)
    except OSError as error:
        raise StoreFailed(f"{folder} could not be written ({describe(error)}).") from error
    return folder


def _record_of(game: Game) -> dict[str, Any]:
    parts = {
        key: {
            "version": part.schema.version,
            "shape": shape_to_data(replace(part.reader.shape, names=part.reader.names())),
            **({"keys": shape_to_data(part.keys), "earlier": earlier_versions(part.schema)} if part.keys else {}),
        }
        for key, part in sorted(game.parts.items())
    }
    menu = parts.pop(MENU_KEY, None)
    return {
        "format": HISTORY_FORMAT,
        "version": game.chain.version,
        "sealed": game.seals,
        "providers": parts,
        "menu": menu,
    }


def _laid_out(data: Any, indent: str = "", key: str = "") -> str:
    """A field, an enum member, a subclass or an id to a line, so that a change to one is one line of a diff."""
    inner = indent + "  "
    if type(data) is list and data and (key in ("members", "subclasses", "loose", FUNCTION) or ":" in key):
        return "[\n" + ",\n".join(inner + json.dumps(item) for item in data) + f"\n{indent}]"
    if type(data) is not dict or not data or key in ("root", "type"):
        return json.dumps(data)
    texts = {k: json.dumps(v) if key == "fields" else _laid_out(v, inner, k) for k, v in data.items()}
    return "{\n" + ",\n".join(f"{inner}{json.dumps(k)}: {text}" for k, text in texts.items()) + f"\n{indent}}}"


def _write(folder: Path, files: Files, shapes: str) -> None:
    staged = folder / ".new"
    shutil.rmtree(staged, ignore_errors=True)
    (staged / GOLDEN).mkdir(parents=True)
    for name, raw in files.items():
        (staged / GOLDEN / name).write_bytes(raw)
    (staged / SHAPES).write_bytes(shapes.encode())
    if old := [name for name in (SHAPES, GOLDEN) if (folder / name).exists()]:
        aside = next(path for n in itertools.count(1) if not (path := folder / f".replaced-{n}").exists())
        aside.mkdir()
        for name in old:
            (folder / name).rename(aside / name)
    for name in (GOLDEN, SHAPES):
        (staged / name).rename(folder / name)
    staged.rmdir()
    if not (attributes := folder.parent / ".gitattributes").exists():
        attributes.write_bytes(b"# Saves have checksums, so git must not change their line ends.\n* -text\n")


def release_folders(history: str | os.PathLike[str]) -> list[Path]:
    """In the order of their names, with 1.10 after 1.9."""
    root = Path(history)
    folders = [path for path in _visible(root) if path.is_dir()] if root.is_dir() else []
    if not folders:
        raise NotFound(f"no release is frozen in {root.absolute()}. Run `longsave freeze NAME` for each that ships.")
    return sorted(folders, key=lambda path: in_natural_order(path.name))


def read_release(folder: Path) -> Release:
    file, accepted = folder / SHAPES, folder / ACCEPTED
    try:
        record = json.loads(file.read_bytes())
        if record["format"] > HISTORY_FORMAT:
            raise VersionTooNew(f"it is format {record['format']}, from a newer longsave. Update longsave.")
        stored = {**record["providers"], **({MENU_KEY: record["menu"]} if record["menu"] else {})}
        parts = {key: _part_from(part) for key, part in stored.items()}
        lines = accepted.read_text("utf-8-sig", "replace").splitlines() if accepted.exists() else []
        ids = frozenset(filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines)))
        return Release(folder.name, folder, int(record["version"]), bool(record["sealed"]), parts, ids)
    except SaveError as error:
        raise error.within(str(file)) from None
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise CorruptData(f"{file} cannot be read ({describe(error)}). Restore it from version control.") from None


def _part_from(data: Any) -> FrozenPart:
    keys = shape_from_data(data["keys"]) if "keys" in data else None
    return FrozenPart(
        int(data["version"]), shape_from_data(data["shape"]), keys, tuple(map(int, data.get("earlier", ())))
    )


def saves_in(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Folders and zip files at any depth, and whether each is a save. The others hold files and no metadata."""
    for path in _visible(folder):
        if not path.is_dir():
            if path.suffix.lower() in _ZIPS or path.name == DATABASE_FILE:
                yield path, path.name != DATABASE_FILE
        elif any(is_metadata(inner.name) and inner.is_file() for inner in path.iterdir()):
            yield path, True
        else:
            yield from list(saves_in(path)) or [(path, False)]


def unwrapped(files: Files) -> dict[str, Files]:
    """The saves among a zip's files, by folder: a player zips the slot's folder, or the one around it."""
    if any(map(is_metadata, (name for name in files if "/" not in name))):
        return {"": files}
    places = [name.rpartition("/") for name in files]
    folders = sorted({folder + "/" for folder, _, name in places if is_metadata(name)})
    inner = {f: {n.removeprefix(f): raw for n, raw in files.items() if n.startswith(f)} for f in folders}
    return {"/" + folder[:-1]: found for folder, found in inner.items()} or {"": files}


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__")))
