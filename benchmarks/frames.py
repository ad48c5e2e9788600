"""How long a background save holds the game."""

import pickle
import threading
import time
from functools import partial

from benchmarks.contenders import replace_durably
from benchmarks.workloads import World, world
from longsave import Binary, Provider, SaveManager, Zstd

FRAME = 1 / 60


def _longest_frame(state, start_save, frames=60):
    """One second of a loop that moves 2,000 entities a frame, and saves once."""
    longest = 0
    for frame in range(frames):
        start = time.perf_counter()
        for entity in state.entities[:2000]:
            entity.x += 0.5
        if frame == 10:
            start_save()
        spent = time.perf_counter() - start
        longest = max(longest, spent)
        time.sleep(max(0, FRAME - spent))
    return longest


def longest_frames(folder, rounds=21):
    """With longsave and with pickle. pickle too leaves the disk to another thread."""
    state = world(10_000)
    saves = SaveManager(folder / "frames", serializer=Binary(), transforms=[Zstd()])
    saves.track("world", World).value = state

    def with_pickle():
        data = pickle.dumps(state, pickle.HIGHEST_PROTOCOL)
        threading.Thread(target=replace_durably, args=(folder / "pickled", data)).start()

    starters = [saves.autosave("auto", every=0).tick, with_pickle]
    timings = [[_longest_frame(state, start_save) for start_save in starters] for _ in range(rounds)]
    saves.close()
    return timings


class Region(Provider[World]):
    schema = World

    def __init__(self, number):
        self.key, self.state, self.changes = f"region-{number}", world(500), 0

    def capture(self):
        return self.state

    def restore(self, state):
        self.state = state

    def revision(self):
        return self.changes


def hold_with_one_of_twenty_changed(folder, rounds=15):
    """The hold when one provider has changed, and when all have."""
    saves, regions = (
        SaveManager(folder / "regions", serializer=Binary(), transforms=[Zstd()]),
        [*map(Region, range(20))],
    )
    for region in regions:
        saves.register(region)

    def hold(changed):
        for region in changed:
            region.changes += 1
        start = time.perf_counter()
        future = saves.save_in_background("slot")
        held = time.perf_counter() - start
        future.result()
        return held

    hold(regions)
    return [[each() for each in (partial(hold, regions[:1]), partial(hold, regions))] for _ in range(rounds)]
