"""A save means the same whatever was imported before. Each step runs in a new process."""

import subprocess
import sys
import textwrap

import pytest

FILES = {
    "realm/__init__.py": "",
    "realm/__main__.py": "class Boss: ...\nraise SystemExit('__main__ was imported')",
    "realm/editor.py": "from realm.monsters.bosses import Boss\nraise SystemExit('the editor was imported')",
    "realm/broken.py": "class Boss(:",
    "realm/gear.py": """
        import enum
        from dataclasses import dataclass
        class Element(enum.Enum):
            FIRE = 1
        @dataclass
        class Blade:
            damage: int
        """,
    "realm/monsters/bosses.py": """
        class Boss: ...
        class Lich:
            __save_name__ = "Necromancer"
        def roar(): return "roar"
        """,
    "realm/hero.py": """
        from __future__ import annotations
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            from realm import gear
            from realm.gear import Blade
        class Hero:
            blade: Blade
            element: gear.Element
        """,
    "app.py": """
        import sys, realm, realm.hero
        from longsave import SaveManager, Schema
        saves = SaveManager("saves")
        hero = saves.track("hero", Schema(realm.hero.Hero, types=[realm], functions=[realm]))
        """,
}


@pytest.fixture
def run(tmp_path):
    for name, source in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(source), encoding="utf-8")

    def run(code):
        done = subprocess.run([sys.executable, "-c", f"from app import *\n{code}"], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().strip()

    return run


def test_annotations_and_names_find_modules_that_are_not_imported_yet(run):
    run("from realm.gear import *; h = hero.value; h.blade, h.element = Blade(4), Element.FIRE; saves.save('a')")
    loaded = run("saves.load('a'); print(vars(hero.value), 'realm.monsters.bosses' in sys.modules)")
    assert loaded == "{'blade': Blade(damage=4), 'element': <Element.FIRE: 1>} False"


@pytest.mark.parametrize(
    ("held", "shown"),
    [("Boss()", "type(held).__name__"), ("Lich()", "type(held).__name__"), ("roar", "held() + '()'")],
)
def test_only_the_module_that_defines_a_name_is_imported_for_it(run, held, shown):
    run(f"from realm.monsters.bosses import *; hero.value.held = {held}; saves.save('a')")
    assert run(f"saves.load('a'); held = hero.value.held; print({shown})").strip("()") == held.strip("()")


def test_a_name_that_no_listed_module_defines_imports_nothing(run):
    code = """
from longsave import SchemaMismatch, parse
parse({"$type": "Hero", "$unset": ["blade", "element"]}, hero.schema)
before = {name for name in sys.modules if name.startswith("realm")}
for name in ("editor", "realm.editor", "SystemExit2", "__main__", "this"):
    try: parse({"$type": name}, hero.schema)
    except SchemaMismatch as error: print(error.code, end=" ")
print(before == {name for name in sys.modules if name.startswith("realm")})
"""
    assert run(code) == "unknown_class " * 5 + "True"
