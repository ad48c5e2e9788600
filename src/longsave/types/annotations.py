"""Reading annotations, which come from the game's code and never from a save."""

from __future__ import annotations

import builtins
import re
import sys
import typing
from collections import ChainMap
from types import FrameType, ModuleType
from typing import Any, Protocol

from longsave.errors import RegistrationsInvalid, describe


class _Absorbing(type):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls

    def __getitem__(cls, arguments: object) -> Any:
        return cls


class Unresolved(metaclass=_Absorbing):
    """Stands for a name that is not there at run time, so that the rest of its annotation can be read."""


def unresolved(name: str) -> type:
    return _Absorbing(name, (Unresolved,), {})


def own_annotations(cls: type) -> dict[str, Any]:
    """Those of the class itself, not of its bases. Some may be text or forward references."""
    if sys.version_info >= (3, 14):
        import annotationlib

        hints = annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
        # Python garbles a name that is not there when it is put into a generic alias, as in Transient[Missing].
        if garbled := [name for name, hint in hints.items() if "__typing_" in repr(hint)]:
            texts = annotationlib.get_annotations(cls, format=annotationlib.Format.STRING)
            hints.update((name, texts[name]) for name in garbled)
        return hints
    found = vars(cls).get("__annotations__")
    return found if isinstance(found, dict) else {}


def value_of_alias(alias: Any) -> Any:
    """What a `type` statement stands for. It may be text, or hold forward references."""
    try:
        return alias.__value__
    except NameError as error:
        if sys.version_info >= (3, 14):
            import annotationlib

            return annotationlib.call_evaluate_function(alias.evaluate_value, annotationlib.Format.STRING)
        return unresolved(error.name or alias.__name__)


def _is_type_like(value: object) -> bool:
    return isinstance(value, type | ModuleType) or type(value).__module__ in (
        "typing",
        "typing_extensions",
        "types",
    )


def names_of_caller() -> dict[str, Any]:
    """The types that the game's code can see where it called us, which include classes local to a function."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "longsave":
        frame = frame.f_back
    visible = {} if frame is None else {**frame.f_globals, **frame.f_locals}
    return {name: value for name, value in visible.items() if _is_type_like(value)}


class Names(Protocol):
    """The names that the schema knows. `search` says whether a module that was not imported yet has one."""

    def search(self, name: str) -> bool: ...
    def __getitem__(self, name: str, /) -> Any: ...


class _Namespace(ChainMap[str, Any]):
    fallback: Names

    def __missing__(self, name: str) -> Any:
        return self.fallback[name] if self.fallback.search(name) else unresolved(name)


def evaluate(annotation: Any, owner: Any, fallback: Any) -> Any:
    """The meaning of an annotation that is text or a forward reference. `owner` is its class or alias."""
    text = getattr(annotation, "__forward_arg__", annotation)
    module = getattr(annotation, "__forward_module__", None) or getattr(owner, "__module__", None)
    module_names = vars(sys.modules[module]) if module in sys.modules else {}
    near = dict(getattr(annotation, "__extra_names__", None) or {})
    if owner is not None:
        near[owner.__name__] = owner
        near.update((parameter.__name__, parameter) for parameter in getattr(owner, "__type_params__", ()))
    if isinstance(owner, type):
        near.update((name, value) for name, value in vars(owner).items() if isinstance(value, type))
    # A class made inside a function sees that function's names before the module's.
    is_local = "<locals>" in getattr(owner, "__qualname__", "")
    outer = (fallback, module_names) if is_local else (module_names, fallback)
    names = _Namespace(near, *outer, vars(builtins), vars(typing))
    names.fallback = fallback
    try:
        try:
            return eval(text, {}, names)
        except AttributeError:  # `game.items.Weapon`, where `game.items` is not imported yet.
            for name in re.findall(r"\.(\w+)(?=\.)", text):
                fallback.search(name)
            return eval(text, {}, names)
    except RegistrationsInvalid:
        raise
    except Exception as error:
        if owner is not None:
            return unresolved(text)
        raise RegistrationsInvalid(f"the annotation {text!r} cannot be read ({describe(error)}).") from error
