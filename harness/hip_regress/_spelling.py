"""Finds the name that somebody meant to type."""

import difflib
import re
from collections.abc import Collection, Iterable

_LEAST_LIKENESS = 0.6
_LONGEST = 200  # Longer text is no slip of the hand, and comparing it would be slow.


def closest(text: str, names: Iterable[str]) -> str | None:
    """Letter case and leading dashes do not count. Of equally good names, it gives the first."""
    typed = _plain(text)
    if not 0 < len(typed) <= _LONGEST:
        return None
    likeness = {name: _likeness(typed, _plain(name)) for name in names}
    best = max(likeness, key=likeness.__getitem__, default=None)
    return best if best is not None and likeness[best] >= _LEAST_LIKENESS else None


def did_you_mean(text: str, names: Iterable[str]) -> str:
    """The words to put before an error's cure. They are empty if no name is close."""
    name = closest(text, names)
    return f"did you mean {name}? " if name else ""


def not_among(text: str, choices: Collection[str]) -> str:
    return f"{text!r:.60} is unknown; {did_you_mean(text, choices)}choose from {', '.join(choices)}"


def _plain(text: str) -> str:
    return text.strip().lstrip("-").casefold().replace("_", "-")


def _likeness(typed: str, name: str) -> float:
    """The start of a name, or one of its words, is a good guess however short it is."""
    ratio = difflib.SequenceMatcher(None, typed, name).ratio()
    if name.startswith(typed) or (len(typed) > 2 and typed in re.split(r"[-. ]", name)):
        return 0.8 + ratio / 5
    # Letters that changed places are a likelier slip than their ratio says.
    return max(ratio, 0.8) if sorted(typed) == sorted(name) and ratio >= 0.5 else ratio
