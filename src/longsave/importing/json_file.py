"""JSON that a game wrote itself, with `json.dump` or pydantic. Only the annotations say what its values are."""

from __future__ import annotations

import json
from typing import Any

from longsave.codec.reading.post_load import Options
from longsave.data.plain import NODES, escape, nodes, number
from longsave.data.unfolding import CONTAINER
from longsave.errors import CorruptData
from longsave.formats.json import check_nesting
from longsave.importing.json_fitting import JsonFitting, JsonTagging
from longsave.importing.old_file import Target
from longsave.importing.walk import distinct
from longsave.limits import Budget, too_deep
from longsave.schema.schema import Schema, model_of


class JsonFile:
    def __init__(self, raw: bytes, budget: Budget) -> None:
        try:
            text = raw.decode(json.detect_encoding(raw), "surrogatepass")
            check_nesting(text.encode(errors="surrogatepass"), budget.limits)
            budget.spend((text.count("{") + text.count("[") + text.count(",")) * CONTAINER)
            top = [json.loads(text, parse_float=number)]
        except RecursionError:
            raise too_deep(budget.limits.max_depth) from None
        except UnicodeDecodeError as error:
            hint = "If the game wrote it in another encoding, decode it and pass text.encode()."
            raise CorruptData(f"it is not UTF-8 text ({error}).", hint=hint) from None
        except ValueError as error:
            raise CorruptData(f"it is not valid JSON ({error}).") from None
        self._keys = list(top[0]) if type(top[0]) is dict else None
        self._texts: dict[int, str] = {}
        for node in nodes(top):
            if type(node) is dict:
                entries = [(self._noted(escape(key)), self._noted(child)) for key, child in node.items()]
                node.clear()
                node.update(entries)
            else:
                node[:] = map(self._noted, node)
        self.root = top[0]

    def _noted(self, value: Any) -> Any:
        """The file's own texts are known by their ids, as an enum is by value there and by name in a migration."""
        if type(value) is str:
            value = value if len(value) > 1 else distinct(value)
            self._texts[id(value)] = value
        return value

    def entries(self) -> dict[str, Any] | None:
        return None if self._keys is None else {key: self.root[escape(key)] for key in self._keys}

    def plain(self, value: Any, target: Target) -> tuple[Any, dict[str, Any]]:
        top = [value]
        if target.schema is not None and target.changes.has_steps and type(value) in NODES:
            JsonTagging(self._texts, target.changes).run(top, model_of(target.schema).root)
        return top[0], {}

    def load(self, schema: Schema[Any], data: Any, links: dict[str, Any], options: Options, is_migrated: bool) -> Any:
        top, model = [data], model_of(schema)
        JsonFitting(self._texts).run(top, model.root)
        return model.parse(top[0], options)
