"""Errors as the command line words them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import click

from longsave.archive.format import UnknownFormat
from longsave.archive.manifest import Altered
from longsave.cli.output import safe
from longsave.errors import Conflict, RecoveryFailed, SaveError, StoreFailed, TooLarge, WrongKey

_ADVICE = (
    (Altered, "If it was edited, run `longsave accept`; if not, `longsave restore`."),
    (WrongKey, "Give its key with --key-file, or in LONGSAVE_KEY."),
    (UnknownFormat, "Only the built-in formats can be read without the game's code."),
    (Conflict, "Nothing was changed. Run the command again."),
    (RecoveryFailed, "`longsave inspect` lists the copies, and `longsave restore` takes any of them."),
    (TooLarge, "If that is expected, raise --max-bytes or --max-depth."),
)
_SPEAKS_OF_CODE = re.compile(r"SaveManager\(|Limits\(|also_read|force=True|fallback=True")


def explain(error: BaseException) -> str:
    """The message, with advice for the command line in place of advice for the game's code."""
    first, *rest = re.split(r"(?<=\.) (?=[A-Zl])", str(error))
    kept = [sentence for sentence in rest if not _SPEAKS_OF_CODE.search(sentence)]
    advice = [text for kind, text in _ADVICE if isinstance(error, kind) and len(kept) < len(rest)]
    return " ".join([first.replace("this manager", "this command"), *kept, *advice])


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


def from_the_game(error: BaseException | str) -> str:
    """A message of the game's manager, whose advice on code is to the point. Our own line names the save."""
    message = re.sub(r"""^slot ('[^']*'|"[^"]*"): """, "", str(error))
    return re.sub(r" load\(\.\.\., fallback=True\).*", " `longsave restore` takes the newest good backup.", message)
