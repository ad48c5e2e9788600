"""A game whose whole state is one number, held by two providers and the menu, so that a mixed save shows."""

import json
from dataclasses import dataclass
from pathlib import Path

from longsave import FolderStore, SaveManager, ZipStore

STORES = {"folder": FolderStore, "zip": ZipStore}


@dataclass
class Hero:
    name: str = "Rook"
    level: int = 0


class Game:
    def __init__(self, store, slot="slot", *, hero=Hero, **options):
        self.slot, self.warnings = slot, []
        self.saves = SaveManager(store, on_warning=self.warnings.append, **options)
        self.hero = self.saves.track("hero", hero)
        self.world = self.saves.track("world", list[int], default=lambda: [0])
        self.saves.register_menu(int, lambda: self.hero.value.level)

    @property
    def level(self):
        assert (self.hero.value.name, self.world.value) == ("Rook", [self.hero.value.level]), "mixed or wrong data"
        return self.hero.value.level

    def play(self, level):
        self.hero.value.level, self.world.value = level, [level]

    def save(self, *levels, force=False):
        for level in levels:
            self.play(level)
            self.saves.save(self.slot, force=force)
        return self

    def load(self, **options):
        """The level that loads, or the status of the failure."""
        result = self.saves.try_load(self.slot, **options)
        return self.level if result.ok else result.status

    def backups(self):
        """Newest first. Those past the manager's limit are read too."""
        numbers = sorted(copy for copy in self.saves.store.history(self.slot) if isinstance(copy, int))
        roomy = Game(self.saves.store, self.slot, backups=99)
        return [roomy.load(backup=number) for number in numbers]

    def kept(self):
        return [Game(self.saves.store, name).load() for name in self.saves.kept(self.slot)]


def tree_of(root):
    """Every file under `root`, but for locks and scratch files."""
    files = (path for path in Path(root).rglob("*") if path.is_file() and ".longsave" not in path.parts)
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def damage(path):
    """Change a letter of the hero's name in a file, or in a zip."""
    raw = path.read_bytes()
    assert b"Rook" in raw
    path.write_bytes(raw.replace(b"Rook", b"Book"))


def dotnet_files(level, *, save_id="one", second=0):
    """A save as Workes.SaveSystem writes it, without checksums."""
    metadata = {
        "SaveId": save_id,
        "CreatedAtUtc": "2024-01-01T00:00:00+00:00",
        "LastWrittenAtUtc": f"2024-01-01T00:00:{second or level:02}+00:00",
        "ProviderManifest": [
            {"SaveKey": key, "SchemaVersion": 1, "FileName": f"{key}.json"} for key in ("hero", "world")
        ],
    }
    trees = {"metadata": metadata, "hero": {"name": "Rook", "level": level}, "world": [level]}
    return {f"{key}.json": json.dumps({"SchemaVersion": 1, "Data": tree}).encode() for key, tree in trees.items()}
