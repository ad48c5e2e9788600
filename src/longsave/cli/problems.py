"""Errors as the command line words them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import click

from longsave.archive.archive import is_damage
from longsave.archive.format import UnknownFormat
from longsave.archive.manifest import Altered
from longsave.cli.output import safe
from longsave.errors import Conflict, RecoveryFailed, SaveError, SchemaMismatch, StoreFailed, TooLarge, WrongKey
from longsave.saves.names import in_words

_IF_EDITED = "If it was edited, run `longsave accept`; if not, `longsave restore`."
_IF_DAMAGED = "`longsave restore` takes the newest good backup."
_ADVICE = (
    (Altered, _IF_EDITED),
    (WrongKey, "Give its key with --key-file, or in LONGSAVE_KEY."),
    (UnknownFormat, "Only the built-in formats can be read without the game's code."),
    (Conflict, "Nothing was changed. Run the command again."),
    (RecoveryFailed, "`longsave inspect` lists the copies, and `longsave restore` takes any of them."),
    (TooLarge, "If that is expected, raise --max-bytes or --max-depth."),
)


def explain(error: BaseException) -> str:
    """The message, with advice for the command line in place of the hint for the game's code."""
    advice = next((text for kind, text in _ADVICE if isinstance(error, kind)), None)
    if advice is None or not isinstance(error, SaveError) or not error.hint:
        return str(error)
    return _worded(error.places, error, advice)


def from_the_game(error: SaveError, slot: str) -> str:
    """An error of the game's manager, whose hints on code are to the point. Our own line names the slot."""
    if isinstance(error, SchemaMismatch) and len(error.problems) > 1:
        return str(error)
    places = [place for place in error.places if place != in_words(slot, None)]
    if is_damage(error) and error.hint:
        return _worded(places, error, _IF_EDITED if isinstance(error, Altered) else _IF_DAMAGED)
    return _worded(places, error, error.hint)


def _worded(places: list[str], error: SaveError, advice: str) -> str:
    return f"{': '.join([*places, error.problem])} {advice}".rstrip()


@contextmanager
def about(name: str) -> Iterator[None]:
    """Makes a `SaveError` the command's failure, naming the save as the user would."""
    try:
        yield
    except SaveError as error:
        message = str(error) if isinstance(error, StoreFailed) else f"{name}: {explain(error)}"
        raise click.ClickException(safe(message)) from error


def without_passwords(text: str) -> str:
    """For messages that quote the command line, as click's do."""
    text = re.sub(r"(://[^\s:/@]*:)(?!\d+[/?#])\S*@", r"\1***@", text)
    return re.sub(r"(?i)(password\s*=\s*)('[^']*'|[^\s&]+)", r"\1***", text)
