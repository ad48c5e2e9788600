"""Getting changed text from a person, and never losing it."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from longsave.cli.output import safe, warn
from longsave.cli.problems import explain
from longsave.errors import SaveError

T = TypeVar("T")


def edit_text(text: str, parse: Callable[[bytes], T], commit: Callable[[T], None]) -> None:
    """Run the editor until the text parses, then commit it. On any failure a changed file stays, and is named."""
    original = text.encode() + b"\n"
    descriptor, name = tempfile.mkstemp(prefix="longsave-", suffix=".json")  # Only its owner can read it.
    file = Path(name)
    with os.fdopen(descriptor, "wb") as opened:
        opened.write(original)
    try:
        commit(_until_it_parses(file, parse))
    except BaseException:
        if file.is_file() and file.read_bytes() != original:
            click.echo(safe(f"Your edit is kept in {file}"), err=True)
            click.echo("To apply it later, run the same command with --from and that file.", err=True)
        else:
            file.unlink(missing_ok=True)
        raise
    file.unlink(missing_ok=True)


def _until_it_parses(file: Path, parse: Callable[[bytes], T]) -> T:
    while True:
        click.edit(filename=str(file))
        try:
            return parse(file.read_bytes())
        except SaveError as error:
            if sys.stdin is None or not sys.stdin.isatty() or not sys.stderr.isatty():
                raise
            warn(explain(error))
            if not click.confirm("Edit it again?", default=True, err=True):
                raise
