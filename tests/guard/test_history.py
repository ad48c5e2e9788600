"""What `freeze` writes, and how `check` treats the saves, examples and exceptions of a release."""

import json
import shutil
from pathlib import Path

import pytest
from support.releases import edited, load_module

from longsave import CorruptData, InvalidRequest, NotFound, VersionTooNew, ZipStore, durable, guard

FIXTURES = Path(__file__).parent / "fixtures"

GAME = """
class Kind(Enum):
    ORC = 1
    ELF = 2

@dataclass
class Enemy:
    name: str
    hp: int
    kind: Kind

@dataclass
class World:
    day: int = 1
    enemies: list[Enemy] = field(default_factory=list)

def manager(store=None, **options):
    saves = SaveManager(store or MemoryStore(), **options)
    return saves, saves.track("world", Schema(World))

saves, world = manager()
"""
HP_BOUNDED = ("hp: int", "hp: Annotated[int, Ge(0)]")


def with_step(actions):
    return "Schema(World)", f"Schema(World, version=2, migrations=[Migration(1, {actions})])"


@pytest.fixture
def history(tmp_path):
    return tmp_path / "history"


@pytest.fixture
def game(tmp_path, history):
    module = load_module(tmp_path, GAME)
    guard.freeze(module.saves, "1.0", history)
    return module


@pytest.fixture
def checked(tmp_path, history):
    return lambda *edits, source=GAME: guard.check(load_module(tmp_path, edited(source, *edits)).saves, history)


def ids(findings):
    return [finding.id for finding in findings]


def files_under(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def play(game, store, hp=5):
    saves, world = game.manager(store)
    world.value.enemies.append(game.Enemy("orc", hp, game.Kind.ORC))
    saves.save("slot")


def test_the_shapes_do_not_depend_on_order_module_or_live_state(game, tmp_path, history):
    again = load_module(
        tmp_path, edited(GAME, "ORC = 1\n    ELF = 2", "ELF = 1\n    ORC = 2", "day: int = 1", "day: int = 9")
    )
    guard.freeze(again.saves, "1.1", history)
    assert (history / "1.1/shapes.json").read_bytes() == (history / "1.0/shapes.json").read_bytes()


def test_a_new_field_is_one_line_of_a_diff(game, tmp_path, history):
    guard.freeze(load_module(tmp_path, edited(GAME, "hp: int", "hp: int\n    armour: list[int]")).saves, "1.1", history)
    old, new = ((history / name / "shapes.json").read_text("utf-8").splitlines() for name in ("1.0", "1.1"))
    assert [line.strip() for line in new if line not in old] == ['"armour": {"type": {"name": "list", "of": ["int"]}},']
    assert len(new) == len(old) + 1


def test_a_release_is_frozen_again_only_by_force_and_nothing_is_lost(game, history):
    play(game, history / "1.0" / "players")
    before = (history / "1.0/golden/world.json").read_bytes()
    game.world.value.day = 2
    with pytest.raises(InvalidRequest, match="frozen already"):
        guard.freeze(game.saves, "1.0", history)

    guard.freeze(game.saves, "1.0", history, force=True)

    assert (history / "1.0/.replaced-1/golden/world.json").read_bytes() == before
    assert (history / "1.0/golden/world.json").read_bytes() != before
    assert guard.check(game.saves, history).releases[0].saves == 2


@pytest.mark.parametrize("name", ["", "../1.0", "a/b", ".hidden", "CON"])
def test_a_release_needs_a_safe_name(name, game, history):
    with pytest.raises(InvalidRequest):
        guard.freeze(game.saves, name, history)


def test_neither_command_touches_the_store_or_the_live_state(game, tmp_path, history):
    saves, world = game.manager(tmp_path / "real", signer=lambda digest: pytest.fail("the signer was called"))
    world.value = live = game.World(day=7)
    guard.freeze(saves, "1.1", history)
    before = files_under(history)

    assert guard.check(saves, history)

    assert world.value is live and live == game.World(day=7)
    assert not (tmp_path / "real").exists()
    assert files_under(history) == before


def test_dropped_in_saves_are_loaded_in_every_wrapping(game, checked, tmp_path, history):
    release = history / "1.0"
    play(game, tmp_path / "folder", hp=-1)
    play(game, ZipStore(tmp_path / "zip"), hp=-1)
    shutil.copytree(tmp_path / "folder/slot", release / "ann")
    shutil.copytree(tmp_path / "folder", release / "bugs/bob")
    shutil.copy(tmp_path / "zip/slot.save", release / "cy.save")
    shutil.make_archive(release / "di", "zip", tmp_path / "folder")
    assert checked().releases[0].saves == 5
    assert checked().ok

    assert ids(checked(*HP_BOUNDED).failures) == [
        "contract:world:Enemy.hp",
        *("save:ann", "save:bugs/bob/slot", "save:cy.save", "save:di.zip"),
    ]


def test_a_damaged_or_missing_save_fails_and_a_stray_folder_is_mentioned(game, checked, history):
    (history / "1.0/cut.save").write_bytes(b"PK")
    (history / "1.0/notes").mkdir()
    shutil.rmtree(history / "1.0/golden")
    report = checked()
    assert (ids(report.failures), ids(report.unchecked)) == (["save:golden", "save:cut.save"], ["maybe-save:notes"])


def test_an_older_save_must_load_whole_too(checked, tmp_path, history):
    lenient = edited(GAME, "Schema(World)", "Schema(World, extra='ignore')")
    guard.freeze(load_module(tmp_path, lenient).saves, "1.0", history)
    beta = load_module(tmp_path, edited(GAME, "day: int = 1", "day: int = 1\n    hour: int = 6"))
    saves, _ = beta.manager(history / "1.0")
    saves.track("weather", str)
    saves.save("beta")

    report = checked(source=lenient)

    assert (ids(report.failures), ids(report.unchecked)) == (["save:beta"], ["maybe-key:weather"])
    assert "'hour'" in report.failures[0].message


def test_a_real_save_lends_its_values_to_the_examples(game, checked, history):
    by_table = with_step("convert('enemies[*].name', lambda name: {'orc': 'Orc'}[name])")
    assert ids(checked(*by_table).unchecked) == ["maybe-step:world"]
    play(game, history / "1.0" / "players")
    report = checked(*by_table)
    assert report.ok and not report.unchecked


def test_a_finding_can_be_accepted_for_one_release(game, checked, history):
    guard.freeze(game.saves, "1.1", history)
    (history / "1.0/accepted.txt").write_text("# Reviewed.\ncontract:world:Enemy.hp  # Never below 0.\n", "utf-8")
    report = checked(*HP_BOUNDED)
    assert [(each.ok, each.findings[0].level, len(each.drafts)) for each in report.releases] == [
        (True, "accepted", 0),
        (False, "failure", 1),
    ]


def test_each_release_is_checked_from_its_own_version(game, checked, tmp_path, history):
    second = edited(
        GAME,
        "hp: int",
        "life: int",
        "kind: Kind",
        "kind: Kind\n    mana: int = 0",
        *with_step("rename('enemies[*].hp', 'life')"),
    )
    guard.freeze(load_module(tmp_path, second).saves, "1.10", history)
    guard.freeze(game.saves, "1.9", history)
    step = "Migration(2, rename('enemies[*].mana', 'magic'))"
    third = ("mana: int", "magic: int", "version=2, migrations=[", f"version=3, migrations=[{step}, ")

    report = checked(*third, source=second)
    assert report.ok and not report.unchecked  # Step 2 finds nothing in 1.0, and 1.10 shows that its path is right.

    report = checked(*third, "Migration(1, rename('enemies[*].hp', 'life'))", "", source=second)
    assert [(each.name, ids(each.findings)[:1]) for each in report.releases] == [
        ("1.0", ["gap:world"]),
        ("1.9", ["gap:world"]),
        ("1.10", []),
    ]
    assert "version:world" in ids(checked().failures)


def test_a_finding_names_the_record_the_field_and_the_path(game, checked):
    (finding,) = checked("hp: int", "health: int").failures
    assert (finding.provider, finding.record, finding.field, finding.paths) == (
        "world",
        "Enemy",
        "hp",
        ("enemies[*].hp",),
    )


def test_fields_renamed_together_are_paired_and_told_once_for_the_base_class(checked, tmp_path, history):
    source = edited(GAME, "hp: int", "health: int\n    max_health: int") + "class Boss(Enemy): ...\n"
    guard.freeze(load_module(tmp_path, source).saves, "1.0", history)
    report = checked("health", "hp", source=source)
    assert ids(report.failures) == ["renamed-field:world:Enemy.health", "renamed-field:world:Enemy.max_health"]
    assert report.releases[0].drafts[0].splitlines()[3:-1] == [
        '    rename("enemies[*].health", "hp"),',
        '    rename("enemies[*].max_health", "max_hp"),',
    ]


def test_a_misspelt_path_gets_a_suggestion(game, checked):
    (finding,) = checked(*with_step("convert('enemys[*].hp', abs)")).failures
    assert "Is 'enemys' meant to be 'enemies'?" in finding.message


def test_a_fault_in_making_examples_is_mentioned_and_the_saves_are_still_loaded(game, checked, monkeypatch):
    monkeypatch.setattr("longsave.guard.examples.making.Examples.make", lambda *_: [][0])
    report = checked("day: int", "date: int", *with_step(""))
    assert (ids(report.failures), ids(report.unchecked)) == (["save:golden"], ["maybe-examples:world:failed"])


def test_data_that_a_step_gives_to_two_providers_is_migrated_apart(game, checked):
    split = """
@dataclass
class Clock:
    day: int = 1

def split(save):
    save["clock"] = save["world"]

saves, world = manager(version=2, migrations=[SaveMigration(1, split)])
saves.track("clock", Schema(Clock, version=2, migrations=[Migration(1, remove("enemies"))]))
"""
    report = checked("    day: int = 1\n", "", *with_step("remove('day')"), "saves, world = manager()", split)
    assert report.ok and not report.unchecked, report


def test_a_list_with_a_predicate_gets_items_whatever_that_is_called(checked, tmp_path, history):
    source = "def fits(enemies):\n    return True\n" + edited(
        GAME, "list[Enemy]", "Annotated[list[Enemy], Predicate(fits)]"
    )
    guard.freeze(load_module(tmp_path, source).saves, "1.0", history)
    assert ids(checked("hp: int", "life: int", *with_step(""), source=source).failures) == [
        "renamed-field:world:Enemy.hp"
    ]


def test_a_new_provider_with_no_default_is_mentioned(game, checked):
    assert ids(checked("manager()\n", "manager()\nsaves.track('boss', Enemy)\n").unchecked) == ["maybe-default:boss"]


def test_changed_code_in_a_contract_is_mentioned_and_a_comment_is_not(checked, tmp_path, history):
    source = edited(GAME, "    kind: Kind\n", "    kind: Kind\n    def __check__(self):\n        assert self.hp > 0\n")
    guard.freeze(load_module(tmp_path, source).saves, "1.0", history)
    assert not checked("self.hp > 0", "(self.hp>0)  # Alive.", source=source).unchecked
    assert ids(checked("self.hp > 0", "self.hp > 9", source=source).unchecked) == ["maybe-contract:world:Enemy"]


def test_an_encrypted_release_needs_its_key(game, checked, history):
    locked = edited(GAME, "= manager()", "= manager(transforms=[Encrypt(bytes(32))])")
    shutil.rmtree(history)
    guard.freeze(load_module(history.parent, locked).saves, "1.0", history)
    assert checked(source=locked).ok
    assert ids(checked("bytes(32)", "b'k' * 32", source=locked).failures) == ["save:golden"]


def test_no_history_is_an_error_not_a_pass(game, tmp_path):
    with pytest.raises(NotFound, match="longsave freeze"):
        guard.check(game.saves, tmp_path / "elsewhere")


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ('{\n  "format": 1', '{\n  "format": 2', VersionTooNew),
        ('        "format": 1', '        "format": 2', VersionTooNew),
        ('"root"', '"roots"', CorruptData),
        ('"record"', '"recipe"', CorruptData),
        (', "of": ["Enemy"]', "", CorruptData),
        ('"providers": {', "<<<<<<< HEAD", CorruptData),
    ],
)
def test_unreadable_shapes_are_refused_by_name(old, new, error, game, history):
    file = history / "1.0/shapes.json"
    file.write_text(edited(file.read_text("utf-8"), old, new), "utf-8")
    with pytest.raises(error, match=r"shapes\.json"):
        guard.check(game.saves, history)


class TestWhatTheFirstReleaseWrote:
    """These files stay as they are for ever."""

    @pytest.fixture
    def source(self):
        return (FIXTURES / "game.txt").read_text("utf-8")

    def test_its_history_still_checks(self, source, tmp_path):
        report = guard.check(load_module(tmp_path, source).saves, FIXTURES / "save-history")
        assert report.ok and not report.unchecked and report.releases[0].saves == 2
        changed = load_module(tmp_path, edited(source, "edge: int", "bite: int"))
        assert "renamed-field:hero:Sword.edge" in ids(guard.check(changed.saves, FIXTURES / "save-history").failures)

    def test_the_same_game_is_frozen_the_same(self, source, tmp_path):
        folder = guard.freeze(load_module(tmp_path, source).saves, "1.0", tmp_path / "history")
        frozen = FIXTURES / "save-history/1.0/shapes.json"
        today = json.loads((folder / "shapes.json").read_bytes())
        for part in (today["menu"], *today["providers"].values()):
            del part["shape"]["has_extras"]
        assert today == json.loads(frozen.read_bytes())

    def test_its_suspended_blob_still_revives(self, source, tmp_path):
        today = load_module(tmp_path, source)
        assert durable.revive((FIXTURES / "hero.blob").read_bytes(), today.HERO) == today.veteran()

    def test_what_it_could_not_describe_is_no_change(self, tmp_path):
        """It knew nothing of callbacks, exceptions and the attributes that `__post_init__` sets."""
        today = load_module(tmp_path, (FIXTURES / "trap.txt").read_text("utf-8"))
        report = guard.check(today.saves, FIXTURES / "trap-history")
        assert report.ok and not report.unchecked, str(report)
        assert vars(durable.revive((FIXTURES / "trap.blob").read_bytes(), today.Trap)) == vars(today.Trap())
