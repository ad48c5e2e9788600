"""Vectors, rectangles, colours and shapes, as their numbers."""

from __future__ import annotations

from abc import ABC
from typing import Any

from longsave.types.adapters.catalog import Known, converted
from longsave.types.base import Invalid, brief
from longsave.types.context import current
from longsave.types.records.native import NativeBase

_USUAL_EPSILON = 1e-6


class WithEpsilon(ABC):  # noqa: B024
    """A vector's numbers, and then its epsilon.

    A vector is stored as `numbers | ABC`. A base class adds no form of its own to a union, so a union that has a
    vector in it tags its other members just as format 1 did.
    """

    def __init__(self, numbers: tuple[float, ...]) -> None:
        self.numbers = numbers


def _vector_to_data(vector: Any) -> Any:
    if vector.epsilon == _USUAL_EPSILON or current().for_digest:
        return tuple(vector)
    return WithEpsilon((*vector, vector.epsilon))


def _vector_from_data(cls: Any, stored: Any) -> Any:
    if type(stored) is tuple:
        return cls(*stored)
    vector = cls()
    if type(stored) is not WithEpsilon or len(stored.numbers) != len(vector) + 1:
        raise Invalid(f"{brief(getattr(stored, 'numbers', stored))} is not a {cls.__name__} with its epsilon.")
    vector[:], vector.epsilon = stored.numbers[:-1], stored.numbers[-1]
    return vector


def _from_numbers(cls: Any, numbers: Any) -> Any:
    return cls(*numbers)


KNOWN: dict[str, Known] = {
    "pygame.Vector2": converted(tuple[float, float] | ABC, _vector_to_data, _vector_from_data, format=1),
    "pygame.Vector3": converted(tuple[float, float, float] | ABC, _vector_to_data, _vector_from_data, format=1),
    "pygame.WithEpsilon": converted(
        tuple[float, ...], lambda held: held.numbers, lambda cls, numbers: cls(numbers), find=lambda _: WithEpsilon
    ),
    "pygame.Rect": converted(tuple[int, int, int, int], tuple, _from_numbers, format=1),
    "pygame.FRect": converted(tuple[float, float, float, float], tuple, _from_numbers, format=1),
    "pygame.Color": converted(tuple[int, int, int, int], tuple, _from_numbers, format=1),
    "pygame.geometry.Circle": converted(
        tuple[float, float, float], lambda circle: (circle.x, circle.y, circle.r), _from_numbers
    ),
    "pygame.geometry.Line": converted(
        tuple[float, float, float, float], lambda line: (*line.a, *line.b), _from_numbers
    ),
}


def native_base(base: Any) -> NativeBase:
    def set_from(value: Any, other: Any) -> None:
        base.__init__(value, other)
        if "epsilon" in vars(base):
            base.epsilon.__set__(value, base.epsilon.__get__(other))

    def copy(value: Any) -> Any:
        set_from(plain := base.__new__(base), value)
        return plain

    def create(cls: type, plain: Any) -> Any:
        set_from(value := base.__new__(cls), plain)
        return value

    return NativeBase(base, copy, create=create)
