"""Changes that only a save's values or its stored names show."""

import pytest
from support.releases import edited, load_module

from longsave import guard

TILES = """
import numpy

TILE = [("walkable", bool), ("light", [("glyph", "i4"), ("colour", "u1", 3)])]

class Floor:
    tiles: numpy.ndarray
    def __init__(self):
        self.tiles = numpy.zeros((2, 2), TILE)
    # hooks

STEPS = []
saves = SaveManager(MemoryStore())
saves.track("floors", Schema(list[Floor], version=1 + len(STEPS), migrations=STEPS), default=lambda: [Floor()])
"""
RENAMED = ('"walkable"', '"passable"')
STEP = ("STEPS = []", "STEPS = [Migration(1)]")


def findings(folder, source, *edits):
    guard.freeze(load_module(folder, source).saves, "1.0", folder / "history")
    report = guard.check(load_module(folder, edited(source, *edits)).saves, folder / "history")
    return [finding.id for finding in report.releases[0].findings]


@pytest.mark.parametrize("step", [(), STEP])
@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ((), []),
        (("(2, 2), TILE", "(9, 9), numpy.dtype(TILE, align=True)"), []),
        (RENAMED, ["dtype:floors:Floor.tiles"]),
        (('"glyph"', '"letter"'), ["dtype:floors:Floor.tiles"]),
        (('"u1", 3', '"u1", 4'), ["dtype:floors:Floor.tiles"]),
        (("bool), ", 'bool), ("seen", bool), '), ["dtype:floors:Floor.tiles"]),
        (("tiles: numpy.ndarray", "tiles: numpy.ndarray", "[Floor()]", "[]"), ["maybe-dtype:floors:Floor.tiles"]),
        ((*RENAMED, "# hooks", "def __after_load__(self):\n        self.tiles = self.tiles.astype(TILE)"), []),
    ],
)
def test_the_fields_of_a_structured_array_must_stay(edits, expected, step, tmp_path):
    pytest.importorskip("numpy")
    assert findings(tmp_path, TILES, *edits, *step) == expected


def test_an_array_with_no_annotation_is_checked_too(tmp_path):
    pytest.importorskip("numpy")
    assert findings(tmp_path, edited(TILES, "    tiles: numpy.ndarray\n", ""), *RENAMED) == ["dtype:floors:Floor.tiles"]


def test_listed_namesakes_that_no_save_can_hold_are_no_change(tmp_path):
    twins = "def make(module):\n    return type('Twin', (), {'__module__': module, '__annotations__': {module: int}})\n"
    source = twins + edited(NAMED, "NAME", "'Sword'", "BAG", "[]", "[Sword]", "[Sword, make('a'), make('b')]")
    assert findings(tmp_path, source, *STEP) == []


NAMED = """
@dataclass
class Sword:
    __save_name__ = NAME
    edge: int = 1

STEPS = []
saves = SaveManager(MemoryStore())
saves.track("bag", Schema(list[Any], version=1 + len(STEPS), migrations=STEPS, types=[Sword]), default=lambda: BAG)
"""


@pytest.mark.parametrize("step", [(), STEP])
@pytest.mark.parametrize("bag", ["[]", "[Sword()]"])
@pytest.mark.parametrize("name", ["Sword", "mod.Sword", "sword"])
@pytest.mark.parametrize(
    ("edits", "kinds"),
    [((), set()), (("types=[Sword]", "types=[]"), {"lost-class"}), (("edge:", "bite:"), {"renamed-field"})],
)
def test_a_class_is_checked_whatever_its_stored_name(edits, kinds, name, bag, step, tmp_path):
    found = findings(tmp_path, edited(NAMED, "NAME", repr(name), "BAG", bag), *edits, *step)
    assert {id.partition(":")[0] for id in found} - {"save"} == kinds
