"""What a lost name has probably become. The loader's hints and the guard's drafts both ask here, so they agree."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from difflib import SequenceMatcher, get_close_matches
from itertools import product

_ALIKE = 0.6
_MOST_LOST, _LONGEST_NAME = 100, 200  # The lost names may come from a save, and comparing them is slow.


def likely_renames(
    lost: Sequence[str],
    gained: Sequence[str],
    has_same_type: Callable[[str, str], bool] | None = None,
    required: Container[str] = (),
) -> dict[str, str]:
    """Pairs like names first, and then the rest by their types, where the `required` ones go before the others.

    A loader does not know the old types. It pairs the rest only if there is no choice.
    """
    likeness = {
        (old, new): SequenceMatcher(None, old[:_LONGEST_NAME].lower(), new.lower()).ratio()
        for old, new in product(lost[:_MOST_LOST], gained)
    }
    by_name = sorted((pair for pair in likeness if likeness[pair] >= _ALIKE), key=lambda pair: (-likeness[pair], pair))
    guesses: dict[str, str] = {}
    _add(guesses, by_name)
    rest = [(old, new) for old, new in likeness if old not in guesses and new not in guesses.values()]
    if has_same_type is not None:
        rest.sort(key=lambda pair: (pair[1] in required, likeness[pair]), reverse=True)
        _add(guesses, [pair for pair in rest if has_same_type(*pair)])
    elif len(rest) == 1:
        _add(guesses, rest)
    return guesses


def _add(guesses: dict[str, str], pairs: list[tuple[str, str]]) -> None:
    for old, new in pairs:
        if old not in guesses and new not in guesses.values():
            guesses[old] = new


def new_name_in_hint(name: str, lost: Sequence[str], gained: Sequence[str]) -> str | None:
    """The second argument of a suggested `rename`: the guess, or else the names to choose from, if there are any."""
    guesses = likely_renames(lost, gained)
    if name in guesses:
        return repr(guesses[name])
    choices = [repr(new) for new in gained if new not in guesses.values()]
    return f"<{' or '.join(choices)}>" if choices else None


def likeliest(name: str, names: list[str]) -> str | None:
    """For a class, an enum member or an id. The only candidate will do, however unlike."""
    alike = get_close_matches(name, names, 1)
    return alike[0] if alike else names[0] if len(names) == 1 else None
