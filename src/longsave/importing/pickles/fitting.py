"""Adapting a pickle's data, in which every value says what it is, to the annotations.

Migrations were written for ordinary saves, where a value that is of its declared type is bare: `[3, 4]` for a tuple,
and `"FIRE"` for an enum's member. So tags are taken off before they run, and put back on what is left afterwards.
"""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from longsave.data.columns import Tag
from longsave.data.plain import EXTRA, ITEMS, MISMATCH, NODES, PAIRS, SCALARS, TYPE, VALUE, is_mark, unescape
from longsave.importing.attributes import is_named_by, mark_attributes
from longsave.importing.changes import Changes
from longsave.importing.pickles.enums import LostMember
from longsave.importing.walk import (
    Spot,
    Walk,
    codec_for,
    distinct,
    flagged,
    is_gone,
    is_raw,
    is_wrapper,
    tag_of,
    tagged,
)
from longsave.schema.paths import relabel
from longsave.types.base import Codec, Invalid, Leaf
from longsave.types.declared import DeclaredType
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.enums import EnumCodec
from longsave.types.kinds.mappings import DictCodec
from longsave.types.kinds.sequences import FixedTupleCodec
from longsave.types.records.fields import is_declared
from longsave.types.records.record import Record

_ALWAYS_TAGGED = ("type", "function", "method", "object")


class Tags:
    """What was taken off: the tag of a list or a dict by its link, and what a text stood for by its `id`."""

    def __init__(self) -> None:
        self.of_nodes: dict[str, str] = {}
        self.of_texts: dict[int, tuple[str, Any]] = {}
        self.texts: dict[int, str] = {}
        """All that the pickle has, as opposed to those that a migration made."""

    def text_for(self, node: Any) -> str:
        text = distinct(str(node[VALUE] if type(node) is dict else node))
        self.of_texts[id(text)] = (text, node)
        return text


def _is_lost_member(stored: Any, codec: Codec | None) -> bool:
    return type(stored) in SCALARS and (codec is None or (isinstance(codec, EnumCodec) and not codec.could_be(stored)))


class Untagging(Walk):
    """Today's annotations stand in for the old ones. Where there is none, a spot's type is None, and all is bare."""

    def __init__(self, tags: Tags, links: dict[int, str], changes: Changes, anything: DeclaredType) -> None:
        super().__init__()
        self._tags, self._links, self._changes, self._anything = tags, links, changes, anything

    def run(self, spots: list[Spot]) -> None:
        for holder, key, declared in spots:
            node = None if is_gone(holder, key) else holder[key]
            if type(node) is str:
                self._tags.texts[id(node)] = node
            elif type(node) in NODES:
                codec = None if declared is None else codec_for(node, declared)
                if codec is None and tag_of(node) != MISMATCH:  # Its type has changed since.
                    declared, codec = None, codec_for(node, self._anything)
                if self.enter(node, codec):
                    spots += self.spots_in(node, codec, declared is None)
                holder[key] = self._untagged(node, codec, declared)

    def spots_in(self, node: Any, codec: Codec | None, is_bare: bool) -> Iterator[Spot]:
        if isinstance(codec, DictCodec):
            self._spell_keys(node[VALUE] if is_wrapper(node) else node, None if is_bare else codec)
        for holder, key, declared in self.inside(node, codec, self._anything):
            if isinstance(codec, Record):
                is_annotated = is_declared(codec.cls) or codec.native or not all(t.is_open for t in codec.held_types)
                is_gone = declared is None and is_annotated and not is_named_by(codec.cls, key)
                yield holder, key, None if is_gone else declared or self._anything
            elif codec is None:  # A class that `each` looks for was probably a plain one, whose attributes were Any.
                yield holder, key, declared if tag_of(node) in self._changes.classes else None
            else:
                yield holder, key, None if is_bare and not isinstance(codec, Converted) else declared

    def _spell_keys(self, node: dict[str, Any], codec: DictCodec | None) -> None:
        """Keys that can be read back from text are stored as text."""
        pairs = node.get(PAIRS)
        names = {"int" if type(key) is int else tag_of(key) if is_wrapper(key) else None for key, _ in pairs or ()}
        if pairs and len(names) == 1 and (name := names.pop()) is not None:
            first = pairs[0][0]
            found = codec_for(first, self._anything) if codec is None else codec.text_key
            if isinstance(found, Leaf) and found.keyable and found.name == name:
                entries = {self._tags.text_for(key): value for key, value in pairs}
                if len(entries) == len(pairs) and not any(key.startswith("$") for key in entries):
                    del node[PAIRS]
                    node.update(entries)

    def _untagged(self, node: Any, codec: Codec | None, declared: DeclaredType | None) -> Any:
        name = tag_of(node)
        if name is None or name in _ALWAYS_TAGGED or self._changes.needs_tag(name):
            return node
        if is_wrapper(node) and _is_lost_member(node[VALUE], codec) and not self._changes.remaps(node[VALUE]):
            return LostMember(node)
        if declared is not None:
            entry = None if codec is None else declared.members.get(codec.cls)
            if entry is None or entry.tag is not Tag.HIDDEN:
                return node
        if not is_wrapper(node):
            is_hidden = declared is not None and isinstance(codec, Record)
            if is_hidden and id(node) in self._links:
                self._tags.of_nodes[self._links[id(node)]] = node.pop(TYPE)
            return node
        inner = node[VALUE]
        if type(inner) is str:
            return self._tags.text_for(node)
        if type(inner) in NODES and id(inner) in self._links:
            self._tags.of_nodes[self._links[id(inner)]] = name
            return inner
        return inner if type(inner) in (bool, int, float) else node


class Fitting(Walk):
    """Puts tags back, marks each record's attributes, and flags the values that break their annotations.

    Data is exact where no migration has run: then a list is a list, even where a tuple is declared. `converted` gets
    the spots of the objects whose classes have a Converter, of which the pickle has the attributes.
    """

    def __init__(
        self,
        tags: Tags,
        links: dict[int, str],
        guessed_keys: dict[tuple[type, str], str],
        anything: DeclaredType,
        unconverted: DeclaredType,
        is_python_2: bool,
    ) -> None:
        super().__init__()
        self._tags, self._links, self._guessed_keys = tags, links, guessed_keys
        self._anything, self._unconverted, self._is_python_2 = anything, unconverted, is_python_2
        self._untagging = Untagging(tags, links, Changes(()), anything)
        self._migrated: set[int] = set()
        self.converted: list[tuple[Any, Any]] = []

    def run(self, top: list[Any], root: DeclaredType, is_exact: bool) -> None:
        """The root is never flagged: a file with another root is the wrong file."""
        waiting: list[tuple[Any, Any, DeclaredType, bool]] = [(top, 0, root, is_exact)]
        for holder, key, declared, is_exact in waiting:
            if is_gone(holder, key):
                continue
            if type(holder[key]) in declared.verbatim and id(holder[key]) not in self._tags.of_texts:
                continue
            if self._is_text_for_bytes(node := holder[key], declared, is_exact):  # It must not be read as Base64.
                raw = b64encode(node.encode(errors="surrogatepass")).decode()
                holder[key] = tagged("bytes", raw) if self._is_python_2 else flagged(node)
                continue
            node = holder[key] = self._retagged(holder[key], declared, holder is top)
            own = self._unconverted_codec(node)
            codec = own or codec_for(node, declared)
            breaks = self._may_break(node, codec, declared, is_exact) if own is None else not declared.admits(own.cls)
            if breaks and holder is not top:
                node = holder[key] = flagged(node)
            if tag_of(node) == MISMATCH and is_wrapper(node):
                holder, key, declared, node = node, VALUE, declared.anything, node[VALUE]
                codec = own or codec_for(node, declared)
            if own is not None:
                self.converted.append((holder, key))
            if self.enter(node, codec):
                is_exact &= tag_of(node) is not None or (codec is not None and codec.native is not None)
                is_exact &= self._prepare(node, codec, is_exact)
                inside = self.inside(node, codec, declared.anything)
                waiting += ((each, at, held or declared.anything, is_exact) for each, at, held in inside)

    def _is_text_for_bytes(self, node: Any, declared: DeclaredType, is_exact: bool) -> bool:
        if type(node) is not str or id(node) in self._tags.of_texts or not (is_exact or id(node) in self._tags.texts):
            return False
        return bytes in declared.members and str not in declared.members

    def _unconverted_codec(self, node: Any) -> Codec | None:
        """How to build the object as pickle would, if the game has a Converter for its class."""
        if self._unconverted is self._anything or tag_of(node) is None:
            return None
        own = codec_for(node, self._unconverted)
        if own is None or (isinstance(own, Record) and is_wrapper(node)):
            return None
        usual = self._anything.codec_of(own.cls)
        return own if isinstance(usual, Converted) and not usual.built_in else None

    def _retagged(self, node: Any, declared: DeclaredType, is_root: bool) -> Any:
        """It stays bare only where its old class no longer fits, and the bare data does."""
        if type(node) is LostMember:
            return node.node
        if type(node) is str:
            original = self._tags.of_texts.get(id(node), (node, node))[1]
        elif (name := self._tags.of_nodes.get(self._links.get(id(node), ""))) is not None and tag_of(node) is None:
            codec = codec_for({TYPE: name}, self._unconverted)
            is_inline = type(node) is dict and isinstance(codec, Record | None) and not (codec and codec.native)
            original = {TYPE: name} if is_inline else tagged(name, node)
        else:
            return node
        fits = codec_for(original, declared) or self._unconverted_codec(original)
        if not fits and (is_root or codec_for(node, declared) is not None):
            return node
        if type(original) is dict and VALUE not in original:
            node[TYPE] = original[TYPE]
            return node
        return original

    def _may_break(self, node: Any, codec: Codec | None, declared: DeclaredType, is_exact: bool) -> bool:
        """A flag on a value that fits after all does no harm."""
        if (name := tag_of(node)) is not None:
            if codec is None:
                return codec_for(node, self._anything) is not None
        elif not is_exact:
            is_pickled = id(node) in self._links or id(node) in self._tags.texts or type(node) in SCALARS - {str}
            if codec is None or not is_pickled:
                return is_pickled
            if codec.native is None:
                return False
        elif codec is None or codec.native is not type(node):
            return True
        if type(node) in SCALARS:
            return not declared.accepts(node)
        if isinstance(codec, FixedTupleCodec):
            return is_exact and name is not None and len(node.get(VALUE, ())) != len(codec.held_types)
        if isinstance(codec, Record):
            required = (key for key, field in self.fields_of(codec).items() if not field.optional)
            return is_exact and codec.native is dict and (PAIRS in node or not all(key in node for key in required))
        return declared.looks_at_values and any(c.is_type for e in declared.members.values() for c in e.contracts)

    def _prepare(self, node: Any, codec: Codec | None, is_exact: bool) -> bool:
        """False if the node has now been through a migration."""
        if isinstance(codec, DictCodec):
            self._restore_keys(node[VALUE] if is_wrapper(node) else node, is_exact and str not in codec.key.verbatim)
        if not isinstance(codec, Record) or type(node) is not dict or is_wrapper(node) or is_raw(node):
            return True
        fields = self.fields_of(codec)
        if codec.native is dict:
            extra = [key for key in node if key not in fields and not is_mark(key)]
            if extra and id(node) in self._links and (is_exact or fields.keys() <= node.keys()):
                node[EXTRA] = extra
        elif id(node) in self._links and id(node) not in self._migrated:
            for key in [key for key in node if key not in fields and (codec.cls, key) in self._guessed_keys]:
                if (today := self._guessed_keys[codec.cls, key]) not in node:
                    relabel(node, key, today)
            mark_attributes(node, codec, fields, keeps_strays=tag_of(node) is not None)
            if codec.migrate is not None and self._is_outdated(node, codec):
                self._run_own_migration(node, codec)
                return False
        return True

    def _is_outdated(self, node: dict[str, Any], record: Record) -> bool:
        try:
            block = record.unpack([node])
            if block is None or record.is_outdated(block):
                return True
        except Invalid:
            return False
        held = ((node[key], field.declared) for key, field in self.fields_of(record).items() if key in node)
        return any(codec_for(self._retagged(each, declared, False), declared) is None for each, declared in held)

    def _run_own_migration(self, node: dict[str, Any], record: Record) -> None:
        self._untagging.run(list(self._untagging.spots_in(node, record, False)))
        new = {**({TYPE: node[TYPE]} if TYPE in node else {}), **record.migrated(node)}
        node.clear()
        node.update(new)
        self._migrated.add(id(node))

    def _restore_keys(self, node: Any, may_be_misread: bool) -> None:
        """As pairs, in which each key can have its tag again. One that a migration made is of the others' kind."""
        node = node.get(ITEMS, node) if type(node) is dict else None
        keys = [key for key in node if not is_mark(key)] if type(node) is dict and PAIRS not in node else []
        known = [self._tags.of_texts[id(key)][1] for key in keys if id(key) in self._tags.of_texts]
        if known or (keys and may_be_misread):
            node[PAIRS] = [[self._key(key, known and known[0]), node.pop(key)] for key in keys]

    def _key(self, key: Any, sample: Any) -> Any:
        if type(key) is not str or id(key) in self._tags.of_texts:
            return key
        if type(sample) is int and re.fullmatch("-?[0-9]{1,19}", key):
            return self._tags.text_for(int(key))
        return unescape(key)
