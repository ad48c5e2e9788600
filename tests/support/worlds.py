"""A small game with a world of chunks."""

from dataclasses import dataclass, field
from typing import Any

from longsave import SaveManager, Schema


@dataclass(eq=False)
class Mob:
    name: str
    home: Any = None


@dataclass(eq=False)
class Chunk:
    gold: int = 0
    mobs: list[Mob] = field(default_factory=list)
    other: Any = None


class Game:
    def __init__(self, store, schema=Chunk, **options):
        self.warnings, self.generated = [], []
        self.saves = SaveManager(store, on_warning=self.warnings.append, **options)
        self.world = self.saves.track_chunks("world", tuple[int, int], schema, generate=self._generate)
        self.player = self.saves.track("player", Schema(dict[str, Any], types=[Mob]))

    def _generate(self, key):
        self.generated.append(key)
        return Chunk()

    def fill(self, count):
        for x in range(count):
            self.world[x, 0].gold = x
            self.world.unload((x, 0))
        return self

    def gold(self):
        return {key: self.world[key].gold for key in self.world}


def resumed(store, slot="slot", schema=Chunk, **options):
    game = Game(store, schema, **options)
    assert game.saves.resume(slot).ok
    return game


def query(store, statement, *values):
    """Straight at the store's tables."""
    return store.chunks.transaction(lambda tables: tables._db.execute(statement, values).fetchall(), write=True)


def stored_chunks(store):
    """How many there are, once all that can be reclaimed is."""
    while store.chunks.reclaim():
        pass
    return query(store, "SELECT count(*) FROM blobs WHERE length(path) > 2")[0][0]
