"""Small games for the tests of schemas and of the manager."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from longsave import Binary, Json, MemoryStore, Provider, SaveError, SaveManager, Store

FORMATS = pytest.mark.parametrize("serializer", [Json(), Binary()], ids=["json", "binary"])


@dataclass
class Player:
    name: str = "Rook"
    level: int = 1
    items: list[str] = field(default_factory=list)


def game(store, schema=Player, **options):
    """A manager, and the cell of its one provider."""
    saves = SaveManager(store, **options)
    return saves, saves.track("player", schema)


def save_levels(store, slot, *levels, **options):
    """They follow the save in the slot, if there is one."""
    saves, player = game(store, **options)
    saves.load(slot, missing_ok=True)
    for level in levels:
        player.value.level = level
        saves.save(slot)
    return saves, player


def level_in(store, slot, backup=None, **options):
    return game(store, **options)[0].read(slot, backup=backup)["player"].level


def write_save(store, slot, parts, **options):
    """`parts` is `{key: (schema, value)}`."""
    saves = SaveManager(store, **options)
    for key, (schema, value) in parts.items():
        saves.track(key, schema).value = value
    return saves.save(slot)


def updated(value, old, new, serializer):
    """What a game with the schema `new` loads from a save that one with `old` wrote."""
    store = MemoryStore()
    write_save(store, "slot", {"player": (old, value)}, serializer=serializer)
    saves, cell = game(store, new, serializer=serializer)
    saves.load("slot")
    return cell.value


def files_in(root):
    """Every file's bytes and every folder, but for the locks."""
    paths = [path for path in Path(root).rglob("*") if ".longsave" not in path.parts]
    return {path.relative_to(root).as_posix(): path.is_file() and path.read_bytes() for path in paths}


def damage(path):
    path.write_bytes(path.read_bytes()[:20])


@contextmanager
def refused(status, *words, root=None):
    """The block raises with this status and these words, and leaves the files under `root` as they are."""
    before = root and files_in(root)
    with pytest.raises(SaveError) as caught:
        yield caught
    assert caught.value.status is status, caught.value
    for word in words:
        assert word in str(caught.value)
    assert before == (root and files_in(root))


class Recorder(Provider):
    """Notes each call in `log`, and raises from the methods named in `failing`."""

    def __init__(self, key, state=0, schema=int, priority=0, log=None):
        self.key, self.state, self.schema, self.priority = key, state, schema, priority
        self.log, self.failing, self.threads = [] if log is None else log, set(), set()

    def note(self, method):
        self.log.append(f"{self.key}.{method}")
        self.threads.add(threading.current_thread())
        if method in self.failing:
            raise RuntimeError(f"{method} broke")

    def before_save(self):
        self.note("before_save")

    def capture(self):
        self.note("capture")
        return self.state

    def restore(self, state):
        self.note("restore")
        self.state = state

    def after_load(self):
        self.note("after_load")


def registered(store, *providers, **options):
    saves = SaveManager(store, **options)
    for provider in providers:
        saves.register(provider)
        getattr(provider, "log", []).clear()  # Of the capture at registration.
    return saves


class GatedStore(MemoryStore):
    """Commits wait until `gate` is set, and raise `failure` if there is one."""

    def __init__(self):
        super().__init__()
        self.gate, self.failure = threading.Event(), None
        self.gate.set()

    def commit(self, *arguments, **options):
        assert self.gate.wait(30)
        if self.failure is not None:
            raise self.failure
        return super().commit(*arguments, **options)

    def open_soon(self):
        threading.Timer(0.05, self.gate.set).start()


class FiveMethodStore(Store):
    """What a game's own store has, and no more."""

    def __init__(self):
        inner = MemoryStore()
        self.slots, self.read, self.history = inner.slots, inner.read, inner.history
        self.commit, self.remove = inner.commit, inner.remove
