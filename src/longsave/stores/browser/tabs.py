"""Making one tab's write conflict with another's that it has not seen yet.

Chromium gives each tab's process its own copy of `localStorage`, and updates that copy only between
tasks. Comparing tokens there would let two tabs both replace one save. Cookies are the one thing that
it reads and writes across processes within a task, so a writer first announces its revision in a cookie
and then looks for anyone else's. Of two writers, at least one sees the other.
"""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from longsave.stores.browser.items import js

_COOKIE = re.compile(r"(?:^|; )longsave\.([0-9a-f]{12})\.([0-9]{1,30})=(writing|written)")
_COOKIE_SECONDS = 60
_MOST_COOKIES = 16  # They travel with each request to the site, and must not crowd out its own.
_PATIENCE_SECONDS = 1
_TABS = 10**6
_THIS_TAB = int.from_bytes(os.urandom(8)) % _TABS
_last_revision = 0


class Stale(Exception):
    """Another tab is writing the slot, or has written what this one cannot see yet."""


def next_revision(after: int) -> int:
    """The time in milliseconds, and then six digits for this tab. It grows even if the clock is set back."""
    global _last_revision
    milliseconds = max(time.time_ns() // 10**6, max(after, _last_revision) // _TABS + 1)
    _last_revision = milliseconds * _TABS + _THIS_TAB
    return _last_revision


def check_current(key: str, seen: int) -> None:
    if _rivals(_name(key), seen):
        raise Stale


@contextmanager
def claim(key: str, seen: int, revision: int) -> Iterator[None]:
    """Go from the revision `seen` to `revision`, unless another tab has gone further."""
    name, deadline = _name(key), time.monotonic() + _PATIENCE_SECONDS
    _set(name, revision, "writing")
    try:
        # Where two see each other, the later gives way, and the earlier waits for it to do so.
        while rivals := _rivals(name, seen):
            if min(rivals) < revision or "written" in rivals.values() or time.monotonic() > deadline:
                raise Stale
        yield
    except BaseException:
        _set(name, revision, None)
        raise
    _set(name, revision, "written")
    for rank, (other, other_name, _) in enumerate(sorted(_claims(), reverse=True)):
        if (other_name == name and other <= seen) or rank >= _MOST_COOKIES:
            _set(other_name, other, None)


def forget(key: str) -> None:
    """For a slot that is gone, whose revisions no tab will ever see."""
    for revision, name, state in _claims():
        if name == _name(key) and state == "written":
            _set(name, revision, None)


def _rivals(name: str, seen: int) -> dict[int, str]:
    # What came before this page, or from it, has reached it. If that is missing, the storage was cleared.
    seen = max(seen, int(js.performance.timeOrigin) * _TABS)
    return {
        revision: state
        for revision, other_name, state in _claims()
        if other_name == name and revision > seen and revision % _TABS != _THIS_TAB
    }


def _name(key: str) -> str:
    """Unlike the storage, cookies are shared between a host's ports."""
    return hashlib.sha256(ascii((js.origin, key)).encode()).hexdigest()[:12]


def _claims() -> list[tuple[int, str, str]]:
    return [(int(revision), name, state) for name, revision, state in _COOKIE.findall(js.document.cookie)]


def _set(name: str, revision: int, state: str | None) -> None:
    # A game in another site's frame, as on a portal, gets only partitioned cookies, and those need HTTPS.
    scope = "Secure; SameSite=None; Partitioned" if js.isSecureContext else "SameSite=Strict"
    seconds = _COOKIE_SECONDS if state else 0
    js.document.cookie = f"longsave.{name}.{revision}={state or ''}; Max-Age={seconds}; Path=/; {scope}"
