"""A save as the JSON that people read and edit, and the way back from that text."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

import click

from longsave.archive.archive import Opened
from longsave.archive.content import Content
from longsave.cli.chunks.worlds import counts_of
from longsave.cli.storage.access import Access
from longsave.cli.storage.places import Save
from longsave.data.document import Document
from longsave.data.flat import BIG_INT, TEXT, check_tree, flatten, is_flattened, link
from longsave.data.plain import REF, ROOT, SHARED, copy_plain, escape, nodes, number
from longsave.errors import CorruptData, NotFound
from longsave.limits import Limits, too_deep

MENU = "$menu"

provider_option = click.option("-p", "--provider", metavar="KEY", help="Only this provider's data, or '$menu'.")


def view_of(opened: Opened, access: Access, only: str | None = None) -> dict[str, Any]:
    """Each provider's version and flat data, as a `SaveMigration` sees them, and the menu data. A world is counted."""
    view = {
        escape(key): {"version": content.version, "data": _shown(content, access)}
        for key, content in opened.contents.items()
        if only in (None, escape(key))
    }
    if (menu := opened.head.manifest.menu) is not None and only in (None, MENU):
        view[MENU] = {"version": menu.version, "data": menu.tree}
    return view


def _shown(content: Content, access: Access) -> Any:
    return counts_of(content, access) if content.traits.chunks else flat_form(content.document(access.limits))


def flat_form(document: Document) -> Any:
    return flatten(document.plain(), shares_text=document.format > 1)


def chosen_key(save: Save, provider: str | None, opened: Opened) -> str | None:
    """The key in the view of the part that the option or the path's file names, if either does."""
    if provider is None and save.file is None:
        return None
    if provider is None:
        files = {content.file_name: escape(key) for key, content in opened.contents.items()}
        if save.file not in files:
            raise NotFound(f"{save.file} is not a provider's file. The files are: {', '.join(files) or 'none'}.")
        return files[save.file]
    keys = {key: escape(key) for key in opened.contents}
    if opened.head.manifest.menu is not None:
        keys.setdefault(MENU, MENU)
    if provider not in keys:
        raise NotFound(f"it has no provider {provider!r}. It has: {', '.join(keys) or 'none'}.")
    return keys[provider]


def parse_text(raw: bytes) -> Any:
    """JSON that a person wrote, with every digit. What a lenient parser would drop or guess is refused."""
    try:
        return json.loads(raw, parse_float=number, parse_constant=_no_constant, object_pairs_hook=_no_duplicates)
    except json.JSONDecodeError as error:
        raise CorruptData(f"it is not JSON, at line {error.lineno}, column {error.colno}: {error.msg}.") from None
    except UnicodeDecodeError:
        raise CorruptData("it is not UTF-8 text.") from None
    except ValueError:
        raise CorruptData(f'it has too long a number. Write it in hexadecimal, as {{"{BIG_INT}": ...}}.') from None
    except RecursionError:
        raise too_deep(Limits.max_depth) from None


def linked(tree: Any, limits: Limits) -> Any:
    """The plain data of a flat form that a person wrote."""
    check_tree(tree, limits)
    if is_flattened(tree):
        if tree.keys() != {ROOT, SHARED}:
            raise CorruptData(f"an object with {ROOT} must have {SHARED}, and nothing else.")
    elif any(type(node) is dict and len(node) == 1 and node.keys() & {REF, BIG_INT, TEXT} for node in nodes(tree)):
        raise CorruptData(f'{REF}, {BIG_INT} and {TEXT} work only inside {{"{ROOT}": ..., "{SHARED}": [...]}}.')
    return link(copy_plain(tree), limits)


def _no_constant(name: str) -> Any:
    raise CorruptData(f'{name} is not JSON. Write {{"$type": "float", "$value": "{name}"}}.')


def _no_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made = dict(pairs)
    if len(made) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise CorruptData(f"an object in it has the key {key!r} twice.")
    return made
