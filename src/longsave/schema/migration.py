"""Steps from one version to a later one, and the chain that they make."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from longsave.errors import MigrationFailed, RegistrationsInvalid, VersionTooNew
from longsave.limits import MAX_VERSION
from longsave.schema.running import Action, check_actions, run_actions
from longsave.schema.visits import one_step

T = TypeVar("T")


def check_version(version: object, what: str) -> None:
    if type(version) is not int or not 1 <= version <= MAX_VERSION:
        raise RegistrationsInvalid(f"{what} must be a whole number from 1 up, not {version!r}.")


def listed(given: Iterable[T], option: str) -> tuple[T, ...]:
    if isinstance(given, type | str) or not isinstance(given, Iterable):
        raise RegistrationsInvalid(f"{option} takes a list. Write {option}=[...], even for one.")
    return tuple(given)


class Step:
    """What `Migration` and `SaveMigration` have in common."""

    def __init__(self, from_version: int, actions: tuple[Action, ...], to: int | None) -> None:
        name = type(self).__name__
        check_version(from_version, f"the version that a {name} starts from")
        check_actions(actions, name)
        self._from, self._to, self._actions = from_version, from_version + 1 if to is None else to, actions
        check_version(self._to, f"the version that a {name} leads to")
        if self._to <= from_version:
            raise RegistrationsInvalid(f"{self!r} does not lead forward. `to` must be the later version.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._from}, to={self._to})"

    @property
    def from_version(self) -> int:
        """The version of the data that this step takes."""
        return self._from

    @property
    def to(self) -> int:
        """The version of the data that it gives."""
        return self._to

    @property
    def actions(self) -> tuple[Action, ...]:
        """What it does, in order."""
        return self._actions


class Migration(Step):
    """Brings plain data from one version to a later one, by default the next, by running `actions` in order.

    An action is any function of the data: it edits in place and returns None, or returns the new root.
    """

    def __init__(self, from_version: int, *actions: Action, to: int | None = None) -> None:
        super().__init__(from_version, actions, to)


S = TypeVar("S", bound=Step)


def run_step(step: Step, data: Any) -> Any:
    try:
        with one_step():
            return run_actions(step.actions, data)
    except MigrationFailed as error:
        failure = MigrationFailed(f"the step from version {step.from_version} to {step.to} failed: {error}")
        raise failure from error.__cause__


class Chain(Generic[S]):
    """Steps that end at `version`. There may be gaps: a game can stop supporting its oldest saves.

    If it `has_hooks`, those stand in for the steps that are missing after the last one.
    """

    def __init__(
        self, version: int, steps: Iterable[S], kind: type[S], has_hooks: Callable[[], bool] = lambda: False
    ) -> None:
        check_version(version, "a version")
        self.version, self._kind, self._has_hooks = version, kind.__name__, has_hooks
        self.steps: dict[int, S] = {}
        for step in listed(steps, "migrations"):
            if not isinstance(step, kind):
                raise RegistrationsInvalid(f"migrations lists {self._kind} objects here, not {step!r}.")
            if step.from_version in self.steps:
                raise RegistrationsInvalid(f"two steps start from version {step.from_version}. Make them one.")
            if step.to > version:
                raise RegistrationsInvalid(f"{step!r} leads past version {version}. Raise the version.")
            self.steps[step.from_version] = step

    def check_not_newer(self, stored: int) -> None:
        if stored > self.version:
            raise VersionTooNew(
                f"it was saved at version {stored}, and this game reads up to version {self.version}. "
                "Update the game to load it."
            )

    def route(self, stored: int, target: int | None = None) -> list[S]:
        self.check_not_newer(stored)
        target, ends_in_a_load = self.version if target is None else target, target is None
        steps, reached = [], stored
        while reached < target:
            step = self.steps.get(reached)
            if ends_in_a_load and all(each.to <= reached for each in self.steps.values()) and self._has_hooks():
                break
            if step is None or step.to > target:
                raise MigrationFailed(
                    f"it was saved at version {stored}, and no step leads from version {reached} towards "
                    f"version {target}. Add {self._kind}({reached}, ...), with no actions if nothing changed."
                )
            steps.append(step)
            reached = step.to
        return steps
