"""What only SqliteStore has: its file, and what can happen to it."""

import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from support.stored import add_one, at_once, copies, files, read, save, value_in

from longsave import Conflict, CorruptData, SaveManager, SqliteStore, StoreFailed, VersionTooNew
from longsave.stores import Commit

KEPT = "0001-damaged"
forks = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture
def store(tmp_path):
    with SqliteStore(tmp_path / ("My Game #1 100%é" + "?" * (os.name != "nt"))) as store:
        yield store


def path_of(store):
    return store.root / "longsave.sqlite"


def sql(store, statement):
    with closing(sqlite3.connect(path_of(store), isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def everything_in(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def in_child(work):
    if (child := os.fork()) == 0:
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return child


def succeeded(child):
    return os.waitpid(child, 0)[1] == 0


def test_the_rows_are_as_documented(store):
    first = store.commit("Hero", {"metadata.json": b"{}"}, expected=None, backups=2)
    second = store.commit("Hero", {"p": b"2"}, expected=first, backups=2)
    third = store.commit("Hero", {"p": b"3"}, expected=second, backups=2, keep_as=KEPT)
    assert sql(store, "SELECT * FROM pragma_application_id, pragma_user_version") == [(0x6C736176, 1)]
    assert sql(store, "SELECT slot, folded, place, token, name, content FROM copies JOIN files ON copy = id") == [
        ("Hero", "hero", 1, first, "metadata.json", b"{}"),
        ("Hero", "hero", KEPT, second, "p", b"2"),
        ("Hero", "hero", 0, third, "p", b"3"),
    ]


def test_a_game_saves_and_loads(store):
    saves = SaveManager(store)
    gold = saves.track("gold", int)
    for gold.value in (10, 20):
        saves.save("slot-1")
    later = SaveManager(SqliteStore(store.root))
    later.track("gold", int)
    assert [later.read("slot-1", backup=backup)["gold"] for backup in (None, 1)] == [20, 10]


def test_sqlite3_is_imported_only_for_this_store():
    code = "import sys, longsave.stores as s; assert 'sqlite3' not in sys.modules; s.SqliteStore"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_reading_leaves_no_file(store, tmp_path):
    assert (store.slots(), store.vacated(), store.history("a"), read(store, "a")) == ([], {}, [], None)
    assert store.remove("a") is False
    assert everything_in(tmp_path) == {}
    save(store, "a", 1, 2)
    before = everything_in(tmp_path)
    assert copies(SqliteStore(store.root), "a") == {None: "2", 1: "1"}
    assert everything_in(tmp_path) == before


def test_the_one_file_holds_every_commit_while_the_game_still_runs(store, tmp_path):
    save(store, "a", 1, 2)
    shutil.copy(path_of(store), tmp_path)
    assert copies(SqliteStore(tmp_path), "a") == {None: "2", 1: "1"}


@posix
@forks
def test_a_read_only_folder_loads_and_refuses_to_save(store):
    save(store, "a", 1)
    path_of(store).chmod(0o444)
    store.root.chmod(0o555)

    def play():
        if os.geteuid() == 0:  # Root may write anywhere, and nobody else may enter the test's folders.
            os.chroot(store.root)
            os.setuid(65534)
        guest = SqliteStore("/" if os.geteuid() == 65534 else store.root)
        assert copies(guest, "a") == {None: "1"}
        with pytest.raises(StoreFailed, match=r"Permission denied|readonly"):
            save(guest, "a", 2)

    assert succeeded(in_child(play))
    store.root.chmod(0o755)


@pytest.mark.parametrize("put", [os.replace, shutil.copyfile])
def test_a_file_that_cloud_sync_puts_in_its_place_is_noticed(store, tmp_path, put):
    if sys.platform == "win32":
        pytest.skip("Windows does not let an open file be replaced")
    token = save(store, "a", "ours")
    with SqliteStore(tmp_path / "laptop") as laptop:
        save(laptop, "a", "them")
    put(path_of(laptop), path_of(store))
    with pytest.raises(Conflict):
        store.commit("a", files(2), expected=token, backups=2)
    assert copies(store, "a") == {None: "them"}


@pytest.mark.parametrize(
    "harm",
    [
        lambda store: path_of(store).write_bytes(b""),
        lambda store: path_of(store).write_bytes(b"junk" * 5000),
        lambda store: os.truncate(path_of(store), 5000),
        lambda store: sql(store, "PRAGMA application_id = 7"),
        lambda store: sql(store, "DROP TABLE copies"),
        lambda store: sql(store, "CREATE TRIGGER t AFTER INSERT ON copies BEGIN DELETE FROM files; END"),
    ],
    ids=["empty", "junk", "cut", "foreign", "no table", "trigger"],
)
def test_a_damaged_database_is_named_and_left_alone(store, harm):
    save(store, "a", 1)
    harm(store)
    before = path_of(store).read_bytes()
    for call in (store.slots, lambda: read(store, "a"), lambda: store.commit("b", files(1), expected=None, backups=2)):
        with pytest.raises(CorruptData, match=r"longsave\.sqlite is damaged"):
            call()
    assert path_of(store).read_bytes() == before


def test_a_newer_database_is_refused_and_left_alone(store):
    token = save(store, "a", 1)
    sql(store, "PRAGMA user_version = 99")
    before = path_of(store).read_bytes()
    for call in (store.slots, lambda: store.commit("a", files(2), expected=token, backups=2)):
        with pytest.raises(VersionTooNew, match="layout 99"):
            call()
    assert path_of(store).read_bytes() == before


def test_a_bad_page_within_one_save_spares_its_backups_and_the_next_save(store):
    token = save(store, "a", 1)
    store.commit("a", files(2) | {"world.bin": b"W" * 50_000}, expected=token, backups=2)
    raw = bytearray(path_of(store).read_bytes())
    page = raw.index(b"W" * 4092) - 4
    raw[page : page + 4] = b"\xff" * 4  # The number of the next page.
    path_of(store).write_bytes(raw)
    assert isinstance(read(store, "a").problem, CorruptData)
    assert value_in(read(store, "a", 1)) == "1"
    save(store, "a", 3, keep_as=KEPT)
    assert value_in(read(store, "a")) == "3"


def test_any_flipped_byte_gives_a_result_or_one_of_our_errors(store):
    save(store, "w/a", 1, 2, 3)
    good, dice = path_of(store).read_bytes(), random.Random(1)
    places = [at for at, byte in enumerate(good) if byte]
    outcomes = set()
    for at in dice.sample(places, 150):
        store.close()
        path_of(store).write_bytes(good[:at] + bytes([good[at] ^ 1 << dice.randrange(8)]) + good[at + 1 :])
        try:
            assert {type(slot) for slot in [*store.slots(), *store.vacated()]} <= {str}
            assert {type(copy) for copy in store.history("w/a")} <= {int, str}
            save(store, "w/a", 4)
            outcomes.add(None)
        except (CorruptData, StoreFailed, VersionTooNew, Conflict) as error:
            outcomes.add(type(error))
    assert {None, CorruptData} <= outcomes


def test_deleting_gives_the_space_back(store):
    store.commit("a", {"world.bin": bytes(2_000_000)}, expected=None, backups=2)
    store.remove("a")
    assert path_of(store).stat().st_size < 100_000


@pytest.mark.parametrize("is_applied", [True, False])
def test_a_commit_whose_last_flush_fails_is_applied_once_when_repeated(store, monkeypatch, is_applied):
    class Failing(sqlite3.Connection):
        def execute(self, statement, *values):
            if statement == "COMMIT":
                self.commit() if is_applied else self.rollback()
                raise OSError("disk I/O error")
            return super().execute(statement, *values)

    commits = [Commit(slot, files(2), save(store, slot, 1), 5) for slot in "ab"]
    store.close()
    with monkeypatch.context() as patch, pytest.raises(StoreFailed):
        connect = sqlite3.connect
        patch.setattr(sqlite3, "connect", lambda *given, **more: connect(*given, **more, factory=Failing))
        store.commit_all(commits)
    assert store.commit_all(commits) == [read(store, slot).token for slot in "ab"]
    assert [copies(store, slot) for slot in "ab"] == [{None: "2", 1: "1"}] * 2


def test_stores_can_make_the_database_at_once(store):
    outcomes = at_once(lambda slot: save(SqliteStore(store.root), slot, 1), "abcdef")
    assert {type(outcome) for outcome in outcomes} == {str}
    assert store.slots() == list("abcdef")


@posix
@forks
def test_children_forked_during_writes_lose_no_update(store):
    def work():
        for _ in range(15):
            add_one(store, "gold")

    thread = threading.Thread(target=work)
    thread.start()
    children = [in_child(work) for _ in range(3)]
    thread.join()
    assert all(map(succeeded, children))
    assert value_in(read(store, "gold")) == "60"


@posix
@forks
def test_a_kill_leaves_every_acknowledged_transaction_and_no_half_of_one(store):
    def play(told):
        while True:
            old = [read(store, slot) for slot in "ab"]
            total = int(value_in(old[0])) + 1
            saved = files(total) | {"world.bin": os.urandom(200_000)}
            store.commit_all([Commit(slot, saved, each.token, 2) for slot, each in zip("ab", old, strict=True)])
            os.write(told, b"%8d" % total)

    save(store, "a", 0)
    save(store, "b", 0)
    for pause in range(12):
        heard, told = os.pipe()
        child = in_child(lambda told=told: play(told))
        os.close(told)
        with open(heard, "rb") as acknowledgements:
            first = acknowledgements.read(8)
            threading.Event().wait(pause / 1000)
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            last = int((first + acknowledgements.read())[-8:])
        assert copies(store, "a") == copies(store, "b")
        assert int(value_in(read(store, "a"))) in (last, last + 1)
    assert sql(store, "PRAGMA integrity_check") == [("ok",)]
