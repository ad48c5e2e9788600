"""Telling whether a function of the game's has changed. Frozen releases store the result, so it must never vary."""

from __future__ import annotations

import ast
import hashlib
import inspect
import textwrap
from contextlib import suppress
from typing import Any


def fingerprint(function: Any) -> str:
    """Of the source, without comments and layout. Blank if there is none."""
    if isinstance(function, type):
        function = vars(function).get("__init__")
    try:
        source = textwrap.dedent(inspect.getsource(function))
    except (OSError, TypeError, SyntaxError):
        return ""
    if getattr(function, "__name__", "") == "<lambda>":
        source = source[source.find("lambda") :]
    with suppress(SyntaxError):
        source = ast.unparse(ast.parse(source))
    # How `unparse` quotes and brackets varies between Pythons.
    bare = "".join(letter for letter in source if not letter.isspace() and letter not in "\"'()")
    return hashlib.sha256(bare.encode(errors="replace")).hexdigest()[:12]
