"""The values that are one scalar in plain data."""

from __future__ import annotations

import math
import sys
from binascii import a2b_base64
from collections.abc import Callable
from typing import Any

from longsave.data.flat import spell_float
from longsave.data.plain import MAX_DIGITS, Exact, too_many_digits
from longsave.errors import Code, TooLarge
from longsave.types.base import Invalid, Leaf, brief

_MAX_DECIMAL_DIGITS = 100_000
_SPELLED_FLOATS = frozenset({"Infinity", "-Infinity", "NaN"})


def nan_refused() -> Invalid:
    return Invalid(
        "NaN is refused, as it is usually a bug that a save would make permanent.",
        "To allow it, declare the field Annotated[float, AllowNaN], or pass allow_nan=True to the Schema.",
        Code.NAN,
    )


class Native(Leaf):
    """None, bool, int and str, which are their own plain data."""

    def __init__(self, cls: type) -> None:
        self.name = "None" if cls is type(None) else cls.__name__
        self.cls = self.stores = self.native = cls
        self.writes = frozenset({cls})
        self.keyable = cls in (int, str)

    def dump(self, values: list[Any]) -> list[Any]:
        return values

    def load(self, data: list[Any]) -> list[Any]:
        return data


class IntKey(Native):
    """An int as the key of an object, where plain data has only text."""

    def __init__(self) -> None:
        super().__init__(int)
        self.writes = frozenset({int, str})

    def load(self, data: list[Any]) -> list[Any]:
        try:
            return list(map(int, data))
        except ValueError:
            raise Invalid(f"expected an int as the key, got {brief(data[0])}.", code=Code.WRONG_TYPE) from None


class Float(Leaf):
    """Finite floats are their own plain data. The others are spelled out, by `spelled`."""

    name = "float"
    cls = stores = native = float
    writes = frozenset({float, Exact})
    also_reads = frozenset({str})

    def __init__(self, allow_nan: bool) -> None:
        self._allow_nan = allow_nan

    def dump(self, values: list[Any]) -> list[Any]:
        if not self._allow_nan and not math.isfinite(sum(values)) and any(map(math.isnan, values)):
            raise nan_refused()
        return values

    def spelled(self, values: list[float]) -> list[str]:
        return list(map(spell_float, self.dump(values)))

    def load(self, data: list[Any]) -> list[Any]:
        if data and type(data[0]) is not float:  # Readers pass values of one type.
            if type(data[0]) is str and not _SPELLED_FLOATS.issuperset(data):
                raise Invalid(f"expected float, got the text {brief(data[0])}.", code=Code.WRONG_TYPE)
            data = list(map(float, data))  # Each NaN is an object of its own, as a set tells them apart only so.
        return self.dump(data)


class Text(Leaf):
    """A value that is written as text by one function, and read by another."""

    stores: type = str
    writes: frozenset[type] = frozenset({str})

    def __init__(
        self,
        name: str,
        cls: type,
        write: Callable[[Any], str],
        read: Callable[[Any], Any],
        *,
        keyable: bool = False,
        is_nan: Callable[[Any], bool] | None = None,
    ) -> None:
        self.name, self.cls, self.keyable = name, cls, keyable
        self._write, self._read, self._is_nan = write, read, is_nan

    def dump(self, values: list[Any]) -> list[Any]:
        return list(map(self._write, self._checked(values)))

    def load(self, data: list[Any]) -> list[Any]:
        try:
            return self._checked(list(map(self._read, data)))
        except (ValueError, ArithmeticError) as error:
            raise Invalid(f"{brief(data[0])} cannot be read as {self}.", code=Code.WRONG_TYPE) from error

    def _checked(self, values: list[Any]) -> list[Any]:
        if self._is_nan is not None and any(map(self._is_nan, values)):
            raise nan_refused()
        return values


class Bytes(Leaf):
    """Base64 in plain data. Columns keep the bytes themselves."""

    name = "bytes"
    cls = stores = bytes
    writes = frozenset({str, bytes})

    def dump(self, values: list[Any]) -> list[Any]:
        return values

    def load(self, data: list[Any]) -> list[Any]:
        try:
            return [item if type(item) is bytes else a2b_base64(item, strict_mode=True) for item in data]
        except ValueError as error:
            raise Invalid(f"{brief(data[0])} is not base64 ({error}).") from None


NATIVES = {cls: Native(cls) for cls in (type(None), bool, int, str)}
INT_KEY = IntKey()


def complex_codec(allow_nan: bool) -> Leaf:
    return Text("complex", complex, repr, complex, is_nan=None if allow_nan else lambda value: value != value)


def decimal_codec(allow_nan: bool) -> Leaf:
    from decimal import Context, Decimal

    context = Context(capitals=1)  # The game's own context must not change the text, or hide an error.

    def bounded(text: str) -> str:
        if len(text) > _MAX_DECIMAL_DIGITS:
            raise too_many_digits(_MAX_DECIMAL_DIGITS)
        return text

    def read(item: str | float) -> Decimal:
        return Decimal(bounded(item if isinstance(item, str) else repr(item)), context)

    codec = Text(
        "decimal.Decimal",
        Decimal,
        lambda value: bounded(context.to_sci_string(value)),
        read,
        is_nan=None if allow_nan else Decimal.is_nan,
    )
    codec.also_reads = frozenset({int, float, Exact})
    return codec


def fraction_codec() -> Leaf:
    from fractions import Fraction

    def write(value: Fraction) -> str:
        if max(abs(value.numerator), value.denominator).bit_length() > MAX_DIGITS * 3:
            raise TooLarge("a Fraction has too many digits to store. Use limit_denominator().")
        return str(value)

    def read(text: str) -> Fraction:
        # Not Fraction(text), which would compute a power of ten for "1e999999999".
        numerator, _, denominator = text.partition("/")
        if max(len(numerator), len(denominator)) > MAX_DIGITS:
            raise too_many_digits()
        return Fraction(int(numerator), int(denominator or "1"))

    return Text("fractions.Fraction", Fraction, write, read)


def uuid_codec() -> Leaf:
    from uuid import UUID

    return Text("uuid.UUID", UUID, str, UUID, keyable=True)


def path_codec(cls: type) -> Leaf:
    """A concrete path is named `Path` on every system, so that a save can move between them."""
    name = "Path" if issubclass(cls, sys.modules["pathlib"].Path) else cls.__name__
    return Text(f"pathlib.{name}", cls, lambda value: value.as_posix(), cls)
