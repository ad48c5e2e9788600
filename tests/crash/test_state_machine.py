"""Any sequence of saves, loads and mishaps in one slot ends as a simple model says."""

import os
import tempfile
from dataclasses import dataclass, replace

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from support.counting_game import STORES, Game, Hero

from longsave import MemoryStore, Migration, SaveError, Schema, Status, add_default

BACKUPS = 2
HEROES = {1: Schema(Hero), 2: Schema(Hero, version=2, migrations=[Migration(1, add_default("level", 0))])}


@dataclass(frozen=True)
class Save:
    """Every save has a level of its own."""

    level: int
    playthrough: int
    version: int
    mod: int | None
    is_damaged: bool = False


class Slot(RuleBasedStateMachine):
    def __init__(self, store):
        super().__init__()
        self.store, self.clock = store, 0
        self.current, self.backups, self.kept = None, [], []
        self.ids = {}
        self.restart(version=1, has_mod=True)

    @rule(version=st.sampled_from([1, 2]), has_mod=st.booleans())
    def restart(self, version, has_mod):
        """As an update or a downgrade, with the mod or without."""
        self.version, self.game = version, Game(self.store, hero=HEROES[version], backups=BACKUPS)
        self.mod = self.game.saves.track("mod", int) if has_mod else None
        self.carried, self.is_new_game = None, False
        self.seen = "never"  # Or "failed", or the save that was in place.
        self.rescued = None

    def problem(self, save):
        if save is None:
            return Status.NOT_FOUND
        return (
            Status.CORRUPT_DATA if save.is_damaged else Status.VERSION_TOO_NEW if save.version > self.version else None
        )

    @rule(fallback=st.booleans())
    def load(self, fallback):
        source, before = self.current, self.game.level
        if fallback and self.problem(source) is Status.CORRUPT_DATA:
            good = (b for b in self.backups if b.playthrough == source.playthrough and not self.problem(b))
            source = next(good, source)
        assert self.game.load(fallback=fallback) == (self.problem(source) or source.level)
        if self.problem(source):
            assert self.game.level == before
            self.seen, self.rescued = None if source is None else "failed", None
        else:
            assert self.mod is None or self.mod.value == (source.mod or 0)
            self.carried = None if self.mod else source.mod
            self.seen, self.rescued = self.current, None if source is self.current else source
            self.is_new_game = False

    def refusal(self):
        old = self.current
        if old is not None and self.problem(old) and not (self.rescued and self.seen == old):
            return self.problem(old)
        return Status.CONFLICT if self.seen not in ("never", "failed", old) else None

    @rule(force=st.sampled_from([False, False, False, True]))
    def save(self, force):
        self.clock += 1
        self.game.play(self.clock)
        if self.mod:
            self.mod.value = self.clock
        is_forced, old = force or self.is_new_game, self.current
        expected = None if is_forced else self.refusal()
        try:
            info = self.game.saves.save("slot", force=force)
        except SaveError as error:
            assert error.status is expected
            return
        assert expected is None
        playthrough = self.clock if is_forced or old is None else old.playthrough
        assert self.ids.setdefault(playthrough, info.save_id) == info.save_id
        assert len(set(self.ids.values())) == len(self.ids)
        if old is not None and (self.problem(old) or self.seen == "failed"):
            self.keep(old, "unreadable")
        elif old is not None and (is_forced or old.version < self.version):
            self.keep(old, "replaced" if is_forced else "migrated")
        elif old is not None:
            self.backups = [old, *self.backups][:BACKUPS]
        self.seen = self.current = Save(self.clock, playthrough, self.version, self.clock if self.mod else self.carried)
        self.is_new_game, self.rescued = False, None

    def keep(self, save, reason):
        self.kept.insert(0, (reason, save))
        for due in [each for each in self.kept if each[0] == reason != "unreadable"][5:]:
            self.kept.remove(due)

    @rule()
    def save_twice(self):
        """So that backups are common."""
        self.save(force=False)
        self.save(force=False)

    @rule()
    def reset(self):
        self.game.saves.reset()
        assert self.game.level == 0
        self.carried, self.is_new_game = None, True

    @precondition(lambda self: self.current is not None and not self.current.is_damaged)
    @rule()
    def damage(self):
        stored = self.store.read("slot", max_bytes=1 << 20)
        files = {**stored.files, "hero.json": stored.files["hero.json"].replace(b"Rook", b"Book")}
        self.store.commit("slot", files, expected=stored.token, backups=0)
        self.current = replace(self.current, is_damaged=True)

    @precondition(lambda self: not self.problem(self.current) and self.current.version == self.version)
    @rule()
    def another_copy_of_the_game_saves(self):
        self.clock += 1
        other = Game(self.store, hero=HEROES[self.version], backups=BACKUPS)
        other.load()
        other.save(self.clock)
        self.backups = [self.current, *self.backups][:BACKUPS]
        self.current = replace(self.current, level=self.clock)

    @precondition(lambda self: self.current is not None)
    @rule(history=st.sampled_from([False, False, True]))
    def delete(self, history):
        assert self.game.saves.delete("slot", history=history)
        self.current, self.seen, self.rescued = None, "never", None
        if history:
            self.backups, self.kept = [], []

    @invariant()
    def the_store_holds_what_the_model_does(self):
        def found(name="slot", backup=None):
            newest = Game(self.store, name, hero=HEROES[2])
            mod = newest.saves.track("mod", int)
            return newest.load(backup=backup), mod.value

        def modelled(save):
            if save is None or save.is_damaged:
                return self.problem(save), 0
            return save.level, save.mod or 0

        assert [found(backup=n) for n in (None, 1, 2)] == [
            *map(modelled, [self.current, *self.backups, None, None][:3])
        ]
        kept = [(name.rpartition("-")[2], found(name)) for name in self.game.saves.kept("slot")]
        assert kept == [(reason, modelled(save)) for reason, save in self.kept]
        assert self.game.saves.validate("slot").status is (self.problem(self.current) or Status.OK)
        assert self.game.saves.slots() == ["slot"] * (self.current is not None)


@pytest.mark.parametrize("kind", ["memory", *STORES])
def test_a_slot_behaves_like_the_model(kind, tmp_path):
    def machine():
        return Slot(MemoryStore() if kind == "memory" else STORES[kind](tempfile.mkdtemp(dir=tmp_path)))

    examples = int(os.environ.get("LONGSAVE_TEST_HISTORIES", "30")) // (1 if kind == "memory" else 6)
    chosen = settings(
        max_examples=examples,
        stateful_step_count=30,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine, settings=chosen)
