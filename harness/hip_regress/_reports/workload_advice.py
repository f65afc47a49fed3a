"""What to do about a workload that does not simply work. The advice fits the harm."""

from collections import defaultdict
from collections.abc import Iterator

from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.editions import Edition, is_newer_than_read, versions_with
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import seen_gone
from hip_regress._catalogue.wording import short
from hip_regress._comparison.remedies import OnRecord, Remedies, fixing_release
from hip_regress._errors import Reason
from hip_regress._release import Release
from hip_regress._results.migrations import case_that_gave
from hip_regress._results.model import Run, WorkloadResult, WorkloadVerdict
from hip_regress._verdicts.observation import Observed
from hip_regress._words import IPC_MODE_VARIABLE, IpcMode

_SEEN = "seen on the virtual GPU"


def advice_for(workload: WorkloadResult, run: Run, catalogue: Catalogue) -> Iterator[str]:
    lacks_feature, edition = _lacks_feature(workload, run), _edition_behind(workload, run, catalogue)
    if workload.verdict is WorkloadVerdict.LEAKS:
        yield "it works, and what it loses comes back when its processes end"
        if edition and edition.workload.to_leak_less:
            yield f"to lose less: {edition.workload.to_leak_less}"
    if edition and workload.verdict.is_failure:
        yield from _other_versions(edition, run)
    if workload.verdict.is_failure or workload.verdict is WorkloadVerdict.AT_RISK:
        stack = _rocm_stack(run)
        remedies = Remedies(catalogue, edition, workload, stack) if edition and stack else None
        suggested = [] if lacks_feature else [*_from_cases(workload, run, catalogue)]
        mode_is_suggested = any(IPC_MODE_VARIABLE in tip for tip in suggested)
        if remedies:
            yield from _from_records(
                workload, remedies, mode_is_suggested, fixes_for(workload, run, catalogue)
            )
        mode_was_tried = bool(remedies and remedies.other_mode)
        yield from (tip for tip in suggested if not (mode_was_tried and IPC_MODE_VARIABLE in tip))
    # Doing without a feature that works costs more than its leak or its risk.
    if workload.verdict is WorkloadVerdict.BROKEN and workload.turn_off:
        yield f"to turn it off: {workload.turn_off}"
    if edition and workload.version:
        yield from _limits_of_the_version(edition, workload.version)
    if workload.verdict is WorkloadVerdict.UNKNOWN and not (edition and not edition.variants):
        yield from _to_get_a_verdict(workload, run)
    if workload.replay_may_be_lucky or (workload.intermittent and workload.verdict is WorkloadVerdict.WORKS):
        yield f"{', '.join(workload.intermittent)} passed in this run, but may come and go on this stack"
    if workload.depends_on_host and not lacks_feature and _host_matters(edition, run):
        yield f"the answer depends on the host: {workload.depends_on_host}"


def _other_versions(edition: Edition, run: Run) -> Iterator[str]:
    """The replay has run for every version of the software, so this stack's own results tell."""
    results = run.cases[edition.replay.id].variants if edition.replay.id in run.cases else []
    passed = {result.name for result in results if result.observed is Observed.CORRECT}
    variants = edition.replay.variants
    failing = {label for variant in variants if variant.name not in passed for label in variant.labels}
    if versions := versions_with(edition.workload, {*edition.workload.versions.values()} - failing):
        yield f"another version: on this stack, the replay passes for {edition.workload.software} {versions}"


def _limits_of_the_version(edition: Edition, version: str) -> Iterator[str]:
    workload = edition.workload
    if not workload.versions:
        return
    if not edition.variants:
        yield (
            f"it is known from {workload.software} {next(iter(workload.versions))} on; if your build is "
            f"later than it says, name its version, as in {workload.name}@{workload.newest}"
        )
    elif is_newer_than_read(workload, version):
        yield f"the calls were read up to {workload.software} {workload.newest}, and may have changed since"


def _lacks_feature(workload: WorkloadResult, run: Run) -> bool:
    """Whether the stack cannot run the replay at all, which no workaround and no other host changes."""
    case = run.cases.get(workload.replay.id) if workload.replay else None
    is_absent = case is not None and all(variant.reason is Reason.ABSENT for variant in case.variants)
    return is_absent and workload.verdict is WorkloadVerdict.BROKEN


def _host_matters(edition: Edition | None, run: Run) -> bool:
    stack = _rocm_stack(run)
    return edition is None or edition.workload.host_matters_on(stack.release if stack else None)


def _from_cases(workload: WorkloadResult, run: Run, catalogue: Catalogue) -> Iterator[str]:
    yield from (f"workaround, not tried: {workaround}" for workaround in workload.workarounds)
    # A workload at risk may never meet these bugs, and `show ID` has their workarounds.
    if not workload.verdict.is_failure:
        return
    # The replay's own was written for this workload, and says where it was tried.
    replay = _case_behind(workload.replay.id, run, catalogue) if workload.replay else None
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


def _edition_behind(workload: WorkloadResult, run: Run, catalogue: Catalogue) -> Edition | None:
    case = _case_behind(workload.replay.id, run, catalogue) if workload.replay else None
    replay = catalogue.get(case.real_of) if case and case.real_of else case
    return Edition(replay, workload.version, workload.version_from) if replay and replay.workload else None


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
        elif mode_is_suggested and workload.verdict.is_failure:
            yield f"{_seen(other)}: {mode} IPC does not help"
    if fixes:
        yield f"the fix: {'; '.join(fixes)}"
    best = remedies.nearest()
    # Going back a release is no advice for a leak or a mere risk that an upgrade will end.
    if best and not (fixes and remedies.is_older(best) and workload.verdict is not WorkloadVerdict.BROKEN):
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
    if trial.result.verdict is WorkloadVerdict.LEAKS:
        return f"it works, but leaks because of {', '.join(trial.result.because)}"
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
