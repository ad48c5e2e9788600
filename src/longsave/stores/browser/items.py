"""The page's `localStorage`: the only storage that has taken a write when a call on the main thread returns."""

from __future__ import annotations

import base64
import importlib
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec

from longsave.errors import CorruptData, StoreFailed, describe
from longsave.limits import too_many_bytes

js: Any = importlib.import_module("js")
_JsException: type[Exception] = importlib.import_module("pyodide.ffi").JsException


@contextmanager
def reporting(action: str) -> Iterator[None]:
    """Goes around every use of the storage, which the player may block at any time."""
    if not hasattr(js, "document"):
        raise StoreFailed(
            f"could not {action}: the folder exists only in Pyodide's memory, and a Web Worker or Node has no "
            "localStorage to use instead. Run the game on the page's main thread, or mount a real folder there."
        )
    try:
        yield
    except _JsException as error:
        if getattr(error, "name", None) == "QuotaExceededError":
            advice = "the browser's storage for this site is full. Nothing is lost. Delete some saves or backups"
        else:
            advice = f"the browser refuses this page its storage ({error}). Allow this site to store data"
        raise StoreFailed(f"could not {action}: {advice}, then try again.") from error


def _storage() -> Any:
    if not hasattr(storage := js.localStorage, "getItem"):  # An app's web view may give null.
        raise _JsException("Error", "localStorage is turned off")
    return storage


def keys(prefix: str) -> list[str]:
    return [key for key in js.Object.keys(_storage()).to_py() if key.startswith(prefix)]


def get(key: str) -> str | None:
    value = _storage().getItem(key)
    return value if isinstance(value, str) else None


def put(key: str, value: str) -> None:
    _storage().setItem(key, value)


def delete(key: str) -> None:
    _storage().removeItem(key)


def pack(files: Mapping[str, bytes]) -> str:
    """Chromium's quota counts UTF-16 units. Two base64 digits fit in one, and never make a surrogate."""
    packed = msgspec.msgpack.encode({name: zlib.compress(raw, 3) for name, raw in files.items()})
    return base64.b64encode(packed).decode("utf-16-le")


def unpack(text: str, max_bytes: int) -> dict[str, bytes]:
    files = {}
    try:
        packed = msgspec.msgpack.decode(base64.b64decode(text.encode("utf-16-le")), type=dict[str, bytes])
        for name, deflated in packed.items():
            stream = zlib.decompressobj()
            files[name] = stream.decompress(deflated, min(max_bytes + 1, 2**31 - 1))
            if len(files[name]) > max_bytes:
                raise too_many_bytes(max_bytes).within(name)
            if not stream.eof:
                raise ValueError(f"{name} is cut short")
    except (ValueError, msgspec.DecodeError, zlib.error) as error:
        raise CorruptData(f"its item in the browser's storage is damaged ({describe(error)}).") from None
    return files
