"""Classes with every mix of pickle's hooks, and graphs of their instances."""

import copyreg
import sys
import types

from hypothesis import strategies as st

made_up = sys.modules["made_up"] = types.ModuleType("made_up")


def public(state):
    return {name: held for name, held in state.items() if name != "secret"}


def set_state(self, state):
    vars(self).update(state, restored=len(state))


def rebuild(cls, number):
    made = cls.__new__(cls)
    made.made_from = number
    return made


def new_with(cls, number=0, *, extra=0):
    made = object.__new__(cls)
    made.made_from = number + extra
    return made


def init_with(self, number=0):
    self.made_from = number


rebuild.__module__, made_up.rebuild = "made_up", rebuild

STATES = [
    {},
    {"__getstate__": lambda self: public(vars(self))},
    {"__setstate__": set_state},
    {"__getstate__": lambda self: public(vars(self)), "__setstate__": set_state},
    {
        "__getstate__": lambda self: (1, list(public(vars(self)).items())),
        "__setstate__": lambda self, state: set_state(self, dict(state[1])),
    },
]
MAKERS = [
    {},
    {"__new__": new_with},
    {"__new__": new_with, "__getnewargs__": lambda self: (7,)},
    {"__new__": new_with, "__getnewargs_ex__": lambda self: ((7,), {"extra": 2})},
    {"__init__": init_with, "__reduce__": lambda self: (type(self), (3,), self.__getstate__())},
    {"__reduce_ex__": lambda self, protocol: (rebuild, (type(self), 4), self.__getstate__())},
    {"__reduce__": lambda self: (copyreg.__newobj__, (type(self),), self.__getstate__())},
    {"registered": True},
]
CLASSES = []
for number, (state, maker) in enumerate((state, maker) for state in STATES for maker in MAKERS):
    for base in (object, list, dict) if not maker else (object,):
        cls = type(f"{base.__name__.title()}{number}", (base,), {**state, **maker, "__module__": "made_up"})
        setattr(made_up, cls.__name__, cls)
        CLASSES.append(cls)
        if "registered" in maker:
            copyreg.pickle(cls, lambda value: (rebuild, (type(value), 5), value.__getstate__()))


@st.composite
def graphs(draw):
    objects = [cls() for cls in draw(st.lists(st.sampled_from(CLASSES), min_size=1, max_size=6))]
    containers = [[], {}]
    reached = st.sampled_from([*objects, *containers, *map(type, objects)])
    keys = st.text("ab", max_size=1) | st.sampled_from([each for each in objects if type(each).__hash__] or [0])
    held = st.one_of(st.integers(0, 9), reached, st.tuples(reached), st.lists(reached, max_size=2))
    for each in [*objects, *containers]:
        if isinstance(each, list):
            each += draw(st.lists(held, max_size=3))
        elif isinstance(each, dict):
            each.update(draw(st.dictionaries(keys, held, max_size=3)))
        if hasattr(each, "__dict__"):
            vars(each).update(draw(st.dictionaries(st.sampled_from(["a", "b", "secret"]), held)))
    return draw(st.sampled_from([objects, objects[0], (containers, objects)]))


def everything(value):
    """With attributes, which `assert_same` does not look for on lists and dicts."""
    found, seen = [value], {id(value)}
    for each in found:
        inside = [*each.items()] if isinstance(each, dict) else [*each] if isinstance(each, list | tuple) else []
        inside += [] if isinstance(each, type) else sorted(getattr(each, "__dict__", {}).items())
        found += [held for held in inside if id(held) not in seen]
        seen.update(map(id, inside))
    return [sorted(vars(each).items()) for each in found if hasattr(each, "__dict__") and not isinstance(each, type)]
