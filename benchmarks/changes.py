"""Loading a save after its classes have changed, against loading it with the classes that wrote it."""

from dataclasses import dataclass
from functools import partial

from benchmarks.race import timed
from benchmarks.workloads import Item, World, world
from longsave import Binary, Json, Migration, SaveManager, Schema, Zstd, add_default, convert, remove, rename


@dataclass
class Shorter:
    id: int
    kind: str
    x: float
    y: float
    inventory: list[Item]


@dataclass
class Renamed:
    id: int
    species: str
    x: float
    y: float
    inventory: list[Item]
    level: int


@dataclass
class SelfMigrating(Renamed):
    @classmethod
    def __migrate__(cls, data):
        data["species"], data["level"] = data.pop("kind"), data.pop("hp") // 10
        return data


def holding(entity, *steps, **options):
    @dataclass
    class NewWorld:
        entities: list[entity]

    migrations = [Migration(number, step) for number, step in enumerate(steps, 1)]
    return Schema(NewWorld, version=len(steps) + 1, migrations=migrations, **options)


READY = [rename("entities[*].kind", "species"), add_default("entities[*].level", 1), remove("entities[*].hp")]
CHANGES = {
    "one dropped field": holding(Shorter, extra="ignore"),
    "`__migrate__`": holding(SelfMigrating),
    "`rename`, `add_default` and `remove`": holding(Renamed, *READY),
    "those and a `convert`": holding(Renamed, *READY, convert("entities[*].level", lambda level: level * 10)),
}
FORMATS = {"Binary": {"serializer": Binary(), "transforms": [Zstd()]}, "JSON": {"serializer": Json(indent=None)}}


def after_a_change(schema, options, folder, count=100_000):
    old, new = (SaveManager(folder / "changed", on_warning=lambda _: None, **options) for _ in range(2))
    cells = {new: new.track("world", schema), old: old.track("world", World)}
    cells[old].value = world(count)
    old.save("slot", force=True)

    def seconds(saves):
        for cell in cells.values():
            cell.value = None
        return timed(partial(saves.load, "slot"))[0]

    return [[seconds(saves) for saves in cells] for _ in range(5)]


PAIRS = [
    (f"Loading 100,000 entities with {change}, {format}", "no change", partial(after_a_change, schema, options))
    for change, schema in CHANGES.items()
    for format, options in FORMATS.items()
]
