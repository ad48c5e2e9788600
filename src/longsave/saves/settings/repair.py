"""Making a player's edits fit their types, at the least cost. The real reader decides what fits."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from longsave.codec.noted.origins import Origins
from longsave.codec.reading.post_load import Findings, Options
from longsave.codec.reading.reader import Reader
from longsave.codec.writing.together import write
from longsave.data.document import Document
from longsave.data.links import split_links
from longsave.data.plain import EXTRA, ITEMS, NAME_LISTS, NODES, PAIRS, PICKLED, TYPE, VALUE, copy_plain, is_mark
from longsave.errors import MigrationFailed, ProviderFailed, SaveError, SchemaMismatch
from longsave.limits import Budget
from longsave.saves.settings.wording import allowed, objection, spelled, suggestion, typed_text
from longsave.saves.state.registry import Registration
from longsave.schema.schema import load_with, migrate, model_of, with_stored_types
from longsave.types.base import Codec, Invalid
from longsave.types.context import Context
from longsave.types.declared import DeclaredType
from longsave.types.kinds.enums import EnumCodec
from longsave.types.kinds.mappings import DictCodec
from longsave.types.kinds.sequences import FixedTupleCodec, ListCodec
from longsave.types.naming import loosely
from longsave.types.records.record import Record

_ABSENT: Any = object()
_MISFITS = (SchemaMismatch, ProviderFailed, MigrationFailed)
_DEEPEST = 16
_MOST_REPAIRS = 1000
_EXACT_IN_A_FLOAT = 2**53


class _BeyondRepair(Exception):
    pass


def load_repairing(entry: Registration, document: Document, version: int, options: Options) -> tuple[Any, list[str]]:
    """The state, and a sentence for the player on each setting that is not used. Raises if no default can stand in."""
    schema, unspent = entry.schema, options.budget.left
    try:
        return load_with(schema, document, version, options), []
    except _MISFITS as error:
        options.budget.left = unspent
        (data, links), repair = split_links(document.plain()), _Repair(options)
        options = with_stored_types(schema, document, version, options)
        options = replace(options, origins=options.note and Origins(options.note, data), was_migrated=True)
        data = migrate(schema, data, version)
        with suppress(_BeyondRepair), Context().active():
            data = repair.value(data, model_of(schema).root, _default_of(entry), "")
            if data is not _ABSENT:
                linked = {id(node): link for link, node in links.items()}
                options = replace(options, links=linked, keeps_alive=links)
                return model_of(schema).parse(data, options), repair.sentences
        raise error from error.__cause__


def _default_of(entry: Registration) -> Any:
    """As plain data."""
    for state in entry.default():
        with suppress(SaveError):
            return write(model_of(entry.schema), state).document.plain()
    return _ABSENT if entry.first is None else entry.first.plain()


class _Repair:
    """Each method gives data that fits, or `_ABSENT` to have it left out. `default` is the game's, at the same path."""

    def __init__(self, options: Options) -> None:
        self._options = replace(options, warn=lambda _: None, on_migrate=lambda: None, linked={})
        self._around: set[int] = set()
        self._repairs = 0
        self.sentences: list[str] = []

    def _fits(self, node: Any, declared: DeclaredType) -> bool:
        if type(node) in declared.verbatim:
            return True
        findings = Findings(replace(self._options, budget=Budget(self._options.budget.limits)))
        try:
            findings.finish(declared, Reader(findings).read(declared, node))
        except _MISFITS:
            return False
        finally:
            findings.builder.close()
        return True

    def _say(self, path: str, text: str) -> None:
        self._repairs += 1
        if self._repairs > _MOST_REPAIRS:
            raise _BeyondRepair
        self.sentences.append(f'"{path.removeprefix(".") or "Data"}" {text}')

    def value(self, node: Any, declared: DeclaredType, default: Any, path: str) -> Any:
        if self._fits(node, declared):
            return node
        if (
            id(node) in self._around or len(self._around) > _DEEPEST
        ):  # In a cycle, one bad value would make all seem bad.
            raise _BeyondRepair
        for meant in _other_spellings(node, declared):
            if self._fits(meant, declared):
                return meant
        found, said = objection(node, declared), len(self.sentences)
        if type(node) in NODES and typed_text(node) is None:
            self._around.add(id(node))
            codec = _codec_for(node, declared)
            if isinstance(codec, Record) and type(node) is dict and PICKLED not in node:
                self._record(node, codec, declared, default, path)
            elif isinstance(codec, DictCodec) and type(node) is dict and not node.keys() & {PAIRS, ITEMS}:
                self._mapping(node, codec, default, path)
            elif isinstance(codec, ListCodec | FixedTupleCodec) and type(node) is list:
                self._items(node, codec, default, path)
            self._around.remove(id(node))
            if self._fits(node, declared):
                return node
        if not path and dict in (type(node), type(default)):  # Resetting every setting does not count as a repair.
            raise _BeyondRepair
        del self.sentences[said:]
        if default is not _ABSENT and self._fits(default, declared):
            self._say(path, f"{found} The game uses {spelled(default)}.")
            return copy_plain(default)
        self._say(path, f"{found} It is ignored.")
        return _ABSENT

    def _record(self, node: dict[str, Any], codec: Record, declared: DeclaredType, default: Any, path: str) -> None:
        fields = {field.key: field for field in codec.fields.saved.values()}
        defaults = default if type(default) is dict and default.get(TYPE) in (None, node.get(TYPE)) else {}
        if codec.migrate is not None and fields.keys() - node.keys():
            with suppress(MigrationFailed):
                _become(node, codec.migrated(node))
        loose, extra = {loosely(key): key for key in fields}, node[EXTRA] if type(node.get(EXTRA)) is list else []
        for typed in [key for key in node if key not in (TYPE, *NAME_LISTS)]:
            key = typed if typed in fields else loose.get(loosely(typed), typed)
            if key != typed and key in node:
                self._say(f"{path}.{typed}", f"is ignored, as {spelled(key)} is given too.")
                del node[typed]
            elif key in fields or key in extra or codec.fields.are_hidden:
                held = fields[key].declared if key in fields else codec.fields.extras
                _put(node, key, self.value(node.pop(typed), held, defaults.get(key, _ABSENT), f"{path}.{key}"))
            else:
                text = f"is not a setting, so its value {spelled(node.pop(typed))} is ignored."
                self._say(f"{path}.{typed}", text + suggestion(typed, fields))
        for key, field in fields.items():
            is_needed = not field.optional and (field.default is None or codec.migrate is not None)
            if key not in node and key in defaults and is_needed:
                node[key] = copy_plain(defaults[key])
                self._say(f"{path}.{key}", f"is missing. The game uses {spelled(node[key])}.")
        if not self._fits(node, declared):
            self._satisfy_hooks(node, declared, defaults, path)

    def _satisfy_hooks(self, node: dict[str, Any], declared: DeclaredType, defaults: dict[str, Any], path: str) -> None:
        """Every field is of its type, and the record's own `__check__` refuses them. Few must be blamed."""
        changed = [key for key in node if key in defaults and not is_mark(key) and node[key] != defaults[key]]
        trial = node | {key: copy_plain(defaults[key]) for key in changed}
        for key in changed if self._fits(trial, declared) else ():
            if self._fits(trial | {key: node[key]}, declared):
                trial[key] = node[key]
            else:
                text = f"is {spelled(node[key])}, which the game does not accept with the other settings."
                self._say(f"{path}.{key}", f"{text} The game uses {spelled(trial[key])}.")
        if self._fits(trial, declared):
            _become(node, trial)

    def _mapping(self, node: dict[str, Any], codec: DictCodec, default: Any, path: str) -> None:
        defaults = default if type(default) is dict and PAIRS not in default else {}
        key_type = codec.text_type
        entries: dict[str, Any] = {}
        for typed, child in node.items():
            spellings = () if is_mark(typed) else (typed, *_other_spellings(typed, key_type))
            key = next((each for each in spellings if self._fits(each, key_type)), None)
            if key is None:
                known = [name for each in key_type.members.values() for name in getattr(each.codec, "members", ())]
                advice = suggestion(typed, known) or f" The name must be {allowed(codec.key)}."
                self._say(f"{path}.{typed}", f"is not a setting, so its value {spelled(child)} is ignored.{advice}")
            elif key != typed and (key in node or key in entries):
                self._say(f"{path}.{typed}", f"is ignored, as {spelled(key)} is given too.")
            else:
                _put(entries, key, self.value(child, codec.value, defaults.get(key, _ABSENT), f"{path}.{key}"))
        if len(entries) < len(node):  # A misspelt action must not be left with no key.
            entries |= {key: copy_plain(each) for key, each in defaults.items() if key not in entries}
        _become(node, entries)

    def _items(self, node: list[Any], codec: ListCodec | FixedTupleCodec, default: Any, path: str) -> None:
        types = [codec.item] * len(node) if isinstance(codec, ListCodec) else codec.held_types
        if len(types) == len(node):
            items = [self.value(each, types[n], _ABSENT, f"{path}[{n}]") for n, each in enumerate(node)]
            # A colour or a size with one number left out would be worse than its default.
            is_one_setting = type(default) is list and default and all(type(each) in (int, float) for each in default)
            if _ABSENT not in items or not is_one_setting:
                node[:] = [each for each in items if each is not _ABSENT]


def _codec_for(node: Any, declared: DeclaredType) -> Codec | None:
    with suppress(Invalid):
        if type(node) is dict and TYPE in node:
            return None if VALUE in node else declared.require(node[TYPE]).codec
        return (declared.natural.get(type(node)) or declared.untagged(node)).codec
    return None


def _other_spellings(node: Any, declared: DeclaredType) -> list[Any]:
    """What the player surely meant: 1920 by 1920.0, and "HIGH" by "high"."""
    if isinstance(node, float):
        return [int(node)] if node.is_integer() and abs(node) < _EXACT_IN_A_FLOAT else []
    if type(node) is not str:
        return []
    names: dict[str, set[str]] = {}
    for entry in declared.members.values():
        literals = [each for rule in entry.contracts if isinstance(rule.source, frozenset) for each in rule.source]
        for name in entry.codec.members if isinstance(entry.codec, EnumCodec) else literals:
            if type(name) is str:
                names.setdefault(_folded(name), set()).add(name)
    parts = [names.get(_folded(part), set()) for part in node.split(",")]
    return [", ".join(map(min, parts))] if all(len(each) == 1 for each in parts) else []


def _folded(name: str) -> str:
    return loosely(name).replace(" ", "")


def _put(node: dict[str, Any], key: str, value: Any) -> None:
    if value is not _ABSENT:
        node[key] = value


def _become(node: dict[str, Any], entries: dict[str, Any]) -> None:
    """In place, as others may hold the node."""
    node.clear()
    node.update(entries)
