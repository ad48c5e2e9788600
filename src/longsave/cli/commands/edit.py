"""`longsave edit`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import click
from msgspec.structs import replace

from longsave.archive.chunks.tree import Change, write_chunk
from longsave.archive.content import Content, free_name
from longsave.archive.manifest import Menu
from longsave.cli.changes import compare_part, print_changes
from longsave.cli.chunks.mending import Mend, commit_mends
from longsave.cli.chunks.worlds import chunk_option, name_of_chunk, one_world, open_worlds
from longsave.cli.editor import edit_text
from longsave.cli.output import json_text, say, warn
from longsave.cli.problems import about
from longsave.cli.storage.access import Access, access_options
from longsave.cli.storage.lone import read_lone, write_lone
from longsave.cli.storage.places import Save, locate, one_save
from longsave.cli.storage.slots import check_rewritable, draft_of, find_to_replace, put, say_where_kept, storage_for
from longsave.cli.storage.view import MENU, chosen_key, flat_form, linked, parse_text, provider_option, view_of
from longsave.data.collector import collector_paused
from longsave.data.differences import differences
from longsave.data.document import Document, Traits
from longsave.data.flat import flatten
from longsave.data.links import split_links
from longsave.data.plain import escape, is_mark, unescape
from longsave.errors import CorruptData, InvalidRequest, SaveError
from longsave.formats.blob import read_blob
from longsave.guard.text import count
from longsave.limits import MAX_VERSION, Limits
from longsave.saves.slots.history import Reason
from longsave.saves.slots.writing import Draft

Parts = dict[str, tuple[int, Any]]
"""The version and plain data under each key of a save's view."""

_MOST_CHANGES_SHOWN = 20


@dataclass(frozen=True)
class _Editable:
    """With `only`, the text is just that part's data.

    `write` takes the new parts and the keys of those that changed, and returns where the old save is kept.
    """

    name: str
    view: dict[str, Any]
    only: str | None
    write: Callable[[Parts, Container[str]], object]


@click.command(short_help="Change a save in your editor.")
@click.argument("path", metavar="SAVE")
@provider_option
@chunk_option
@click.option("--from", "source", type=click.File("rb"), help="Take the new JSON from this file (- for stdin).")
@access_options
def edit(path: str, provider: str | None, chunk: str | None, source: IO[bytes] | None, access: Access) -> None:
    """Open a save as JSON in $VISUAL or $EDITOR, and write it back in its own format.

    The text is what show prints. The old save is kept, and so is an edit that cannot be applied.

    Providers that share an object each have a copy of it, under "$value" beside "$links". Make the same change to every
    copy. A world can be changed only with --chunk. Decode an edited blob with its schema, because without one a Decimal
    comes back as text and a tuple as a list.
    """
    place = locate(path)
    if isinstance(place, Path) and (provider is not None or chunk is not None):
        raise click.UsageError(f"{path} is a file on its own, with no providers or chunks.")
    with about(path if isinstance(place, Path) else str(place)), collector_paused():
        if isinstance(place, Path):
            target = _lone(place, path, access)
        elif chunk is None:
            target = _save(one_save(place), provider, access)
        else:
            target = _chunk(one_save(place), provider, chunk, access)
        view, only = target.view, target.only
        before = _parts(view, access.limits)

        def parse(raw: bytes) -> Parts:
            try:
                tree = parse_text(raw)
                if only is None:
                    return _with_copies_alike(before, _parts(tree, access.limits))
                return _with_copies_alike(before, {**before, only: (before[only][0], linked(tree, access.limits))})
            except SaveError as error:
                raise error.within("the edit was not applied") from None

        def commit(after: Parts) -> None:
            by_key = {key: list(compare_part(key, before.get(key), after.get(key))) for key in {**before, **after}}
            changes = [change for found in by_key.values() for change in found]
            if not changes:
                say(f"Nothing was changed in {target.name}.")
                return
            kept = target.write(after, {key for key, found in by_key.items() if found})
            print_changes(changes[:_MOST_CHANGES_SHOWN])
            say(("Edited", "green"), f" {target.name}: {count(len(changes), 'change')}.")
            say_where_kept(kept)

        if source is None:
            edit_text(json_text(view if only is None else view[only]["data"]), parse, commit)
        else:
            commit(parse(source.read()))


def _lone(path: Path, typed: str, access: Access) -> _Editable:
    lone = read_lone(path, access)

    def write(parts: Parts, changed: Container[str]) -> object:
        raw = lone.encoded(lone.format, access, Document.of_plain(parts[""][1], lone.document.traits))
        kept = write_lone(path, raw, expected=lone.raw, access=access)
        if lone.knows_hidden_kinds:
            warn(f"decode {typed} with its schema from now on. Without one, a Decimal is text and a tuple is a list.")
        return kept

    return _Editable(typed, {"": {"version": lone.version or 1, "data": flat_form(lone.document)}}, "", write)


def _save(save: Save, provider: str | None, access: Access) -> _Editable:
    found = find_to_replace(save, access)
    check_rewritable(found)
    opened = found.whole()
    key, view = chosen_key(save, provider, opened), view_of(opened, access)
    worlds = [escape(key) for key, content in opened.contents.items() if content.traits.chunks]
    if worlds:
        storage_for(save)  # Before the user has typed anything in vain.
    if key in worlds:
        raise InvalidRequest(f"{key!r} is a world of chunks. Name the one to edit with --chunk.")

    def write(after: Parts, changed: Container[str]) -> object:
        for each in filter(changed.__contains__, worlds):
            raise InvalidRequest(f"it changes or removes {each!r}, a world of chunks. Edit those with --chunk.")
        draft = _with_parts(draft_of(found, access), after, changed, access.limits)
        return put(draft, found, found, Reason.EDITED, access)

    return _Editable(str(save), view, key, write)


def _chunk(save: Save, provider: str | None, typed: str, access: Access) -> _Editable:
    found = find_to_replace(save, access)
    check_rewritable(found)
    world = one_world(open_worlds(found, access), provider)
    storage_for(save)
    mend, key = Mend.of(found, world), world.key_for(typed)
    version, document = world.chunk(key)

    def write(after: Parts, changed: Container[str]) -> object:
        raw = write_chunk(Document.of_plain(after[""][1], document.traits), version, access.limits)
        read_blob(raw, access.limits)  # What is written must load.
        entry, data = world.tree.sealed(key, version, raw, encrypts=mend.encrypts)
        mend.changes[key] = Change(entry, lambda: data)
        return commit_mends(found, [mend], Reason.EDITED, access)

    name = f"{name_of_chunk(world.content.key, key)} in {save}"
    return _Editable(name, {"": {"version": version, "data": flat_form(document)}}, "", write)


def _parts(view: Any, limits: Limits) -> Parts:
    if type(view) is not dict:
        raise CorruptData('it must be an object: {"key": {"version": 1, "data": ...}, ...}.')
    parts = {}
    for key, part in view.items():
        if type(part) is not dict or part.keys() != {"version", "data"}:
            raise CorruptData(f'{key!r} must have a "version" and "data", and nothing else.')
        if type(part["version"]) is not int or not 1 <= part["version"] <= MAX_VERSION:
            raise CorruptData(f"the version of {key!r} must be a whole number from 1 up.")
        try:
            parts[key] = part["version"], linked(part["data"], limits)
        except SaveError as error:
            raise error.within(key) from None
    return parts


def _with_copies_alike(before: Parts, after: Parts) -> Parts:
    """A load takes just one copy of an object that providers share, so a change to one alone might be lost."""
    keys = [key for key in before if key in after]
    old, new = ({key: split_links(parts[key][1])[1] for key in keys} for parts in (before, after))

    def changes(key: str, links: list[str]) -> list[tuple[str, Any]]:
        found = differences({link: old[key][link] for link in links}, {link: new[key][link] for link in links})
        return [(change.path, change.new) for change in found]

    for one, other in itertools.combinations(keys, 2):
        shared = sorted(old[one].keys() & old[other].keys() & new[one].keys() & new[other].keys())
        if changes(one, shared) != changes(other, shared):
            raise InvalidRequest(
                f"it changes an object that {one!r} shares with {other!r}, and each has a copy of it.",
                hint="Edit the whole save, and make the same change in both.",
            )
    return after


def _with_parts(draft: Draft, after: Parts, changed: Container[str], limits: Limits) -> Draft:
    """A provider that was not touched keeps its bytes."""
    old = {content.key: content for content in draft.contents}
    taken, contents, menu = [content.name for content in draft.contents], [], None
    format = max((content.traits.format for content in draft.contents), default=1)
    has_mismatches = any(content.traits.has_mismatches for content in draft.contents)
    for written, (version, data) in after.items():
        key = unescape(written)
        if written == MENU:
            menu = replace(draft.menu or Menu(1, None), version=version, tree=flatten(data), for_dotnet=())
        elif is_mark(written) or not key.strip():
            raise CorruptData(f"{written!r} cannot be a provider's key.")
        elif key in old and written not in changed:
            contents.append(old[key])
        else:
            name = old[key].name if key in old else free_name(key, taken)
            taken.append(name)
            # Data may have been moved here from any other provider.
            has_links, is_carried = bool(split_links(data)[1]), key in old and old[key].traits.is_carried
            traits = Traits(2 if has_links else format, has_mismatches, has_links, is_carried and has_links)
            document = Document.of_plain(data, replace(traits, types=old[key].traits.types if key in old else None))
            content = Content.encode(key, version, name, document, draft.format, limits)
            content.document(limits)  # What is written must load.
            if key in old:
                content.notes, content.global_notes = old[key].notes, old[key].global_notes
            contents.append(content)
    return replace(draft, contents=contents, menu=menu)
