"""Which of the bugs on record a failure is."""

from collections.abc import Iterable

from hip_regress._calls.sameness import may_be
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import Bug, StackTraits, applies, bugs_of
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._release import Release


def bug_shown(entry: Entry, variant: str, symptom: Symptom, stack: StackTraits) -> Bug | None:
    """For a failure of the case's own step under test."""
    return _latest(bug for bug in _expected(entry, variant, stack) if bug.shows_as(symptom))


def bug_met(entry: Entry, variant: str | None, symptom: Symptom, stack: StackTraits) -> Bug | None:
    """For another program's failure, which is already known to be one of this ID's bugs."""
    expected = _expected(entry, variant, stack)
    alike = [bug for bug in expected if any(may_be(pattern, symptom) for pattern in bug.all_symptoms)]
    return _latest(alike or expected)


def origin_of(
    catalogue: Catalogue, bug: Bug, symptom: Symptom, stack: StackTraits
) -> tuple[Entry, Bug] | None:
    """The ID and the bug that a workload's replay has met."""
    for entry in filter(None, map(catalogue.get, bug.due_to)):
        if origin := bug_met(entry, None, symptom, stack):
            return entry, origin
    return None


def _expected(entry: Entry, variant: str | None, stack: StackTraits) -> list[Bug]:
    """With None, those of every variant."""
    chosen = [candidate for candidate in entry.variants if variant in (None, candidate.name)]
    own = [bug for candidate in chosen for bug in bugs_of(entry.known, candidate)]
    return [bug for bug in entry.known if bug in own and applies(bug, entry.runs_on(stack))]


def _latest(bugs: Iterable[Bug]) -> Bug | None:
    """A pre-release may have a bug or the one that follows it. As in the records, the later one counts."""
    return max(bugs, key=lambda bug: bug.since or Release(0, 0), default=None)
