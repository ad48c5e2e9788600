"""Saves that Workes.SaveSystem really wrote load with the values that it was given."""

import json
from decimal import Decimal

import pytest
from support.dotnet import CASES, Case, exactly

from longsave import Binary, Migration, SaveManager, Status, Zstd, add_default, remove, rename

pytestmark = pytest.mark.skipif(not CASES.is_dir(), reason="the saves written by .NET are not beside this checkout")

NAMES = sorted(path.parent.name for path in CASES.glob("*/expected.json"))
INTERRUPTED = [name for name in NAMES if name.startswith("interrupted")]


class Game:
    """A manager with a cell for each provider that `described` has."""

    def __init__(self, case, described, bump=0, **options):
        self.case, self.described, self.saves = case, described, case.manager(**options)
        self.cells = {
            key: self.saves.track(key, case.schema_of(provider, bump=bump), default=lambda: "not loaded")
            for key, provider in described["providers"].items()
        }
        self.menu = None
        if menu := described["application_metadata"]:
            schema = case.schema_of(menu, bump=bump)
            self.saves.register_menu(schema, lambda: self.menu, lambda loaded: setattr(self, "menu", loaded))

    def assert_as_described(self):
        for key, provider in self.described["providers"].items():
            assert exactly(self.cells[key].value) == self.wanted(provider)
        if menu := self.described["application_metadata"]:
            assert exactly(self.menu) == self.wanted(menu)

    def wanted(self, described):
        return exactly(self.case.value_of(described["csharp_type"], described["value"]))


def files_under(root):
    return {path: path.read_bytes() for path in root.rglob("*.json*")}


def data_in(path):
    return json.loads(path.read_text(encoding="utf-8"), parse_float=Decimal)["Data"]


@pytest.mark.parametrize("bump", [0, 1], ids=["as it is", "through a migration"])
@pytest.mark.parametrize("name", NAMES)
def test_every_save_and_backup_loads_with_its_values(name, bump, tmp_path):
    case = Case(name, tmp_path)
    saves = list(case.saves())
    assert saves
    for slot, backup, described in saves:
        game = Game(case, described, bump)
        result = game.saves.load(slot, backup=backup)
        game.assert_as_described()
        assert set(result.migrated) >= set(game.cells) if bump else not result.migrated
        assert any("no checksums" in warning for warning in result.warnings)
        assert result.info.version is None


@pytest.mark.parametrize("options", [{}, {"serializer": Binary(), "transforms": [Zstd()]}], ids=["JSON", "binary"])
@pytest.mark.parametrize("bump", [0, 1], ids=["as it is", "through a migration"])
@pytest.mark.parametrize("name", NAMES)
def test_saving_again_keeps_the_values_and_the_playthrough(name, bump, options, tmp_path):
    case = Case(name, tmp_path)
    for slot, described in [(slot, described) for slot, backup, described in case.saves() if backup is None]:
        first, second = Game(case, described, bump, **options), Game(case, described, bump, **options)
        theirs = first.saves.load(slot).info
        ours = first.saves.save(slot)
        assert second.saves.load(slot).warnings == []
        second.assert_as_described()
        assert (ours.save_id, ours.created_at) == (theirs.save_id, theirs.created_at)


@pytest.mark.parametrize("name", NAMES)
def test_queries_see_the_slots_and_change_nothing(name, tmp_path):
    case = Case(name, tmp_path)
    before = files_under(case.root)
    for slot, backup, described in case.saves():
        saves = Game(case, described).saves
        assert saves.exists(slot, backup=backup)
        assert saves.validate(slot, backup=backup).status is Status.OK
    assert [(line.slot, line.status) for line in saves.overview()] == [
        (slot, Status.OK) for slot, backup, _ in case.saves() if backup is None
    ]
    assert files_under(case.root) == before


@pytest.mark.parametrize("name", INTERRUPTED)
def test_a_load_settles_an_interrupted_save(name, tmp_path):
    case = Case(name, tmp_path)
    Game(case, case.expected["after_load"]).saves.load("slot-1")
    assert [path.name for path in case.root.glob("slot-1*")] == ["slot-1"]


@pytest.mark.parametrize("name", INTERRUPTED)
def test_an_interrupted_save_is_recovered_by_a_later_version_of_the_game(name, tmp_path):
    case = Case(name, tmp_path)
    game = Game(case, case.expected["after_load"], bump=1)
    assert game.saves.recover("slot-1")
    game.saves.load("slot-1")
    game.assert_as_described()


def test_the_migration_that_dotnet_ran_gives_the_same_hero(tmp_path):
    case = Case("migrate_v1", tmp_path)
    described = case.expected["after_load"]["providers"]["player"]
    steps = [
        Migration(1, rename("XP", "Experience"), add_default("Level", 1), remove("LegacyName")),
        Migration(2, add_default("Inventory", ["starter-sword"])),
    ]
    saves = case.manager()
    hero = saves.track("player", case.schema_of(described, migrations=steps))
    assert saves.load("slot-1").migrated == {"player": (1, 3)}
    assert hero.value == case.value_of(described["csharp_type"], described["value"])


def test_application_metadata_is_read_without_the_providers(tmp_path):
    case = Case("app_metadata", tmp_path)
    described = case.expected["folders"]["slot-1"]
    game = Game(case, described)
    (case.root / "slot-1" / "player.json").unlink()
    assert exactly(game.saves.read_menu("slot-1")) == game.wanted(described["application_metadata"])
    assert game.saves.info("slot-1").menu_version == 2


@pytest.mark.parametrize("bump", [0, 1], ids=["as it is", "through a migration"])
def test_no_digit_of_a_number_is_lost_in_the_file(bump, tmp_path):
    case = Case("scalars", tmp_path)
    path = case.root / "slot-1" / "scalars.json"
    numbers = {name: value for name, value in data_in(path).items() if type(value) in (int, Decimal)}
    del numbers["Enum"], numbers["Flags"]  # These are written by name.
    saves = Game(case, case.expected["folders"]["slot-1"], bump).saves
    saves.load("slot-1")
    saves.save("slot-1")
    written = {name.lower(): value for name, value in data_in(path).items()}
    assert max(len(Decimal(number).as_tuple().digits) for number in numbers.values()) == 28
    assert {name: Decimal(written[name.lower()]).as_tuple() for name in numbers} == {
        name: Decimal(number).as_tuple() for name, number in numbers.items()
    }


@pytest.mark.parametrize("detour", [{}, {"serializer": Binary()}], ids=["JSON", "binary"])
def test_a_provider_that_only_dotnet_knows_is_carried_digit_for_digit(detour, tmp_path):
    case = Case("scalars", tmp_path)
    path = case.root / "slot-1" / "scalars.json"
    before = data_in(path)
    for options in (detour, {}):
        saves = case.manager(**options)
        saves.track("ours", int)
        saves.load("slot-1")
        saves.save("slot-1")
    assert repr(data_in(path)) == repr(before)


@pytest.mark.parametrize("name", ["pretty", "compact", "gzip"])
def test_a_default_manager_recognises_each_format(name, tmp_path):
    case = Case(name, tmp_path)
    described = case.expected["folders"]["slot-1"]["providers"]["player"]
    saves = SaveManager(case.root)
    player = saves.track("player", case.schema_of(described))
    saves.load("slot-1")
    assert player.value == case.value_of("Player", described["value"])


def test_the_line_ends_of_a_save_from_windows_are_read(tmp_path):
    case = Case("scalars", tmp_path)
    for path, raw in files_under(case.root / "slot-1").items():
        path.write_bytes(raw.replace(b"\n", b"\r\n"))
    game = Game(case, case.expected["folders"]["slot-1"])
    game.saves.load("slot-1")
    game.assert_as_described()


def test_only_a_save_without_a_manifest_may_skip_a_missing_file(tmp_path):
    for name, skipping in [("legacy_no_manifest", Status.OK), ("pretty", Status.MISSING_PROVIDER_FILE)]:
        case = Case(name, tmp_path)
        described = case.expected["folders"]["slot-1"]
        (case.root / "slot-1" / "quests.json").unlink()
        assert Game(case, described).saves.try_load("slot-1").status is Status.MISSING_PROVIDER_FILE
        assert Game(case, described, missing_file="skip").saves.try_load("slot-1").status is skipping


def test_a_cut_save_falls_back_to_the_backup_that_dotnet_made(tmp_path):
    case = Case("backups", tmp_path)
    path = case.root / "slot-1" / "player.json"
    path.write_bytes(path.read_bytes()[:50])
    game = Game(case, case.expected["folders"]["_backup/slot-1_0001"])
    assert game.saves.try_load("slot-1").status is Status.CORRUPT_DATA
    assert game.saves.load("slot-1", fallback=True).backup == 1
    game.assert_as_described()
