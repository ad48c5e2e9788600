"""pygame's values, sprites and groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from longsave.importing.pickles.graph import Call, Entries, Members
from longsave.importing.walk import tagged
from longsave.types.records.access import is_subclass

if TYPE_CHECKING:
    from longsave.importing.pickles.translation import Translation

_VALUES = {"__rect_constructor": "Rect", "__color_constructor": "Color", "__frect_constructor": "FRect"}
_VALUES |= {name: name for name in ("Vector2", "Vector3", "Rect", "FRect", "Color")}


def translate(into: Translation, call: Call) -> Any:
    if call.function.library == "pygame" and call.function.name in _VALUES and not call.is_new:
        return tagged(f"pygame.{_VALUES[call.function.name]}", into.listed(call.arguments))
    return None


def pygame_fields(cls: type, attributes: dict[str, Any]) -> dict[str, Any]:
    """What a save stores in place of the private attributes of a sprite or a group."""
    if is_subclass(cls, "pygame.sprite", "Sprite"):
        public = {name: attributes.pop(f"_Sprite__{name}", None) for name in ("image", "rect")}
        groups = _members(attributes.pop("_Sprite__g", None))
        return {**{name: held for name, held in public.items() if held is not None}, "$groups": groups}
    if not is_subclass(cls, "pygame.sprite", "AbstractGroup"):
        return {}
    single = attributes.pop("_GroupSingle__sprite", None)
    sprites = [single] if single is not None else _members(attributes.get("_spritelist", attributes.get("spritedict")))
    if type(layers := attributes.get("_spritelayers")) is not Entries:
        return {"$sprites": sprites}
    by_sprite = {id(sprite): layer for sprite, layer in layers.pairs}
    return {"$sprites": sprites, "$layers": [by_sprite[id(sprite)] for sprite in sprites]}


def _members(collection: Any) -> list[Any]:
    match collection:
        case Entries(pairs):
            return [key for key, _ in pairs]
        case Members(items):
            return list(items)
        case list():  # Nuitka crashes if this is joined to the case above.
            return list(collection)
    return []
