"""The command group, which turns every expected failure into a message and an exit code."""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from longsave import __version__
from longsave.cli.batch import INTERRUPTED
from longsave.cli.commands.accept import accept
from longsave.cli.commands.convert import convert
from longsave.cli.commands.diff import diff
from longsave.cli.commands.edit import edit
from longsave.cli.commands.importing import import_json, import_pickle
from longsave.cli.commands.inspect import inspect
from longsave.cli.commands.releases import check, freeze
from longsave.cli.commands.restore import restore
from longsave.cli.commands.serve import serve
from longsave.cli.commands.show import show
from longsave.cli.commands.sync import sync
from longsave.cli.commands.transfer import export, import_file
from longsave.cli.commands.upgrade import upgrade
from longsave.cli.commands.verify import verify
from longsave.cli.output import safe
from longsave.cli.problems import explain, without_passwords
from longsave.errors import SaveError

_PIPE_CLOSED = 141  # What a shell reports for a program that SIGPIPE ended.


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        with _reported():
            return super().parse_args(context, args)

    def invoke(self, context: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # A slot's name may not fit the terminal's encoding.
        with _reported():
            try:
                return super().invoke(context)
            finally:
                sys.stdout.flush()


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.ClickException as error:
        # In place, so that it keeps its class, its exit code and the usage that click prints with it.
        vars(error)["message"] = "\n".join(map(safe, without_passwords(error.message).split("\n")))
        raise
    except (KeyboardInterrupt, click.Abort):
        click.echo("Stopped.", err=True)
        raise click.exceptions.Exit(INTERRUPTED) from None
    except (SaveError, OSError) as error:
        if _is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again on exit.
            raise click.exceptions.Exit(_PIPE_CLOSED) from None
        raise click.ClickException(safe(without_passwords(explain(error)))) from error


def _is_closed_pipe(error: Exception) -> bool:
    on_windows = sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL
    return isinstance(error, BrokenPipeError) or (on_windows and getattr(error, "filename", None) is None)


@click.group(
    "longsave",
    cls=_Commands,
    commands=[
        inspect,
        show,
        verify,
        diff,
        edit,
        accept,
        restore,
        convert,
        export,
        import_file,
        sync,
        upgrade,
        import_pickle,
        import_json,
        freeze,
        check,
        serve,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def main() -> None:
    """Look into, repair and convert game saves, and check that a game still loads its old ones.

    A save is named by its path: a slot's folder, a .save file, a backup, a kept save, or one file of a save. On a
    server it is URL#slot. Every command that writes keeps what it replaces.
    """
