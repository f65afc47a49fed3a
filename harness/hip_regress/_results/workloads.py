"""A workload's verdict: a pure function of what its replay did, and what the IDs that it depends on did."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto

from hip_regress._calls.sameness import same_failure
from hip_regress._calls.symptoms import Leak, Symptom
from hip_regress._catalogue.catalogue import Catalogue, id_order
from hip_regress._catalogue.editions import Edition
from hip_regress._catalogue.variants import Variant
from hip_regress._drm import DrmVersion
from hip_regress._errors import Reason
from hip_regress._release import Release
from hip_regress._results.alibis import has_alibi
from hip_regress._results.harm import has_wrong_data
from hip_regress._results.model import (
    REAL,
    REPLAY,
    Environment,
    Run,
    VariantResult,
    WorkloadCase,
    WorkloadResult,
    WorkloadVerdict,
)
from hip_regress._units import format_bytes
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome
from hip_regress._words import DeviceKind

Results = Mapping[str, Sequence[VariantResult]]  # by ID


class _Finding(Enum):
    """What one variant's result says of the stack."""

    CORRECT = auto()
    FAULTY = auto()  # it failed, another bug stopped it, or the stack lacks what it needs
    NOTHING = auto()


def unjudged(catalogue: Catalogue, edition: Edition, required: bool = False) -> WorkloadResult:
    """All that the verdict needs of the catalogue, so that a results folder can be judged without it."""
    workload, dependencies = edition.workload, edition.dependencies

    def case(id: str, variants: Sequence[Variant] | None = None) -> WorkloadCase:
        entry = catalogue.get(id)
        if entry is None:
            return WorkloadCase(id)
        names = tuple(variant.name for variant in (entry.variants if variants is None else variants))
        drm_before = entry.drm_before and str(entry.drm_before)
        return WorkloadCase(id, names, entry.driver, entry.ipc_mode, drm_before, dependencies.get(id, ()))

    return WorkloadResult(
        edition.name,
        WorkloadVerdict.UNKNOWN,
        required=required,
        software=workload.software,
        replay=case(edition.case.id, edition.variants),
        source=REAL if edition.real else REPLAY,
        depends_on=tuple(map(case, dependencies)),
        turn_off=workload.turn_off,
        workarounds=workload.workarounds,
        depends_on_host=workload.depends_on_host,
        version=edition.version,
        version_from=edition.version_from,
        must_free=workload.must_free,
        leaks=workload.leaks,
    )


def judge_workloads(run: Run) -> list[WorkloadResult]:
    """The run must have used one stack."""
    results = {id: case.variants for id, case in run.cases.items()}
    return [judge_workload(workload, results, run.environment) for workload in run.workloads]


def judge_workload(workload: WorkloadResult, results: Results, stack: Environment) -> WorkloadResult:
    replay = workload.replay
    if replay is None:  # another program wrote it
        return workload
    dependencies = [case for case in workload.depends_on if _concerns(case, stack)]
    cases = (replay, *dependencies)
    # A case without variants was not in the catalogue, so a result under its ID is another case's.
    own = {
        case.id: results.get(case.id, ()) if case.variants and _concerns(case, stack) else ()
        for case in cases
    }
    own[replay.id] = workload.counted(own[replay.id])
    faults = {id: [result for result in own[id] if _finding(result, stack) is _Finding.FAULTY] for id in own}
    failures = faults.pop(replay.id)
    unchecked = [case.id for case in cases if not _is_checked(case, own[case.id], stack)]
    risks = [
        fault.blocked_by if fault.blocked_by and not has_alibi(results.get(fault.blocked_by, ())) else case.id
        for case in dependencies
        for fault in faults[case.id]
        if not fault.deliberate and _is_met(case, fault, stack)
    ]
    if failures:
        is_leak = not workload.must_free and all(map(_is_only_a_leak, failures))
        verdict = WorkloadVerdict.LEAKS if is_leak else WorkloadVerdict.BROKEN
    elif risks and replay.id not in unchecked:
        verdict = WorkloadVerdict.AT_RISK
    else:
        verdict = WorkloadVerdict.UNKNOWN if unchecked else WorkloadVerdict.WORKS
    blamed = (
        [id for id in _causes(result, faults) if not has_alibi(results.get(id, ()))] for result in failures
    )
    causes = [id for ids in blamed for id in ids or [replay.id]]
    spared = (id for id in own if all(result.observed is Observed.CORRECT for result in own[id]))
    symptoms = [symptom for failure in failures for symptom in failure.symptoms]
    return replace(
        workload,
        verdict=verdict,
        because=_in_order(causes or risks),
        unchecked=_in_order(unchecked),
        intermittent=_in_order(id for id in spared if any(result.intermittent for result in own[id])),
        loss=_loss(symptoms, workload.leaks) if verdict is WorkloadVerdict.LEAKS else None,
        wrong_data=has_wrong_data(symptoms),
        risks=_in_order({*risks} - {*causes}) if verdict is WorkloadVerdict.LEAKS else (),
    )


def _is_only_a_leak(failure: VariantResult) -> bool:
    """A replay that was stopped, or that leaked while it was being set up, has not shown that it works."""
    reached_the_end = failure.observed is Observed.FAILED and failure.under_test
    return reached_the_end and {symptom.kind for symptom in failure.symptoms} == {Leak.kind}


def _loss(symptoms: Sequence[Symptom], when: str | None) -> str:
    """As in "32 MiB for each communicator that is destroyed". A measured record keeps no amount."""
    leaks = [symptom for symptom in symptoms if isinstance(symptom, Leak)]
    of_vram = [leak for leak in leaks if leak.resource == "vram"]
    if not (when and of_vram):
        return str(max(leaks, key=lambda leak: leak.amount or 0))
    most = max((leak.amount or 0) / (len(leak.gpus) or 1) for leak in of_vram)
    return f"{format_bytes(most).replace('.0 ', ' ') if most else 'VRAM'} {when}"


def _concerns(case: WorkloadCase, stack: Environment) -> bool:
    """The virtual GPU runs a case on the driver that it needs, which says nothing of the stack's own."""
    needs = {"driver": case.driver, "ipc_mode": case.ipc_mode}
    fits = all(None in (need, stack.get(name)) or need == stack[name] for name, need in needs.items())
    return fits and (case.drm_before is None or _has_older_drm(stack, case.drm_before))


def _has_older_drm(stack: Environment, limit: str) -> bool:
    try:
        return DrmVersion.parse(stack.get("drm_version")) < DrmVersion.parse(limit)
    except ValueError:  # A record of the virtual GPU, whose own driver is new enough, names no version.
        return stack.get("device") == DeviceKind.AMD


def _is_met(case: WorkloadCase, fault: VariantResult, stack: Environment) -> bool:
    """An ID may have several bugs. One whose trigger the workload does not meet is no risk to it."""
    if not case.met_on or fault.outcome is not Outcome.KNOWN_BUG or fault.waiver:
        return True
    try:
        release = Release.parse(str(stack.get("rocm_version")))
        return any(
            (since is None or release.includes(Release.parse(since)) is not False)
            and not (fixed_in and release.includes(Release.parse(fixed_in)))
            for since, fixed_in in case.met_on
        )
    except ValueError:
        return True


def _finding(result: VariantResult, stack: Environment) -> _Finding:
    if result.observed is Observed.CORRECT:
        return _Finding.CORRECT
    if result.observed is Observed.FAILED or result.reason is Reason.BLOCKED:
        return _Finding.FAULTY
    # CUDA lacks some of HIP's calls, and a machine may lack GPUs. Neither is a fault of the stack.
    is_circumstance = stack.get("device") == "cuda" or re.search(r"needs \d+ GPUs", result.note)
    return _Finding.FAULTY if result.reason is Reason.ABSENT and not is_circumstance else _Finding.NOTHING


def _is_checked(case: WorkloadCase, results: Sequence[VariantResult], stack: Environment) -> bool:
    is_whole = bool(results) and {result.name for result in results}.issuperset(case.variants)
    return is_whole and all(_finding(result, stack) is not _Finding.NOTHING for result in results)


def _causes(failure: VariantResult, faults: Results) -> Sequence[str]:
    """The other IDs to blame for a failure of the replay. One that merely fails beside it is not."""
    if failure.blocked_by:
        return [failure.blocked_by]
    return failure.due_to or [
        id
        for id in faults
        for result in faults[id]
        if result.observed is Observed.FAILED
        and any(same_failure(one, other) for one in failure.symptoms for other in result.symptoms)
    ]


def _in_order(ids: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(ids), key=id_order))
