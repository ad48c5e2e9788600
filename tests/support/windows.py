"""Several windows of one game on one store, against a model that knows only who descends from whom.

It uses no call that 1.0.0 lacks, so that it can be run on that too: `python -m support.windows PROMISE`.
"""

import sys
from dataclasses import dataclass

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from longsave import Conflict, MemoryStore, SaveError, SaveManager
from support.clock import Clock

MANUAL, AUTO = ["a", "b"], ["auto-1", "auto-2"]
SLOTS = [*MANUAL, *AUTO]
PROMISES = ["keeping", "bound", "fallback", "order", "autosave"]
MOST_COPIES, MOST_REPLACED = 15, 10

HARMS = st.sampled_from(["content", "metadata", "gone"])
windows, slots = st.integers(0, 1), st.sampled_from(["a", *SLOTS])


@dataclass
class Window:
    """`head` is the save that its state goes on from. Each save holds its own number, which counts upward."""

    saves: SaveManager
    cell: object
    autosave: object
    playthrough: object
    head: int | None = None
    has_failed: bool = False


class Windows(RuleBasedStateMachine):
    def __init__(self, store, promises=PROMISES, has_counter=True):
        super().__init__()
        self.store, self.promises, self.has_counter, self.clock = store, promises, has_counter, Clock()
        self.parents, self.playthroughs, self.files = {}, {}, {}
        self.in_place, self.last_written, self.illegible = {}, {}, set()
        self.windows = [self.opened(), self.opened()]
        self.observer = self.opened().saves

    def teardown(self):
        self.clock.close()

    def opened(self):
        saves = SaveManager(self.store, on_warning=lambda _: None)
        return Window(saves, saves.track("n", int), saves.autosave("auto", every=0, keep=2), object())

    def check(self, promise, holds, *details):
        assert holds or promise not in self.promises, (f"broken: {promise}", *details)

    def descends(self, save, ancestor):
        while save is not None and save != ancestor:
            save = self.parents[save]
        return save is not None

    def copies(self, slot):
        """The number of the save in each copy, or None where it is damaged."""

        def number(name, backup=None):
            try:
                return self.observer.read(name, backup=backup)["n"]
            except SaveError:
                return None

        backups = {n: number(slot, n) for n in self.observer.backups(slot)}
        return {None: number(slot), **backups, **{name: number(name) for name in self.observer.kept(slot)}}

    def saving(self, window, candidates, save, forced=False):
        """Returns the slot that was written, if any."""
        before = {slot: self.copies(slot) for slot in candidates}
        number = window.cell.value = len(self.parents) + 1
        try:
            save()
        except SaveError as error:
            assert before == {slot: self.copies(slot) for slot in candidates}, "a refusal changed something"
            return error
        self.parents[number], self.playthroughs[number], window.head = window.head, window.playthrough, number
        ((slot, after),) = [(each, now) for each in candidates if (now := self.copies(each))[None] == number]
        self.files[number] = self.store.read(slot, max_bytes=1 << 20).files
        self.in_place[slot] = self.last_written[slot] = number
        self.illegible.discard(slot)

        were, are = set(before[slot].values()) - {None}, set(after.values()) - {None}
        lost = [old for old in were if not any(self.descends(new, old) for new in are)]
        is_full = sum(str(name).endswith("replaced") for name in after) >= MOST_REPLACED
        self.check("keeping", not lost or (is_full and before[slot][None] not in lost), slot, before[slot], after)
        self.check("bound", sum(not str(name).endswith("unreadable") for name in after) <= MOST_COPIES, after)
        if not forced and None not in before[slot].values() and all(self.descends(number, old) for old in were):
            kept = [{name for name in copies if isinstance(name, str)} for copies in (before[slot], after)]
            self.check("bound", kept[0] == kept[1], "ordinary play kept something", after)
        if not self.illegible and self.has_counter:
            self.check("order", self.opened().saves.latest() == slot, slot)
        return slot

    @rule(window=windows, slot=st.sampled_from(MANUAL), times=st.sampled_from([1, 1, 3]), force=st.integers(0, 5))
    def save(self, window, slot, times, force):
        window = self.windows[window]
        for _ in range(times):
            self.saving(window, [slot], lambda: window.saves.save(slot, force=force == 5), force == 5)

    @rule(window=windows, times=st.sampled_from([1, 2, 5]))
    def autosave(self, window, times):
        window = self.windows[window]
        for _ in range(times):
            are_good = all(self.copies(slot)[None] == self.in_place.get(slot) for slot in AUTO)
            oldest = min(AUTO, key=lambda slot: self.in_place.get(slot, 0))
            is_tie = self.in_place.get(AUTO[0]) == self.in_place.get(AUTO[1])
            outcome = self.saving(window, AUTO, lambda: window.autosave.save_now().result(), not are_good)
            self.check("autosave", not isinstance(outcome, Conflict))
            if are_good and not is_tie and not window.has_failed and self.has_counter:
                self.check("order", outcome == oldest, outcome, self.in_place)

    @rule(window=windows)
    def new_game(self, window):
        window = self.windows[window]
        window.saves.reset()
        window.head, window.playthrough = None, object()

    @rule(window=windows)
    def restart(self, window):
        self.windows[window] = self.opened()

    @rule(window=windows, slot=st.sampled_from(MANUAL), times=st.sampled_from([2, 7]))
    def reroll(self, window, slot, times):
        """So that the bound is reached."""
        for _ in range(times):
            self.new_game(window)
            self.save(window, slot, 1, 0)

    @rule(window=windows, slot=slots, which=st.sampled_from([None, None, 1, 2, "kept"]))
    def load(self, window, slot, which):
        window = self.windows[window]
        if which == "kept":
            result = window.saves.try_load(next(iter(window.saves.kept(slot)), "none"))
        else:
            result = window.saves.try_load(slot, backup=which, fallback=True)
        if not result.ok:
            window.has_failed = True
            return
        window.head, window.playthrough = window.cell.value, self.playthroughs[window.cell.value]
        if which is None:
            # Of a copy that came from outside and was then wiped out, no trace is left anywhere.
            meant = [self.in_place[slot], *[self.last_written.get(slot)] * (slot in self.illegible)]
            self.check("fallback", window.playthrough in map(self.playthroughs.get, meant), slot, window.head)

    def replace(self, slot, files):
        stored = self.store.read(slot, max_bytes=1 << 20)
        self.store.commit(slot, files, expected=stored and stored.token, backups=0)

    @precondition(lambda self: self.in_place)
    @rule(data=st.data(), harm=HARMS, window=windows)
    def damage(self, data, harm, window):
        slot = data.draw(st.sampled_from(sorted(self.in_place)))
        self.harm(slot, harm)
        if data.draw(st.booleans()):
            self.load(window, slot, None)

    @rule(window=windows, slot=st.sampled_from(MANUAL), harm=HARMS)
    def the_disk_fails_just_after_a_save(self, window, slot, harm):
        self.save(window, slot, 1, 0)
        self.harm(slot, harm)
        self.load(window, slot, None)

    def harm(self, slot, harm):
        if (stored := self.store.read(slot, max_bytes=1 << 20)) is None:
            return
        if harm == "gone":
            self.store.remove(slot)
        else:
            self.replace(slot, {**stored.files, "n.json" if harm == "content" else "metadata.json": bytes(40)})
        if harm != "content":
            self.illegible.add(slot)

    @precondition(lambda self: self.files)
    @rule(data=st.data(), slot=slots)
    def cloud_sync_drops_a_copy_in(self, data, slot):
        self.in_place[slot] = data.draw(st.sampled_from(sorted(self.files)))
        self.replace(slot, self.files[self.in_place[slot]])
        self.illegible.discard(slot)

    @rule(days=st.sampled_from([-400, 0, 365]))
    def clock_jumps(self, days):
        self.clock.set(days)


def run(make_store, examples, **options):
    chosen = settings(
        max_examples=examples,
        stateful_step_count=30,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Windows(make_store(), **options), settings=chosen)


if __name__ == "__main__":
    run(MemoryStore, 300, promises=sys.argv[1:])
