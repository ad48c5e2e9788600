"""Up to Python 3.12, the standard library has a module and a class of these names."""

from dataclasses import dataclass
from functools import cached_property


@dataclass
class Chunk:
    width: int

    def __post_init__(self):
        self.tiles = [0] * self.width


@dataclass(frozen=True)
class Biome:
    name: str

    @cached_property
    def _hash(self):
        return hash(self.name)

    def __hash__(self):
        return self._hash
