"""A large file is hashed on another thread while it is compressed or parsed. That may change no verdict."""

import hashlib
import json
import threading

import pytest
from support.roundtrip import OwnJson

from longsave import Binary, Json, SaveManager, Status, Verifier, Zstd
from longsave.archive.content import Content
from longsave.signing import keypair

LINES = [f"entry {number} of the ship's log" for number in range(25_000)]
FORMATS = pytest.mark.parametrize("serializer", [Json(), Binary()], ids=repr)


def game(folder, **options):
    saves = SaveManager(folder, **options)
    return saves, saves.track("log", list[str], default=list)


def saved(folder, **options):
    """The log's file, in a slot that has a backup."""
    saves, log = game(folder, **options)
    log.value = LINES
    saves.save("slot")
    saves.save("slot")
    (path,) = (folder / "slot").glob("log.*")
    return path


@pytest.fixture
def started(monkeypatch):
    threads, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: threads.append(thread) or start(thread))
    return threads


@FORMATS
def test_the_checksum_is_the_files_and_no_thread_outlives_its_call(serializer, tmp_path, started):
    path = saved(tmp_path, serializer=Json(None) if serializer.extension == ".json" else serializer)
    assert len(started) == 2
    saves, log = game(tmp_path)
    saves.load("slot")
    assert log.value == LINES
    assert [thread.is_alive() for thread in started] == [False] * 3
    (metadata,) = (tmp_path / "slot").glob("metadata.*")
    assert hashlib.sha256(path.read_bytes()).hexdigest().encode() in metadata.read_bytes()


@FORMATS
@pytest.mark.parametrize(
    "damage",
    [lambda raw: raw.replace(b"entry 20000", b"entry 20001"), lambda raw: raw[:-100], lambda raw: raw[:99] + raw],
    ids=["still legible", "cut short", "illegible"],
)
def test_damage_is_noticed_and_a_backup_makes_it_good(serializer, damage, tmp_path):
    path = saved(tmp_path, serializer=serializer)
    path.write_bytes(damage(path.read_bytes()))
    saves, log = game(tmp_path)
    assert saves.try_load("slot").status is Status.CORRUPT_DATA
    assert log.value == []
    assert saves.load("slot", fallback=True).backup == 1
    assert log.value == LINES


@pytest.mark.parametrize("indent", [None, 2])
def test_an_edit_by_hand_is_what_an_editable_save_loads(indent, tmp_path):
    path = saved(tmp_path, serializer=Json(indent))
    path.write_bytes(path.read_bytes().replace(b"entry 0 of", b"entry one of"))
    saves, log = game(tmp_path, editable=True)
    saves.load("slot")
    assert log.value == ["entry one of the ship's log", *LINES[1:]]


def test_other_indentation_is_not_damage(tmp_path):
    path = saved(tmp_path, serializer=Json(None))
    path.write_text(json.dumps(json.loads(path.read_bytes()), indent="\t"), newline="\r\n")
    saves, log = game(tmp_path)
    assert saves.load("slot").warnings == []
    assert log.value == LINES


def test_a_games_serializer_never_sees_damaged_bytes(tmp_path):
    class Watched(OwnJson):
        def loads(self, raw, context):
            seen.append(raw)
            return super().loads(raw, context)

    seen = []
    path = saved(tmp_path, serializer=Watched())
    path.write_bytes(path.read_bytes().replace(b"entry 20000", b"damage"))
    assert game(tmp_path, serializer=Watched())[0].try_load("slot").status is Status.CORRUPT_DATA
    assert seen
    assert not any(b"damage" in raw for raw in seen)


def test_no_content_is_parsed_before_its_seal_is_checked(tmp_path, monkeypatch):
    saved(tmp_path, serializer=Binary())
    monkeypatch.delattr(Content, "parse")
    saves, _ = game(tmp_path, verifier=Verifier(keypair().public, subject="wren"))
    assert saves.try_load("slot").status is Status.BAD_SIGNATURE


def test_a_python_without_threads_saves_and_loads(tmp_path, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    saved(tmp_path, serializer=Binary(), transforms=[Zstd()])
    saves, log = game(tmp_path)
    saves.load("slot")
    assert log.value == LINES
