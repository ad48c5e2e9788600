"""Making objects from what a reader has checked. This alone calls the game's code, so both readers mean the same.

A reader defers whatever needs that code, or a value that does not exist yet. The builder goes through the graph depth
first, as pickle does, so that children come before their holders except inside a cycle. A step that calls nothing and
looks into nothing is taken as soon as its values exist, and the others in that order.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from longsave.codec.reading.batches import Batch, Pending, resolved, steps_among
from longsave.data.columns import Block
from longsave.errors import ProviderFailed, SaveError
from longsave.limits import Limits, too_many_bytes
from longsave.types.base import Composite, Invalid, Stages
from longsave.types.kinds.hashing import HashingCost, are_steady, rehash
from longsave.types.paths import PathStep, mismatch, path_of, shown
from longsave.types.records.record import Record

_MAX_ROUNDS = 64
_WORTH_A_RUN = 4
_HASHED_DEPTH = 2  # A record in a tuple, say.


class _Creation:
    """Marks the point among a value's children at which it is made, if it has further stages."""

    __slots__ = ("pending",)

    def __init__(self, pending: Pending) -> None:
        self.pending = pending


Step = Pending | _Creation


def made_from_itself() -> Invalid:
    return Invalid(
        "a value that is made from its content, such as a converted one, is part of that content.",
        "Store a name or an id for the link back.",
    )


class Builder:
    def __init__(self, limits: Limits) -> None:
        self.batches: list[Batch] = []
        self._limits = limits
        self._pending: dict[int, Pending] = {}  # By the id of the value, or of its stand-in.
        self._children: dict[int, Sequence[Any]] = {}
        self._containers: set[int] = set()
        self._settled: set[int] = set()
        self._blockers: dict[int, Pending] = {}
        self._hashed: list[Any] = []
        self._hash_failure: SaveError | None = None
        self._root: Any = None

    @property
    def has_deferred(self) -> bool:
        return bool(self._pending)

    def note(self, codec: Composite, block: Block, stages: Stages, values: list[Any], columns: Sequence[Any]) -> None:
        """Values that a reader has made itself."""
        self.batches.append(batch := Batch(codec, block, stages, columns))
        batch.values = values

    def defer(self, codec: Composite, block: Block, stages: Stages, instances: list[Any] | None = None) -> Batch:
        """The caller sets the batch's `columns`. Its `values` may be put among other batches' cells at once."""
        self.batches.append(batch := Batch(codec, block, stages))
        batch.pending = [Pending(batch, number) for number in range(block.size)]
        batch.values = batch.pending
        if stages.creation is None:
            batch.values = codec.allocate(block.size) if instances is None else instances
            for pending, value in zip(batch.pending, batch.values, strict=True):
                pending.value, pending.exists = value, True
        self._pending.update(zip(map(id, batch.values), batch.pending, strict=True))
        return batch

    def run(self, root: Any) -> list[tuple[Record, Any]]:
        """Finish all that `root` reaches. Gives the records that have post-load hooks, or their stand-ins, in order."""
        hooked = {
            id(value): batch.codec
            for batch in self.batches
            if isinstance(batch.codec, Record) and (batch.codec.after_load or batch.codec.check)
            for value in batch.values
        }
        if not hooked and not self._pending:
            return []
        self._root = root
        self._map_children()
        order = self._depth_first()
        if self._pending:
            self._cost = HashingCost(len(self._pending))
            steps = (node if type(node) is _Creation else self._pending.get(id(node)) for node in order)
            self._take([step for step in steps if step is not None])
        return [(hooked[id(node)], node) for node in order if id(node) in hooked]

    def steps_to(self, target: Any) -> PathStep | None:
        return steps_among(self.batches, self._root, target)

    def close(self) -> None:
        """Leave no cycle. It would keep the game's objects until a collection, which many games turn off."""
        for batch in self.batches:
            for pending in batch.pending:
                pending.value = pending.waiters = None
            batch.values, batch.pending, batch.columns = [], [], ()

    def _map_children(self) -> None:
        for batch in self._leading_to_work():
            everything, creation = range(len(batch.columns)), batch.stages.creation
            rows: Iterable[Sequence[Any]]
            if batch.pending and creation is not None and (batch.stages.fills or batch.stages.finishes):
                marks = list(map(_Creation, batch.pending))
                self._children.update((id(mark), ()) for mark in marks)
                before, after = batch.held(creation), batch.held(n for n in everything if n not in creation)
                rows = ((*first, mark, *rest) for first, mark, rest in zip(before, marks, after, strict=True))
            else:
                rows = batch.held(everything)
            self._children.update(zip(map(id, batch.values), rows, strict=True))
            if self._pending and not batch.stages.is_record:
                self._containers.update(map(id, batch.values))

    def _leading_to_work(self) -> list[Batch]:
        """The batches that have hooks or are deferred, or may hold such values. In a large state most are neither."""
        found: list[Batch] = []
        holders: dict[type, list[Batch]] = defaultdict(list)
        for batch in self.batches:
            codec = batch.codec
            if batch.pending or (isinstance(codec, Record) and (codec.after_load or codec.check)):
                found.append(batch)
            else:
                for cls in {cls for column in batch.columns if column for cls in set(map(type, column))}:
                    holders[cls].append(batch)
        seen = set(found)
        for batch in found if holders else ():
            for cls in set(map(type, batch.values)):
                fresh = [holder for holder in holders.pop(cls, ()) if holder not in seen]
                found += fresh
                seen.update(fresh)
        return found

    def _depth_first(self) -> list[Any]:
        unvisited, order = self._children.copy(), []
        stack: list[tuple[Any, Any]] = [(None, iter([self._root]))]
        while stack:
            for child in stack[-1][1]:
                inner = unvisited.pop(id(child), None)
                if inner:
                    stack.append((child, iter(inner)))
                    break
                if inner is not None:
                    order.append(child)
            else:
                order.append(stack.pop()[0])
        return order[:-1]

    def _take(self, steps: list[Step]) -> None:
        rows = [step for step in steps if isinstance(step, Pending)]
        for pending in rows:
            self._await_cells(pending)
        self._advance(rows)
        stuck: deque[Step] = deque()
        unhashed: list[Step] = []
        for step in self._remaining(steps):
            # A state that is set out of turn could read one that is still waiting.
            if (stuck and isinstance(step, Pending) and step.batch.stages.finishes) or not self._attempt(step):
                (unhashed if isinstance(step, Pending) and step.batch.stages.hashes else stuck).append(step)
            else:
                while stuck and self._attempt(stuck[0]):
                    stuck.popleft()
        self._close_cycles([*unhashed, *stuck])
        try:
            rehash(self._hashed)
        except Invalid as invalid:
            raise mismatch(invalid, None, None) from invalid.__cause__

    def _remaining(self, steps: list[Step]) -> Iterator[Step]:
        """The steps in turn. A run of values of one batch that have only to be made is made here, in one call."""
        for batch, alike in groupby(steps, _batch_of_plain_creation):
            run: list[Any] = list(alike)
            if batch is not None and len(run) >= _WORTH_A_RUN and not any(each.exists for each in run):
                numbers, stages = [each.number for each in run], batch.stages
                cells = batch.cells_of(numbers)
                are_ready = not any(type(cell) is Pending and not cell.exists for cell in cells)
                if are_ready and not stages.hashes and self._are_whole(cells, run[0]):
                    with suppress(Invalid):  # One at a time finds the one that is at fault.
                        for pending, value in zip(run, batch.codec.build(*batch.rows(numbers)), strict=True):
                            pending.value, pending.exists, pending.is_done = value, True, True
                        self._advance([waiter for pending in run for waiter in self._release(pending)])
                        run = run[-1:]
            yield from run

    def _close_cycles(self, waiting: list[Step]) -> None:
        """Take what had to wait, in rounds, as one member's hash may need what is finished after it."""
        tries_left = _MAX_ROUNDS * len(waiting) + 100_000
        while waiting:
            self._hash_failure = None
            left = [step for step in waiting if not self._attempt(step)]
            tries_left -= len(waiting)
            is_stalled = len(left) == len(waiting)
            if tries_left < 0 or (is_stalled and not self._force(left)):
                first = left[0].pending if isinstance(left[0], _Creation) else left[0]
                raise self._hash_failure or self._error(made_from_itself(), first)
            waiting = [step for step in left if not (isinstance(step, Pending) and step.is_done)]

    def _force(self, steps: list[Step]) -> bool:
        """Make the frozensets, or else set one state although a container in it is still empty, as pickle would."""
        rows = [step for step in steps if isinstance(step, Pending)]
        frozen = [each for each in rows if each.batch.stages.hashes and not each.exists]
        made = [self._attempt(each, is_forced=True) for each in frozen]
        return any(made) or any(each.exists and self._attempt(each, is_forced=True) for each in rows)

    def _await_cells(self, pending: Pending) -> None:
        awaited = [cell for cell in self._children[id(pending.batch.values[pending.number])] if type(cell) is Pending]
        for number in pending.batch.stages.copied:
            copied = self._pending.get(id(pending.batch.columns[number][pending.number]))
            awaited += [] if copied is None or not copied.exists else [copied]
        pending.missing = len(awaited)
        for other in awaited:
            if other.waiters is None:
                other.waiters = []
            other.waiters.append(pending)

    def _advance(self, ready: list[Pending]) -> None:
        """Take the steps that need no turn, for these values and for all that were waiting for them."""
        while ready:
            fillable: dict[Batch, dict[int, Pending]] = {}
            for pending in ready:
                stages = pending.batch.stages
                if pending.exists:
                    if not pending.is_filled and (stages.is_record or not pending.missing):
                        fillable.setdefault(pending.batch, {})[pending.number] = pending
                elif not pending.missing and not (stages.build_calls_game or stages.inspected or stages.fills):
                    ready += [] if stages.finishes else self._create(pending)
            ready = [waiter for rows in fillable.values() for waiter in self._fill_unless_hashed([*rows.values()])]

    def _fill_unless_hashed(self, rows: list[Pending]) -> list[Pending]:
        batch = rows[0].batch
        block, cells = batch.rows([each.number for each in rows])
        if batch.stages.hashes and not are_steady(cells[0]):
            return [waiter for each in rows for waiter in self._fill_unless_hashed([each])] if rows[1:] else []
        if batch.stages.copied or not rows[1:]:
            return [waiter for each in rows for waiter in self._fill(each)]
        try:
            batch.codec.fill([each.value for each in rows], block, cells)
        except Invalid:  # Find the one that is at fault.
            return [waiter for each in rows for waiter in self._fill(each)]
        return [waiter for each in rows for waiter in self._filled(each)]

    def _attempt(self, step: Step, is_forced: bool = False) -> bool:
        """Take a value's next steps, if all that they look into is whole."""
        pending = step.pending if isinstance(step, _Creation) else step
        if pending.is_done:
            return True
        stages = pending.batch.stages
        try:
            if not pending.exists:
                if not self._is_ready(pending, stages.creation or (), stages.inspected):
                    return False
                if stages.hashes and not is_forced and self._may_hash_differently(pending):
                    return False
                self._advance([*self._create(pending), pending] if stages.fills else self._create(pending))
            if pending.is_done or isinstance(step, _Creation):
                return True
            rest = [number for number in range(len(pending.batch.columns)) if number not in (stages.creation or ())]
            looked_into = () if is_forced else rest if stages.finishes else stages.inspected
            if pending.missing or not self._is_ready(pending, (), looked_into):
                return False
            if not pending.is_filled:
                self._advance(self._fill(pending))
        except _HashingFailed:
            return False
        if not pending.is_done:
            block, cells = pending.batch.row(pending.number)
            self._guarded(pending, pending.batch.codec.finish, [pending.value], block, cells)
            self._advance(self._done(pending))
        return True

    def _create(self, pending: Pending) -> list[Pending]:
        block, cells = pending.batch.row(pending.number)
        (pending.value,) = self._guarded(pending, pending.batch.codec.build, block, cells)
        pending.exists = True
        pending.is_done = pending.is_filled and not pending.batch.stages.finishes
        return self._release(pending)

    def _fill(self, pending: Pending) -> list[Pending]:
        block, cells = pending.batch.row(pending.number)
        self._guarded(pending, pending.batch.codec.fill, [pending.value], block, cells)
        if pending.batch.stages.hashes and not are_steady(cells[0]):
            self._hashed.append(pending.value)
        return self._filled(pending)

    def _filled(self, pending: Pending) -> list[Pending]:
        pending.is_filled = not pending.missing
        return self._done(pending) if pending.is_filled and not pending.batch.stages.finishes else []

    def _done(self, pending: Pending) -> list[Pending]:
        pending.is_done = True
        return self._release(pending)

    def _release(self, pending: Pending) -> list[Pending]:
        waiters, pending.waiters = pending.waiters or [], None
        for waiter in waiters:
            waiter.missing -= 1
        return waiters

    def _is_ready(self, pending: Pending, needed: Sequence[int], looked_into: Sequence[int]) -> bool:
        """Whether the `needed` cells exist, and the others are whole, down to the records inside them."""
        blocker = self._blockers.get(id(pending))
        if looked_into and blocker is not None and not self._is_whole(blocker):
            return False
        batch = pending.batch
        for cell in batch.cells(pending.number, needed):
            if type(cell) is Pending and not cell.exists:
                return False
        return self._are_whole(batch.cells(pending.number, looked_into), pending)

    def _are_whole(self, waiting: list[Any], pending: Pending) -> bool:
        children, settled = self._children, self._settled
        seen: set[int] = set()
        for key in map(id, waiting):
            if key in children and key not in settled and key not in seen:
                other = self._pending.get(key)
                if other is pending and pending.exists:
                    continue
                if other is not None and not self._is_whole(other):
                    self._blockers[id(pending)] = other
                    return False
                seen.add(key)
                if key in self._containers and not (other and other.batch.stages.build_calls_game):
                    waiting += children[key]
        settled |= seen
        return True

    def _may_hash_differently(self, pending: Pending) -> bool:
        """Whether a member of a frozenset, which cannot be hashed again, has a set or dict that is still empty."""
        level = pending.batch.cells(pending.number, (0,))
        if are_steady(resolved(level)):
            return False
        for _ in range(_HASHED_DEPTH):
            level = list({id(cell): cell for node in level for cell in self._children.get(id(node), ())}.values())
            others = (self._pending.get(id(node)) for node in level)
            if any(other is not None and other.exists and not self._is_whole(other) for other in others):
                return True
        return False

    def _is_whole(self, pending: Pending) -> bool:
        return pending.exists if pending.batch.stages.is_record else pending.is_done

    def _guarded(self, pending: Pending, call: Any, *arguments: Any) -> Any:
        hashes = pending.batch.stages.hashes
        try:
            if hashes:
                self._cost.spend(arguments[-1][0])
            return call(*arguments)
        except Invalid as invalid:
            if not hashes or are_steady(arguments[-1][0]):
                raise self._error(invalid, pending) from invalid.__cause__
            if pending.exists:
                pending.value.clear()
            self._hash_failure = self._hash_failure or self._error(invalid, pending)
            raise _HashingFailed from None
        except ProviderFailed as error:
            at = self.steps_to(pending.batch.values[pending.number])
            raise error.within(f"at {shown(path_of(at))}") from error.__cause__

    def _error(self, invalid: Invalid, pending: Pending) -> SaveError:
        at = self.steps_to(pending.batch.values[pending.number])
        if invalid.claimed_bytes > self._limits.max_bytes:
            return too_many_bytes(self._limits.max_bytes).within(f"at {shown(path_of(at))}")
        cells = [resolved(column) for column in pending.batch.row(pending.number)[1]]
        return mismatch(invalid, at, cells[0][0] if len(cells) == 1 and len(cells[0]) == 1 else cells)


def _batch_of_plain_creation(step: Step) -> Batch | None:
    """None also if a record waits for the value, as the next one's code could see that record without it."""
    if isinstance(step, _Creation) or step.exists or step.batch.stages.fills or step.batch.stages.finishes:
        return None
    return None if any(waiter.batch.stages.is_record for waiter in step.waiters or ()) else step.batch


class _HashingFailed(Exception):
    """It may go better once more of the cycle is whole."""
