"""No call that writes destroys what could not be read, or what someone else has saved."""

from dataclasses import dataclass

import pytest
from support.counting_game import STORES, Game, Hero, damage, tree_of

from longsave import Conflict, Limits, Migration, SaveError, Schema, Status, TooLarge

pytestmark = pytest.mark.parametrize("kind", STORES)


class Reversed:
    suffix = ".rev"

    def encode(self, data):
        return data[::-1]

    def decode(self, data, max_bytes):
        return data[::-1]


@dataclass
class RicherHero:
    name: str = "Rook"
    level: int = 0
    gold: int = 5


def damaged(store):
    Game(store).save(1, 2)
    damage(next(path for path in (store.root / "slot/hero.json", store.root / "slot.save") if path.exists()))


def too_large(store):
    game = Game(store)
    game.saves.track("map", str, default=lambda: "#" * 500_000)
    game.save(1, 2)


UNREADABLE = {
    "damaged": (damaged, Status.CORRUPT_DATA),
    "newer": (lambda store: Game(store, hero=Schema(Hero, version=2)).save(1, 2), Status.VERSION_TOO_NEW),
    "newer as a whole": (lambda store: Game(store, version=2).save(1, 2), Status.VERSION_TOO_NEW),
    "in an unknown format": (lambda store: Game(store, transforms=[Reversed()]).save(1, 2), Status.CORRUPT_DATA),
    "too large": (too_large, Status.TOO_LARGE),
}
WRITES = {
    "save": lambda saves, **options: saves.save("slot", **options),
    "background": lambda saves, **options: saves.save_in_background("slot", **options).result(),
    "copy": lambda saves, **options: saves.copy("other", "slot", **options),
    "write": lambda saves, **options: saves.write("slot", saves.snapshot(), **options),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("why", UNREADABLE)
def test_every_write_refuses_an_unreadable_save_and_force_keeps_it(kind, why, write, tmp_path):
    store, (make, status) = STORES[kind](tmp_path), UNREADABLE[why]
    make(store)
    game = Game(store, limits=Limits(max_bytes=10_000))
    game.saves.save("other")
    before = tree_of(tmp_path)
    with pytest.raises(SaveError) as refusal:
        WRITES[write](game.saves)
    assert refusal.value.status is status and "force=True" in str(refusal.value)
    assert tree_of(tmp_path) == before
    WRITES[write](game.saves, force=True)
    assert set(before.values()) <= set(tree_of(tmp_path).values())
    game.save(3, 4, 5)
    reasons = [name.rpartition("-")[2] for name in game.saves.kept("slot")]
    # The older save is kept as well wherever the newer one cannot be shown to be a good descendant of it.
    older = {"damaged": ["replaced"], "in an unknown format": ["unreadable"]}.get(why, [])
    assert reasons[-1 - len(older) :] == ["unreadable", *older]


def test_a_game_that_starts_afresh_after_a_failed_load_cannot_autosave_over_it(kind, tmp_path):
    store = STORES[kind](tmp_path)
    Game(store, "auto-1", hero=RicherHero).save(7)
    game = Game(store, "auto-1")
    assert game.load() is Status.SCHEMA_MISMATCH
    with pytest.raises(SaveError, match="last load here failed"):
        game.save(1)
    autosave = game.saves.autosave("auto", every=0, keep=2)
    for _ in range(4):
        autosave.save_now().result()
    assert Game(store, "auto-1", hero=RicherHero).load() == 7


def test_the_last_save_before_a_migration_or_a_dropped_field_is_kept(kind, tmp_path):
    store = STORES[kind](tmp_path)
    Game(store, hero=RicherHero).save(1)
    lenient = Game(store, hero=Schema(Hero, extra="ignore"))
    lenient.load()
    lenient.save(2, 3)
    updated = Game(store, hero=Schema(Hero, version=2, migrations=[Migration(1, lambda data: None)]))
    updated.load()
    updated.save(4, 5, 6, 7)
    migrated, dropped = updated.saves.kept("slot")
    assert migrated.endswith("-migrated") and Game(store, migrated).load() == 3
    assert dropped.endswith("-dropped") and Game(store, dropped, hero=RicherHero).load() == 1


def test_unreadable_saves_stay_and_of_the_others_ten(kind, tmp_path):
    store = STORES[kind](tmp_path)
    game = Game(store).save(0)
    for level in range(1, 20):
        if level <= 7:
            damage(tmp_path / ("slot/hero.json" if kind == "folder" else "slot.save"))
        game.save(level, force=True)
    assert game.kept() == [*range(18, 8, -1), *[Status.CORRUPT_DATA] * 7]
    game.saves.delete("slot", history=True)
    assert [path.name for path in tmp_path.iterdir()] == [".longsave"]


@pytest.mark.parametrize("change", ["saved", "deleted", "created"])
def test_what_someone_else_did_since_the_load_is_a_conflict(kind, change, tmp_path):
    ours, theirs = Game(STORES[kind](tmp_path)), Game(STORES[kind](tmp_path))
    if change != "created":
        theirs.save(1)
    ours.load()
    theirs.saves.delete("slot") if change == "deleted" else theirs.save(2)
    before = tree_of(tmp_path)
    for _ in range(2):
        with pytest.raises(Conflict):
            ours.save(3)
    assert tree_of(tmp_path) == before
    ours.load()
    assert ours.save(5).load() == 5


def test_a_save_past_the_limits_leaves_the_old_one(kind, tmp_path):
    game = Game(STORES[kind](tmp_path), limits=Limits(max_bytes=1000)).save(1)
    game.world.value = list(range(1000))
    with pytest.raises(TooLarge):
        game.saves.save("slot")
    assert game.load() == 1
