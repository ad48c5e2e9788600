"""What every store must do, whatever it keeps its slots in."""

import random

import pytest
from support.stored import add_one, at_once, copies, files, read, save, value_in

from longsave.errors import Conflict, InvalidRequest, TooLarge
from longsave.stores import Leftover

KEPT, ALSO_KEPT = "0001-damaged", "0002-migrated"
COLLIDING = [
    ("hero", "Hero"),
    ("Hero", "hero"),
    ("Hero", "HERO"),
    ("straße", "STRASSE"),
    ("caf\u00e9", "cafe\u0301"),
    ("a", "a/b"),
    ("a/b", "a"),
    ("a/b/c", "a"),
    ("a/b", "A"),
    ("A", "a/b"),
    ("a/b", "a/b/c/d"),
    ("World/one", "world/two"),
    ("w/x/one", "w/X/two"),
]


@pytest.fixture
def store(any_store):
    return any_store


def test_an_empty_store_has_nothing(store):
    assert list(store.slots()) == []
    assert store.history("a") == []
    assert store.leftovers("a") == []
    for copy in (None, 1, KEPT, *Leftover):
        assert read(store, "a", copy) is None
        assert read(store, "a", copy, metadata_only=True) is None
        assert store.remove("a", copy) is False


def test_files_come_back_byte_for_byte(store):
    saved = {
        "metadata.json": b"{}",
        "empty.json": b"",
        "bytes.bin": bytes(range(256)),
        "世界 'x' 100%.json": b"\r\n\0",
        "mods/metadata.json": b"inner",
    }
    token = store.commit("a", saved, expected=None, backups=2)
    stored = read(store, "a")
    assert (stored.files, stored.token, stored.problem) == (saved, token, None)
    assert {type(raw) for raw in stored.files.values()} == {bytes}
    assert read(store, "a", metadata_only=True).files == {"metadata.json": b"{}"}


def test_large_saves_and_their_backups_come_back(store):
    noise = random.Random(1).randbytes
    saves = [{"metadata.bin": noise(200_000), "world.bin": noise(size)} for size in (6_000_000, 9, 300_000)]
    token = None
    for saved in saves:
        token = store.commit("a", saved, expected=token, backups=2)
    for copy, saved in zip((2, 1, None), saves, strict=True):
        assert read(store, "a", copy).files == saved
        assert read(store, "a", copy, metadata_only=True).files == {"metadata.bin": saved["metadata.bin"]}


def test_a_commit_replaces_all_the_files(store):
    token = store.commit("a", files(1) | {"gone.json": b"x"}, expected=None, backups=0)
    store.commit("a", saved := files(2), expected=token, backups=0)
    assert read(store, "a").files == saved


def test_the_store_does_not_share_the_callers_dict(store):
    store.commit("a", saved := files(1), expected=None, backups=2)
    saved.clear()
    assert copies(store, "a") == {None: "1"}


def test_a_file_past_the_limit_is_a_problem_whose_token_still_works(store):
    saved = {"metadata.json": b"m" * 10, "one.json": b"1" * 100, "two.json": b"2" * 100}
    token = store.commit("a", saved, expected=None, backups=2)
    assert read(store, "a", max_bytes=100).files == saved
    assert read(store, "a", max_bytes=1 << 70).files == saved
    assert read(store, "a", max_bytes=10, metadata_only=True).problem is None
    assert isinstance(read(store, "a", max_bytes=9, metadata_only=True).problem, TooLarge)
    refused = read(store, "a", max_bytes=99)
    assert (refused.files, refused.token, type(refused.problem)) == ({}, token, TooLarge)
    store.commit("a", files(2), expected=refused.token, backups=2, keep_as=KEPT)
    assert read(store, "a", KEPT).files == saved


@pytest.mark.parametrize("keep_as", [None, KEPT])
def test_a_wrong_token_conflicts_and_changes_nothing(store, keep_as):
    stale = save(store, "a", 1, 2)
    save(store, "a", 3)
    for expected in (None, stale, save(store, "other", 3), "nonsense", ""):
        with pytest.raises(Conflict):
            store.commit("a", files(4), expected=expected, backups=1, keep_as=keep_as)
    assert copies(store, "a") == {None: "3", 1: "2", 2: "1"}


def test_a_token_does_not_outlive_its_save(store):
    token = save(store, "a", 1)
    store.remove("a")
    with pytest.raises(Conflict):
        store.commit("a", files(2), expected=token, backups=2)
    assert list(store.slots()) == []
    save(store, "a", 1)
    with pytest.raises(Conflict):
        store.commit("a", files(2), expected=token, backups=2)


def test_two_writers_of_the_same_bytes_do_not_both_succeed(store):
    token, saved = save(store, "a", 1), files(2)
    store.commit("a", saved, expected=token, backups=2)
    with pytest.raises(Conflict):
        store.commit("a", saved, expected=token, backups=2)


def test_removing_history_leaves_the_token_good(store):
    save(store, "a", 1, 2, keep_as=KEPT)
    token = save(store, "a", 3)
    assert store.remove("a", 1) and store.remove("a", KEPT)
    store.commit("a", files(4), expected=token, backups=2)
    assert copies(store, "a") == {None: "4", 1: "3"}


def test_backups_rotate_newest_first(store):
    save(store, "a", 1, 2, 3, 4, 5, backups=3)
    assert copies(store, "a") == {None: "5", 1: "4", 2: "3", 3: "2"}
    assert [read(store, "a", number) for number in (4, 9998)] == [None, None]


def test_a_removed_backup_leaves_a_gap_that_the_next_commit_closes(store):
    save(store, "a", 1, 2, 3, 4, 5, backups=4)
    assert [store.remove("a", number) for number in (1, 3, 3)] == [True, True, False]
    assert copies(store, "a") == {None: "5", 2: "3", 4: "1"}
    save(store, "a", 6, backups=4)
    assert copies(store, "a") == {None: "6", 1: "5", 2: "3", 3: "1"}


def test_backups_past_a_lowered_limit_go_at_the_next_commit(store):
    save(store, "a", 1, 2, 3, 4, 5, backups=4)
    save(store, "a", 6, backups=1)
    assert copies(store, "a") == {None: "6", 1: "5"}


def test_with_backups_off_none_is_made_and_none_is_lost(store):
    save(store, "a", 1, 2)
    save(store, "a", 3, 4, backups=0)
    assert copies(store, "a") == {None: "4", 1: "1"}


@pytest.mark.parametrize("backups", [0, 1])
def test_a_kept_save_stays_outside_the_rotation(store, backups):
    save(store, "a", 1, 2, 3)
    save(store, "a", 4, backups=backups, keep_as=KEPT)
    assert copies(store, "a") == {None: "4", 1: "2", 2: "1", KEPT: "3"}
    save(store, "a", 5, backups=backups, keep_as=ALSO_KEPT)
    save(store, "a", 6, 7, 8)
    assert copies(store, "a") == {None: "8", 1: "7", 2: "6", KEPT: "3", ALSO_KEPT: "4"}
    assert list(read(store, "a", KEPT, metadata_only=True).files) == ["metadata.json"]
    assert [store.remove("a", KEPT), store.remove("a", KEPT)] == [True, False]
    assert copies(store, "a") == {None: "8", 1: "7", 2: "6", ALSO_KEPT: "4"}


def test_history_outlives_the_current_save(store):
    save(store, "a", 1, 2, keep_as=KEPT)
    save(store, "a", 3, 4)
    assert [store.remove("a"), store.remove("a")] == [True, False]
    assert list(store.slots()) == []
    assert copies(store, "a") == {1: "3", 2: "2", KEPT: "1"}
    save(store, "a", 5, backups=1, keep_as=ALSO_KEPT)
    assert copies(store, "a") == {None: "5", 1: "3", 2: "2", KEPT: "1"}


@pytest.mark.parametrize("has_current", [True, False])
def test_a_label_that_is_taken_conflicts_and_changes_nothing(store, has_current):
    token = save(store, "a", 1, 2, keep_as=KEPT)
    if not has_current:
        store.remove("a")
    before = copies(store, "a")
    with pytest.raises(Conflict):
        store.commit("a", files(3), expected=token if has_current else None, backups=2, keep_as=KEPT)
    with pytest.raises(Conflict):
        store.keep("a", KEPT, files(3))
    assert copies(store, "a") == before


def test_remove_if_takes_only_the_save_that_was_seen(store):
    stale = save(store, "a", 1)
    token = save(store, "a", 2)
    for slot, expected in (("a", stale), ("a", "nonsense"), ("b", token)):
        with pytest.raises(Conflict):
            store.remove_if(slot, expected)
    assert copies(store, "a") == {None: "2", 1: "1"}
    store.remove_if("a", token)
    assert copies(store, "a") == {1: "1"}
    with pytest.raises(Conflict):
        store.remove_if("a", token)


def test_keep_adds_a_kept_save_and_leaves_the_token_good(store):
    token = save(store, "w/a", 1, 2)
    assert store.keep("w/a", KEPT, files("kept")) is True
    store.commit("w/a", files(3), expected=token, backups=2)
    assert copies(store, "w/a") == {None: "3", 1: "2", 2: "1", KEPT: "kept"}


def test_keep_needs_no_current_save(store):
    record = {"metadata.deleted": b"gone"}
    assert store.keep("w/a", "0001-deleted", record) is True
    assert (list(store.slots()), read(store, "w/a")) == ([], None)
    assert read(store, "w/a", "0001-deleted", metadata_only=True).files == record
    save(store, "w/a", 1)
    assert store.history("w/a") == ["0001-deleted"]


def test_of_keepers_of_one_label_exactly_one_wins(store):
    outcomes = at_once(lambda value: store.keep("a", KEPT, files(value)), range(4))
    (winner,) = (value for value, outcome in enumerate(outcomes) if not isinstance(outcome, Conflict))
    assert copies(store, "a") == {KEPT: str(winner)}


def test_vacated_slots_are_those_with_only_history(store):
    for slot in ("Live", "w/backed", "w/erased"):
        save(store, slot, 1, 2, 3)
    store.keep("kept", KEPT, files(1))
    for slot, copy in (("w/backed", None), ("w/backed", 1), ("w/erased", None), ("w/erased", 1), ("w/erased", 2)):
        store.remove(slot, copy)
    assert store.vacated() == {"w/backed": [2], "kept": [KEPT]}
    assert [list(store.vacated(prefix)) for prefix in ("w/b", "k", "W", "\0")] == [["w/backed"], ["kept"], [], []]
    save(store, "w/backed", 4)
    store.keep("kept", ALSO_KEPT, files(2))
    assert {slot: sorted(history) for slot, history in store.vacated().items()} == {"kept": [KEPT, ALSO_KEPT]}


def test_the_order_only_rises(store):
    numbers = [store.next_order(at_least) for at_least in (1000, 5, 1 << 60, 0)]
    assert numbers == sorted(set(numbers)) and numbers[0] >= 1000 and numbers[2] >= 1 << 60
    together = at_once(store.next_order, [0] * 4)
    assert len(set(together)) == 4 and min(together) > numbers[-1]
    assert (list(store.slots()), store.vacated()) == ([], {})


def test_the_order_is_shared(shared_address, opened):
    stores = [opened(shared_address), opened(shared_address)]
    numbers = [store.next_order(7) for store in stores * 2]
    assert numbers == sorted(set(numbers))


def test_slots_with_similar_names_leave_each_other_alone(store):
    names = ["a", "a1", "a_1", "a_0001", "a_00011", "a-b", "a.b", "a0", "b/a", "b/a_0001", "b0/a"]
    for name in names:
        save(store, name, f"{name} kept", f"{name} 1", keep_as=KEPT)
        save(store, name, f"{name} 2", f"{name} 3")
    for copy in (None, 1, 2, KEPT):
        assert store.remove("a", copy)
    assert copies(store, "a") == {}
    assert sorted(store.slots()) == sorted(names[1:])
    for name in names[1:]:
        assert copies(store, name) == {
            None: f"{name} 3",
            1: f"{name} 2",
            2: f"{name} 1",
            KEPT: f"{name} kept",
        }


def test_odd_names_are_only_text(store):
    names = ["100%", "100%25", "%2F", "a_c", "abc", "it's; --", "$1 {x} [y]", "a+b c&d=#~^`", " x", ".x"]
    names += ["勇者/🗡", "x.save", "x.save.save", "NULL", "\U0010ffff", "ü" * 100]
    for name in names:
        save(store, name, "old", name, keep_as=KEPT)
    assert sorted(store.slots()) == sorted(names)
    for name in names:
        assert copies(store, name) == {None: name, KEPT: "old"}
    for prefix in ("100%", "100%2", "%", "a_", "_", "it'", "勇", "勇者/", "\\", "\U0010ffff", "\0", "\ud800"):
        assert sorted(store.slots(prefix)) == sorted(name for name in names if name.startswith(prefix))


def test_a_folder_may_be_named_like_another_slots_file(store):
    names = ["a", "a.save/b", "c.save/b", "c"]
    saved = []
    for name in names:
        try:
            save(store, name, 1, name)
            saved.append(name)
        except InvalidRequest:  # A file and a folder cannot share a name on a disk.
            assert type(store).__name__ == "ZipStore"
    assert sorted(store.slots()) == sorted(saved)
    assert [copies(store, name) for name in saved] == [{None: name, 1: "1"} for name in saved]


def test_a_prefix_is_plain_text_not_a_folder(store):
    names = ["eu/ann", "eu/anna", "eu/b/c", "europe", "Us/ann"]
    for name in names:
        save(store, name, 1, 2)
    for prefix in (
        "",
        "e",
        "eu",
        "eu/",
        "eu/ann",
        "eu/b/",
        "europe/",
        "EU",
        "us/",
        "Us/",
        "/",
        "eu//",
        "../",
    ):
        assert sorted(store.slots(prefix)) == sorted(name for name in names if name.startswith(prefix)), prefix


def test_unsafe_names_are_refused(store):
    for name in (
        "",
        "..",
        "a/../b",
        "/a",
        "a/",
        "CON",
        "a:b",
        "a.",
        "a\\b",
        "a\0",
        "_backup",
        "a_tmp",
        "x" * 201,
    ):
        with pytest.raises(InvalidRequest):
            store.commit(name, files(1), expected=None, backups=2)
        for call in (lambda slot: read(store, slot), store.history, store.remove):
            with pytest.raises(InvalidRequest):
                call(name)
    assert list(store.slots()) == []


@pytest.mark.slow_unless(any_store=["memory", "folder", "zip", "sqlite", "postgres"])
@pytest.mark.parametrize(("first", "second"), COLLIDING)
def test_a_colliding_name_is_refused_until_the_other_slot_is_gone(store, first, second):
    save(store, first, 1)
    with pytest.raises(InvalidRequest, match="collides"):
        store.commit(second, files(2), expected=None, backups=2)
    assert list(store.slots()) == [first]
    assert copies(store, first) == {None: "1"}
    store.remove(first)
    store.commit(second, files(2), expected=None, backups=2)
    assert list(store.slots()) == [second]
    with pytest.raises(InvalidRequest, match="collides"):
        store.commit(first, files(1), expected=None, backups=2)


def test_a_folder_keeps_its_name_while_any_slot_is_in_it(store):
    save(store, "World/one", 1)
    save(store, "World/two", 2)
    store.remove("World/one")
    for name in ("world/three", "World"):
        with pytest.raises(InvalidRequest, match="collides"):
            store.commit(name, files(3), expected=None, backups=2)


def test_the_lock_is_reentrant(store):
    with store.lock("a", write=True), store.lock("a", write=False), store.lock("a", write=True):
        save(store, "a", 1, 2)
        assert copies(store, "a") == {None: "2", 1: "1"}
        assert store.leftovers("a") == []


@pytest.mark.parametrize("slot", ["a", "Deep/Down/A"])
def test_of_writers_with_one_token_exactly_one_wins(store, slot):
    token, history = None, {}
    for keep_as in (None, KEPT, ALSO_KEPT):

        def write(value, token=token, keep_as=keep_as):
            return store.commit(slot, files(value), expected=token, backups=2, keep_as=keep_as)

        outcomes = at_once(write, range(6))
        (winner,) = (value for value, outcome in enumerate(outcomes) if not isinstance(outcome, Conflict))
        token = outcomes[winner]
        assert read(store, slot).token == token
        history = (history | {keep_as: history[None]} if keep_as else {}) | {None: str(winner)}
        assert copies(store, slot) == history


@pytest.mark.parametrize("names", [("bob#", "Bob#", "BOB#", "boB#"), ("a#", "a#/b", "A#/c", "a#/b/c")])
def test_of_colliding_slots_made_at_once_exactly_one_is_made(store, names):
    for attempt in "12345":
        rivals = [name.replace("#", attempt) for name in names]
        outcomes = at_once(lambda slot: store.commit(slot, files(1), expected=None, backups=2), rivals)
        assert sorted(type(outcome).__name__ for outcome in outcomes) == ["InvalidRequest"] * 3 + ["str"]
    assert len(list(store.slots())) == 5


def test_new_slots_in_one_folder_can_be_made_at_once(store):
    names = [f"Players/EU/Player{number}" for number in range(6)]
    outcomes = at_once(lambda slot: store.commit(slot, files(1), expected=None, backups=2), names)
    assert {type(outcome) for outcome in outcomes} == {str}
    assert sorted(store.slots()) == names


def test_threads_lose_no_update_and_see_no_mixed_save(store):
    def work(_):
        for _ in range(10):
            add_one(store, "gold")
            if backup := read(store, "gold", 1):
                value_in(backup)

    assert at_once(work, range(4)) == [None] * 4
    assert copies(store, "gold") == {None: "40", 1: "39", 2: "38"}


@pytest.mark.slow_unless(seed=[0])
@pytest.mark.parametrize("seed", range(2))
def test_any_sequence_of_calls_matches_a_simple_model(store, seed):
    dice, model = random.Random(seed), {}
    for step in range(50):
        if dice.random() < 0.3:
            copy = dice.choice([None, 1, 2, 3, *model])
            assert store.remove("w/a", copy) == (model.pop(copy, None) is not None)
        else:
            backups, keep_as = dice.randrange(4), f"{step:04}-forced" if dice.random() < 0.15 else None
            save(store, "w/a", step, backups=backups, keep_as=keep_as)
            if None in model and keep_as:
                model[keep_as] = model[None]
            elif None in model and backups:
                older = [model.pop(number) for number in (1, 2, 3) if number in model]
                model.update(enumerate([model[None], *older][:backups], 1))
            model[None] = str(step)
        assert copies(store, "w/a") == model
        assert list(store.slots()) == ["w/a"] * (None in model)
