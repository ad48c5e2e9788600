"""Saves that have diverged: the dialog, the loser, and merging."""

import itertools
from contextlib import suppress
from dataclasses import dataclass

import pytest
from support.devices import Device, Link, Menu, change_files

from longsave import (
    Conflict,
    InvalidRequest,
    MemoryStore,
    Migration,
    Provider,
    SaveManager,
    Schema,
    StoreFailed,
    rename,
)

NOTHING, PULLED, ASKS = ([], [], []), ([], ["slot"], []), ([], [], ["slot"])


def diverged(remote):
    """The desk is at 10, and the remote and the deck at 20."""
    desk, deck = Device().play(1), Device()
    desk.sync(remote), deck.sync(remote), deck.play(20).sync(remote), desk.play(10)
    return desk, deck


def conflict_of(device, remote):
    assert device.sync(remote) == ASKS
    return device.result.conflicts[0]


def test_nothing_is_overwritten_and_both_sides_are_described(any_store):
    desk, _ = diverged(any_store)
    conflict = conflict_of(desk, any_store)
    assert (conflict.ours.menu, conflict.theirs.menu) == (Menu(10), Menu(20))
    assert conflict.ours.info.save_id == conflict.theirs.info.save_id
    assert (desk.held(), Device(any_store).held()) == ({"slot": 10}, {"slot": 20})
    with pytest.raises(InvalidRequest, match="not 'mine'"):
        conflict.resolve("mine")


def test_a_new_game_on_a_new_device_does_not_replace_hours_of_play():
    remote = MemoryStore()
    Device().play(*range(50)).sync(remote)
    assert Device().play(0).sync(remote) == ASKS


OUTCOMES = {
    "ours": ({"slot": 10}, [20]),
    "theirs": ({"slot": 20}, [10]),
    "both": ({"slot": 10, "slot (conflict)": 20}, []),
}


@pytest.mark.parametrize("choice", OUTCOMES)
def test_a_choice_reaches_every_device_and_the_loser_is_kept(any_store, choice):
    (desk, deck), phone, stick = diverged(any_store), Device(), MemoryStore()
    desk.sync(stick), phone.sync(stick)
    assert conflict_of(desk, any_store).resolve(choice) == ("slot (conflict)" if choice == "both" else None)
    assert (desk.held(), desk.kept()) == OUTCOMES[choice]
    for other in (deck, phone):
        assert other.sync(any_store)[2] == [] and other.held() == desk.held()
    assert (deck.kept(), phone.kept()) == (([], [10]) if choice == "theirs" else ([20], []))


def test_the_loser_played_further_is_a_new_conflict():
    remote = MemoryStore()
    desk, deck = diverged(remote)
    conflict_of(desk, remote).resolve("ours")
    assert deck.play(21).sync(remote) == ASKS


def test_a_save_that_lost_to_one_that_lost_does_not_come_back():
    remote = MemoryStore()
    desk, deck = diverged(remote)
    conflict_of(desk, remote).resolve("ours")
    conflict_of(Device().play(30), remote).resolve("ours")
    assert (deck.sync(remote), deck.held(), deck.kept()) == (PULLED, {"slot": 30}, [20])


def test_a_player_can_change_their_mind():
    remote = MemoryStore()
    desk, deck = diverged(remote)
    conflict_of(desk, remote).resolve("theirs")
    desk.saves.load("slot"), desk.saves.copy(desk.saves.kept("slot")[0], "slot")
    assert (desk.sync(remote)[2], deck.sync(remote), deck.held()) == ([], PULLED, {"slot": 10})


def test_a_dialog_that_is_out_of_date_replaces_nothing_unseen():
    remote = MemoryStore()
    desk, deck = diverged(remote)
    conflict = conflict_of(desk, remote)
    deck.play(21).sync(remote)
    with pytest.raises(Conflict, match="Sync again"):
        conflict.resolve("ours")
    conflict.resolve("theirs")
    assert desk.held() == {"slot": 21}


def test_a_damaged_save_cannot_win():
    remote = MemoryStore()
    desk, _ = diverged(remote)
    conflict = conflict_of(desk, remote)
    change_files(remote, "slot", lambda files: files | {"level.json": b"{"})
    with pytest.raises(Exception, match="on the remote"):
        conflict.resolve("theirs")
    conflict.resolve("ours")
    assert desk.held() == Device(remote).held() == {"slot": 10}


@pytest.mark.parametrize("loses_reply", [False, True])
@pytest.mark.parametrize("choice", OUTCOMES)
def test_it_can_be_cut_at_any_request_and_run_again(choice, loses_reply):
    for cut_at in itertools.count():
        remote = MemoryStore()
        desk, deck = diverged(remote)
        link = Link(remote, cut_at, loses_reply)
        with suppress(StoreFailed):
            conflict_of(desk, link).resolve(choice)
        for conflict in desk.saves.sync(remote).conflicts:
            conflict.resolve(choice)
        assert (desk.held(), desk.kept()) == OUTCOMES[choice]
        assert deck.sync(remote)[2] == [] and deck.held() == desk.held()
        if len(link.calls) <= cut_at:
            break
    assert cut_at > 10


def autosaving(device, *levels):
    device.saves.resume()
    for device.level.value in levels:
        device.saves.autosave("auto", every=0).save_now().result()
    return device


@pytest.mark.parametrize(("choice", "level"), [("ours", 22), ("theirs", 10), ("both", 22)])
def test_continue_follows_the_choice_when_autosaves_have_spread_a_branch(choice, level):
    remote, desk, deck = MemoryStore(), autosaving(Device(), 1, 2, 3), Device()
    desk.sync(remote), deck.sync(remote), autosaving(desk, 10).sync(remote), autosaving(deck, 21, 22).sync(remote)
    desk.sync(remote)
    (conflict,) = deck.result.conflicts
    conflict.resolve(choice), desk.sync(remote)
    for device in (desk, deck):
        assert device.saves.resume() and device.level.value == level


def test_autosaves_of_a_new_game_ask_nothing():
    remote, desk = MemoryStore(), autosaving(Device(), 1, 2, 3)
    desk.sync(remote), desk.saves.reset()
    for desk.level.value in (7, 8):
        desk.saves.autosave("auto", every=0).save_now().result()
    assert desk.sync(remote) == (["auto-1", "auto-2"], [], [])
    assert Device(remote).kept("auto-1") == [1]


def test_an_autosave_over_a_pulled_save_that_the_game_never_loaded_asks():
    remote, desk, deck = MemoryStore(), autosaving(Device(), 1, 2, 3), Device()
    desk.sync(remote), deck.sync(remote), autosaving(deck, 21, 22, 23).sync(remote), desk.sync(remote)
    desk.level.value = 4
    desk.saves.autosave("auto", every=0).save_now().result()
    assert desk.sync(remote)[2] == ["auto-1"]


@pytest.mark.parametrize("plays_on", [False, True])
def test_going_back_to_an_earlier_save_travels(plays_on):
    remote, desk, deck = MemoryStore(), Device().play(1, 2), Device()
    desk.sync(remote), deck.sync(remote), desk.saves.copy("slot", "slot", backup=1), desk.play(*[5] * plays_on)
    assert (desk.sync(remote), deck.sync(remote)) == ((["slot"], [], []), PULLED)
    assert (deck.held(), deck.kept()) == ({"slot": 5 if plays_on else 1}, [2])


def test_a_new_game_over_a_synced_save_asks():
    remote, desk = MemoryStore(), Device().play(50)
    desk.sync(remote), desk.saves.reset(), desk.saves.save("slot")
    assert desk.sync(remote) == ASKS


def test_two_saves_with_the_same_content_are_no_conflict():
    remote, desk, deck = MemoryStore(), Device().play(1), Device()
    desk.sync(remote), deck.sync(remote), deck.play(1).sync(remote)
    assert (desk.play(1).sync(remote), deck.sync(remote)) == ((["slot"], [], []), PULLED)


@dataclass
class Profile:
    unlocks: frozenset[str] = frozenset()
    best: int = 0


def join(ours, theirs):
    return Profile(ours.unlocks | theirs.unlocks, max(ours.best, theirs.best))


def with_profile(*unlocks, best=0, merge=join, level=0):
    device = Device()
    device.profile = device.saves.track("profile", Profile, merge=merge)
    device.profile.value, device.level.value = Profile(frozenset(unlocks), best), level
    device.saves.save("slot")
    return device


def test_profiles_are_joined_without_asking():
    remote, desk, deck = MemoryStore(), with_profile("bow", best=9), with_profile("axe", best=3)
    desk.sync(remote)
    assert (deck.sync(remote), desk.sync(remote), deck.sync(remote)) == ((["slot"], ["slot"], []), PULLED, NOTHING)
    assert desk.saves.read("slot")["profile"] == deck.saves.read("slot")["profile"] == Profile({"bow", "axe"}, 9)
    assert deck.profile.value == Profile({"axe"}, 3)
    with pytest.raises(Conflict):
        deck.saves.save("slot")


def test_a_provider_that_differs_and_cannot_merge_makes_a_conflict():
    remote = MemoryStore()
    with_profile("bow", level=1).sync(remote)
    assert with_profile("axe", level=2).sync(remote) == ASKS


@pytest.mark.parametrize("merge", [lambda ours, theirs: 1 / 0, lambda ours, theirs: None])
def test_a_merge_that_fails_makes_a_conflict_and_says_why(merge):
    remote, deck = MemoryStore(), with_profile("axe", merge=merge)
    with_profile("bow").sync(remote)
    assert deck.sync(remote) == ASKS and "merge()" in deck.warnings[0]


def test_both_sides_are_migrated_first_and_a_mods_data_stays():
    @dataclass
    class Old:
        unlocks: frozenset[str] = frozenset({"bow"})
        record: int = 9

    class Profiles(Provider):
        key, schema = "profile", Schema(Profile, version=2, migrations=[Migration(1, rename("record", "best"))])
        capture, restore, merge = (lambda _: Profile(frozenset({"axe"}), 3)), (lambda *_: None), staticmethod(join)

    remote = MemoryStore()
    old, new = SaveManager(remote), SaveManager(MemoryStore())
    old.track("profile", Old), old.track("mod", str, default=lambda: "fishing"), old.save("slot")
    new.register(Profiles()), new.save("slot")
    assert new.sync(remote).conflicts == []
    new.track("mod", str)
    assert dict(new.read("slot")) == {"profile": Profile({"bow", "axe"}, 9), "mod": "fishing"}


@pytest.mark.parametrize("loses_reply", [False, True])
def test_a_merge_that_is_cut_is_not_made_twice(loses_reply):
    def add(ours, theirs):
        return Profile(best=ours.best + theirs.best)

    for cut_at in range(40):
        remote, deck = MemoryStore(), with_profile(best=1, merge=add)
        with_profile(best=10).sync(remote)
        with suppress(StoreFailed):
            deck.sync(Link(remote, cut_at, loses_reply))
        deck.sync(remote)
        assert deck.saves.read("slot")["profile"].best == 11
