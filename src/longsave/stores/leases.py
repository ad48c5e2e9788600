"""The rules of leases, which are the same in every store that has them."""

from __future__ import annotations

from typing import NamedTuple

from longsave.errors import InvalidRequest, LeaseConflict
from longsave.stores.names import check_slot, is_text

_LONGEST_LEASE = 365 * 86_400
_LONGEST_TEXT = 500


class LiveLease(NamedTuple):
    """A lease that has not expired, with the seconds that it has left."""

    id: str
    holder: str
    seconds: float


def check_lease(slot: str, lease: str, holder: str = "", seconds: float = 1) -> None:
    check_slot(slot)
    if not 0 < seconds <= _LONGEST_LEASE:
        raise InvalidRequest(f"a lease cannot last {seconds!r} seconds. Give a number above 0, and at most a year.")
    if not lease or any(len(text) > _LONGEST_TEXT or not is_text(text) for text in (lease, holder)):
        raise InvalidRequest(
            f"the lease on slot {slot!r} needs an id and a holder that are text of at most {_LONGEST_TEXT} characters."
        )


def fence(slot: str, live: LiveLease | None, offered: str | None) -> LeaseConflict | None:
    """The refusal for a writer who offers that lease, or None if it may write."""
    return None if offered == (live.id if live else None) else refusal(slot, live, offered)


def check_fence(slot: str, live: LiveLease | None, offered: str | None) -> None:
    if refused := fence(slot, live, offered):
        raise refused


def refusal(slot: str, live: LiveLease | None, offered: str | None = None) -> LeaseConflict:
    if live is None:
        return LeaseConflict(f"the lease on slot {slot!r} has ended. Take a new one, and read the slot again.")
    held = f"slot {slot!r} is leased to {live.holder!r} for another {live.seconds:.1f} seconds"
    if offered is not None:
        return LeaseConflict(f"{held}, and the lease that was held here has ended. Stop writing to the slot.")
    return LeaseConflict(f"{held}. Wait for that lease to end, or take it with steal=True.")
