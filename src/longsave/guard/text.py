"""Counting and ordering things for people to read. The command line does it the same way."""

from __future__ import annotations

import re


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_natural_order(name: str) -> list[str]:
    """A sort key by which 1.10 comes after 1.9."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split("([0-9]+)", name)]
