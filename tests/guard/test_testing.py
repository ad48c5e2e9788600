"""The two calls for a game's own tests."""

from dataclasses import dataclass, field

import pytest
from support.releases import load_module

from longsave import Converter, MemoryStore, Provider, SaveManager, Schema, Transient, guard
from longsave.testing import assert_history_loads, assert_roundtrip

GAME = "saves = SaveManager(MemoryStore())\nsaves.track('scores', {})"


def test_the_history_check_raises_with_the_report(tmp_path):
    def manager(schema):
        return load_module(tmp_path, GAME.format(schema)).saves

    history = tmp_path / "history"
    guard.freeze(manager("list[float]"), "1.0", history)
    assert assert_history_loads(manager("list[float | None]"), history, strict=True).releases[0].name == "1.0"
    assert assert_history_loads(manager("list[float | str]"), history).unchecked
    with pytest.raises(AssertionError, match="NOT CHECKED"):
        assert_history_loads(manager("list[float | str]"), history, strict=True)
    with pytest.raises(AssertionError, match="was float, and is now str"):
        assert_history_loads(manager("list[str]"), history)


@dataclass
class Log:
    done: list[str] = field(default_factory=list)
    gold: int = 0
    cache: Transient[object] = None


class Quests(Provider[Log]):
    key, schema = "quests", Log

    def __init__(self):
        self.done, self.gold = ["rats"], 5

    def capture(self):
        return Log(self.done, self.gold, object())

    def restore(self, state):
        self.done, self.gold = state.done, state.gold

    def default_state(self):
        return Log()


class Forgetful(Quests):
    def restore(self, state):
        self.done = state.done


class Doubling(Quests):
    def restore(self, state):
        self.done += state.done
        self.gold = state.gold


def test_sound_providers_pass_and_keep_their_state(tmp_path):
    saves, quests = SaveManager(tmp_path / "real"), Quests()
    saves.register(quests)
    cell = saves.track("seen", set[int], default=lambda: {1, 2})
    assert_roundtrip(saves)
    assert (quests.done, quests.gold, cell.value) == (["rats"], 5, {1, 2})
    assert not (tmp_path / "real").exists()


def test_a_restore_that_adds_to_the_old_state_is_caught():
    saves = SaveManager(MemoryStore())
    saves.register(Doubling())
    with pytest.raises(AssertionError, match=r"provider 'quests', after restore\(\) and capture\(\): at done"):
        assert_roundtrip(saves)


def test_a_restore_that_forgets_a_field_is_caught_on_a_fresh_game():
    played, fresh, blank = SaveManager(MemoryStore()), SaveManager(MemoryStore()), Forgetful()
    played.register(Forgetful())
    blank.done, blank.gold = [], 0
    fresh.register(blank)
    with pytest.raises(AssertionError, match=r"at gold \(Log.gold\): 5 came back as 0"):
        assert_roundtrip(played, into=fresh)


def test_a_converter_that_loses_something_is_caught():
    @dataclass(frozen=True)
    class Angle:
        degrees: float

    saves = SaveManager(MemoryStore())
    lossy = Converter(Angle, int, lambda angle: int(angle.degrees), Angle)
    saves.track("aim", Schema(Angle, converters=[lossy]), default=lambda: Angle(1.5))
    with pytest.raises(AssertionError, match=r"provider 'aim'.*came back as"):
        assert_roundtrip(saves)


def test_state_that_cannot_be_saved_is_caught():
    saves = SaveManager(MemoryStore())
    saves.track("gold", int, default=lambda: "much")
    with pytest.raises(AssertionError, match="expected int, got str"):
        assert_roundtrip(saves)
