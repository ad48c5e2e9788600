"""`resume`, `playthroughs`, `rename`, and the order of saves."""

import pytest
from support.clock import Clock
from support.counting_game import Game, damage
from support.games import FiveMethodStore, Recorder, refused, registered

from longsave import MemoryStore, SaveManager, Status


def levels(game):
    return [game.saves.read(line.slot)["hero"].level for line in game.saves.playthroughs()]


def test_resume_starts_a_new_game_where_there_is_no_save():
    game = Game(MemoryStore(), "alice")
    assert game.saves.resume().status is Status.NOT_FOUND
    game.save(99)
    assert (game.saves.resume("bob").status, game.level) == (Status.NOT_FOUND, 0)
    assert game.saves.save("bob").save_id != game.saves.info("alice").save_id
    assert (game.saves.resume().slot, game.saves.resume("alice").ok, game.level) == ("bob", True, 99)


@pytest.mark.parametrize("slot", ["slot", None])
@pytest.mark.parametrize("file", ["hero.json", "metadata.json"])
def test_resume_raises_where_a_save_cannot_be_loaded(tmp_path, slot, file):
    game = Game(tmp_path).save(5)
    (tmp_path / "slot" / file).write_bytes(b"")
    with refused(Status.CORRUPT_DATA, root=tmp_path):
        game.saves.resume(slot)
    assert game.level == 5


def test_resume_takes_the_best_autosave_of_the_playthrough_when_the_latest_is_damaged(tmp_path):
    game = Game(tmp_path)
    autosave = game.saves.autosave("auto", every=0)
    for level in range(1, 8):
        if level == 7:
            Game(tmp_path, "another").save(50)
        game.play(level)
        autosave.save_now().result()
    damage(tmp_path / "auto-1/hero.json")
    result = game.saves.resume()
    assert (game.level, result.slot) == (6, "auto-3") and "'auto-1' is damaged" in result.warnings[0]


def test_the_order_of_saves_outlasts_a_clock_that_was_ahead(any_store):
    with Clock() as clock:
        clock.set(days=365)
        Game(any_store, "ahead").save(1)
        clock.set(days=0)
        game = Game(any_store, "after").save(2)
    assert (Game(any_store).saves.latest(), levels(game)) == ("after", [2, 1])
    assert game.saves.info("after").written_at < game.saves.info("ahead").written_at


def test_a_save_that_arrives_from_a_device_whose_clock_is_ahead_does_not_stay_the_latest():
    ours, theirs = MemoryStore(), MemoryStore()
    with Clock() as clock:
        clock.set(days=365)
        Game(theirs).save(1)
    ours.commit("slot", theirs.read("slot", max_bytes=1 << 20).files, expected=None, backups=0)
    game = Game(ours, "next")
    game.saves.resume()
    assert game.save(2).saves.latest() == "next"


def test_playthroughs_are_found_in_slots_backups_and_kept_saves(tmp_path):
    Game(tmp_path, "a").save(10, 11)
    Game(tmp_path, "a").save(20, 21, 22)
    Game(tmp_path, "b").save(30, 31)
    game = Game(tmp_path, "c").save(40)
    game.saves.save("d")
    damage(tmp_path / "b/hero.json")
    lines = game.saves.playthroughs()
    assert [line.slot for line in lines] == ["d", "_backup/b/0001", "a", "_kept/a/0001-replaced"]
    assert levels(game) == [line.menu for line in lines] == [Game(tmp_path, line.slot).load() for line in lines]
    assert levels(game) == [40, 30, 22, 11]


@pytest.mark.parametrize("name", ["new", "Slot", "slot/inner"])
def test_rename_moves_a_slot_with_its_history(any_store, name):
    check_rename(any_store, name)


def test_rename_works_on_a_store_of_five_methods():
    check_rename(FiveMethodStore(), "new")


def check_rename(store, name):
    Game(store).save(50)
    game = Game(store).save(1, 2, 3)
    Game(store, "later").save(7)
    info = game.saves.info("slot")
    game.saves.rename("slot", name)
    game.slot = name
    assert (set(game.saves.slots()), store.vacated()) == ({name, "later"}, {})
    assert (game.saves.info(name), game.backups(), game.kept(), game.saves.latest()) == (info, [2, 1], [50], "later")
    assert game.save(4).kept() == [50]


def test_rename_refuses_a_taken_name_and_a_missing_slot(tmp_path):
    Game(tmp_path, "a").save(1)
    game = Game(tmp_path, "b").save(2)
    for status, names in [(Status.INVALID_REQUEST, "ab"), (Status.INVALID_REQUEST, "aB"), (Status.NOT_FOUND, "cd")]:
        with refused(status, root=tmp_path):
            game.saves.rename(*names)


def test_a_rename_that_was_cut_short_loses_nothing_and_can_be_run_again():
    class Failing(MemoryStore):
        commits_left = -1

        def commit(self, *arguments, **options):
            self.commits_left -= 1
            if self.commits_left == 0:
                raise KeyboardInterrupt
            return super().commit(*arguments, **options)

    game = Game(Failing()).save(1, 2, 3)
    game.saves.store.commits_left = 3
    with pytest.raises(KeyboardInterrupt):
        game.saves.rename("slot", "new")
    assert (game.load(), game.backups()) == (3, [2, 1])
    game.saves.rename("slot", "new")
    assert (game.saves.slots(), Game(game.saves.store, "new").load()) == (["new"], 3)


def test_a_provider_with_no_default_starts_each_new_game_as_it_was_registered():
    quests = Recorder("quests", {"tutorial"}, set[str])
    saves = registered(MemoryStore(), quests)
    for _ in range(2):
        quests.state.add("final boss")
        saves.reset()
        assert quests.state == {"tutorial"}


def test_a_new_game_is_refused_if_a_provider_has_nothing_to_start_from():
    late = Recorder("late")
    late.failing = {"capture"}
    saves = registered(MemoryStore(), late)
    late.failing, late.state = set(), 5
    with refused(Status.REGISTRATIONS_INVALID, "'late'", "default_state"):
        saves.reset()


def test_a_restored_snapshot_brings_its_playthrough_and_leaves_nothing_of_the_other():
    store = MemoryStore()
    SaveManager(store).save("empty")
    quests = Recorder("quests", 0)
    saves = registered(store, quests)
    quests.state = 5
    saves.save("veteran")
    saves.restore(saves.read("empty"))
    assert (quests.state, saves.save("veteran").save_id) == (0, saves.info("empty").save_id)
    assert [saves.read(name)["quests"] for name in saves.kept("veteran")] == [5]


def test_a_slot_that_another_window_makes_during_a_load_is_not_taken_for_a_lost_one():
    store = MemoryStore()
    reader, rival, read = SaveManager(store), SaveManager(store), store.read
    reader.track("gold", int), rival.track("gold", int)

    def overtaken(*arguments, **options):
        found, store.read = read(*arguments, **options), read
        rival.save("a"), rival.save("a")
        return found

    store.read = overtaken
    assert reader.try_load("a").status is Status.NOT_FOUND
