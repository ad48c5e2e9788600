"""pandas' frames, series, indexes, arrays and scalars. Each is made again by its constructor, from numpy arrays."""

from __future__ import annotations

from longsave.types.adapters.catalog import Catalog
from longsave.types.adapters.pandas import arrays, frames, scalars
from longsave.types.adapters.pandas.frames import is_pandas, native_base
from longsave.types.records.access import Access

__all__ = ["CATALOG", "access", "is_pandas", "native_base"]

CATALOG = Catalog({**frames.KNOWN, **arrays.KNOWN, **scalars.KNOWN}, "pandas")


def access(cls: type) -> Access | None:
    return None
