"""What differs between systems and file systems: flushes, sharing errors, permissions, case and links."""

import errno
import os
import stat
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import pytest
from support.counting_game import STORES, Game, tree_of
from support.simulated_disk import SimulatedDisk
from support.watched_disk import CHANGES, WatchedDisk

from longsave import InvalidRequest, Status, StoreFailed
from longsave.stores.local import disk as disk_module
from longsave.stores.local.disk import Disk

both_stores = pytest.mark.parametrize("kind", STORES)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX folders, users or links")


def pretend(monkeypatch, platform):
    monkeypatch.setattr(disk_module, "sys", types.SimpleNamespace(platform=platform))


def failing(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.fixture
def synced(monkeypatch):
    """What each fsync was given: a file's size at that moment, or "folder"."""
    calls = []

    def fsync(descriptor):
        found = os.fstat(descriptor)
        calls.append("folder" if stat.S_ISDIR(found.st_mode) else found.st_size)

    monkeypatch.setattr(os, "fsync", fsync)
    return calls


@posix_only
def test_linux_flushes_a_file_once_it_is_whole_and_a_folder_when_asked(monkeypatch, synced, tmp_path):
    pretend(monkeypatch, "linux")
    Disk().write(str(tmp_path / "a"), b"12345")
    Disk().flush_folder(str(tmp_path))
    assert synced == [5, "folder"]


@posix_only
def test_a_mount_that_cannot_flush_folders_is_no_error_and_a_failing_disk_is(monkeypatch, tmp_path):
    pretend(monkeypatch, "linux")
    monkeypatch.setattr(os, "fsync", failing(errno.EINVAL))
    Disk().flush_folder(str(tmp_path))
    monkeypatch.setattr(os, "fsync", failing(errno.EIO))
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        Disk().flush_folder(str(tmp_path))


@posix_only
def test_macos_flushes_the_drive_too_and_falls_back_only_where_it_cannot(monkeypatch, synced, tmp_path):
    import fcntl

    pretend(monkeypatch, "darwin")
    commands = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: commands.append(command))
    Disk().write(str(tmp_path / "a"), b"123")
    Disk().flush_folder(str(tmp_path))
    assert (commands, synced) == ([51, 51], [])
    monkeypatch.setattr(fcntl, "fcntl", failing(errno.ENOTSUP))
    Disk().write(str(tmp_path / "b"), b"123")
    assert synced == [3]
    monkeypatch.setattr(fcntl, "fcntl", failing(errno.EIO))
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        Disk().write(str(tmp_path / "c"), b"123")


class Scanner:
    """Has each call fail a number of times, as Windows does while another program has the file open."""

    def __init__(self, monkeypatch, winerror, times, calls):
        self.refusals, self.waits, self._winerror, self._times = 0, [], winerror, times
        monkeypatch.setattr(disk_module, "time", types.SimpleNamespace(sleep=self.waits.append))
        seen_by_disk = types.SimpleNamespace(**vars(os))
        monkeypatch.setattr(disk_module, "os", seen_by_disk)
        for name in calls:
            if name in ("_rename", "open"):
                monkeypatch.setattr(disk_module, name, self._held(getattr(disk_module, name, open)), raising=False)
            else:
                setattr(seen_by_disk, name, self._held(getattr(os, name)))

    def _held(self, function):
        failures = 0

        def held(*arguments, **options):
            nonlocal failures
            if failures == self._times:
                failures = 0
                return function(*arguments, **options)
            failures, self.refusals = failures + 1, self.refusals + 1
            error = PermissionError(errno.EACCES, "in use by another process")
            error.winerror = self._winerror
            raise error

        return held


@both_stores
@pytest.mark.parametrize("winerror", [5, 32, 33])
def test_a_scanner_that_lets_go_is_waited_for(kind, winerror, monkeypatch, tmp_path):
    calls = ["_rename", "open", "scandir", "stat", "lstat", "mkdir", "unlink", "rmdir"]
    scanner = Scanner(monkeypatch, winerror, 3, calls)
    game = Game(STORES[kind](tmp_path)).save(1, 2, 3, 4)
    assert (game.load(), game.saves.slots(), game.backups()) == (4, ["slot"], [3, 2])
    assert game.saves.delete("slot", history=True) and tree_of(tmp_path) == {}
    assert scanner.refusals > 100


@both_stores
def test_a_scanner_that_does_not_is_given_two_seconds(kind, monkeypatch, tmp_path):
    game = Game(STORES[kind](tmp_path)).save(1, 2, 3)
    before = tree_of(tmp_path)
    scanner = Scanner(monkeypatch, 32, 1000, ["_rename"])
    with pytest.raises(StoreFailed, match="in use by another process"):
        game.save(4)
    assert sum(scanner.waits) == pytest.approx(2) and tree_of(tmp_path) == before


def test_a_bare_denial_is_retried_on_windows_alone(monkeypatch, tmp_path):
    (tmp_path / "a").write_bytes(b"123")
    Scanner(monkeypatch, None, 2, ["open"])
    pretend(monkeypatch, "linux")
    with pytest.raises(PermissionError):
        Disk().read(str(tmp_path / "a"))
    pretend(monkeypatch, "win32")
    assert Disk().read(str(tmp_path / "a")) == b"123"


@both_stores
def test_a_path_longer_than_windows_likes(kind, tmp_path):
    game = Game(STORES[kind](tmp_path), "/".join(["x" * 100] * 3)).save(1, 2).save(3, force=True)
    assert (game.load(), game.backups(), game.kept(), game.saves.slots()) == (3, [1], [2], [game.slot])
    assert game.saves.delete(game.slot, history=True)


@both_stores
def test_files_marked_read_only_still_rotate_out(kind, tmp_path):
    game = Game(STORES[kind](tmp_path)).save(1, 2, 3)
    for name in tree_of(tmp_path):
        if name.startswith("_backup"):
            (tmp_path / name).chmod(stat.S_IREAD)
    assert game.save(4, 5, 6).backups() == [5, 4]


def interrupt(root):
    (root / "slot").rename(root / "slot_tmp")


@pytest.mark.parametrize("code", [errno.EROFS, errno.EACCES, errno.ENOSPC, errno.EDQUOT], ids=errno.errorcode.get)
@pytest.mark.parametrize(("kind", "is_interrupted"), [("folder", False), ("folder", True), ("zip", False)])
def test_a_disk_that_takes_no_writes_still_loads(kind, is_interrupted, code, tmp_path):
    Game(STORES[kind](tmp_path)).save(1, 2)
    if is_interrupted:
        interrupt(tmp_path)
    store = STORES[kind](tmp_path)
    disk, game = WatchedDisk(store), Game(store)
    disk.error = lambda: OSError(code, os.strerror(code))
    disk.start(lambda _, operation, __: operation in (*CHANGES, "lock"))
    assert (game.load(), game.backups(), game.saves.latest(), game.saves.read_menu("slot")) == (2, [1], "slot", 2)
    with pytest.raises(StoreFailed):
        game.save(3)


AS_ANOTHER_USER = """
import os, sys, zipfile, encodings.cp437
from support.counting_game import STORES, Game
from longsave import StoreFailed

kind, root = sys.argv[1:]
Game(STORES[kind](root)).save(1, 2).load()
os.mkdir(root + "/lost+found", 0)
for folder, _, files in os.walk(root):
    for name in files:
        os.chmod(os.path.join(folder, name), 0o444)
    os.chmod(folder, 0 if folder.endswith("found") else 0o555)
if os.getuid() == 0:
    os.setuid(65534)
game = Game(STORES[kind](root))
try:
    game.save(3)
except StoreFailed as error:
    print(game.load(), game.backups(), game.saves.slots(), type(error.__cause__).__name__)
"""


@posix_only
@both_stores
def test_a_folder_that_is_really_read_only_loads(kind):
    with tempfile.TemporaryDirectory() as folder:  # Another user cannot reach pytest's.
        os.chmod(folder, 0o755)
        environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
        command = [sys.executable, "-c", AS_ANOTHER_USER, kind, os.path.join(folder, "saves")]
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
    assert done.stdout.strip() == "2 [1] ['slot'] PermissionError", done.stderr


class CaseBlindDisk(SimulatedDisk):
    """As on Windows and macOS: names keep their case, and any case finds them."""

    def _find(self, path):
        folder, name = os.path.split(path)
        if not name:
            return super()._find(path)
        names = None if (node := self._find(folder)) is None else self._nodes[node]
        found = names.items() if isinstance(names, dict) else ()
        return next((inner for each, inner in found if each.lower() == name.lower()), None)

    def _place(self, path):
        folder, name = super()._place(path)
        return folder, next((each for each in self._nodes[folder] if each.lower() == name.lower()), name)


@both_stores
def test_where_case_is_folded_a_twin_does_not_reach_the_other_slot(kind):
    disk = CaseBlindDisk()
    game = Game(disk.store(STORES[kind]), "hero").save(1, 2, 3)
    for store in (game.saves.store, disk.store(STORES[kind])):
        twin = Game(store, "Hero")
        assert twin.load() is Status.INVALID_REQUEST
        for call in (lambda twin=twin: twin.save(9, force=True), lambda twin=twin: twin.saves.delete("Hero")):
            with pytest.raises(InvalidRequest):
                call()
    assert (game.load(), game.backups()) == (3, [2, 1])
    game.saves.delete("hero")
    assert twin.save(4, 5).backups() == [4, 2]


@both_stores
def test_where_case_is_folded_a_menu_does_not_list_the_folder_for_each_slot(kind):
    disk = CaseBlindDisk()
    for number in range(40):
        Game(disk.store(STORES[kind]), f"slot-{number}").save(1)
    store = disk.store(STORES[kind])
    watched = WatchedDisk(store)
    assert len(Game(store).saves.overview()) == 40
    assert watched.log.count(("entries", str(store.root))) <= 3  # For its own kind of slot, and the other.
    assert watched.entries_listed <= 3 * 42 + 40 * 3 * 3  # And each slot's own files a few times.


@posix_only
def test_links_and_pipes_in_a_slot_neither_hang_nor_lead_a_delete_astray(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/cat.png").write_bytes(b"cat")
    game = Game(tmp_path / "saves").save(1)
    (tmp_path / "saves/slot/photos").symlink_to(tmp_path / "photos")
    (tmp_path / "saves/slot/nowhere").symlink_to(tmp_path / "nothing")
    os.mkfifo(tmp_path / "saves/slot/pipe")
    assert game.load() == 1
    assert game.save(2, 3, 4).backups() == [3, 2]
    assert (tmp_path / "photos/cat.png").read_bytes() == b"cat"
