"""Printing. Text from a save passes through `safe`, so that it can never steer the terminal."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import Any, TypeVar

import click
import msgspec
from rich.console import Console
from rich.highlighter import JSONHighlighter
from rich.text import Text

from longsave.data.plain import Exact
from longsave.guard.text import count

T = TypeVar("T")
Piece = str | tuple[str, str]
"""Text, or text and its style."""

# Controls, line separators, what reverses the reading direction, and halves of surrogate pairs.
_UNSAFE = r"\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_MOST_TO_COLOUR = 200_000
_UNBOUNDED_WIDTH = 100_000
_GAP = "  "
_AGES = (("year", 31_557_600), ("month", 2_629_800), ("day", 86_400), ("hour", 3600), ("minute", 60))

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")

_bars: list[Any] = []
_encoder = msgspec.json.Encoder(enc_hook=lambda exact: msgspec.Raw(Exact.__repr__(exact)))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def console(*, stderr: bool = False) -> Console:
    """It reads no markup, obeys NO_COLOR, and neither wraps nor cuts what goes to a pipe."""
    made = _Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.size = (_UNBOUNDED_WIDTH, made.height)
    elif made.no_color:  # rich would still send bold and dim.
        made = _Console(stderr=stderr, markup=False, emoji=False, highlight=False, color_system=None)
    return made


def safe(text: object) -> str:
    """On one line, with anything that a terminal would obey spelt out."""
    return re.sub(rf"[\x00-\x1f{_UNSAFE}]", lambda found: ascii(found[0])[1:-1], str(text))


def styled(*pieces: Piece) -> Text:
    return Text.assemble(*(safe(each) if isinstance(each, str) else (safe(each[0]), each[1]) for each in pieces))


def say(*pieces: Piece) -> None:
    console().print(styled(*pieces), soft_wrap=True)


def warn(message: str) -> None:
    console(stderr=True).print(styled(("Warning: ", "yellow"), message), soft_wrap=True)


def print_lines(lines: Iterable[Text]) -> None:
    out = console()
    for line in lines:
        if out.is_terminal:
            out.print(line, soft_wrap=True)
        else:
            sys.stdout.write(line.plain + "\n")  # A hundred times quicker.


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[Piece]], *, right: Sequence[str] = (), elastic: str | None = None
) -> None:
    """No cell is folded, so that a path can be copied. Only the `elastic` column is cut to fit a terminal.

    With blank headings, it is a list of labelled values.
    """
    cells = [[styled((heading, "bold")) for heading in headings]] if any(headings) else []
    cells += [list(map(styled, row)) for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    if elastic is not None:
        index, excess = headings.index(elastic), sum(widths) + len(_GAP) * (len(widths) - 1) - console().width
        widths[index] = max(widths[index] - max(excess, 0), len(elastic))
    lines = []
    for row in cells:
        for cell, heading, width in zip(row, headings, widths, strict=True):
            cell.truncate(width, overflow="ellipsis")
            cell.align("right" if heading in right else "left", width)
        lines.append(Text(_GAP).join(row))
        lines[-1].rstrip()
    print_lines(lines)


def json_text(tree: Any, *, indent: int = 2) -> str:
    """Flat data, with every digit. An indent of 0 puts it on one line."""
    return _escaping(f"[{_UNSAFE}]+", msgspec.json.format(_encoder.encode(tree), indent=indent).decode())


def print_data(tree: Any) -> None:
    """Flat data from a save."""
    _print_json_text(json_text(tree))


def print_json(report: Any) -> None:
    """A report of our own. Its names may have any character, as file names do."""
    _print_json_text(_escaping(f"[{_UNSAFE}]+", json.dumps(report, indent=2, ensure_ascii=False)))


def _print_json_text(text: str) -> None:
    out = console()
    if not out.encoding.startswith("utf"):
        text = _escaping(r"[^\x00-\x7f]+", text)
    if out.is_terminal and len(text) <= _MOST_TO_COLOUR:
        out.print(JSONHighlighter()(Text(text)), soft_wrap=True)
    else:
        sys.stdout.writelines([text, "\n"])


def _escaping(pattern: str, text: str) -> str:
    return re.sub(pattern, lambda found: json.dumps(found[0])[1:-1].replace("\x7f", r"\u007f"), text)


@contextmanager
def progress(items: Sequence[T], doing: str) -> Iterator[Iterable[T]]:
    """The items, behind a bar if there are several."""

    def each() -> Iterator[T]:
        for done, item in enumerate(items):
            show(done, len(items))
            yield item
        show(len(items), len(items))

    with progress_bar(doing) as show:
        yield each()


@contextmanager
def progress_bar(doing: str) -> Iterator[Callable[[int, int], None]]:
    """A function of how many are done, and of how many in all. It draws on standard error, if that is a terminal.

    What is printed meanwhile goes above the bar, and a bar inside another goes below that.
    """
    out, task = console(stderr=True), None

    def show(done: int, total: int) -> None:
        nonlocal task
        if not out.is_terminal or total < 2:
            return
        if not _bars:
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

            columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
            bars = Progress(*columns, console=out, transient=True, redirect_stdout=sys.stdout.isatty())
            _bars.append(stack.enter_context(bars))
            stack.callback(_bars.clear)
        if task is None:
            task = _bars[0].add_task(doing, total=total)
            if len(_bars[0].tasks) > 1:
                stack.callback(_bars[0].remove_task, task)
        _bars[0].update(task, completed=done, total=total)

    with ExitStack() as stack:
        yield show


def age(moment: datetime) -> str:
    if moment.year == datetime.min.year:
        return "unknown"
    seconds = (datetime.now(UTC) - moment).total_seconds()
    for unit, length in _AGES:
        if abs(seconds) >= length:
            span = count(int(abs(seconds) // length), unit)
            return f"{span} ago" if seconds > 0 else f"in {span}"
    return "just now"


def when(moment: datetime) -> str:
    return "unknown" if moment.year == datetime.min.year else f"{moment:%Y-%m-%d %H:%M:%S} UTC ({age(moment)})"
