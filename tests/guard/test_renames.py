"""The check's draft and the loader's hint agree on what a lost name has become."""

import re

import pytest
from support.releases import load_module

from longsave import MemoryStore, SaveManager, SchemaMismatch, guard

GAME = """
@dataclass
class Hero:
    {}

def start(store, **options):
    saves = SaveManager(store, **options)
    saves.track("hero", Hero, default=lambda: Hero(*(1 for _ in Hero.__dataclass_fields__)))
    return saves
"""


def hint_and_drafts(tmp_path, before, after):
    old, new = (load_module(tmp_path, GAME.format(fields)) for fields in (before, after))
    old.start(store := MemoryStore()).save("slot")
    guard.freeze(old.start(store), "1.0", tmp_path / "history")
    with pytest.raises(SchemaMismatch) as caught:
        new.start(store).load("slot")
    return caught.value.hint, "".join(guard.check(new.start(store), tmp_path / "history").releases[0].drafts)


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ("hp: int", "health: int", "health"),
        ("hit_points: int", "armour: int; hitpoints: int", "hitpoints"),
        ("gold: int", "level: int; gold_coins: int = 0; golds: int = 0", "golds"),
        ("hp: int; mana: int", "mana_max: int; vitality: int", "vitality"),
    ],
)
def test_both_name_the_same_field(tmp_path, before, after, name):
    hint, drafts = hint_and_drafts(tmp_path, before, after)
    lost = before.partition(":")[0]
    assert f"rename(<path to {lost}>, {name!r})" in hint and f'rename("{lost}", "{name}")' in drafts


@pytest.mark.parametrize("after", ["title: str; vitality: int", "vitality: int; shield: int = 0"])
def test_the_loader_names_every_candidate_where_only_the_old_types_could_tell(tmp_path, after):
    hint, drafts = hint_and_drafts(tmp_path, "hp: int", after)
    assert 'rename("hp", "vitality")' in drafts
    assert re.findall(r"'(\w+)'", hint) == re.findall(r"(\w+):", after)


def test_both_name_the_same_provider(tmp_path):
    store, warnings = MemoryStore(), []
    old, new = SaveManager(store), SaveManager(store, on_warning=warnings.append)
    old.track("quest", int, default=int)
    for key in ("achievements", "quests"):
        new.track(key, int, default=int)
    old.save("slot")
    guard.freeze(old, "1.0", tmp_path)
    new.load("slot")
    assert "rename('quest', 'quests')" in warnings[0]
    assert 'rename("quest", "quests")' in guard.check(new, tmp_path).releases[0].drafts[0]
