"""Three devices and one remote, against a model that knows only who descends from whom, and what the player chose."""

from contextlib import suppress

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from longsave import Conflict, SaveManager, StoreFailed
from support.clock import Clock
from support.devices import Device, Link

SLOTS = ["a", "b"]
devices, slots = st.integers(0, 2), st.sampled_from(["a", *SLOTS])
choices = st.sampled_from(["ours", "theirs", "both"])
cuts = st.none() | st.integers(0, 45)


def profile_on(store):
    saves = SaveManager(store, on_warning=lambda _: None)
    return saves, saves.track("unlocks", set[int], merge=set.union)


class ThreeDevices(RuleBasedStateMachine):
    """Each save holds its own number. `given_up` has those that the player deleted, saved over or chose against."""

    def __init__(self, make_store, remote):
        super().__init__()
        self.remote, self.clock = remote, Clock()
        self.devices, self.days = [Device(make_store()) for _ in range(3)], [0, 0, 0]
        self.parents, self.given_up, self.unlocked = {}, set(), set()
        self.conflicts = []

    def teardown(self):
        self.clock.close()

    def device(self, index):
        self.clock.set(self.days[index])
        return self.devices[index]

    def descends(self, save, ancestor):
        while save is not None and save != ancestor:
            save = self.parents[save]
        return save is not None

    def games(self, device):
        return {slot: device.saves.read(slot)["level"] for slot in device.saves.slots("game/")}

    @rule(index=devices, slot=slots, times=st.sampled_from([1, 1, 4]), is_new=st.sampled_from([False] * 5 + [True]))
    def play(self, index, slot, times, is_new):
        device, slot = self.device(index), f"game/{slot}"
        head = device.level.value if device.saves.resume(slot).ok else None
        if is_new:
            device.saves.reset()
            self.given_up.add(head)
            head = None
        for _ in range(times):
            number = device.level.value = len(self.parents) + 1
            device.saves.save(slot)
            self.parents[number], head = head, number

    @rule(index=devices)
    def unlock(self, index):
        saves, unlocks = profile_on(self.device(index).store)
        saves.resume("profile")
        unlocks.value.add(number := len(self.unlocked))
        saves.save("profile")
        self.unlocked.add(number)

    @rule(index=devices, slot=slots, history=st.booleans())
    def die(self, index, slot, history):
        device = self.device(index)
        self.given_up.add(self.games(device).get(f"game/{slot}"))
        device.saves.delete(f"game/{slot}", history=history)

    @rule(index=devices, days=st.sampled_from([-400, 0, 365]))
    def clock_goes_wrong(self, index, days):
        self.days[index] = days

    @rule(index=devices, cut_at=cuts, loses_reply=st.booleans(), choice=st.none() | choices)
    def sync(self, index, cut_at, loses_reply, choice):
        device, link = self.device(index), Link(self.remote, cut_at, loses_reply)
        with suppress(StoreFailed):
            result = device.saves.sync(link, prefix="game/")
            assert not result.skipped
            for conflict in result.conflicts:
                ours, theirs = conflict.ours.menu.level, conflict.theirs.menu.level
                assert not self.descends(ours, theirs) and not self.descends(theirs, ours), "a false conflict"
                self.conflicts.append((index, conflict))
                if choice is not None:
                    self.resolve(self.conflicts.pop()[1], choice)
            merged = profile_on(device.store)[0].sync(link, prefix="profile")
            assert not merged.conflicts and not merged.skipped

    @rule(choice=choices)
    def answer_an_old_dialog(self, choice):
        if self.conflicts:
            index, conflict = self.conflicts.pop(0)
            self.device(index)
            with suppress(StoreFailed, Conflict):
                self.resolve(conflict, choice)

    def resolve(self, conflict, choice):
        if choice != "both":
            self.given_up.add((conflict.ours if choice == "theirs" else conflict.theirs).menu.level)
        conflict.resolve(choice)

    @invariant()
    def no_progress_is_lost(self):
        in_slots = {n for device in [*self.devices, Device(self.remote)] for n in self.games(device).values()}
        for save in self.parents.keys() - set(self.parents.values()):
            assert any(self.descends(each, save) for each in in_slots | self.given_up - {None}), save

    @rule(choice=choices)
    def all_come_online(self, choice):
        for _ in range(3):
            for index in range(3):
                self.sync(index, None, False, choice)
        wanted = self.games(Device(self.remote))
        for device in self.devices:
            assert device.sync(self.remote) == ([], [], [])
            assert self.games(device) == wanted
            if self.unlocked:
                assert profile_on(device.store)[0].read("profile")["unlocks"] == self.unlocked


def run(make_store, make_remote, examples):
    chosen = settings(
        max_examples=examples,
        stateful_step_count=30,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: ThreeDevices(make_store, make_remote()), settings=chosen)
