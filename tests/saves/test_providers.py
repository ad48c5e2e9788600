"""Registering providers and cells, the order of their calls, and restoring all or none."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
from support.games import Player, Recorder, files_in, game, refused, registered, save_levels, write_save

from longsave import MemoryStore, Provider, RegistrationsInvalid, SaveManager, Schema, Status, Transient


def test_a_cell_is_saved_in_its_own_file_and_loaded_by_another_manager(tmp_path):
    save_levels(tmp_path, "slot-1", 5)
    assert set(files_in(tmp_path)) == {"slot-1", "slot-1/player.json", "slot-1/metadata.json"}
    saves, player = game(tmp_path)
    result = saves.load("slot-1")
    assert player.value == Player(level=5)
    assert (result.ok, result.status, result.error, result.backup) == (True, Status.OK, None, None)
    assert (result.info, result.migrated, result.warnings) == (saves.info("slot-1"), {}, [])


def test_a_default_is_made_only_when_it_is_needed(tmp_path):
    save_levels(tmp_path, "slot", 5)
    made = []
    saves = SaveManager(tmp_path)
    player = saves.track("player", Player, default=lambda: made.append(1) or Player("New"))
    saves.load("slot")
    assert (player.value.level, made) == (5, [])
    saves.reset()
    assert (player.value.name, made) == ("New", [1])


def test_a_default_list_gains_nothing_from_saving_and_loading():
    @dataclass
    class Bag:
        items: list[str] = field(default_factory=lambda: ["torch"])

    saves, bag = game(MemoryStore(), Bag)
    for _ in range(3):
        saves.save("slot")
        saves.load("slot")
    assert bag.value.items == ["torch"]


@dataclass
class Seeded:
    seed: int


def test_a_type_that_needs_arguments_needs_a_value_or_a_default(tmp_path):
    saves, _ = game(tmp_path, Seeded)
    with refused(Status.REGISTRATIONS_INVALID, "'player'", "default=", root=tmp_path):
        saves.save("slot")
    with refused(Status.REGISTRATIONS_INVALID, "lambda"):
        saves.track("world", Seeded, default=Seeded(1))


def test_a_provider_that_the_save_lacks_gets_its_default_or_what_it_held_when_it_was_registered(tmp_path):
    class WithDefault(Recorder):
        def default_state(self):
            return 100

    write_save(tmp_path, "slot", {})
    with_default, without = WithDefault("with", 1), Recorder("without", 2)
    saves = registered(tmp_path, with_default, without)
    player, world = saves.track("player", Player), saves.track("world", Seeded)
    player.value.level, world.value, without.state = 9, Seeded(3), 7
    warnings = saves.load("slot").warnings
    assert (with_default.state, player.value, without.state) == (100, Player(), 2)
    with refused(Status.REGISTRATIONS_INVALID, "'world' needs a value"):
        _ = world.value
    assert [warning.split("'")[1] for warning in warnings] == ["without", "world"]
    assert dict(saves.read("slot")) == {"with": 100, "player": Player()}


def test_any_object_with_the_right_members_is_a_provider():
    restored = []
    saves = registered(MemoryStore(), SimpleNamespace(key="n", schema=int, capture=lambda: 4, restore=restored.append))
    saves.save("slot")
    saves.load("slot")
    assert restored == [4]


def test_calls_follow_priority_and_then_the_order_of_registration():
    log = []
    priorities = {"c": 5, "a": -1, "b": 5}
    saves = registered(MemoryStore(), *(Recorder(key, priority=n, log=log) for key, n in priorities.items()))
    assert log == []
    for capture in (lambda: saves.save("slot"), saves.snapshot):
        log.clear()
        capture()
        assert log == [f"{key}.{call}" for key in "acb" for call in ("before_save", "capture")]
    log.clear()
    saves.load("slot")
    assert log[3:] == [f"{key}.{call}" for call in ("restore", "after_load") for key in "acb"]


def test_a_missing_save_calls_no_provider():
    provider = Recorder("a")
    result = registered(MemoryStore(), provider).load("slot", missing_ok=True)
    assert (bool(result), result.status, result.error, provider.log) == (False, Status.NOT_FOUND, None, [])


def test_a_memory_only_provider_is_in_snapshots_and_not_in_saves(tmp_path):
    saves, _ = game(tmp_path)
    saves.register(camera := Recorder("camera", 1), persist=False)
    snapshot = saves.snapshot()
    assert saves.save("slot").providers == saves.write("other", snapshot).providers == {"player": 1}
    camera.state = 2
    assert (saves.load("slot").warnings, camera.state) == ([], 2)
    saves.restore(snapshot)
    assert camera.state == 1


@pytest.mark.parametrize(
    "key", ["", " ", "metadata", "Metadata", "metadata.old", "__workes_application_metadata", "PLAYER", "a/b", "CON"]
)
def test_a_key_that_is_blank_reserved_or_unsafe_is_refused(key):
    saves, _ = game(MemoryStore())
    with refused(Status.INVALID_REQUEST, repr(key)):
        saves.track(key, int)
    assert saves.save("slot").providers == {"player": 1}


@pytest.mark.parametrize(
    "provider", [Recorder("player"), Recorder(None), Recorder("a", priority="first"), Recorder, object(), None]
)
def test_a_repeated_key_or_what_is_no_provider_is_refused(provider):
    saves, _ = game(MemoryStore())
    with refused(Status.REGISTRATIONS_INVALID):
        saves.register(provider)
    assert saves.try_register(provider).status is Status.REGISTRATIONS_INVALID
    assert saves.save("slot").providers == {"player": 1}


@pytest.mark.parametrize("persist", [True, False])
def test_try_register_turns_away_a_provider_that_cannot_be_saved(persist):
    saves, _ = game(MemoryStore())
    broken = Recorder("mod")
    broken.failing = {"capture"}
    assert saves.try_register(broken, persist=persist).status is Status.PROVIDER_FAILED
    assert saves.try_register(Recorder("mod", "text"), persist=persist).status is Status.SCHEMA_MISMATCH
    assert saves.try_register(Recorder("mod", schema="Nowhere"), persist=persist).status is Status.REGISTRATIONS_INVALID
    assert list(saves.snapshot()) == ["player"]
    assert saves.try_register(Recorder("mod"), persist=persist) is None
    assert list(saves.snapshot()) == ["player", "mod"]


def test_validating_captures_each_provider_once_and_runs_no_hook(tmp_path):
    @dataclass
    class Hooked:
        def __after_load__(self):
            log.append("__after_load__")

    log = []
    saves = registered(tmp_path, Recorder("a", Hooked(), Hooked, log=log))
    saves.register(memory := Recorder("b", log=log), persist=False)
    log.clear()
    saves.validate_registrations()
    assert (log, list(tmp_path.iterdir())) == (["a.capture", "b.capture"], [])
    memory.state = None
    with refused(Status.SCHEMA_MISMATCH, "provider 'b'"):
        saves.validate_registrations()


@pytest.mark.parametrize("persist", [True, False])
@pytest.mark.parametrize("change", [{"key": "other"}, {"schema": Schema(int, version=2)}])
def test_a_provider_that_changes_its_key_or_version_is_caught(tmp_path, persist, change):
    saves = SaveManager(tmp_path)
    saves.register(provider := Recorder("a"), persist=persist)
    saves.save("slot")
    vars(provider).update(change)
    with refused(Status.REGISTRATIONS_INVALID, "'a'", "register it again", root=tmp_path):
        saves.save("slot")
    assert saves.try_load("slot").status is saves.validate("slot").status is Status.REGISTRATIONS_INVALID
    assert saves.unregister(provider)
    saves.register(provider, persist=persist)
    saves.save("slot")


def test_unregister_takes_the_very_provider_or_a_key():
    saves = registered(MemoryStore(), first := Recorder("a"), Recorder("b"))
    assert [saves.unregister(each) for each in (Recorder("a"), first, first, "b", "b")] == [
        False,
        True,
        False,
        True,
        False,
    ]
    assert saves.save("slot").providers == {}


def test_none_is_a_state_only_where_the_type_allows_it(tmp_path):
    saves = registered(tmp_path, provider := Recorder("a", None, int | None))
    saves.save("slot")
    provider.state = 1
    saves.load("slot")
    assert provider.state is None
    assert registered(tmp_path, strict := Recorder("a", 1)).try_load("slot").status is Status.SCHEMA_MISMATCH
    assert (strict.state, strict.log) == (1, [])


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("method", ["before_save", "capture"])
def test_a_provider_that_raises_leaves_the_old_save_alone(tmp_path, method, force):
    saves = registered(tmp_path, Recorder("a"), second := Recorder("b"))
    saves.save("slot")
    second.failing = {method}
    with refused(Status.PROVIDER_FAILED, "provider 'b'", f"{method} broke", root=tmp_path) as caught:
        saves.save("slot", force=force)
    assert isinstance(caught.value.__cause__, RuntimeError)


def test_a_wrong_value_is_refused_with_its_place(tmp_path):
    saves, player = save_levels(tmp_path, "slot", 1)
    player.value.items = ["map", map(str, [])]
    with refused(Status.SCHEMA_MISMATCH, "provider 'player'", "items[1]", root=tmp_path):
        saves.save("slot")


def test_no_provider_changes_until_all_are_decoded(tmp_path):
    write_save(tmp_path, "slot", {"a": (int, 1), "b": (str, "text")})
    log = []
    assert not registered(tmp_path, Recorder("a", log=log), Recorder("b", log=log)).try_load("slot")
    assert log == []


@dataclass
class Scene:
    actors: list[str]
    texture: Transient[object] = None


class InPlace(Provider[list[str]]):
    key, schema = "in-place", list[str]

    def __init__(self, items):
        self.items = items

    def capture(self):
        return self.items

    def restore(self, state):
        self.items.clear()
        self.items.extend(state)


@pytest.mark.parametrize("method", ["restore", "after_load"])
@pytest.mark.parametrize("saved", [["saved"], ["live"]])
def test_if_one_provider_raises_all_are_put_back(tmp_path, method, saved):
    parts = {"scene": (Scene, Scene(saved)), "in-place": (list[str], saved), "player": (Player, Player(level=5))}
    write_save(tmp_path, "slot", {**parts, "last": (int, 5)})
    scene = Scene(["live"], texture := object())
    swapping, in_place, last = Recorder("scene", scene, Scene), InPlace(["live"]), Recorder("last", priority=1)
    saves = registered(tmp_path, swapping, in_place, last)
    player = saves.track("player", Player)
    playing, last.failing = player.value, {method}
    with refused(Status.PROVIDER_FAILED, "provider 'last'", root=tmp_path):
        saves.load("slot")
    assert swapping.state is scene
    assert scene.texture is texture
    assert player.value is playing
    assert (in_place.items, last.state) == (["live"], 0)
    with refused(Status.PROVIDER_FAILED, "last load here failed", root=tmp_path):
        saves.save("slot")


@pytest.mark.parametrize(("method", "derived"), [("restore", []), ("after_load", [5, 0])])
def test_a_hook_that_saw_the_failed_load_runs_again_after_it_is_undone(tmp_path, method, derived):
    write_save(tmp_path, "slot", {"a": (int, 5), "b": (int, 5)})
    first, second, seen = Recorder("a"), Recorder("b"), []
    first.after_load, second.failing = lambda: seen.append(first.state), {method}
    assert not registered(tmp_path, first, second).try_load("slot")
    assert seen == derived


def test_a_provider_with_no_state_yet_can_be_loaded(tmp_path):
    write_save(tmp_path, "slot", {"a": (int, 5), "b": (int, 6)})
    raising, empty = Recorder("a"), Recorder("b", None)
    raising.failing = {"capture"}
    registered(tmp_path, raising, empty).load("slot")
    assert (raising.state, empty.state) == (5, 6)


def test_a_save_from_inside_a_load_is_refused(tmp_path):
    saves = registered(tmp_path, provider := Recorder("a"))
    saves.save("slot")
    provider.after_load = lambda: saves.save("slot")
    with refused(Status.PROVIDER_FAILED, "Save after the load returns", root=tmp_path):
        saves.load("slot")
    assert saves.save("other").generation == 1


def test_warnings_go_to_the_logger_unless_the_game_takes_them(tmp_path, caplog):
    write_save(tmp_path, "slot", {})
    taken = []
    result = registered(tmp_path, Recorder("a"), on_warning=taken.append).load("slot")
    assert (len(taken), result.warnings, caplog.messages) == (1, taken, [])
    registered(tmp_path, Recorder("a")).load("slot")
    assert [(record.name, record.message) for record in caplog.records] == [("longsave", taken[0])]
    assert registered(tmp_path, Recorder("a"), on_warning=lambda _: 1 / 0).load("slot").ok


def test_a_value_in_place_of_a_type_is_named_as_the_mistake():
    with pytest.raises(RegistrationsInvalid, match="is not a type"):
        _ = SaveManager(MemoryStore()).track("hero", {"hp": 3}).value
