"""`suspend` stores the shape with the value, and `revive` takes it up only if the classes held still fit."""

from decimal import Decimal
from typing import Any

import pytest
from support.releases import edited, load_module

from longsave import CorruptData, IdentityRefused, InvalidRequest, Migration, Schema, SchemaMismatch, durable, set_value

ACTOR = """
calls = []

class Mood(Enum):
    CALM = 1
    CROSS = 2

@dataclass
class Tool:
    uses: Annotated[int, Ge(0)]
    # tool

@dataclass
class Axe(Tool):
    edge: int

@dataclass
class Saw(Tool):
    teeth: int

@dataclass
class Hat:
    size: int

@dataclass
class Smith:
    name: str
    mood: Mood
    tools: list[Tool]
    hats: list[Hat]
    scores: list[int]
    held: Tool
    # smith

def make():
    axe = Axe(3, 7)
    return Smith("Ada", Mood.CALM, [axe, Tool(1)], [], [], axe)
"""

HOOKS = """\
def __after_load__(self):
        calls.append("after_load")
    @staticmethod
    def __migrate__(old):
        calls.append("migrate")
        return old
"""


@pytest.fixture(scope="module")
def blob(tmp_path_factory):
    return durable.suspend(load_module(tmp_path_factory.mktemp("actor"), ACTOR).make())


def revived(blob, tmp_path, *edits):
    return durable.revive(blob, load_module(tmp_path, edited(ACTOR, *edits)).Smith)


def test_a_value_comes_back_with_its_classes_and_its_sharing(blob, tmp_path):
    today = load_module(tmp_path, ACTOR)
    smith = durable.revive(blob, today.Smith)
    assert smith == today.make()
    assert smith.held is smith.tools[0]


@pytest.mark.parametrize(
    ("declaration", "value"),
    [
        ("extra: int = 5", 5),
        ("extra: Decimal = Decimal('1.50')", Decimal("1.50")),
        ("extra: tuple[int, int] = (1, 2)", (1, 2)),
        ("extra: list[int] = field(default_factory=list)", []),
        ("extra: dict[str, int] = field(default_factory=dict)", {}),
        ("extra: set[str] = field(default_factory=set)", set()),
        ("extra: str | None", None),
    ],
)
def test_a_new_constant_or_optional_field_is_filled_in_every_copy(declaration, value, blob, tmp_path):
    smith = revived(blob, tmp_path, "# tool", declaration, "edge: int", "edge: int = 0", "teeth: int", "teeth: int = 0")
    assert [(tool.extra, type(tool.extra)) for tool in smith.tools] == [(value, type(value))] * 2
    assert type(value) not in (list, dict, set) or smith.tools[0].extra is not smith.tools[1].extra
    assert smith.held is smith.tools[0]


@pytest.mark.parametrize(
    "edits",
    [
        ("    name: str\n    mood: Mood\n", "    mood: Mood\n    name: str\n"),
        ("CALM = 1\n    CROSS = 2", "CROSS = 1\n    CALM = 2"),
        ("    CROSS = 2\n", ""),
        ("size: int", "width: str"),
        ("Hat", "Cap"),
        ("@dataclass\nclass Saw(Tool):\n    teeth: int\n", ""),
        ("class Axe(Tool):", "class Hatchet(Tool):\n    __save_name__ = 'Axe'"),
    ],
    ids=["fields reordered", "members reordered", "unheld member", "unheld field", "unheld name", "unheld gone", "pin"],
)
def test_order_is_free_and_so_is_what_the_value_does_not_hold(edits, blob, tmp_path):
    smith = revived(blob, tmp_path, *edits)
    assert (smith.name, smith.mood.name, smith.held.edge) == ("Ada", "CALM", 7)


@pytest.mark.parametrize(
    ("edits", "record", "field"),
    [
        (("    name: str\n", ""), "Smith", "name"),
        (("name: str", "title: str"), "Smith", "name"),
        (("name: str", "name: int"), "Smith", "name"),
        (("name: str", "name: str | None"), "Smith", "name"),
        (("scores: list[int]", "scores: list[str]"), "Smith", "scores"),
        (("edge: int", "edge: float"), "Axe", "edge"),
        (("# smith", "age: int"), "Smith", "age"),
        (("# smith", "born: datetime = field(default_factory=datetime.now)"), "Smith", "born"),
        (("Ge(0)", "Ge(1)"), "Tool", "uses"),
        (("Ge(0)", "Ge(-1)"), "Tool", "uses"),
        (("# smith", "def __check__(self): ..."), "Smith", None),
        (("CALM = 1", "STILL = 1"), "Smith", "mood"),
        (("class Axe", "class Hatchet"), "Smith", "held"),
        (("Tool", "Gear"), "Smith", "held"),
    ],
    ids=lambda each: each[1].strip() or "lost" if type(each) is tuple else "",
)
def test_any_other_change_to_what_is_held_is_refused(edits, record, field, blob, tmp_path):
    with pytest.raises(IdentityRefused) as caught:
        revived(blob, tmp_path, *edits)
    assert (caught.value.record, caught.value.field) == (record, field)
    assert isinstance(caught.value, SchemaMismatch)


def test_a_refusal_shows_both_field_lists(blob, tmp_path):
    with pytest.raises(
        IdentityRefused, match=r"as Axe\(edge: int, uses: int\), and is now Axe\(bite: int, uses: int\)"
    ):
        revived(blob, tmp_path, "edge: int", "bite: int")


def test_no_hook_or_migration_runs_and_the_version_does_not_count(blob, tmp_path):
    today = load_module(tmp_path, edited(ACTOR, "# smith", f"level: int = 4\n    {HOOKS}"))
    schema = Schema(today.Smith, version=2, migrations=[Migration(1, set_value("name", "Migrated"))])
    smith = durable.revive(blob, schema)
    assert (smith.name, smith.level, today.calls) == ("Ada", 4, [])


def test_a_migrate_hook_does_not_excuse_a_lost_field(blob, tmp_path):
    with pytest.raises(IdentityRefused, match=r"Smith\.name"):
        revived(blob, tmp_path, "    name: str\n", "", "# smith", HOOKS)


def test_ignoring_extra_fields_does_not_excuse_a_lost_field(blob, tmp_path):
    today = load_module(tmp_path, edited(ACTOR, "    name: str\n", ""))
    with pytest.raises(IdentityRefused, match=r"Smith\.name"):
        durable.revive(blob, Schema(today.Smith, extra="ignore"))


def test_a_record_with_a_check_keeps_its_fields(tmp_path):
    checked = edited(ACTOR, "# smith", "# smith\n    def __check__(self): calls.append('check')")
    old, same = load_module(tmp_path, checked), load_module(tmp_path, checked)
    blob = durable.suspend(old.make())
    assert durable.revive(blob, same.Smith).name == "Ada"
    assert same.calls == []
    with pytest.raises(IdentityRefused, match=r"Smith\.level is new, and the record has a __check__"):
        durable.revive(blob, load_module(tmp_path, edited(checked, "# smith", "level: int = 1")).Smith)


def test_classes_under_any_are_compared_by_name(tmp_path):
    old, same, changed = (load_module(tmp_path, s) for s in (ACTOR, ACTOR, edited(ACTOR, "size: int", "size: str")))
    blob = durable.suspend({"worn": [old.Hat(7)], "price": Decimal("1.0")})
    assert durable.revive(blob, Schema(Any, types=[same.Hat])) == {"worn": [same.Hat(7)], "price": Decimal("1.0")}
    with pytest.raises(IdentityRefused, match=r"Hat\.size was int, and is now str"):
        durable.revive(blob, Schema(Any, types=[changed.Hat]))
    with pytest.raises(IdentityRefused, match="Hat is gone, or no longer listed"):
        durable.revive(blob, Any)


def test_a_built_in_value_is_revived_under_its_own_type():
    assert durable.revive(durable.suspend([1, 2]), list[int]) == [1, 2]
    assert durable.revive(durable.suspend({1: "a"}, dict[int, str]), dict[int, str]) == {1: "a"}
    with pytest.raises(IdentityRefused):
        durable.revive(durable.suspend(["a"]), list[int])


def test_a_long_cycle_is_filled_in(tmp_path):
    source = "@dataclass(eq=False)\nclass Link:\n    next: Link | None = None\n"
    old, today = load_module(tmp_path, source), load_module(tmp_path, source + "    weight: int | None = 2\n")
    first = last = old.Link()
    for _ in range(2999):
        first = old.Link(first)
    last.next = first
    link = start = durable.revive(durable.suspend(first), today.Link)
    for _ in range(3000):
        assert link.weight == 2
        link = link.next
    assert link is start


def test_decode_reads_a_suspended_blob_and_migrates_it(blob, tmp_path):
    today = load_module(tmp_path, ACTOR)
    schema = Schema(today.Smith, version=2, migrations=[Migration(1, set_value("name", "Migrated"))])
    assert durable.decode(blob, schema).name == "Migrated"


def test_blobs_that_are_not_suspended_or_not_whole_are_told_apart(blob):
    with pytest.raises(InvalidRequest, match="Use decode"):
        durable.revive(durable.encode(1), int)
    with pytest.raises(CorruptData):
        durable.revive(blob[:-1], int)
    with pytest.raises(InvalidRequest, match="a blob is bytes"):
        durable.revive("text", int)
