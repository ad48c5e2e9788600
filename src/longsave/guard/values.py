"""What a shape does not show, and the values in real saves do: the work of converters, and the fields of arrays."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from longsave.data.plain import NODES, children, copy_plain, nodes
from longsave.errors import SaveError
from longsave.guard.findings import Findings
from longsave.guard.game import Part
from longsave.schema.schema import to_data
from longsave.shapes.data import readers, visit
from longsave.shapes.shape import Shape, label
from longsave.types.base import brief


def check_converters(today: Part, frozen: Shape, golden: Any, findings: Findings) -> None:
    """The golden save's converted values must come through today's converters as they were."""
    with suppress(SaveError):  # Loading it will say why.
        again = to_data(today.parse(copy_plain(golden)), today.schema)
        lost = Counter(_converted_scalars(frozen, golden)) - Counter(_converted_scalars(today.reader.shape, again))
        for name, scalar in [each for each in lost if each[0] in today.reader.shape.classes][:1]:
            text = f"the golden save has a {name} stored with {brief(scalar)}, which today's Converter changes."
            findings.add("failure", "meaning", today.entry.key, text, name)


def _converted_scalars(shape: Shape, data: Any) -> Iterator[tuple[str, Any]]:
    for _, member, spot, is_new in visit(shape, [data]):
        if is_new and shape.codec_of(member) == "converted":
            held = (child for node in nodes([readers(shape, spot)[1].value]) for child in children(node))
            yield from ((label(member.name), child) for child in held if type(child) not in NODES)


def has_structured_array(data: Any) -> bool:
    return any(map(_is_structured, nodes(data)))


def check_dtypes(today: Part, loaded: list[Any], findings: Findings) -> None:
    """An array loads with the dtype that it was saved with. Only the live state shows which the game expects."""
    before, now = _dtypes(today, loaded), dict[str, set[str]]()
    with suppress(SaveError):
        now = _dtypes(today, today.live_values())
    for site, dtypes in before.items():
        if site not in now:
            text = f"{site} holds a structured array, and the live state has none there to compare its fields with."
            findings.add("unchecked", "dtype", today.entry.key, text, site)
        elif old := dtypes - now[site]:
            text = f"{site} loads with the dtype {min(old)}, and the game now makes {min(now[site])}."
            findings.add("failure", "dtype", today.entry.key, f"{text} Convert it in __after_load__.", site)


def _dtypes(today: Part, states: list[Any]) -> dict[str, set[str]]:
    """Those of the structured arrays, by site."""
    shape, found = today.reader.shape, defaultdict(set)
    for site, member, spot, _ in visit(shape, [to_data(state, today.schema) for state in states]):
        if member.name.startswith("numpy.") and _is_structured(data := readers(shape, spot)[1].value):
            found[site or "root"].add(_spelled(data["dtype"]))
    return found


def _is_structured(node: Any) -> bool:
    return type(node) is dict and type(node.get("dtype")) is dict and "names" in node["dtype"]


def _spelled(dtype: Any) -> str:
    """Without offsets and padding, which the game's code does not see."""
    if type(dtype) is str:
        return dtype.lstrip("<>|")
    if "base" in dtype:
        return f"{_spelled(dtype['base'])}{dtype['shape']}"
    fields = zip(dtype["names"], map(_spelled, dtype["formats"]), strict=True)
    return f"({', '.join(map(': '.join, fields))})"
