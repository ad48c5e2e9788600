"""The part of writing for .NET that needs the declared types. `formats/dotnet.py` has the rest."""

from __future__ import annotations

from types import NoneType
from typing import Any

from longsave.archive.format import Format
from longsave.data.links import split_links
from longsave.data.plain import MISMATCH, NODES, PICKLED, TYPE, VALUE
from longsave.formats.dotnet import refusal
from longsave.schema.schema import Schema, model_of
from longsave.types.base import Codec, Composite
from longsave.types.declared import DeclaredType
from longsave.types.paths import PathStep, path_of


def is_shared(schema: Schema[Any], format: Format) -> bool:
    return schema.naming == "pascal" and format.is_dotnets


def check_classes(schema: Schema[Any], data: Any) -> None:
    """.NET makes the declared class whatever the save says, and drops the fields that this lacks."""
    waiting: list[tuple[Any, DeclaredType, PathStep | None]] = [(split_links(data)[0], model_of(schema).root, None)]
    seen = set()
    for node, declared, at in waiting:
        if type(node) in NODES and (id(node), declared) not in seen:
            seen.add((id(node), declared))
            if isinstance(codec := _codec_of(node, declared, at), Composite) and (block := codec.unpack([node])):
                for column, held in enumerate(codec.open(block)):
                    for index, child in enumerate(block.columns[column]):
                        if held is not None and type(child) in NODES:
                            waiting.append((child, held, PathStep(at, codec, block, column, index)))


def _codec_of(node: Any, declared: DeclaredType, at: PathStep | None) -> Codec | None:
    """None for what is refused whatever its type."""
    if type(node) is dict and TYPE in node:
        if node[TYPE] == MISMATCH or PICKLED in node or type(node.get(VALUE)) in NODES:
            return None
        codec = declared.require(node[TYPE]).codec
        if {*declared.members, *declared.allowed.bases} - {NoneType} != {codec.cls}:
            raise refusal(path_of(at), f"a {codec} where {declared} is declared", "Declare exactly one class there.")
        return None if VALUE in node else codec
    if type(node) is dict and VALUE in node and declared.converted is not None:
        return declared.converted.codec
    return (declared.natural.get(type(node)) or declared.untagged(node)).codec
