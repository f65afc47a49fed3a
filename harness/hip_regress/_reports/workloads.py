"""Workloads in words: each verdict with its cause, and what to do about it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import seen_gone
from hip_regress._catalogue.wording import short
from hip_regress._comparison.remedies import OnRecord, Remedies, fixing_release
from hip_regress._errors import Reason
from hip_regress._release import Release
from hip_regress._reports.outcomes import paint
from hip_regress._reports.screen import fit
from hip_regress._results.migrations import case_that_gave
from hip_regress._results.model import Run, WorkloadResult, WorkloadVerdict
from hip_regress._results.nights import Column, Night
from hip_regress._text import one_line
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome
from hip_regress._words import IPC_MODE_VARIABLE, IpcMode

CAVEAT = "each verdict comes from a replay of the software's HIP calls, not from the software itself"
# The outcome whose colour each verdict has.
LOOKS = {
    WorkloadVerdict.WORKS: Outcome.PASSED,
    WorkloadVerdict.AT_RISK: Outcome.KNOWN_BUG,
    WorkloadVerdict.UNKNOWN: Outcome.UNSUPPORTED,
    WorkloadVerdict.BROKEN: Outcome.REGRESSION,
}
_SEEN = "seen on the virtual GPU"


class WorkloadRow(NamedTuple):
    result: WorkloadResult
    why: str
    advice: list[str]


def workload_rows(run: Run, catalogue: Catalogue) -> list[WorkloadRow]:
    """The run must have used one stack."""
    return [
        WorkloadRow(workload, _why(workload, run), [*_advice(workload, run, catalogue)])
        for workload in run.workloads
    ]


def workload_tables(night: Night, catalogue: Catalogue) -> dict[Column, list[WorkloadRow]]:
    return {column: workload_rows(column.run, catalogue) for column in night.columns if column.run.workloads}


def workload_lines(night: Night, catalogue: Catalogue, width: int | None, colour: bool) -> Iterator[str]:
    """Each table ends with an empty line."""
    for column, rows in workload_tables(night, catalogue).items():
        yield fit(f"workloads on {one_line(night.heading(column))} ({CAVEAT}):", width)
        room = max(len(row.result.name) for row in rows)
        for result, why, advice in rows:
            word = f"  {result.verdict}"
            line = fit(f"{one_line(result.name):<{room}}{word:<9}  {one_line(why)}".rstrip(), width)
            yield line.replace(word, paint(LOOKS[result.verdict], word, colour), 1)
            yield from (fit(f"    {one_line(tip)}", width) for tip in advice)
        yield ""


def brief_verdict(result: WorkloadResult | None) -> str:
    """As in "broken (VMM-009)"."""
    if result is None:
        return "not run"
    return f"{result.verdict} ({', '.join(result.because)})" if result.because else str(result.verdict)


def _why(workload: WorkloadResult, run: Run) -> str:
    blamed = ", ".join(workload.because)
    parts = []
    if workload.verdict is WorkloadVerdict.BROKEN:
        blames_itself = workload.replay and workload.because == (workload.replay.id,)
        parts += [
            f"because of {blamed}" if blamed and not blames_itself else "",
            _how_it_breaks(workload, run),
        ]
    elif blamed:
        parts.append(
            f"because of {blamed}" if workload.verdict is WorkloadVerdict.AT_RISK else f"{blamed} failed"
        )
    if workload.unchecked and workload.verdict is not WorkloadVerdict.BROKEN:
        parts.append(f"no verdict for {', '.join(workload.unchecked)}")
    return "; ".join(filter(None, parts))


def _how_it_breaks(workload: WorkloadResult, run: Run) -> str:
    if workload.replay is None or workload.replay.id not in run.cases:
        return ""
    case = run.cases[workload.replay.id]
    faulty = (
        variant for variant in case.variants if variant.observed in (Observed.FAILED, Observed.UNSUPPORTED)
    )
    worst = max(
        faulty, key=lambda result: (bool(result.symptom), result.outcome.severity), default=case.decisive
    )
    return f"the replay {case.id} gave: {worst.symptom or worst.note}"


def _advice(workload: WorkloadResult, run: Run, catalogue: Catalogue) -> Iterator[str]:
    lacks_feature = _lacks_feature(workload, run)
    if workload.verdict in (WorkloadVerdict.BROKEN, WorkloadVerdict.AT_RISK):
        remedies = _remedies(workload, run, catalogue)
        suggested = [] if lacks_feature else [*_from_cases(workload, run, catalogue)]
        mode_is_suggested = any(IPC_MODE_VARIABLE in tip for tip in suggested)
        if remedies:
            yield from _from_records(
                workload, remedies, mode_is_suggested, fixes_for(workload, run, catalogue)
            )
        mode_was_tried = bool(remedies and remedies.other_mode)
        yield from (tip for tip in suggested if not (mode_was_tried and IPC_MODE_VARIABLE in tip))
        if workload.turn_off:
            yield f"to turn it off: {workload.turn_off}"
    if workload.verdict is WorkloadVerdict.UNKNOWN:
        yield from _to_get_a_verdict(workload, run)
    if workload.replay_may_be_lucky or (workload.intermittent and workload.verdict is WorkloadVerdict.WORKS):
        yield f"{', '.join(workload.intermittent)} passed in this run, but may come and go on this stack"
    if workload.depends_on_host and not lacks_feature and _host_matters(workload, run, catalogue):
        yield f"the answer depends on the host: {workload.depends_on_host}"


def _lacks_feature(workload: WorkloadResult, run: Run) -> bool:
    """Whether the stack cannot run the replay at all, which no workaround and no other host changes."""
    case = run.cases.get(workload.replay.id) if workload.replay else None
    is_absent = case is not None and all(variant.reason is Reason.ABSENT for variant in case.variants)
    return is_absent and workload.verdict is WorkloadVerdict.BROKEN


def _host_matters(workload: WorkloadResult, run: Run, catalogue: Catalogue) -> bool:
    replay = _replay_behind(workload, run, catalogue)
    if replay is None or replay.workload is None:
        return True
    stack = _rocm_stack(run)
    return replay.workload.host_matters_on(stack.release if stack else None)


def _from_cases(workload: WorkloadResult, run: Run, catalogue: Catalogue) -> Iterator[str]:
    yield from (f"workaround, not tried: {workaround}" for workaround in workload.workarounds)
    # A workload at risk may never meet these bugs, and `show ID` has their workarounds.
    if workload.verdict is not WorkloadVerdict.BROKEN:
        return
    # The replay's own was written for this workload, and says where it was tried.
    replay = _replay_behind(workload, run, catalogue)
    if replay and replay.workaround and replay.id not in workload.because:
        yield f"workaround: {replay.workaround}"
        return
    for id in workload.because:
        if (entry := _case_behind(id, run, catalogue)) and entry.workaround:
            yield f"workaround for {id}, not tried: {entry.workaround}"


def _to_get_a_verdict(workload: WorkloadResult, run: Run) -> Iterator[str]:
    lacks_results = False
    for id in workload.unchecked:
        results = run.cases[id].variants if id in run.cases else []
        if stopped := next((result for result in results if not result.observed.is_verdict), None):
            yield f"{id}: {stopped.note}"
        lacks_results |= stopped is None
    if lacks_results:
        yield f"to check all that it depends on, run {workload.name} by that name, and leave nothing out"


def _case_behind(id: str, run: Run, catalogue: Catalogue) -> Entry | None:
    return case_that_gave(catalogue, id, run.cases[id].title) if id in run.cases else catalogue.get(id)


def _replay_behind(workload: WorkloadResult, run: Run, catalogue: Catalogue) -> Entry | None:
    return _case_behind(workload.replay.id, run, catalogue) if workload.replay else None


def _remedies(workload: WorkloadResult, run: Run, catalogue: Catalogue) -> Remedies | None:
    replay = _replay_behind(workload, run, catalogue)
    stack = _rocm_stack(run)
    return Remedies(catalogue, replay, workload, stack) if replay and replay.workload and stack else None


def _from_records(
    workload: WorkloadResult, remedies: Remedies, mode_is_suggested: bool, fixes: list[str]
) -> Iterator[str]:
    if (same := remedies.same_stack) and remedies.is_better(same):
        yield f"{_seen(same)}: with this same release and IPC mode, {_how_it_does(same)}"
    if other := remedies.other_mode:
        mode = other.record.traits.ipc_mode
        if remedies.is_better(other):
            switch = f"{IPC_MODE_VARIABLE}={int(mode == IpcMode.LEGACY)}"
            yield f"workaround, {_seen(other)}: with {mode} IPC ({switch}), {_how_it_does(other)}"
        elif mode_is_suggested and workload.verdict is WorkloadVerdict.BROKEN:
            yield f"{_seen(other)}: {mode} IPC does not help"
    if fixes:
        yield f"the fix: {'; '.join(fixes)}"
    best = remedies.nearest()
    # Going back a release is no advice for a mere risk that an upgrade will end.
    if best and not (fixes and remedies.is_older(best) and workload.verdict is WorkloadVerdict.AT_RISK):
        place = f"ROCm {best.record.release} with {best.record.traits.ipc_mode} IPC"
        yield f"nearest release, {_seen(best)}: on {place}, {_how_it_does(best)}"
    elif remedies.has_trials and not best:
        yield "it was not seen to work on any other release"


def fixes_for(workload: WorkloadResult, run: Run, catalogue: Catalogue) -> list[str]:
    """By the bugs' ranges, as in "ROCm 7.13 fixes IPC-011". Empty if no release fixes any of them."""
    stack = _rocm_stack(run)
    by_release: dict[Release | None, list[str]] = defaultdict(list)
    for id in workload.because:
        entry = _case_behind(id, run, catalogue)
        release = fixing_release(entry, stack) if entry and stack else None
        was_seen = entry and any(seen_gone(entry, bug) for bug in entry.known if bug.fixed_in == release)
        by_release[release].append(id if was_seen or not release else f"{id} (only read or reported)")
    unfixed = by_release.pop(None, [])
    fixes = [
        f"ROCm {short(release)} fixes {', '.join(by_release[release])}"
        for release in sorted(filter(None, by_release))
    ]
    return [*fixes, f"no release is known to fix {', '.join(unfixed)}"] if fixes and unfixed else fixes


def _seen(trial: OnRecord) -> str:
    return f"{_SEEN} with our build of AMD's source" if trial.record.source else _SEEN


def _how_it_does(trial: OnRecord) -> str:
    if trial.result.verdict is WorkloadVerdict.WORKS:
        return "it works"
    return f"its replay passes, but it is at risk from {', '.join(trial.result.because)}"


def _rocm_stack(run: Run) -> StackTraits | None:
    """None on CUDA, and where a stored run does not tell its release."""
    get = run.environment.get
    try:
        release = Release.parse(str(get("rocm_version")))
    except ValueError:
        return None
    target = str(get("target")).partition(":")[0]
    return StackTraits(str(get("device")), release, get("ipc_mode"), str(get("driver")), target)
