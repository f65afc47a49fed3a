"""What the measured records say of a workload: its verdict on each stack, and the stacks that do better."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from hip_regress._catalogue.bug import StackTraits, applies
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.editions import Edition
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import Measured, Record, records
from hip_regress._catalogue.variants import Variant
from hip_regress._errors import Reason
from hip_regress._release import Release
from hip_regress._results.model import VariantResult, WorkloadResult, WorkloadVerdict
from hip_regress._results.workloads import judge_workload, unjudged
from hip_regress._verdicts.expectation import expectation, explain
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome
from hip_regress._words import DeviceKind, Driver


def on_record(catalogue: Catalogue, edition: Edition, record: Record) -> WorkloadResult:
    """Judges a record by the same rule as a run."""
    workload = unjudged(catalogue, edition)
    entries = [edition.replay, *filter(None, map(catalogue.get, edition.dependencies))]
    results = {
        entry.id: [
            as_result(catalogue, entry, variant, record, measured)
            for variant in entry.variants
            if (measured := record.of(entry, variant))
        ]
        for entry in entries
    }
    return judge_workload(workload, results, dict(record.stack))


def missing_feature(replay: Entry, record: Record) -> str | None:
    """As in "no virtual memory management", where that kept the whole replay from running."""
    found = [record.of(replay, variant) for variant in replay.variants]
    notes = [
        measured.unsupported
        for measured in found
        if measured and measured.reason is Reason.ABSENT and measured.unsupported
    ]
    return notes[0].removeprefix("this runtime has ") if len(notes) == len(found) else None


def as_result(
    catalogue: Catalogue, entry: Entry, variant: Variant, record: Record, measured: Measured
) -> VariantResult:
    known = expectation(catalogue, entry, variant, record.traits).known
    result = VariantResult(variant.name, variant.is_control, Outcome.PASSED, Observed.CORRECT)
    if measured.runs:
        coming_and_going = (
            symptom for candidate in known if candidate.intermittent for symptom in candidate.symptoms
        )
        result = replace(result, intermittent=tuple(coming_and_going))
    if measured.failures:
        first, *others = measured.symptoms
        deliberate, due_to = explain(measured.symptoms, known)
        result = replace(
            result, outcome=Outcome.KNOWN_BUG, observed=Observed.FAILED, symptom=first, failures=1
        )
        return replace(result, other_symptoms=tuple(others), deliberate=deliberate, due_to=due_to)
    if measured.runs:
        return result
    return replace(
        result,
        outcome=Outcome.UNSUPPORTED,
        observed=Observed.UNSUPPORTED,
        note=measured.unsupported or "",
        reason=Reason.BLOCKED if measured.blocked_by else measured.reason,
        blocked_by=measured.blocked_by,
    )


@dataclass(frozen=True)
class OnRecord:
    """A workload on one of the virtual GPU's recorded stacks."""

    record: Record
    result: WorkloadResult


class Remedies:
    """The recorded stacks that a workload could move to, from one on which it does not simply work."""

    def __init__(
        self, catalogue: Catalogue, edition: Edition, now: WorkloadResult, stack: StackTraits
    ) -> None:
        self._now = now
        self._stack = stack
        trials = (OnRecord(record, on_record(catalogue, edition, record)) for record in _comparable(stack))
        self._trials = [
            trial
            for trial in trials
            if trial.result.verdict is not WorkloadVerdict.UNKNOWN and not trial.result.replay_may_be_lucky
        ]
        own = [trial for trial in self._trials if trial.record.release == stack.release]
        self.same_stack = next(
            (trial for trial in own if trial.record.traits.ipc_mode == stack.ipc_mode), None
        )
        # The records can say what helps only with a fault that they have too.
        is_on_record = self.same_stack and not set(now.because).isdisjoint(self.same_stack.result.because)
        self.other_mode = next(
            (trial for trial in own if trial is not self.same_stack and is_on_record), None
        )

    @property
    def has_trials(self) -> bool:
        return bool(self._trials)

    def is_better(self, trial: OnRecord) -> bool:
        return trial.result.verdict.severity < self._now.verdict.severity

    def is_older(self, trial: OnRecord) -> bool:
        return self._stack.release is not None and trial.record.release < self._stack.release

    def nearest(self) -> OnRecord | None:
        """The first newer release that does better, or else the last older one.

        Of those on one side, one on which it works goes before a nearer one on which it is at risk, and
        one in the same IPC mode before a nearer one that only avoids the bug by the other mode.
        """
        own = self._stack.release
        assert own is not None
        releases = sorted({own, *(trial.record.release for trial in self._trials)})

        def distance(trial: OnRecord) -> tuple[bool, int, bool, int]:
            steps = releases.index(trial.record.release) - releases.index(own)
            is_other_mode = trial.record.traits.ipc_mode != self._stack.ipc_mode
            return steps < 0, trial.result.verdict.severity, is_other_mode, abs(steps)

        found = (trial for trial in self._trials if self.is_better(trial) and trial.record.release != own)
        return min(found, key=distance, default=None)


def fixing_release(entry: Entry, stack: StackTraits) -> Release | None:
    """The first later release on which none of the case's bugs is left, for this kind of stack."""

    def has_bug(release: Release | None) -> bool:
        traits = replace(entry.runs_on(stack), release=release)
        # A stored run need not tell its build.
        return any(applies(bug, replace(traits, build=traits.build or bug.build)) for bug in entry.known)

    ends = sorted(bug.fixed_in for bug in entry.known if bug.fixed_in)
    later = (end for end in ends if stack.release and end > stack.release and not has_bug(end))
    return next(later, None) if has_bug(stack.release) else None


def _comparable(stack: StackTraits) -> Iterator[Record]:
    """One for each release and IPC mode, with the stack's driver, and its GPU target if possible."""
    driver = Driver.MAINLINE if stack.driver == Driver.MAINLINE else Driver.DKMS
    alike: dict[object, list[Record]] = {}
    for record in records(DeviceKind.VIRTUAL):
        if record.traits.driver == driver:
            alike.setdefault((record.release, record.traits.ipc_mode), []).append(record)
    for rivals in alike.values():
        yield max(rivals, key=lambda record: record.traits.target == stack.target)
