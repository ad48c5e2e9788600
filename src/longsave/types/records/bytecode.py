"""The attributes that a method sets on self. They are read from bytecode, as a packaged game has no source."""

from __future__ import annotations

import sys
from typing import Any

from msgspec import Struct

from longsave.types.records.access import class_attribute

_ENDS = ("RETURN_VALUE", "RETURN_CONST")
_RAISES = ("RAISE_VARARGS", "RERAISE")


class Assignments(Struct):
    """`always` are those of `names` that are set on every way through. `is_known` is False for machine code."""

    names: dict[str, None] = {}
    always: set[str] = set()
    is_known: bool = True


def is_compiled(function: Any) -> bool:
    """Whether Nuitka or Cython has made machine code of it."""
    return type(function).__name__ in ("compiled_function", "cython_function_or_method")


def assignments_in(method: Any, cls: type, followed: frozenset[Any] = frozenset()) -> Assignments:
    """It follows calls such as `self.reset()`, and sees `object.__setattr__(self, "name", ...)`."""
    import dis
    import inspect

    method = inspect.unwrap(method) if callable(method) else None
    if type(method).__name__ != "function":
        return Assignments(is_known=not is_compiled(method))
    code: Any = getattr(method, "__code__", None)
    if not code.co_argcount or code in followed or getattr(method, "__module__", "") == "pygame.sprite":
        return Assignments()
    found, steps = Assignments(), list(dis.get_instructions(code))
    certain: dict[int, set[str]] = {}
    is_self_on_top, callee = False, None
    for number, step in enumerate(steps):
        operation, argument = step.opname, step.argval
        if operation == "EXTENDED_ARG":
            continue
        # From 3.12, the lowest bit of LOAD_ATTR's argument says that a call follows.
        is_call = operation == "LOAD_METHOD" or (
            operation == "LOAD_ATTR" and sys.version_info >= (3, 12) and bool((step.arg or 0) & 1)
        )
        sets_by_name = operation == "LOAD_CONST" and type(argument) is str and callee in ("__setattr__", "setattr")
        if is_self_on_top and (operation == "STORE_ATTR" or sets_by_name):
            found.names[argument], certain[number] = None, {argument}
        elif is_self_on_top and is_call:
            inner = assignments_in(class_attribute(cls, argument), cls, followed | {code})
            found.names |= inner.names
            found.is_known &= inner.is_known
            certain[number] = inner.always
        loads = "LOAD_FAST" in operation or operation == "LOAD_DEREF"
        is_self_on_top = loads and (argument[-1] if isinstance(argument, tuple) else argument) == code.co_varnames[0]
        callee = callee if is_self_on_top or operation == "PUSH_NULL" else argument
    found.always = {name for name in found.names if not _can_return_without(name, steps, certain)}
    return found


def _can_return_without(name: str, steps: list[Any], certain: dict[int, set[str]]) -> bool:
    import dis

    if any(step.opname == "PUSH_EXC_INFO" for step in steps):  # An exception may skip anything.
        return True
    numbers = {step.offset: number for number, step in enumerate(steps)}
    waiting, seen = [0], set()
    while waiting:
        number = waiting.pop()
        if number in seen or number >= len(steps) or name in certain.get(number, ()):
            continue
        seen.add(number)
        step = steps[number]
        if step.opname in _ENDS:
            return True
        if step.opcode in dis.hasjrel:
            waiting.append(numbers[step.argval])
        if step.opname not in _RAISES and not (step.opname.startswith("JUMP_") and "_IF_" not in step.opname):
            waiting.append(number + 1)
    return False
