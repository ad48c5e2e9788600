"""The `longsave` command. Nothing in this package is public but `main`."""

from longsave.cli.group import main

__all__ = ["main"]
