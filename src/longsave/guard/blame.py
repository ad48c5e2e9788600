"""When the game's code raises on an example: is the code at fault, or the example?"""

from __future__ import annotations

import traceback

from longsave.guard.origins import Origins
from longsave.guard.samples import every_value, is_container


def key_asked_for(error: BaseException) -> str | None:
    """The key of a KeyError, if the code spells it out, as opposed to taking it from the data."""
    cause = error.__cause__
    if not isinstance(cause, KeyError) or len(cause.args) != 1 or type(cause.args[0]) is not str:
        return None
    frames = [frame for frame, _ in traceback.walk_tb(cause.__traceback__)]
    return cause.args[0] if frames and cause.args[0] in frames[-1].f_code.co_consts else None


def is_own_fault(error: BaseException, origins: Origins) -> bool:
    """Whether code that raised on an example would raise on a real save too, whatever values that has."""
    cause = error.__cause__
    if cause is None or isinstance(cause, NameError | ImportError) or key_asked_for(error) is not None:
        return True
    if isinstance(cause, KeyError) and cause.args:
        origin = origins.of_value(cause.args[0])
        return origin is not None and not is_container(origin.member) and bool(every_value(origin.shape, origin.member))
    # What stands in for Any may be of the wrong type, but is None only if a save has None there.
    untyped = [origin for origin in origins.all if origin.is_open]
    is_excused = any(origin.value is None for origin in untyped) if "NoneType" in str(cause) else bool(untyped)
    return isinstance(cause, TypeError | AttributeError) and not is_excused
