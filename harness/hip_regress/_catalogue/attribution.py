"""Which of the bugs on record a failure is."""

import re
from collections.abc import Iterable

from hip_regress._calls.sameness import may_be
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import Bug, StackTraits, applies, bugs_of
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import ID_PATTERN, Entry
from hip_regress._release import Release


def bug_shown(entry: Entry, variant: str, symptom: Symptom, stack: StackTraits) -> Bug | None:
    """For a failure of the case's own step under test."""
    return _latest(bug for bug in _expected(entry, variant, stack) if bug.shows_as(symptom))


def bug_met(entry: Entry, variant: str | None, symptom: Symptom, stack: StackTraits) -> Bug | None:
    """For another program's failure, which is already known to be one of this ID's bugs.

    It is None if bugs of several variants fit, since nothing here tells which of them was met.
    """
    expected = _expected(entry, variant, stack)
    alike = [bug for bug in expected if any(may_be(pattern, symptom) for pattern in bug.all_symptoms)]
    fitting = alike or expected
    is_open = len({bug.variant for bug in fitting}) > 1 and len({bug.title for bug in fitting}) > 1
    return None if is_open else _latest(fitting)


def origin_of(
    catalogue: Catalogue, bug: Bug, symptom: Symptom, stack: StackTraits
) -> tuple[Entry, Bug] | None:
    """The ID and the bug that a workload's replay has met."""
    for entry in filter(None, map(catalogue.get, bug.due_to)):
        if origin := bug_met(entry, None, symptom, stack):
            return entry, origin
    return None


def confirmed_in(entry: Entry, stack: str) -> str | None:
    """The ID to which an experiment on that stack traced a case that `hunt` or `diagnose` wrote."""
    story = " ".join(entry.story.split())
    found = re.search(rf"That is ({ID_PATTERN})\.", story)
    return found[1] if found and entry.group in ("HUNT", "DIAG") and stack in story else None


def _expected(entry: Entry, variant: str | None, stack: StackTraits) -> list[Bug]:
    """With None, those of every variant."""
    chosen = [candidate for candidate in entry.variants if variant in (None, candidate.name)]
    own = [bug for candidate in chosen for bug in bugs_of(entry.known, candidate)]
    return [bug for bug in entry.known if bug in own and applies(bug, entry.runs_on(stack))]


def _latest(bugs: Iterable[Bug]) -> Bug | None:
    """A pre-release may have a bug or the one that follows it. As in the records, the later one counts."""
    return max(bugs, key=lambda bug: bug.since or Release(0, 0), default=None)
