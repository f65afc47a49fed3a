"""What a case is expected to do on one stack: the data that a verdict compares an observation with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import Bug, StackTraits, applies, bugs_of
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import Measured, last_checked, record_of
from hip_regress._catalogue.variants import Variant
from hip_regress._catalogue.wording import BUILDS, describe_fix, describe_range, describe_sightings, short
from hip_regress._verdicts.observation import Lead
from hip_regress._words import DeviceKind


@dataclass(frozen=True)
class Known:
    symptoms: tuple[Symptom, ...]
    note: str
    certain: bool = False  # it was seen to fail every time on this very stack
    intermittent: bool = False
    rate: Measured | None = None  # of a bug that failed only some of the runs on this very stack
    anywhere: bool = False  # it may show outside the step under test
    after: tuple[str, ...] = ()  # the failing process must have made one of these calls
    least_size: int = 0  # of the buffer that the failing call was about
    id: str | None = None  # of the case whose bug it is, if that blocks this one
    deliberate: bool = False
    due_to: tuple[str, ...] = ()

    def matches(self, seen: Symptom) -> bool:
        return any(symptom.matches(seen) for symptom in self.symptoms)

    def follows(self, lead: Lead) -> bool:
        return lead.size >= self.least_size and (not self.after or not lead.calls.isdisjoint(self.after))


@dataclass(frozen=True)
class Expectation:
    known: tuple[Known, ...] = ()
    blockers: tuple[Known, ...] = ()
    elsewhere: tuple[Known, ...] = ()  # recorded for other stacks
    background: str = ""  # what we know of this stack, for a failure that nothing explains
    must_run: bool = False  # the site relies on the feature, which must not vanish quietly
    source: str = "on record for this stack"  # of what is known


class Blocker(NamedTuple):
    """One way in which another case's bug can stop a case."""

    entry: Entry
    bug: Bug
    symptom: Symptom
    after: tuple[str, ...] = ()
    least_size: int = 0
    is_rare: bool = False  # the bug comes and goes, and this case does nothing to provoke it


def expectation(catalogue: Catalogue, entry: Entry, variant: Variant, stack: StackTraits) -> Expectation:
    record = record_of(stack)
    measured = record.of(entry, variant) if record else None
    traits = entry.runs_on(stack)
    bugs = bugs_of(entry.known, variant)
    seen_in = catalogue.get(entry.real_of or "") or entry  # A real twin's bugs are on record for its replay.
    blocking = (blocker for blocker in blockers(catalogue, entry) if _may_apply(blocker.bug, traits))
    return Expectation(
        known=tuple(_known(seen_in, bug, traits, measured) for bug in bugs if applies(bug, traits)),
        blockers=tuple(_blocking(blocker, traits) for blocker in blocking),
        elsewhere=tuple(_elsewhere(seen_in, bug) for bug in _nearest_last(bugs, traits)),
        background=_background(entry, variant, traits, measured),
    )


def blockers(catalogue: Catalogue, entry: Entry) -> Iterator[Blocker]:
    """On any stack. A bug never blocks its own case, whose control it would excuse."""
    for other in catalogue.may_block(entry):
        for bug in other.known:
            if other.id in entry.blocked_by:
                yield Blocker(other, bug, entry.blocked_by[other.id])
            for symptom in bug.blocks if other.id != entry.id else ():
                yield Blocker(other, bug, symptom, bug.blocks_after, bug.blocks_from_size, bug.intermittent)


def explain(seen: Sequence[Symptom], known: Sequence[Known]) -> tuple[bool, tuple[str, ...]]:
    """Whether all that was seen is deliberate, and the IDs that the bugs which match it are due to."""
    matches = [[candidate for candidate in known if candidate.matches(symptom)] for symptom in seen]
    deliberate = bool(seen) and all(found and all(known.deliberate for known in found) for found in matches)
    return deliberate, tuple(dict.fromkeys(id for found in matches for known in found for id in known.due_to))


def _may_apply(bug: Bug, traits: StackTraits) -> bool:
    """Where the IPC mode cannot be told, it may be the bug's."""
    return applies(bug, replace(traits, ipc_mode=traits.ipc_mode or bug.ipc_mode))


def _known(entry: Entry, bug: Bug, traits: StackTraits, measured: Measured | None) -> Known:
    stated = bug.seen_virtual if traits.device == DeviceKind.VIRTUAL else bug.seen_hardware
    seen, intermittent, absent = traits.release in stated and not traits.settings, bug.intermittent, False
    if measured:
        seen = measured.shows(bug)
        intermittent |= seen and measured.failures < measured.runs
        absent = bool(measured.runs) and not seen and not intermittent
    notes = [describe_fix(bug), *(["intermittent"] if intermittent else [])]
    notes += ["depends on the driver"] if bug.depends_on_driver else []
    notes += _caveats(entry, bug, traits)
    notes += [] if seen else [describe_sightings(entry, bug)]
    notes += [f"not measured with {traits.settings}"] if traits.settings and not measured else []
    notes += ["it did not show when this stack was measured"] if absent else []
    return Known(
        bug.symptoms,
        "; ".join(notes),
        certain=seen and not intermittent,
        intermittent=intermittent,
        rate=measured if measured and seen and measured.failures < measured.runs else None,
        deliberate=bug.deliberate,
        due_to=bug.due_to,
    )


def _blocking(blocker: Blocker, traits: StackTraits) -> Known:
    other = blocker.entry
    notes = [f"blocked by {other.id} ({other.title})", *_caveats(other, blocker.bug, traits)]
    return Known(
        (blocker.symptom,),
        "; ".join(notes),
        intermittent=blocker.is_rare,
        after=blocker.after,
        least_size=blocker.least_size,
        id=other.id,
    )


def _caveats(entry: Entry, bug: Bug, traits: StackTraits) -> Iterator[str]:
    if bug._is_open_on(traits.release):
        yield f"ROCm {traits.release} may or may not have this bug"
    if bug.build:
        yield f"only {BUILDS[bug.build]}"
    last = None if bug.fixed_in else last_checked(entry, bug)
    if last and traits.release and traits.release > last:
        yield f"not checked after ROCm {short(last)}, so the cause here may be another"


def _nearest_last(bugs: list[Bug], traits: StackTraits) -> list[Bug]:
    """Those that do not apply. A bug that may have come back is nearer than one of a later release."""
    release = traits.release
    others = (bug for bug in bugs if not applies(bug, traits))
    return sorted(others, key=lambda bug: bug.since is None or (release is not None and bug.since <= release))


def _elsewhere(entry: Entry, bug: Bug) -> Known:
    fix = f", fixed by {bug.fix}" if bug.fix else ""
    return Known(bug.symptoms, f"{describe_range(bug)}{fix} ({describe_sightings(entry, bug)})")


def _background(entry: Entry, variant: Variant, traits: StackTraits, measured: Measured | None) -> str:
    notes = ["this is the control, which should work on every stack"] if variant.is_control else []
    if entry.is_ours and traits.device != DeviceKind.CUDA:
        notes.append(
            "it did not fail so when this stack was measured" if measured else "this stack was never measured"
        )
    return "; ".join(notes)
