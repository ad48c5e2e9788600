"""The example game on two devices, played by its keys."""

import threading

import pytest
from support.dungeon import Player, play_in_a_new_process, pygame, state_of
from support.service import Service

from longsave import FolderStore
from longsave.stores.http import HttpStore

SAVE_TO_SLOT_1 = ("f5", "return", "return")  # The second Enter agrees to replace a save.
LEAVE, QUIT = ("escape", "up", "up", "return"), ("escape", "up", "return")
OURS, THEIRS, BOTH = ("down", "return"), ("down", "down", "return"), ("up", "return")


class SlowFolder(FolderStore):
    """A remote that answers only while `is_answering` is set."""

    def __init__(self, root):
        super().__init__(root)
        self.is_answering = threading.Event()

    def slots(self, *args, **options):
        assert self.is_answering.wait(60)
        return super().slots(*args, **options)


@pytest.fixture
def start(tmp_path):
    """Starts the game on a device. Unless the remote is given, it waits for the title screen's sync."""
    players = []

    def start(device, remote=None):
        players.append(player := Player(tmp_path / device, seed=2, remote=remote or tmp_path / "cloud"))
        player.press(seconds=0)
        if remote is None:
            player.wait_for_sync()
        return player

    yield start
    for player in players:
        player.saves.manager.close()


def play_and_leave(player, turns, *saving):
    """Continues, or starts a new game. Returns the state that was saved."""
    player.press("return")
    player.play(turns, seconds=1)
    player.press(*saving, *LEAVE, seconds=0)
    player.wait_for_sync()
    return state_of(player.world)


def continued(player):
    player.press("return")
    assert player.game.is_playing
    return state_of(player.world)


@pytest.fixture
def fork(start):
    """Both devices have played on from one save, and the deck shows the dialog."""
    desk = start("desk")
    play_and_leave(desk, 2)
    deck = start("deck")
    states = {"desk": play_and_leave(desk, 3), "deck": play_and_leave(deck, 7)}
    return deck, states


def test_a_new_device_continues_where_the_other_left_off(start):
    left = play_and_leave(start("desk"), 5)
    deck = start("deck")
    assert "Synced" in deck.reads()
    assert continued(deck) == left


@pytest.mark.parametrize("way", ["menu", "window"])
def test_quitting_sends_the_last_autosave_before_the_window_closes(start, way):
    desk = start("desk")
    desk.press("return")
    desk.play(5)
    if way == "window":
        pygame.event.post(pygame.Event(pygame.QUIT))
    desk.press(*QUIT if way == "menu" else ())
    desk.wait_for_sync()
    assert not desk.game.is_running
    assert continued(start("deck")) == state_of(desk.world)


def test_the_option_takes_a_folder(start, tmp_path):
    play_in_a_new_process(tmp_path / "desk", "return", "right", *QUIT, options=["--sync", tmp_path / "cloud"])
    assert continued(start("deck")) == continued(Player(tmp_path / "desk"))


@pytest.mark.slow
def test_the_option_takes_a_url_and_a_wrong_token_is_not_called_offline(start, tmp_path, monkeypatch):
    with Service() as service:
        address = service.new_address()
        monkeypatch.setenv("LONGSAVE_TOKEN", address.options["token"])
        play_in_a_new_process(tmp_path / "desk", "return", "right", *QUIT, options=["--sync", address.location])
        deck = start("deck", address.open())
        deck.wait_for_sync()
        assert continued(deck) == continued(Player(tmp_path / "desk"))

        stranger = start("stranger", HttpStore(address.location, "ls_wrong"))
        stranger.wait_for_sync()
        assert "Not synced" in stranger.reads()


def test_the_game_is_played_offline_and_catches_up_later(start, tmp_path):
    (tmp_path / "cloud").write_text("a file where the folder should be", encoding="utf-8")
    desk = start("desk")
    left = play_and_leave(desk, 5)
    assert "Offline" in desk.reads()
    (tmp_path / "cloud").unlink()
    start("desk")
    assert continued(start("deck")) == left


def test_a_silent_remote_holds_up_neither_play_nor_saving(start, tmp_path):
    remote = SlowFolder(tmp_path / "cloud")
    desk = start("desk", remote)
    assert "Syncing" in desk.reads()
    desk.press("return")
    desk.play(5)
    desk.press(*SAVE_TO_SLOT_1)
    assert "Saved to Slot 1" in desk.reads()
    desk.press(*QUIT)
    assert "Farewell\nSyncing" in desk.reads()
    assert desk.game.is_running
    remote.is_answering.set()
    desk.wait_for_sync()
    assert start("deck").saves.manager.slots() == ["auto-1", "slot-1"]


def test_the_dialog_shows_both_sides(fork):
    deck, _ = fork
    words = deck.reads()
    assert "Autosave 2 holds different progress" in words
    assert "This device\nRook, level 1\nDepth 1  ·  0:00:09 played" in words
    assert "The other device\nRook, level 1\nDepth 1  ·  0:00:05 played" in words


@pytest.mark.parametrize(("keys", "winner"), [(OURS, "deck"), (THEIRS, "desk")])
def test_the_chosen_save_is_continued_on_both_devices(fork, start, keys, winner):
    deck, states = fork
    deck.press(*keys)
    deck.wait_for_sync()
    assert "Synced" in deck.reads()
    assert continued(deck) == continued(start("desk")) == states[winner]


def test_keeping_both_puts_the_other_save_in_the_load_menu(fork):
    deck, states = fork
    deck.press(*BOTH)
    deck.wait_for_sync()
    deck.press("down", "down", "return", "up")
    assert "Load a game  2/2\nAutosave 2 (conflict)" in deck.reads()
    assert continued(deck) == states["desk"]
    deck.press("f9", "right", "down")
    assert continued(deck) == states["deck"]


def test_a_stray_enter_decides_nothing(fork, start):
    deck, _ = fork
    deck.press("return")
    assert "Not synced: Autosave 2" in deck.reads()
    assert "Which save?" in start("deck").reads()


def test_a_dialog_that_went_stale_is_shown_again_with_the_new_save(fork, start):
    deck, _ = fork
    desk = start("desk")
    desk.press("return", seconds=20)
    desk.saves.manager.save("auto-2")
    start("desk")
    deck.press(*OURS)
    deck.wait_for_sync()
    assert "The other device\nRook, level 1\nDepth 1  ·  0:00:25 played" in deck.reads()


@pytest.fixture
def overtaken(start, tmp_path):
    """The deck is in a game when the desk's later saves arrive."""
    desk = start("desk")
    play_and_leave(desk, 2, *SAVE_TO_SLOT_1)
    start("deck")
    further = play_and_leave(desk, 6, *SAVE_TO_SLOT_1)
    remote = SlowFolder(tmp_path / "cloud")
    deck = start("deck", remote)
    deck.press("down", "down", "return", "return")
    deck.play(1)
    remote.is_answering.set()
    deck.wait_for_sync()
    assert "A save has arrived" in deck.reads()
    return deck, further


def test_a_save_that_arrives_during_play_can_be_loaded(overtaken):
    deck, further = overtaken
    deck.press("up", "return")
    assert state_of(deck.world) == further


def test_playing_on_and_saving_over_it_keeps_it(overtaken):
    deck, further = overtaken
    deck.press("return", *SAVE_TO_SLOT_1)
    manager = deck.saves.manager
    assert state_of(manager.read("slot-1")["world"]) == state_of(deck.world) != further
    assert state_of(manager.read(manager.kept("slot-1")[0])["world"]) == further


def test_another_heros_save_does_not_interrupt_a_new_game(start, tmp_path):
    play_and_leave(start("desk"), 2)
    remote = SlowFolder(tmp_path / "cloud")
    deck = start("deck", remote)
    deck.press("return")
    remote.is_answering.set()
    deck.wait_for_sync()
    assert deck.saves.manager.slots() == ["auto-1"]
    assert "Depth 1 of 5" in deck.reads()
