"""`longsave import-pickle` and `longsave import-json`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from longsave.cli.app import app_option, game_output_aside, load_app
from longsave.cli.output import json_option, print_json, safe, say, warn
from longsave.errors import SaveError
from longsave.saves.manager import parts_of, reconfigured
from longsave.saves.results import SlotName

_HELP = """Make a save in the empty SLOT of the game's store from FILE, {what}.

The game's migrations run from --version. FILE is left as it is, and may be compressed. {more}
"""


def _command(kind: str, what: str, more: str) -> click.Command:
    @click.command(f"import-{kind}", short_help=f"Turn {what} into a save.", help=_HELP.format(what=what, more=more))
    @click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
    @click.argument("slot")
    @app_option
    @click.option(
        "-p",
        "--provider",
        metavar="KEY",
        help="The provider whose state FILE holds. Without it, FILE holds a dict with an entry for each provider.",
    )
    @click.option("--version", type=click.IntRange(1), default=1, show_default=True, help="The version of its data.")
    @json_option
    def command(file: Path, slot: str, app: str | None, provider: str | None, version: int, as_json: bool) -> None:
        warnings: list[str] = []
        manager: Any = reconfigured(load_app(app), on_warning=warnings.append)
        try:
            with game_output_aside():
                info = getattr(manager, f"import_{kind}")(file, SlotName(slot), provider, version=version)
        except SaveError as error:  # Its advice on the game's code is to the point here, so none is left out.
            keys = [entry.key for entry in parts_of(manager).registry.in_order()]
            is_whole = provider is None and "provider" in error.problem
            advice = f" If the file holds one provider's state, pass --provider {keys[0]}." if is_whole and keys else ""
            raise click.ClickException(safe(f"{error}{advice}")) from error
        if as_json:
            print_json({"slot": slot, "providers": dict(info.providers), "warnings": warnings})
            return
        for warning in warnings:
            warn(warning)
        say(f"Imported {file.as_posix()} as {slot}, with {', '.join(info.providers)}.")

    return command


import_pickle = _command("pickle", "an old pickle", "Nothing that it names is imported or run.")
import_json = _command("json", "hand-made JSON", "It may come from json.dump or from pydantic.")
