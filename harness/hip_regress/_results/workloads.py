"""A workload's verdict: a pure function of what its replay did, and what the IDs that it depends on did."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto

from hip_regress._calls.sameness import same_failure
from hip_regress._catalogue.catalogue import Catalogue, id_order
from hip_regress._catalogue.entry import Entry
from hip_regress._errors import Reason
from hip_regress._results.alibis import has_alibi
from hip_regress._results.model import (
    Environment,
    Run,
    VariantResult,
    WorkloadCase,
    WorkloadResult,
    WorkloadVerdict,
)
from hip_regress._verdicts.observation import Observed

Results = Mapping[str, Sequence[VariantResult]]  # by ID


class _Finding(Enum):
    """What one variant's result says of the stack."""

    CORRECT = auto()
    FAULTY = auto()  # it failed, another bug stopped it, or the stack lacks what it needs
    NOTHING = auto()


def unjudged(catalogue: Catalogue, replay: Entry, required: bool = False) -> WorkloadResult:
    """All that the verdict needs of the catalogue, so that a results folder can be judged without it."""

    def case(id: str) -> WorkloadCase:
        entry = catalogue.get(id)
        if entry is None:
            return WorkloadCase(id)
        return WorkloadCase(
            id, tuple(variant.name for variant in entry.variants), entry.driver, entry.ipc_mode
        )

    workload = replay.workload
    assert workload is not None
    return WorkloadResult(
        workload.name,
        WorkloadVerdict.UNKNOWN,
        required=required,
        software=workload.software,
        replay=case(replay.id),
        depends_on=tuple(map(case, workload.depends_on)),
        turn_off=workload.turn_off,
        workarounds=workload.workarounds,
        depends_on_host=workload.depends_on_host,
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
    faults = {id: [result for result in own[id] if _finding(result, stack) is _Finding.FAULTY] for id in own}
    breaking = faults.pop(replay.id)
    unchecked = [case.id for case in cases if not _is_checked(case, own[case.id], stack)]
    risks = [
        fault.blocked_by if fault.blocked_by and not has_alibi(results.get(fault.blocked_by, ())) else id
        for id in faults
        for fault in faults[id]
        if not fault.deliberate
    ]
    if breaking:
        verdict = WorkloadVerdict.BROKEN
    elif risks and replay.id not in unchecked:
        verdict = WorkloadVerdict.AT_RISK
    else:
        verdict = WorkloadVerdict.UNKNOWN if unchecked else WorkloadVerdict.WORKS
    blamed = (
        [id for id in _causes(result, faults) if not has_alibi(results.get(id, ()))] for result in breaking
    )
    causes = [id for ids in blamed for id in ids or [replay.id]]
    spared = (id for id in own if all(result.observed is Observed.CORRECT for result in own[id]))
    return replace(
        workload,
        verdict=verdict,
        because=_in_order(causes or risks),
        unchecked=_in_order(unchecked),
        intermittent=_in_order(id for id in spared if any(result.intermittent for result in own[id])),
    )


def _concerns(case: WorkloadCase, stack: Environment) -> bool:
    """The virtual GPU runs a case on the driver that it needs, which says nothing of the stack's own."""
    needs = {"driver": case.driver, "ipc_mode": case.ipc_mode}
    return all(None in (need, stack.get(name)) or need == stack[name] for name, need in needs.items())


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
