"""Objects that several providers hold.

Each provider's file has its own whole copy, so that it can be migrated, carried and loaded alone. A table beside the
data gives each such copy an id that is the same in every file: `{"$links": {id: copy}, "$value": data}`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from longsave.data.flat import flatten
from longsave.data.plain import LINKS, NODES, VALUE, nodes
from longsave.errors import CorruptData


def split_links(data: Any) -> tuple[Any, dict[str, Any]]:
    """The data itself, and its linked lists and dicts by their ids."""
    if type(data) is not dict or LINKS not in data:
        return data, {}
    links = data[LINKS]
    if data.keys() != {LINKS, VALUE} or type(links) is not dict or not set(map(type, links.values())) <= NODES:
        raise CorruptData(f"its {LINKS} are not a table of lists and objects beside a {VALUE}.")
    return data[VALUE], links


def with_links(data: Any, links: Mapping[str, list[Any]]) -> Any:
    """The reverse, for those ids of which `data` holds one of the copies."""
    inside = set(map(id, nodes(data))) if links else set()
    held = {link: node for link, copies in links.items() for node in copies if id(node) in inside}
    return {LINKS: held, VALUE: data} if held else data


def fingerprint(copies: list[Any]) -> str:
    """To tell afterwards whether a migration has edited any of them."""
    return repr(flatten(copies))
