"""A very small game. Nothing here knows about the browser, so it runs on a desktop too."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from longsave import SaveManager, ZipStore, user_dir

SLOT = "slot-1"
FINDS = ["a lamp", "a rope", "a silver key", "a map", "a crown"]


@dataclass
class Miner:
    depth: int = 0
    gold: int = 0
    bag: list[str] = field(default_factory=list)


def open_saves(place):
    saves = SaveManager(place)
    return saves, saves.track("miner", Miner)


saves, miner = open_saves(user_dir("Deep Mine"))


def load():
    return "Your game is loaded." if saves.resume(SLOT).ok else "This is a new game."


def dig():
    miner.value.depth += 1
    miner.value.gold += 3 * miner.value.depth
    miner.value.bag = FINDS[: miner.value.depth // 3]
    saves.save(SLOT)
    return "Saved. Reload the page, or close it and come back."


def download():
    """The game as it is now, as a `.save` file. This works even when the browser's storage is full."""
    with TemporaryDirectory() as folder:
        outbox, _ = open_saves(ZipStore(folder))
        outbox.write(SLOT, saves.snapshot())
        return Path(folder, f"{SLOT}.save").read_bytes()


def upload(content):
    with TemporaryDirectory() as folder:
        Path(folder, "upload.save").write_bytes(content)
        inbox, _ = open_saves(ZipStore(folder))
        snapshot = inbox.read("upload")  # Checks all of it, before the player's own save is touched.
    saves.write(SLOT, snapshot, force=True)  # The save that this replaces is kept.
    saves.load(SLOT)
    return "Uploaded."


def put_back():
    saves.copy(saves.kept(SLOT)[0], SLOT, force=True)
    saves.load(SLOT)
    return "The earlier game is back."
