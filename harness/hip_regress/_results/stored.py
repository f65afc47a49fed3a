"""Reads stored data into the model, so that a damaged file fails here and not in a report.

`json` parses and msgspec validates. msgspec's own parser refuses lone surrogates, a BOM and UTF-16.
Every function here raises ValueError for bad data.
"""

import json
import os
import re
import stat
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hip_regress._calls.symptoms import KINDS, Symptom
from hip_regress._catalogue.entry import ID_PATTERN
from hip_regress._errors import Reason
from hip_regress._results import migrations
from hip_regress._results.model import (
    CaseResult,
    Environment,
    Run,
    Slot,
    VariantResult,
    WorkloadResult,
    WorkloadVerdict,
)
from hip_regress._results.workloads import judge_workload
from hip_regress._units import MiB
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome, Policy

_LARGEST_FILE = 32 * MiB
_MOST_RUNS = 10**7
_T = TypeVar("_T")
_Table = dict[str, Any]


class TooLargeError(ValueError):
    """The file was refused unread."""


def read_json(path: Path) -> Any:
    """Raises OSError too. It never waits for a pipe's writer."""
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is a pipe or a device, not a file")
        if status.st_size > _LARGEST_FILE:
            raise TooLargeError(f"it is larger than the limit of {_LARGEST_FILE // MiB} MiB")
        data = file.read(_LARGEST_FILE)
    try:
        return json.loads(data)  # It tells UTF-8, UTF-16 and UTF-32 apart, as the format promises.
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def decode(table: object, kind: type[_T], **defaults: object) -> _T:
    """A table as the dataclass or Struct `kind`. Null counts as absent, and unknown keys are ignored."""
    given = msgspec.convert(table, dict[Any, Any]).items()
    # No field's name needs more than ASCII, and msgspec cannot look a lone surrogate up.
    return msgspec.convert(defaults | {k: v for k, v in given if v is not None and k.isascii()}, kind)


def _in_range(record: _T) -> _T:
    """Python's JSON has NaN and numbers of any size, which no report can print."""
    for name, value in vars(record).items():
        if isinstance(value, int | float) and not abs(value) < 2**64:
            raise ValueError(f"`{name}` is out of range")
    return record


@dataclass
class _SymptomHead:
    kind: str


def symptom_from(table: object) -> Symptom:
    kind = decode(table, _SymptomHead).kind
    if kind not in KINDS:
        raise ValueError(f"`kind` is {kind!r:.40}; choose from {', '.join(KINDS)}")
    return _in_range(decode(table, KINDS[kind]))


@dataclass
class _VariantHead:
    """What the defaults of the other fields depend on, and what msgspec cannot decode alone."""

    outcome: Outcome
    observed: Observed | None = None
    note: str = ""
    reason: Any = None  # a later release may have more of them
    symptom: _Table = field(default_factory=dict)
    other_symptoms: list[_Table] = field(default_factory=list)
    intermittent: list[_Table] = field(default_factory=list)


def variant_from(table: _Table) -> VariantResult:
    head = decode(table, _VariantHead)
    observed = head.observed or migrations.observed_for(head.outcome)
    reason, blocked_by = migrations.reason_in(head.note) if observed is Observed.UNSUPPORTED else (None, None)
    variant = decode(
        table | dict.fromkeys(("symptom", "other_symptoms", "intermittent", "reason")),
        VariantResult,
        name="",
        control=False,
        observed=observed,
        failures=int(observed is Observed.FAILED),
        blocked_by=blocked_by,
        waiver=migrations.waiver_in(head.outcome, head.note),
    )
    if not 0 <= variant.failures <= variant.runs <= _MOST_RUNS:
        raise ValueError(f"{variant.failures} failures in {variant.runs} runs is impossible")
    return replace(
        _in_range(variant),
        reason=Reason(head.reason) if head.reason in list(Reason) else reason,
        symptom=symptom_from(head.symptom) if head.symptom else None,
        other_symptoms=tuple(map(symptom_from, head.other_symptoms)),
        intermittent=tuple(map(symptom_from, head.intermittent)),
    )


@dataclass
class _Case:
    id: str
    title: str = ""
    environment: Environment | None = None
    variants: list[_Table] = field(default_factory=list)


def _case_from(table: _Table) -> CaseResult:
    id = decode({"id": table.get("id")}, _Case).id
    if not re.fullmatch(ID_PATTERN, id):
        raise ValueError(f"{id!r:.40} is not an ID")
    try:
        case, whole = decode(table, _Case), variant_from(table)
        variants = [
            replace(variant, name=migrations.variant_name(id, variant.name))
            for variant in map(variant_from, case.variants)
        ]
        return CaseResult(id, case.title, variants or [whole], case.environment)
    except ValueError as error:
        raise ValueError(f"in {id}, {error}") from None


def workload_from(table: _Table) -> WorkloadResult:
    try:
        return decode(table, WorkloadResult, must_free=table.get("name") == migrations.ALWAYS_HAD_TO_FREE)
    except ValueError as error:
        raise ValueError(f"in the workload {table.get('name')!r:.40}, {error}") from None


@dataclass
class _Running:
    id: str = ""
    variant: str = ""
    machine: str = ""


@dataclass
class _RunHead:
    """What a file must have, and what it lays out otherwise than `Run` does."""

    environment: Environment
    results: list[_Table]
    running: list[_Table] = field(default_factory=list)
    workloads: list[_Table] = field(default_factory=list)


def run_from(table: _Table) -> Run:
    head = decode(table, _RunHead)
    # The minimal form has no times, and is complete.
    finished = None if "finished" in table else "at an unknown time"
    apart = dict.fromkeys(("cases", "policy", "running", "workloads"))
    run = decode(table | apart, Run, started="", finished=finished)
    run.workloads = [*map(workload_from, head.workloads)]
    run.policy = decode(table, Policy)
    run.running = [Slot(*astuple(decode(slot, _Running))) for slot in head.running]
    for case in map(_case_from, head.results):
        if run.cases.setdefault(case.id, case) is not case:
            raise ValueError(f"{case.id} is there twice")
    run.workloads = [
        _judged_for_leaks(workload, run) if migrations.may_only_leak(stored) else workload
        for workload, stored in zip(run.workloads, head.workloads, strict=True)
    ]
    return run


def _judged_for_leaks(workload: WorkloadResult, run: Run) -> WorkloadResult:
    results = {id: case.variants for id, case in run.cases.items()}
    again = judge_workload(workload, results, run.environment)
    return again if again.verdict is WorkloadVerdict.LEAKS else workload


@dataclass
class _Format:
    format: int


def format_of(table: object) -> int:
    return decode(table, _Format).format
