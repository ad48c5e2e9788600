"""Content ids, functions and classes that are saved by name, pickling hooks, and what `__post_init__` sets."""

import json

import pytest
from support.releases import edited, load_module

from longsave import SchemaMismatch, guard

GAME = """
import functools, sys, types
from collections.abc import Callable, Hashable
from longsave import Content

class Spec:
    def __init__(self, damage):
        self.damage = damage

ITEMS = {"sword": Spec(4), "axe": Spec(5)}

def heal(hero): ...
def burn(hero): ...

@dataclass
class Spell:
    cost: int = 1

class Fireball(Spell): ...

class Door:
    def __init__(self):
        self.is_open, self.key, self.sound = False, Decimal(1), None
    def __getstate__(self):
        return {"is_open": self.is_open, "key": self.key, "edition": 2}
    def __setstate__(self, state):
        state.pop("edition")
        vars(self).update(state, sound=None)

@dataclass
class Trap:
    sprung: Callable[[], None]
    bait: Hashable

@dataclass
class Hero:
    weapon: Spec = field(default_factory=lambda: ITEMS["sword"])
    known: list[type[Spell]] = field(default_factory=list)
    doors: list[Door] = field(default_factory=lambda: DOORS)
    turns: range | None = None
    later: functools.partial | None = None
    notes: types.SimpleNamespace | None = None
    on_hit: Any = None
    traps: list[Trap] = field(default_factory=list)
    def __post_init__(self):
        self.rage = 0

DOORS = [Door()]
STEPS = []
HERO = Schema(Hero, version=1 + len(STEPS), migrations=STEPS, content={"items": ITEMS}, functions=[heal, burn])
saves = SaveManager(MemoryStore())
saves.track("hero", HERO, default=lambda: Hero(on_hit=functools.partial(heal, ITEMS["sword"])))
"""
NO_AXE = (', "axe": Spec(5)', "")


def steps(actions):
    return "STEPS = []", f"STEPS = [Migration(1, {actions})]"


def report(folder, *edits, source=GAME):
    if not (folder / "history").exists():
        guard.freeze(load_module(folder, source).saves, "1.0", folder / "history")
    return guard.check(load_module(folder, edited(source, *edits)).saves, folder / "history")


def ids(checked):
    return [finding.id for finding in checked.releases[0].findings if finding.kind != "save"]


UNAIDED = {
    "nothing": ([],),
    "a new id and a rebalance": ([], '"axe": Spec(5)', '"axe": Spec(50), "bow": Spec(2)'),
    "an id removed": (["lost-name:hero:content:items:axe"], *NO_AXE),
    "an id removed, with a fallback": ([], *NO_AXE, '"items": ITEMS', '"items": Content(ITEMS, lambda id: Spec(0))'),
    "a table removed": (["lost-table:hero:content:items"], 'content={"items": ITEMS}, ', ""),
    "a function unlisted": (["lost-name:hero:function:burn"], "[heal, burn]", "[heal]"),
    "a function moved": ([], "DOORS = [", "burn.__module__ = 'elsewhere'\nDOORS = ["),
    "a class that is a value renamed": (["lost-name:hero:type:Fireball"], "Fireball", "Meteor"),
    "an attribute of __post_init__ added": (["new-field:hero:Hero.fear"], "self.rage =", "self.rage = self.fear ="),
    "an attribute of __post_init__ renamed": (["renamed-field:hero:Hero.rage"], "self.rage", "self.fury"),
    "a callback retyped": (["retyped:hero:Trap.sprung"], "Callable[[], None]", "str"),
    "a range retyped": (["retyped:hero:Hero.turns"], "range | None", "int | None"),
    "a pickled attribute added": (
        ["new-field:hero:Door.is_locked"],
        *("    def __getstate__", "        self.is_locked = False\n    def __getstate__"),
    ),
    "a pickled attribute added, and the hook changed": (
        ["maybe-converter:hero:Door", "maybe-new-field:hero:Door.is_locked"],
        *("    def __getstate__", "        self.is_locked = False\n    def __getstate__"),
        *("sound=None)", "sound=None, is_locked=False)"),
    ),
}


@pytest.mark.parametrize("step", [(), steps("")], ids=["no step", "an idle step"])
@pytest.mark.parametrize("doors", ["[Door()]", "[]"])
@pytest.mark.parametrize("name", UNAIDED)
def test_a_change_with_no_migration_for_it(name, doors, step, tmp_path):
    expected, *edits = UNAIDED[name]
    checked = report(tmp_path, *edits, *step, source=edited(GAME, "DOORS = [Door()]", f"DOORS = {doors}"))
    assert sorted(ids(checked)) == expected, str(checked)
    assert checked.ok == all(id.startswith("maybe-") for id in expected)


@pytest.mark.parametrize("edits", [('"axe"', '"hatchet"'), ("burn", "scorch"), ("Fireball", "Meteor")])
def test_the_drafted_remap_fixes_a_changed_name(edits, tmp_path):
    (draft,) = report(tmp_path, *edits).releases[0].drafts
    assert 'remap("$value"' in draft
    checked = report(tmp_path, *edits, "STEPS = []", f"STEPS = [\n{draft}\n]")
    assert checked.ok and not checked.unchecked, str(checked)


def test_a_remap_to_an_id_that_is_not_there_fails(tmp_path):
    checked = report(tmp_path, *NO_AXE, *steps("each('content:items', remap('$value', {'axe': 'swrod'}))"))
    assert ids(checked) == ["lost-name:hero:content:items:axe"] and "swrod" in str(checked)


def test_a_step_reaches_the_state_of_a_pickled_class(tmp_path):
    added = ("    def __getstate__", "        self.is_locked = False\n    def __getstate__")
    actions = "each('Door', add_default('is_locked', False)), convert('doors[*].edition', lambda n: n + 1)"
    checked = report(tmp_path, *added, *steps(actions))
    assert checked.ok and not checked.unchecked, str(checked)


def test_what_longsave_1_did_not_record_is_no_change(tmp_path):
    report(tmp_path)
    file = tmp_path / "history/1.0/shapes.json"
    frozen = json.loads(file.read_bytes())
    shape = frozen["providers"]["hero"]["shape"]
    del shape["has_extras"], shape["classes"]["Hero"]["fields"]["rage"], shape["classes"]["Door"]["hooks"]
    file.write_text(json.dumps(frozen), "utf-8")
    for step in ((), steps("")):
        checked = report(tmp_path, *step)
        assert checked.ok and not checked.unchecked, str(checked)


def test_a_value_that_breaks_its_annotation_is_not_let_through(tmp_path):
    game = load_module(tmp_path, "saves = SaveManager(MemoryStore())\nhp = saves.track('hp', list[int])")
    guard.freeze(game.saves, "1.0", tmp_path / "history")
    played = load_module(tmp_path, f"saves = SaveManager({str(tmp_path / 'history/1.0')!r}, on_warning=len)")
    played.saves.track("hp", list[int], default=lambda: [0.5])
    played.saves.save("drifted")

    assert [finding.id for finding in guard.check(game.saves, tmp_path / "history").failures] == ["save:drifted"]
    with pytest.raises(SchemaMismatch):
        guard.freeze(played.saves, "1.1", tmp_path / "history")
