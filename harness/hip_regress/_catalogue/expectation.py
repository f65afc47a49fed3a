"""What a case is expected to do on one stack: the data that a verdict compares an observation with."""

from collections.abc import Iterator
from dataclasses import dataclass

from hip_regress._catalogue.bug import Bug, Conditions, applies, was_seen
from hip_regress._catalogue.catalogue import OWN_GROUPS, Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.variants import Variant
from hip_regress._catalogue.wording import describe_evidence, describe_fix, describe_range
from hip_regress._release import Release
from hip_regress._symptoms import Symptom

# Every case of ours has been run on these, on the virtual GPU.
MEASURED = (Release(6, 0, 2), Release(6, 1, 0), Release(6, 3, 3))


@dataclass(frozen=True)
class Known:
    symptoms: tuple[Symptom, ...]
    note: str
    certain: bool = False  # it was seen to fail every time on this very stack
    lenient: bool = False  # the driver decides which wrong answer comes
    anywhere: bool = False  # it may show outside the step under test

    def matches(self, seen: Symptom) -> bool:
        return any(symptom.matches(seen) for symptom in self.symptoms)


@dataclass(frozen=True)
class Expectation:
    known: tuple[Known, ...] = ()
    blockers: tuple[Known, ...] = ()
    elsewhere: tuple[Known, ...] = ()  # recorded for other stacks
    background: str = ""  # what we know of this stack, for a failure that nothing explains


def expectation(catalogue: Catalogue, entry: Entry, variant: Variant, conditions: Conditions) -> Expectation:
    bugs = [bug for bug in entry.known if not variant.is_control and bug.variant in (None, *variant.labels)]
    blocking = (
        Known((entry.blocked_by[other.id],), f"blocked by {other.id} ({other.title})")
        for other, _ in blockers(catalogue, entry, conditions)
    )
    return Expectation(
        known=tuple(_known(bug, conditions) for bug in bugs if applies(bug, conditions)),
        blockers=tuple(blocking),
        elsewhere=tuple(_elsewhere(bug) for bug in _nearest_last(bugs, conditions)),
        background=_background(entry, variant, conditions),
    )


def blockers(catalogue: Catalogue, entry: Entry, conditions: Conditions) -> Iterator[tuple[Entry, bool]]:
    """Each case whose bugs can stop this one on this stack, and whether they do so only now and then."""
    for other in filter(None, map(catalogue.get, entry.blocked_by)):
        if bugs := [bug for bug in other.known if applies(bug, conditions)]:
            yield other, all(bug.intermittent for bug in bugs)


def _known(bug: Bug, conditions: Conditions) -> Known:
    seen = was_seen(bug, conditions)
    notes = [describe_fix(bug), *(["intermittent"] * bug.intermittent)]
    notes += ["depends on the driver"] * bug.depends_on_driver
    notes += [] if seen else [describe_evidence(bug)]
    return Known(
        bug.symptoms,
        "; ".join(notes),
        certain=seen and not bug.intermittent,
        lenient=bug.depends_on_driver and conditions.device != "virtual",
    )


def _nearest_last(bugs: list[Bug], conditions: Conditions) -> list[Bug]:
    """Those that do not apply. A bug that may have come back is nearer than one of a later release."""
    release = conditions.release or Release(0, 0)
    others = (bug for bug in bugs if not applies(bug, conditions))
    return sorted(others, key=lambda bug: bug.since is None or bug.since <= release)


def _elsewhere(bug: Bug) -> Known:
    fix = f", fixed by {bug.fix}" if bug.fix else ""
    return Known(bug.symptoms, f"{describe_range(bug)}{fix} ({describe_evidence(bug)})")


def _background(entry: Entry, variant: Variant, conditions: Conditions) -> str:
    notes = ["this is the control, which should work on every stack"] * variant.is_control
    if entry.group in OWN_GROUPS and conditions.device != "cuda":
        measured = conditions.device == "virtual" and conditions.release in MEASURED
        notes.append(
            "it did not fail so when this release was measured"
            if measured
            else "this stack was never measured"
        )
    return "; ".join(notes)
