"""Contracts as data: recording them, telling whether one follows from others, and finding values that break one."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from fractions import Fraction
from typing import Any

from longsave.data.plain import ITEMS, PAIRS, is_mark
from longsave.shapes.shape import Rule
from longsave.types.base import Codec, Leaf
from longsave.types.contracts import Contract

_BOUNDS = {"gt": operator.gt, "ge": operator.ge, "lt": operator.lt, "le": operator.le}
_ATTRIBUTES = {
    **{name.title(): (name, name) for name in _BOUNDS},
    "MultipleOf": ("multiple_of", "multiple_of"),
    "MinLen": ("min_len", "min_length"),
    "MaxLen": ("max_len", "max_length"),
}


def rules_of(contracts: Sequence[Contract], kind: Codec | None, fingerprint: Callable[[Any], str]) -> tuple[Rule, ...]:
    return tuple(sorted({_rule(contract, kind, fingerprint) for contract in contracts}, key=repr))


def _rule(contract: Contract, kind: Codec | None, fingerprint: Callable[[Any], str]) -> Rule:
    source: Any = contract.source
    if isinstance(source, frozenset):
        values = kind.dump(list(source)) if isinstance(kind, Leaf) else source
        return "one_of", tuple(sorted(map(_storable, values), key=repr))
    if isinstance(source, tuple):
        is_choice = all(isinstance(choice, tuple) for choice in source)
        choices = (rules_of(each, kind, fingerprint) if is_choice else (("fits", _held_by(each)),) for each in source)
        return "any_of", tuple(sorted(choices, key=repr))
    for cls in type(source).__mro__:
        if cls.__name__ in _ATTRIBUTES and cls.__module__ == "annotated_types":
            name, attribute = _ATTRIBUTES[cls.__name__]
            return name, _storable(getattr(source, attribute))
    if type(source).__name__ == "Predicate":
        name = getattr(source.func, "__name__", type(source.func).__name__)
        return "predicate", (name, fingerprint(source.func))
    return "other", contract.text


def _held_by(declared: Any) -> str:
    return " | ".join(str(entry.codec) for entry in declared.members.values())


def _storable(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value.total_seconds()
    is_plain = type(value) in (type(None), bool, int, str) or (type(value) is float and math.isfinite(value))
    return value if is_plain else value.isoformat() if hasattr(value, "isoformat") else str(value)


def spell_rule(rule: Rule) -> str:
    name, value = rule
    if name == "one_of":
        return f"Literal[{', '.join(map(repr, value))}]"
    if name == "any_of":
        return " or ".join(map(spell_rules, value))
    if name in ("other", "fits"):
        return str(value)
    return f"{name.title().replace('_', '')}({value[0] if name == 'predicate' else value})"


def spell_rules(rules: Sequence[Rule]) -> str:
    return " and ".join(map(spell_rule, rules)) or "none"


def narrows_content(rules: Sequence[Rule]) -> bool:
    """Whether a container must fit one of several types, as in `list[int] | list[str]`."""
    choices = [choice for name, value in rules if name == "any_of" for choice in value]
    return any(name == "fits" for name, _ in rules) or any(map(narrows_content, choices))


def keeps(rule: Rule, data: Any) -> bool | None:
    """Whether plain data keeps a rule. None if only the game's code could tell."""
    name, value = rule
    if name == "one_of":
        return data in value
    if name == "any_of":
        verdicts = [[keeps(inner, data) for inner in choice] for choice in value]
        return True if any(map(all, verdicts)) else False if all(False in each for each in verdicts) else None
    with suppress(TypeError, ValueError, ArithmeticError):
        if name in _BOUNDS:
            return bool(_BOUNDS[name](_ordered(data), _ordered(value)))
        if name == "multiple_of":
            return bool(_ordered(data) % _ordered(value) == 0)
        if name in ("min_len", "max_len"):
            return bool(_length(data) >= value if name == "min_len" else _length(data) <= value)
    return None


def _length(data: Any) -> int:
    if type(data) is not dict:
        return len(data)
    return len(data.get(PAIRS) or data.get(ITEMS) or ()) + sum(not is_mark(key) for key in data)


def _ordered(value: Any) -> Any:
    """Decimals are stored as text, and so are dates, whose text sorts as they do."""
    with suppress(ValueError):
        return value if type(value) is not str else Fraction(value) if "/" in value else float(value)
    return value


def follows(rule: Rule, given: Sequence[Rule], whole: bool) -> bool:
    """Whether all that keeps the `given` rules keeps `rule`. `whole` says that the values are ints."""
    name, value = rule
    for other, bound in given:
        if (other, bound) == rule or (name == other == "predicate" and value[0] == bound[0]):
            return True
        if other == "one_of" and all(keeps(rule, each) for each in bound):
            return True
        if other == "any_of" and all(follows(rule, choice, whole) for choice in bound):
            return True
        if _is_narrower((other, bound), rule, whole):
            return True
    if name == "any_of":
        return any(all(follows(inner, given, whole) for inner in choice) for choice in value)
    if name == "one_of" and whole:
        low, high = (max([-math.inf, *_edges(given, "g")]), min([math.inf, *_edges(given, "l")]))
        return high - low < len(value) and all(number in value for number in range(int(low), int(high) + 1))
    return rule == ("min_len", 0) or (whole and rule == ("multiple_of", 1))


def _edges(rules: Sequence[Rule], side: str) -> Iterator[int]:
    """The first or last int that each bound allows."""
    for name, value in rules:
        if name in _BOUNDS and name[0] == side and type(value) in (int, float):
            edges = {"ge": math.ceil(value), "gt": math.floor(value) + 1, "le": math.floor(value)}
            yield edges.get(name, math.ceil(value) - 1)


def _is_narrower(old: Rule, new: Rule, whole: bool) -> bool:
    if old[0] in _BOUNDS and new[0] in _BOUNDS and old[0][0] == new[0][0]:
        edge = next(_edges([old], old[0][0]), None) if whole else None
        if edge is not None:
            return bool(keeps(new, edge))
        return bool(keeps(new, old[1]) or (old[0][1] == "t" and _ordered(old[1]) == _ordered(new[1])))
    if old[0] == new[0] == "multiple_of":
        return bool(keeps(new, old[1]))
    if old[0] == new[0] and old[0] in ("min_len", "max_len"):
        return bool(old[1] >= new[1] if old[0] == "min_len" else old[1] <= new[1])
    return False


def near_edges(rules: Sequence[Rule], lengths: bool = False) -> list[Any]:
    """The numbers, or else the lengths, at which these rules begin or cease to hold."""
    found: list[Any] = []
    for name, value in rules:
        if name == "any_of":
            found += [number for choice in value for number in near_edges(choice, lengths)]
        elif name.endswith("_len") == lengths:
            numbers = value if name == "one_of" else [_ordered(value)] if name != "predicate" else []
            for number in numbers:
                if type(number) in (int, float) and math.isfinite(number):
                    found += [number, number - 1, number + 1, number - 0.5, number + 0.5]
    return [number for number in found if type(number) is int and number >= 0] if lengths else found
