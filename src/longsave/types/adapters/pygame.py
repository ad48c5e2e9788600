"""pygame's values, sprites and groups. pygame is used only once the game has imported it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from longsave.types.base import Invalid
from longsave.types.kinds.converters import BuiltInConverter
from longsave.types.records.access import Access, is_subclass
from longsave.types.records.bytecode import assignments_in
from longsave.types.records.native import NativeBase

_GROUPS, _SPRITES, _LAYERS = "$groups", "$sprites", "$layers"

_STORED_AS: dict[str, Any] = {
    "Vector2": tuple[float, float],
    "Vector3": tuple[float, float, float],
    "Rect": tuple[int, int, int, int],
    "FRect": tuple[float, float, float, float],
    "Color": tuple[int, int, int, int],
}
_SPRITE_CLASSES = (
    "Sprite",
    "DirtySprite",
    "Group",
    "GroupSingle",
    "RenderUpdates",
    "LayeredUpdates",
    "LayeredDirty",
)


def classes() -> dict[str, type]:
    pygame = sys.modules.get("pygame")
    if pygame is None:
        return {}
    values = {name: getattr(pygame, name) for name in _STORED_AS if hasattr(pygame, name)}
    sprites = {name: getattr(pygame.sprite, name) for name in _SPRITE_CLASSES}
    return {f"pygame.{name}": cls for name, cls in {**values, **sprites}.items()}


def converter(cls: type) -> BuiltInConverter[Any] | None:
    stored_as = _STORED_AS.get(cls.__name__)
    return stored_as and BuiltInConverter(cls, stored_as, tuple, lambda numbers: cls(*numbers), format=1)


def native_base(base: type) -> NativeBase | None:
    return None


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
        self.own_fields = {"rect": Any, _GROUPS: list[self._module.AbstractGroup]}  # type: ignore[name-defined]
        if "image" in assignments_in(getattr(cls, "__after_load__", None), cls).names:
            self.ignored |= {"image"}
        else:
            self.own_fields, self.optional_state = {"image": Any, **self.own_fields}, frozenset({"image"})

    def with_own_fields(self, value: Any, attributes: dict[str, Any]) -> dict[str, Any]:
        behind_properties = {name: attributes.get(f"_Sprite__{name}") for name in ("image", "rect")}
        state = attributes | {name: held for name, held in behind_properties.items() if held is not None}
        try:
            return {**state, _GROUPS: self._module.Sprite.groups(value)}
        except AttributeError:
            raise Invalid(f"this {self.cls.__name__} has not called Sprite.__init__.") from None

    def assign(self, instances: list[Any], names: tuple[str, ...], columns: Sequence[list[Any]]) -> None:
        is_property = isinstance(vars(self._module.Sprite).get("rect"), property)
        super().assign(
            instances, tuple(f"_Sprite__{n}" if is_property and n in ("image", "rect") else n for n in names), columns
        )

    def finish(self, value: Any) -> None:
        sprite = self._module.Sprite
        for group in vars(value).pop(_GROUPS, ()):
            if group in sprite.groups(value):  # Added again, so that they are in their saved order.
                sprite.remove_internal(value, group)
            sprite.add_internal(value, group)


class _GroupAccess(_PygameAccess):
    def __init__(self, cls: type) -> None:
        super().__init__(cls, {"_default_layer", "_clip", "_use_update", "_time_threshold"})
        self._layered = issubclass(cls, self._module.LayeredUpdates)
        self.own_fields = {_SPRITES: list[self._module.Sprite], _LAYERS: list[Any]}  # type: ignore[name-defined]

    def with_own_fields(self, value: Any, attributes: dict[str, Any]) -> dict[str, Any]:
        sprites = self._base.sprites(value)
        state = {**attributes, _SPRITES: sprites}
        if self._layered:
            state[_LAYERS] = [self._base.get_layer_of_sprite(value, sprite) for sprite in sprites]
        return state

    def finish(self, value: Any) -> None:
        sprites, layers = vars(value).pop(_SPRITES, []), vars(value).pop(_LAYERS, None)
        if layers is not None and len(layers) != len(sprites):
            raise Invalid(f"a group has {len(sprites)} {_SPRITES} and {len(layers)} {_LAYERS}.")
        for index, sprite in enumerate(sprites):
            saved = dict(vars(sprite))
            self._base.add_internal(value, sprite, *([layers[index]] if layers and self._layered else []))
            vars(sprite).update(saved)  # A layered group resets the sprite's own layer and dirtiness.
            self._module.Sprite.add_internal(sprite, value)
