"""`longsave freeze` and `longsave check`."""

from __future__ import annotations

from pathlib import Path

import click

from longsave import guard
from longsave.cli.app import app_option, game_output_aside, load_app
from longsave.cli.output import json_option, print_json, print_lines, say, styled
from longsave.guard.history import DEFAULT_HISTORY
from longsave.guard.report import HEADINGS, lines_of

_STYLES = {HEADINGS["failure"]: "bold red", HEADINGS["unchecked"]: "yellow", "id:": "dim"}

_history_option = click.option(
    "--history",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_HISTORY,
    show_default=True,
    help="The folder of frozen releases.",
)


@click.command(short_help="Record a release's save format, for `check`.")
@click.argument("name")
@app_option
@_history_option
@click.option("--force", is_flag=True, help="Freeze NAME again, and keep the old files.")
def freeze(name: str, app: str | None, history: Path, force: bool) -> None:
    """Record today's shapes and a golden save as the release NAME.

    Run it for each release that ships, and commit the result. Players' saves can be added to its folder.
    """
    manager = load_app(app)
    with game_output_aside():
        folder = guard.freeze(manager, name, history, force=force)
    say(f"Froze {name} in {folder.as_posix()}. Commit it, and add any real saves of this release there.")


@click.command(short_help="Check that every frozen release's saves still load.")
@app_option
@_history_option
@click.option("--strict", is_flag=True, help="Fail also if anything could not be checked.")
@json_option
def check(app: str | None, history: Path, strict: bool, as_json: bool) -> None:
    """Try every frozen release against today's code, and exit 1 if one would not load whole and unchanged.

    It names each change and drafts a migration. Nothing is written.
    """
    manager = load_app(app)
    with game_output_aside():
        report = guard.check(manager, history)
    if as_json:
        print_json(report.to_data())
    else:
        print_lines(
            styled(indent, (heading, _STYLES.get(heading, "")), text) for indent, heading, text in lines_of(report)
        )
    if not report.ok or (strict and report.unchecked):
        raise click.exceptions.Exit(1)
