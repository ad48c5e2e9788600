"""Whether two values agree in types, content, order and sharing. It uses nothing of longsave's."""

import collections
import copyreg
import datetime
import decimal
import enum
import fractions
import pathlib
import random
import re
import struct
import sys
import types
import uuid
import weakref

_BY_EQUALITY = (type(None), int, str, bytes, fractions.Fraction, uuid.UUID, pathlib.PurePath, re.Pattern, enum.Enum)
_BY_REPR = (float, complex, decimal.Decimal, datetime.date, datetime.time, datetime.timedelta)
_CODE = (type, types.FunctionType, types.BuiltinFunctionType, types.MethodDescriptorType)
_WITHOUT_IDENTITY = (tuple, frozenset)
_slots_by_class = weakref.WeakKeyDictionary()


class _Equal:
    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return bool(self.value == other.value)

    def __repr__(self):
        return repr(self.value)


def assert_same(before, after):
    """Members of sets are paired by their first few levels, so those must tell them apart."""
    forward, backward, kept_alive = {}, {}, []
    waiting = collections.deque([(before, after, None)])
    while waiting:
        one, other, trail = waiting.popleft()
        problem = None
        if type(one) is not type(other):
            problem = "has another type"
        elif (atom := _atom(one)) is not None:
            problem = None if atom == _atom(other) else "differs"
        elif (id(one), id(other)) not in forward.get(id(one), ()):
            has_identity = not isinstance(one, _WITHOUT_IDENTITY)
            if has_identity and (id(one) in forward or id(other) in backward):
                problem = "is shared differently"
            elif has_identity and one is other:
                problem = "is no copy"
            else:
                forward.setdefault(id(one), set()).add((id(one), id(other)))
                backward[id(other)] = True
                ours, theirs = _parts(one), _parts(other)
                kept_alive.append((one, other, ours, theirs))
                if [label for label, _ in ours] != [label for label, _ in theirs]:
                    problem = "has other parts"
                elif isinstance(other, set | frozenset | dict) and not all(key in other for key in list(other)):
                    problem = "cannot find its own members"
                waiting += ((a, b, (trail, label)) for (label, a), (_, b) in zip(ours, theirs, strict=False))
        if problem:
            raise AssertionError(f"the value at {_path(trail)} {problem}: {one!r:.300} became {other!r:.300}")


def _path(trail):
    labels = []
    while trail is not None:
        trail, label = trail
        labels.append(label)
    return labels[::-1]


def _atom(value):
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic):
        return value.dtype, value.tobytes()
    if isinstance(value, (*_BY_EQUALITY, *_CODE, _Equal)):
        return (value,)
    return (repr(value),) if isinstance(value, _BY_REPR) else None


def _parts(value):
    numpy = sys.modules.get("numpy")
    if isinstance(value, dict):
        entries = [((n, side), part) for n, pair in enumerate(value.items()) for side, part in enumerate(pair)]
        return [*entries, ("factory", getattr(value, "default_factory", None))]
    if isinstance(value, set | frozenset):
        return list(enumerate(sorted(value, key=lambda member: _outline(member, 3)) if len(value) > 1 else value))
    if isinstance(value, list | tuple | collections.deque):
        return [*enumerate(value), ("maxlen", getattr(value, "maxlen", None))]
    if isinstance(value, bytearray):
        return [("bytes", bytes(value))]
    if isinstance(value, random.Random):
        return [("state", repr(value.getstate()))]
    if numpy and isinstance(value, numpy.ndarray):
        flags = value.flags
        layout = (value.dtype, value.shape, flags.c_contiguous, flags.f_contiguous, flags.writeable)
        return [(layout, (value.view(f"V{value.itemsize}") if value.dtype.names else value).tobytes())]
    if numpy and isinstance(value, numpy.random.Generator):
        return [("state", repr(value.bit_generator.state))]
    if type(value).__module__.startswith("pygame") and not hasattr(value, "__dict__"):
        return list(enumerate(value))
    return [*sorted(_attributes(value).items()), *(_state_in_c(value) if _has_state_in_c(type(value)) else ())]


def _slots(cls):
    if cls not in _slots_by_class:
        members = (member for base in cls.__mro__ for member in vars(base).items())
        _slots_by_class[cls] = [name for name, each in members if type(each) is types.MemberDescriptorType]
    return _slots_by_class[cls]


def _has_state_in_c(cls):
    """Whether an instance is larger than its attributes explain."""
    pointers = len(_slots(cls)) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    return cls.__itemsize__ or cls.__basicsize__ > object.__basicsize__ + pointers * struct.calcsize("P")


def _state_in_c(value):
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except TypeError:
        assert type(value).__eq__ is not object.__eq__, f"a {type(value)} cannot be compared, as its state is in C"
        return [("==", _Equal(value))]
    return [(n, list(part) if n in (3, 4) and part else part) for n, part in enumerate(reduced)]


def _attributes(value):
    found = dict(getattr(value, "__dict__", {}))
    for name in _slots(type(value)):
        if name != "__weakref__" and hasattr(value, name):
            found[name] = getattr(value, name)
    return found


def _outline(value, depth):
    if (atom := _atom(value)) is not None:
        return f"{type(value).__name__} {atom}"
    if not depth:
        inner = []
    elif isinstance(value, set | frozenset):
        inner = sorted(_outline(member, depth - 1) for member in value)
    else:
        inner = [_outline(part, depth - 1) for _, part in _parts(value)]
    return f"{type(value).__name__}({', '.join(inner)})"
