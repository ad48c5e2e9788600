"""The command group, which turns every expected failure into a message and an exit code."""

from __future__ import annotations

from typing import Any

import click

from longsave.errors import SaveError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except SaveError as error:
            raise click.ClickException(str(error)) from error


@click.group("longsave", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Look into, mend and convert game saves, and check that a game still loads its old ones."""
