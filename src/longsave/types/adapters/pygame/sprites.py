"""Sprites and groups, as records."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from longsave.types.adapters.catalog import Catalog, Known
from longsave.types.base import Invalid
from longsave.types.records.access import Access, class_attribute, is_subclass
from longsave.types.records.bytecode import assignments_in

_GROUPS, _SPRITES, _LAYERS = "$groups", "$sprites", "$layers"

_SPRITE_CLASSES = (
    "Sprite",
    "DirtySprite",
    "Group",
    "GroupSingle",
    "RenderUpdates",
    "LayeredUpdates",
    "LayeredDirty",
)

_BEHIND_PROPERTIES = ("image", "rect")
_ORDER = "_spritelist"  # In pygame's OrderedUpdates, and not in pygame-ce's.
_PLAIN_GROUPS = ("RenderPlain", "RenderClear")  # Classes in pygame-ce, and other names for Group in pygame.

KNOWN: dict[str, Known] = {f"pygame.{name}": Known(module="pygame.sprite") for name in _SPRITE_CLASSES}


def _if_another_name(name: str) -> Known:
    return Known(module="pygame.sprite", find=lambda sprite: getattr(sprite, name) is sprite.Group and sprite.Group)


OLD_GROUPS = Catalog(
    {
        **{f"pygame.{name}": Known(module="pygame.sprite") for name in ("OrderedUpdates", *_PLAIN_GROUPS)},
        **{name: _if_another_name(name) for name in _PLAIN_GROUPS},
    },
    "pygame",
)


def same_elsewhere(cls: type) -> tuple[type, ...]:
    """The class that an annotation of `cls` means in the other pygame, and that its saves therefore hold."""
    return (sys.modules["pygame.sprite"].Group,) if is_pygames(cls) and cls.__name__ in _PLAIN_GROUPS else ()


def is_pygames(cls: type) -> bool:
    return cls.__module__ == "pygame.sprite"


def access(cls: type) -> Access | None:
    if is_subclass(cls, "pygame.sprite", "Sprite"):
        return _SpriteAccess(cls)
    return _GroupAccess(cls) if is_subclass(cls, "pygame.sprite", "AbstractGroup") else None


class _PygameAccess(Access):
    """pygame's private attributes differ between its releases, so they are made anew and never stored."""

    def __init__(self, cls: type, settings: set[str]) -> None:
        super().__init__(cls)
        self._module = sys.modules["pygame.sprite"]
        self._base: Any = next(
            base for base in cls.__mro__ if base.__name__ in (*_SPRITE_CLASSES, "AbstractGroup") and is_pygames(base)
        )
        self.ignored = self.ignored | (vars(self._base()).keys() - settings)

    def allocate(self, count: int) -> list[Any]:
        return list(map(self.prepared, super().allocate(count)))

    def prepared(self, instance: Any) -> Any:
        vars(instance).update(vars(self._base()) | vars(instance))
        return instance


class _SpriteAccess(_PygameAccess):
    def __init__(self, cls: type) -> None:
        super().__init__(cls, {"dirty", "blendmode", "_visible", "_layer", "source_rect"})
        self.own_fields = {"image": Any, "rect": Any, _GROUPS: list[self._module.AbstractGroup]}  # type: ignore[name-defined]
        self.optional_state = frozenset({"image"})
        # It stays a field, so that a save from before the class came to rebuild it still loads.
        self._rebuilds_image = "image" in assignments_in(getattr(cls, "__after_load__", None), cls).always
        has_properties = isinstance(vars(self._module.Sprite).get("rect"), property)
        self._hidden = {
            name: f"_Sprite__{name}"
            for name in _BEHIND_PROPERTIES
            if has_properties and isinstance(class_attribute(cls, name), property)
        }
        # pygame-ce stores neither while it is None, and pygame's Sprite has no None of its own to give.
        assigned = {name for base in cls.__mro__ for name in assignments_in(vars(base).get("__init__"), cls).names}
        self._none_if_absent = [name for name in _BEHIND_PROPERTIES if name in assigned and not hasattr(cls, name)]

    def with_own_fields(self, value: Any, attributes: dict[str, Any]) -> dict[str, Any]:
        behind_properties = {name: attributes.get(f"_Sprite__{name}") for name in _BEHIND_PROPERTIES}
        state = attributes | {name: held for name, held in behind_properties.items() if held is not None}
        if self._rebuilds_image or (state.get("image") is None and "image" in self._none_if_absent):
            state.pop("image", None)
        try:
            return {**state, _GROUPS: self._module.Sprite.groups(value)}
        except AttributeError:
            raise Invalid(f"this {self.cls.__name__} has not called Sprite.__init__.") from None

    def assign(self, instances: list[Any], names: tuple[str, ...], columns: Sequence[list[Any]]) -> None:
        super().assign(instances, tuple(self._hidden.get(name, name) for name in names), columns)

    def finish(self, value: Any) -> None:
        sprite = self._module.Sprite
        for name in self._none_if_absent:
            vars(value).setdefault(name, None)
        for group in vars(value).pop(_GROUPS, ()):
            if group in sprite.groups(value):  # Added again, so that they are in their saved order.
                sprite.remove_internal(value, group)
            sprite.add_internal(value, group)


class _GroupAccess(_PygameAccess):
    def __init__(self, cls: type) -> None:
        super().__init__(cls, {"_default_layer", "_clip", "_use_update", "_time_threshold"})
        self._layered = issubclass(cls, self._module.LayeredUpdates)
        ordered = getattr(self._module, "OrderedUpdates", None)
        self._is_ordered = ordered is not None and issubclass(cls, ordered)
        self._keeps_list = self._is_ordered and "sprites" in vars(ordered)
        self.own_fields = {_SPRITES: list[self._module.Sprite], _LAYERS: list[Any]}  # type: ignore[name-defined]

    def with_own_fields(self, value: Any, attributes: dict[str, Any]) -> dict[str, Any]:
        sprites = self._base.sprites(value)
        state = {**attributes, _SPRITES: sprites}
        if self._layered:
            state[_LAYERS] = [self._base.get_layer_of_sprite(value, sprite) for sprite in sprites]
        return state

    def finish(self, value: Any) -> None:
        sprites, layers = vars(value).pop(_SPRITES, []), vars(value).pop(_LAYERS, None)
        if self._is_ordered:
            vars(value).pop(_ORDER, None)
            vars(value).update({_ORDER: list(sprites)} if self._keeps_list else {})
        if layers is not None and len(layers) != len(sprites):
            raise Invalid(f"a group has {len(sprites)} {_SPRITES} and {len(layers)} {_LAYERS}.")
        for index, sprite in enumerate(sprites):
            saved = dict(vars(sprite))
            self._base.add_internal(value, sprite, *([layers[index]] if layers and self._layered else []))
            vars(sprite).update(saved)  # A layered group resets the sprite's own layer and dirtiness.
            self._module.Sprite.add_internal(sprite, value)
