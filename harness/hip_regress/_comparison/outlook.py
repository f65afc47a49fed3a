"""What to expect of a stack that has no record: the nearest record, corrected by the bugs' ranges."""

from dataclasses import replace

from hip_regress._catalogue.bug import Bug, StackTraits, applies, bugs_of
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import Measured, Record, key, records
from hip_regress._catalogue.steps import calls_of
from hip_regress._catalogue.variants import Variant
from hip_regress._release import Release
from hip_regress._verdicts.expectation import blockers
from hip_regress._words import DeviceKind, IpcMode


def default_ipc_mode(release: Release) -> str:
    """From 7.9 on, it is that of the last record up to this release, or else of the first after it."""
    defaults = [record for record in records(DeviceKind.VIRTUAL) if record.stack.get("ipc_mode_is_default")]
    if release.series < (7, 9) or not defaults:
        return IpcMode.LEGACY.value if release.series < (7, 2) else IpcMode.DMABUF.value
    earlier = [record for record in defaults if record.release.finished <= release.finished]
    return str((earlier[-1] if earlier else defaults[0]).stack["ipc_mode"])


def nearest_record(catalogue: Catalogue, stack: StackTraits) -> Record:
    """Of the stack's own cycle, or else of the release before or after it, whichever shares more bugs."""
    assert stack.release is not None
    found = records(DeviceKind.VIRTUAL)
    releases = sorted({record.release for record in found})
    neighbours = [release for release in releases if release.finished == stack.release.finished] or [
        *[release for release in releases if release < stack.release][-1:],
        *[release for release in releases if release > stack.release][:1],
    ]
    bugs = [bug for entry in catalogue for bug in entry.known]

    def distance(record: Record) -> tuple[int, ...]:
        own = record.traits
        differing = sum(
            bug._spans(record.release) != bug._spans(stack.release or record.release) for bug in bugs
        )
        return (
            differing,
            own.ipc_mode != stack.ipc_mode,
            own.driver != stack.driver,
            own.target != stack.target,
        )

    return min((record for record in found if record.release in neighbours), key=distance)


def expected_results(catalogue: Catalogue, record: Record, stack: StackTraits) -> dict[str, Measured]:
    """As a record of the stack would have them. A variant that the nearest record lacks stays out."""
    return {
        key(entry.id, variant.name): _expected(catalogue, entry, variant, record, stack, measured)
        for entry in catalogue
        for variant in entry.variants
        if (measured := record.of(entry, variant))
    }


def _expected(
    catalogue: Catalogue,
    entry: Entry,
    variant: Variant,
    record: Record,
    stack: StackTraits,
    measured: Measured,
) -> Measured:
    there, here = entry.runs_on(record.traits), entry.runs_on(stack)
    if measured.unsupported and not measured.runs and not entry.ipc_mode:
        return replace(measured, date=None)
    if blocker := _blocker(catalogue, entry, measured, there, here):
        return Measured(blocked_by=blocker)
    bugs = [bug for bug in bugs_of(entry.known, variant) if applies(bug, here)]
    kept = [symptom for symptom in measured.symptoms if any(bug.shows_as(symptom) for bug in bugs)]
    untried = (bug for bug in bugs if not measured.shows(bug) and not _is_absent(bug, measured, there, here))
    symptoms = tuple(dict.fromkeys([*kept, *(bug.symptoms[0] for bug in untried)]))
    return Measured(1, int(bool(symptoms)), symptoms)


def _is_absent(bug: Bug, measured: Measured, there: StackTraits, here: StackTraits) -> bool:
    """Whether a bug that did not show in the record will not show here either."""
    assert there.release and here.release
    if not measured.runs or not applies(bug, there):
        return False
    may_have_begun_since = (
        bug.since and not there.release.includes(bug.since) and here.release > there.release
    )
    may_have_been_fixed = bug.fixed_in and there.release.includes(bug.fixed_in) is None
    return not may_have_begun_since and not (may_have_been_fixed and here.release < there.release)


def _blocker(
    catalogue: Catalogue, entry: Entry, measured: Measured, there: StackTraits, here: StackTraits
) -> str | None:
    """The ID that stopped the case in the record and is not fixed, or a new one that is sure to stop it."""
    for blocker in blockers(catalogue, entry):
        other, bug = blocker.entry, blocker.bug
        if not applies(bug, here):
            continue
        if other.id == measured.blocked_by and not measured.runs:
            return other.id
        is_sure = not (blocker.after or blocker.least_size or bug.intermittent or applies(bug, there))
        if is_sure and (
            other.id in entry.blocked_by or getattr(blocker.symptom, "call", None) in calls_of(entry)
        ):
            return other.id
    return None
