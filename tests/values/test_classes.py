"""Subclasses, the names of classes, and which of them a save may name."""

import enum
import importlib
import sys
import textwrap
import threading
import types
from dataclasses import dataclass, make_dataclass
from typing import Any

import pytest
from support.roundtrip import comes_back, loaded, loaded_as, refused, refused_at_load, saved

from longsave import Json, SaveManager, Schema, SchemaMismatch, parse, to_data


@dataclass
class Item:
    name: str = "thing"


@dataclass
class Sword(Item):
    edge: int = 1


class Cursed(Sword):
    __save_name__ = "Hexed"


class VeryCursed(Cursed):
    pass


class Stranger:
    made = False

    def __new__(cls):
        Stranger.made = True
        return super().__new__(cls)


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Writes modules, given by path, and imports the first one's package."""

    def write(files):
        for name, source in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(source), encoding="utf-8")
        importlib.invalidate_caches()
        return [importlib.import_module(name.removesuffix(".py").replace("/", ".")) for name in files]

    monkeypatch.syspath_prepend(tmp_path)
    yield write
    for name in [name for name in sys.modules if name.startswith("quest_")]:
        del sys.modules[name]


def test_subclasses_come_back_as_themselves_and_carry_their_name():
    items = [Item(), Sword(), Cursed(), VeryCursed()]
    comes_back(items, list[Item])
    assert [data.get("$type") for data in to_data(items, list[Item])] == [None, "Sword", "Hexed", "VeryCursed"]
    assert refused([Item()], list[Sword], match="expected Sword").path == "[0]"


def test_a_class_that_the_annotations_reach_may_stand_under_any():
    comes_back((None, [VeryCursed(), Item()]), tuple[Item | None, Any])


def test_a_class_may_be_false():
    empty = type("Registry", (type,), {"__len__": lambda _: 0})("Empty", (), {})
    comes_back([empty()], Any, types=[empty])


def test_a_pinned_name_survives_a_rename():
    old = make_dataclass("Potion", [("doses", int)])
    new = make_dataclass("Elixir", [("doses", int)], namespace={"__save_name__": "Potion"})
    assert loaded_as([old(2)], Schema(Any, types=[old]), Schema(Any, types=[new])) == [[new(2)]] * 4
    unpinned = make_dataclass("Elixir", [("doses", int)])
    refused_at_load([old(2)], Schema(Any, types=[old]), Schema(Any, types=[unpinned]), match="__save_name__")


def test_classes_move_between_modules_with_no_migration(package):
    source = "class Orc:\n    def __init__(self):\n        self.hp = 3\n"
    old, new = package({"quest_a/monsters.py": source, "quest_b/foes.py": source})
    schemas = [Schema(Any, types=[sys.modules[name]]) for name in ("quest_a", "quest_b")]
    assert [(type(orc), orc.hp) for orc in loaded_as(old.Orc(), *schemas)] == [(new.Orc, 3)] * 4


def test_types_resolves_what_was_imported_under_type_checking(package):
    hero, items = package(
        {
            "quest_c/hero.py": """
                from __future__ import annotations
                from dataclasses import dataclass
                from typing import TYPE_CHECKING
                if TYPE_CHECKING:
                    import quest_c.items
                    from quest_c import items
                    from quest_c.items import Bag, Gem

                @dataclass
                class Hero:
                    gem: Gem
                    cut: items.Gem.Cut
                    bag: Bag
                    spare: quest_c.items.Gem | None = None
                """,
            "quest_c/items.py": """
                import enum
                class Gem:
                    class Cut(enum.Enum):
                        ROUND = 1
                Bag = list[Gem]
                """,
        }
    )
    value = hero.Hero(items.Gem(), items.Gem.Cut.ROUND, [items.Gem()])
    comes_back(value, hero.Hero, types=[sys.modules["quest_c"]])
    comes_back([value.cut], Any, types=[items])
    value.bag.append(1)
    assert refused(value, hero.Hero, types=[sys.modules["quest_c"]]).path == "bag[1]"
    with pytest.raises(SchemaMismatch, match=r"types=\[quest_c\]"):
        to_data(value, hero.Hero)


def test_a_refusal_lists_every_unlisted_class_at_once():
    first, second = make_dataclass("First", [("held", Any)]), enum.Enum("Second", "A")
    error = refused({"a": [first(second.A)], "b": Stranger()}, Any)
    assert {each.name for each in error.problems} == {"Stranger", "First", "Second"}
    assert all(path in str(error) for path in ("['b']", "['a'][0]", "['a'][0].held", "types=[tests"))


@pytest.mark.parametrize(
    "name", ["Stranger", f"{__name__}.Stranger", "this", "this.s", "os.system", "subprocess.Popen"]
)
@pytest.mark.parametrize("declared", [Item, Any, dict[str, Any], enum.Enum])
def test_a_save_that_names_a_class_outside_the_schema_is_refused(name, declared):
    Stranger.made = False
    for data in ({"$type": name}, {"$type": name, "$value": "echo"}):
        with pytest.raises(SchemaMismatch, match="does not have"):
            parse(data, declared)
    assert not Stranger.made
    assert "this" not in sys.modules


def test_such_a_save_is_refused_from_every_format_and_in_a_defaultdicts_factory():
    refused_at_load([Stranger()], Schema(Any, types=[Stranger]), list[Item], match="does not have")
    refused_at_load([Stranger()], Schema(Any, types=[Stranger]), Schema(list[Item], types=[Stranger]), match="expected")
    with pytest.raises(SchemaMismatch, match="does not have"):
        parse({"$type": "collections.defaultdict", "$value": {"$factory": "Stranger"}}, Any)


def test_listing_a_module_does_not_list_what_it_imports(package):
    (module,) = package({"quest_d.py": "from argparse import Namespace\nfrom pytest import Config"})
    for name in ("Namespace", "Config"):
        with pytest.raises(SchemaMismatch, match="does not have"):
            parse({"$type": name}, Schema(Any, types=[module]))


def test_two_classes_with_one_name_are_refused(package):
    one, other = package({"quest_e/a.py": "class Key: pass", "quest_e/b.py": "class Key: pass"})
    refused([one.Key()], Any, types=[one, other], match="__save_name__")
    other.Key.__save_name__ = "PianoKey"
    comes_back([one.Key(), other.Key()], Any, types=[one, other])


def test_classes_from_one_factory_are_not_taken_for_each_other():
    class Foe:
        pass

    def breed(power):
        class Bred(Foe):
            strength = power

        return Bred

    weak, strong = breed(1), breed(9)
    refused([weak(), strong()], list[Foe], match="__save_name__")
    weak.__save_name__, strong.__save_name__ = "Weak", "Strong"
    comes_back([weak(), strong()], list[Foe])


def test_an_instance_from_before_a_reload_loads_as_the_new_class(package):
    (module,) = package({"quest_f.py": "class Bat: pass"})
    old = module.Bat()
    schema = Schema(Any, types=[importlib.reload(module)])
    assert type(loaded(saved(old, schema, Json()), schema, Json())) is module.Bat


def live_resources():
    return [types, threading.Lock(), threading.Event(), map(str, []), (n for n in ()), memoryview(b"")]


def test_a_live_resource_is_refused_with_its_path_and_the_old_save_is_untouched(tmp_path):
    saves = SaveManager(tmp_path / "saves")
    cell = saves.track("world", Schema(dict[str, Any], types=[Item]))
    saves.save("slot")
    before = {path: path.read_bytes() for path in (tmp_path / "saves").rglob("*.json")}
    with open(tmp_path / "log", "w", encoding="utf-8") as file:
        for resource in [*live_resources(), file]:
            item = Item()
            item.parts = {"icon": (0, resource)}
            cell.value = {"floor": [item]}
            with pytest.raises(SchemaMismatch, match=r"Transient.*Converter") as caught:
                saves.save("slot")
            assert caught.value.path == "['floor'][0].parts['icon'][1]"
            assert (caught.value.record, caught.value.field, caught.value.value) == ("Item", "parts", resource)
    assert before
    assert {path: path.read_bytes() for path in (tmp_path / "saves").rglob("*.json")} == before


def test_a_field_declared_as_a_live_resource_gets_the_same_hint():
    pygame = pytest.importorskip("pygame")
    from collections.abc import Iterator

    for value, declared in [(pygame.time.Clock(), type(pygame.time.Clock())), (map(str, []), Iterator[int])]:
        holder = make_dataclass("Holder", [("held", declared)])
        assert refused(holder(value), holder, match="Transient.*Converter").path == "held"
