"""What a game writes in its annotations to steer saving."""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias, TypeVar

T = TypeVar("T")


class TransientMark:
    """The metadata behind `Transient`."""


Transient: TypeAlias = Annotated[T, TransientMark]
"""`Transient[T]` marks a field that is not saved. It loads as its default, or else unset."""


class AllowNaN:
    """`Annotated[float, AllowNaN]` lets a field hold NaN, which is otherwise refused as a likely bug."""


class Unknown:
    """An object whose class the game no longer has, or a lost enum member, function or content id,
    in a field declared as, say, `Item | Unknown`.

    `name` is the class's stored name. `data` is its plain data, in which links to objects that did load
    are those objects. It is saved again as it was, and is whole once the class is back.
    """

    __slots__ = ("data", "name")

    def __init__(self, name: str, data: dict[str, Any]) -> None:
        self.name = name
        self.data = data

    def __repr__(self) -> str:
        return f"Unknown({self.name!r})"
