"""Games written as text, so that a test can hold two releases of the same classes."""

import itertools
import sys
import textwrap
from importlib.util import module_from_spec, spec_from_file_location

PRELUDE = """\
from __future__ import annotations
from collections import *
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from enum import Enum, Flag, auto
from fractions import Fraction
from typing import Annotated, Any, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar
from uuid import UUID
from annotated_types import *
from longsave import *
"""

_numbers = itertools.count()


def load_module(folder, source):
    """The module stays in `sys.modules`, where its annotations are resolved, under a name of its own."""
    name = f"guarded_game_{next(_numbers)}"
    file = folder / f"{name}.py"
    file.write_text(PRELUDE + textwrap.dedent(source), encoding="utf-8")
    spec = spec_from_file_location(name, file)
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def edited(source, *edits):
    """`edits` alternate between a piece of the source, which must be there, and what replaces it."""
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in source, old
        source = source.replace(old, new)
    return source
