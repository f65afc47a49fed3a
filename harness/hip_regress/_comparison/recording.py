"""Turns runs into a measured record, and compares a later run with one.

A record only adds evidence to bugs that a case explains, so recording again cannot bless a regression.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from hip_regress._calls.sameness import patterns
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import Bug, StackTraits, applies, bugs_of
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import Measured, Record, key, record_named_like
from hip_regress._catalogue.variants import Variant
from hip_regress._errors import UsageError
from hip_regress._privacy import Anonymiser, private_names
from hip_regress._results.folder import RESULTS, read_run
from hip_regress._results.migrations import gave
from hip_regress._results.model import Environment, Run, VariantResult
from hip_regress._results.stacks import folder_name, is_virtual, stack_differences
from hip_regress._results.stored import decode
from hip_regress._variables import settings_of
from hip_regress._verdicts.expectation import Blocker, blockers
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome
from hip_regress._words import DeviceKind

_KEPT = (
    *("device", "gpu", "model", "target", "driver", "driver_version", "rocm_version", "hip_version"),
    *("cuda_version", "ipc_mode", "build"),
)
# These only choose the stack, which a record names anyway.
_MOST_LISTED = 20


def runs_under(folders: Iterable[Path]) -> dict[Path, Run]:
    """At any depth. A run that is named twice counts once."""
    found = (path for folder in folders for path in sorted(folder.rglob(RESULTS)) or [folder / RESULTS])
    paths = {os.path.realpath(path): path.parent for path in found}
    return {folder: read_run(folder) for folder in paths.values()}


def records_from(catalogue: Catalogue, runs: Mapping[Path, Run], *, partial: bool = False) -> list[Record]:
    """One for each stack among the runs. A `partial` one may lack whole IDs."""
    refuse(f"{folder}: {why}" for folder, run in runs.items() for why in _objections(catalogue, run))
    stacks: dict[str, list[Run]] = {}
    for folder, run in runs.items():
        same = stacks.setdefault(file_name(run.environment), [])
        first = same[0] if same else run
        differences = [*map(str, stack_differences(first.environment, run.environment))]
        if _settings(first) != _settings(run):
            differences.append("its variables")
        if differences:
            refuse([f"{folder} differs from another run of its stack ({', '.join(differences)}); drop one"])
        same.append(run)
    refuse(f"{name}: {why}" for name, same in stacks.items() for why in _gaps(catalogue, same, partial))
    return [_record(catalogue, same) for same in stacks.values()]


def refuse(reasons: Iterable[str]) -> None:
    if lines := list(reasons):
        if len(lines) > _MOST_LISTED:
            lines[_MOST_LISTED:] = [f"and {len(lines) - _MOST_LISTED} more"]
        raise UsageError("\n  ".join(["nothing was recorded:", *lines]))


def file_name(stack: Mapping[str, object]) -> str:
    traits = StackTraits.of(stack)
    if traits.device == DeviceKind.CUDA:
        return "cuda.json"
    parts = [traits.device, folder_name(stack)]
    if traits.device != DeviceKind.VIRTUAL:
        parts += [str(traits.target), traits.driver, str(traits.build)]
    return re.sub(r"[^\w.-]", "_", "-".join(parts)) + ".json"


def portable_hashes(environment: Environment) -> dict[str, str]:
    """Installing conda-forge's 6.0.2 writes the cache's path into HIP, so that hash is one machine's own."""
    hashes = dict(environment.get("library_hashes") or {})
    if (environment.get("runtime_origin"), environment.get("rocm_version")) == ("conda-forge", "6.0.2"):
        hashes.pop("libamdhip64", None)
    return hashes


def unexplained(catalogue: Catalogue, record: Record) -> Iterator[str]:
    """What a record holds that no bug with a cause explains."""
    variants = {key(entry.id, variant.name): (entry, variant) for entry, variant in _variants(catalogue)}
    for name, measured in record.results.items():
        why = _doubt(catalogue, *variants[name], record.traits, measured) if name in variants else None
        if why or name not in variants:
            yield f"{name}: {why or 'the catalogue has no such variant'}"


def disagreements(catalogue: Catalogue, run: Run) -> Iterator[str]:
    """Where a run did not do what the record of its stack says. Bugs that come and go are allowed to."""
    stack = StackTraits.of(run.environment)
    record = record_named_like(stack)
    if record is None:
        raise UsageError(f"there is no record {file_name(run.environment)} to compare that run with")
    if record.stack.get("library_hashes", {}) != portable_hashes(run.environment):
        yield "the record was made with another build of the runtime"
    for entry, variant in _variants(catalogue):
        if result := _result(run, entry, variant):
            before, now = record.of(entry, variant), _measured(catalogue, entry, variant, stack, [result])
            doubt = _objection(catalogue, entry, variant, stack, result)
            agrees = _agrees(catalogue, entry, variant, stack, before, now) if before else bool(record.source)
            won_a_race = result.race and result.outcome is Outcome.NOT_REPRODUCED
            if doubt or not (agrees or (won_a_race and before and before.runs)):
                said = before.to_json() if before else "nothing"
                seen = f"{result.outcome} {result.summary}".strip()
                yield f"{key(entry.id, variant.name)}: the record has {said}; the run gave {seen}"


def _agrees(
    catalogue: Catalogue, entry: Entry, variant: Variant, stack: StackTraits, old: Measured, new: Measured
) -> bool:
    if not old.runs or not new.runs:
        stopped = {old.blocked_by, new.blocked_by}
        by_chance = any(
            b.entry.id in stopped and b.bug.intermittent for b in _blockers(catalogue, entry, stack)
        )
        reasons = {old.reason, new.reason} - {None}
        return by_chance or (old.runs == new.runs and len(stopped) == 1 and len(reasons) <= 1)
    steady = [bug for bug in _bugs(entry, variant, stack) if not bug.intermittent]
    if new.failures:
        return all(old.shows(bug) for bug in steady if new.shows(bug))
    return old.failures < old.runs or not any(map(old.shows, steady))


def _objections(catalogue: Catalogue, run: Run) -> Iterator[str]:
    environment, results = run.environment, [variant for case in run.results for variant in case.variants]
    if run.machines:
        yield "it ran on several machines; run on one, without --tx"
    elif not run.finished or run.halted:
        yield "it did not finish; finish it with `hip-regress run --resume --out DIR`"
    elif "injected" not in environment:
        yield "an older hip-regress made it; run again with this one"
    elif damage := _damage(environment):
        yield f"its environment is damaged: {damage}; run again"
    elif is_virtual(environment) and environment["device"] != DeviceKind.VIRTUAL:
        yield "it ran under `hip-regress exec`, where the virtual GPU passes for hardware; run it by itself"
    elif injected := ", ".join(environment["injected"] or ()):
        yield f"its workers also ran {injected}; run again without LD_PRELOAD and PYTHONPATH"
    elif any(flag.startswith("--baseline") for flag in run.options) or _has_traces_of_baseline(run, results):
        yield "it was judged by a baseline; run again without --baseline and HIP_REGRESS_BASELINE"
    elif environment["device"] == DeviceKind.VIRTUAL and (
        settings := ", ".join(settings_of(run.environment))
    ):
        yield f"{settings} changed the runtime's behaviour; unset that, and run again"
    elif environment["device"] != DeviceKind.CUDA and not (
        environment.get("ipc_mode") and environment.get("build")
    ):
        yield "its IPC mode or its ROCr could not be told; run again with --ipc-mode"
    else:
        for entry, variant in _variants(catalogue):
            result = _result(run, entry, variant)
            if result and (why := _objection(catalogue, entry, variant, StackTraits.of(environment), result)):
                yield f"{key(entry.id, variant.name)}: {why}"


@dataclass
class _Recordable:
    """Other commands only print these fields, so a results file is read without checking them."""

    device: str
    driver: str
    rocm_version: str | None = None
    cuda_version: str | None = None
    target: str | None = None
    ipc_mode: str | None = None
    build: str | None = None
    drm_version: str | None = None
    injected: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


def _damage(environment: Environment) -> str | None:
    try:
        version = (
            "cuda_version" if decode(environment, _Recordable).device == DeviceKind.CUDA else "rocm_version"
        )
        if environment.get(version) is None:
            return f"`{version}` is missing"
        StackTraits.of(environment)
    except ValueError as error:
        return str(error)
    return None


def _gaps(catalogue: Catalogue, runs: list[Run], partial: bool) -> Iterator[str]:
    """The runs of a stack count together, however the cases were shared among them."""
    absent = [
        key(entry.id, variant.name)
        for entry, variant in _variants(catalogue)
        if not any(_result(run, entry, variant) for run in runs)
        and (not partial or any(entry.id in run.cases for run in runs))
    ]
    if absent:
        others = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
        cure = "run every variant of an ID" if partial else "run the whole catalogue, at once or in parts"
        yield f"its runs lack {absent[0]}{others}; {cure}"


def _has_traces_of_baseline(run: Run, results: list[VariantResult]) -> bool:
    """One that a variable names is not among the run's options."""
    return bool(run.baseline_notes) or any(
        r.waiver or re.search("^baseline: |the baseline", r.note) for r in results
    )


def _objection(
    catalogue: Catalogue, entry: Entry, variant: Variant, stack: StackTraits, result: VariantResult
) -> str | None:
    """By today's catalogue, so that a run need not be made again once its failures are understood."""
    if result.observed is Observed.ERROR:
        return f"no verdict ({result.note}); cure that, and run again"
    measured = _measured(catalogue, entry, variant, stack, [result])
    # A known bug's verdict shows that what came from outside the step under test was a blocker's doing.
    if measured.failures and not result.under_test and result.outcome is not Outcome.KNOWN_BUG:
        return f"{result.symptom}, outside the step under test"
    return _doubt(catalogue, entry, variant, stack, measured)


def _doubt(
    catalogue: Catalogue, entry: Entry, variant: Variant, stack: StackTraits, measured: Measured
) -> str | None:
    explained = [bug for bug in _bugs(entry, variant, stack) if bug.cause]
    for symptom in measured.symptoms:
        if not any(bug.shows_as(symptom) for bug in explained):
            return f"{symptom}, which no bug with a cause explains"
    if measured.failures and not measured.symptoms:
        return "it failed without a symptom"
    able = {blocker.entry.id for blocker in _blockers(catalogue, entry, stack) if blocker.bug.cause}
    if measured.blocked_by not in (None, *able):
        return f"it was blocked by {measured.blocked_by}, which has no such bug with a cause"
    return None


def _record(catalogue: Catalogue, runs: list[Run]) -> Record:
    environment, anonymous = runs[0].environment, Anonymiser(private_names()).text
    stack: Environment = {name: environment[name] for name in _KEPT if environment.get(name)}
    # The virtual GPU gives each case the version that it asks for, so only hardware has one of its own.
    if environment["device"] == DeviceKind.AMD and environment.get("drm_version"):
        stack["drm_version"] = environment["drm_version"]
    if hashes := portable_hashes(environment):
        stack["library_hashes"] = hashes
    stack |= {"variables": _settings(runs[0])} if _settings(runs[0]) else {}
    stack["date"] = max(run.started for run in runs)[:10]
    results = {}
    for entry, variant in _variants(catalogue):
        if own := [result for run in runs if (result := _result(run, entry, variant))]:
            measured = _measured(catalogue, entry, variant, StackTraits.of(stack), own)
            note = measured.unsupported and anonymous(measured.unsupported)
            day = max(run.started for run in runs if _result(run, entry, variant))[:10]
            date = None if day == stack["date"] else day
            results[key(entry.id, variant.name)] = replace(measured, unsupported=note, date=date)
    return Record(stack, results)


def _measured(
    catalogue: Catalogue, entry: Entry, variant: Variant, stack: StackTraits, results: list[VariantResult]
) -> Measured:
    bugs = _bugs(entry, variant, stack)
    runs = failures = 0
    symptoms: set[Symptom] = set()
    blocked_by = unsupported = reason = None
    for result in results:
        if result.observed is Observed.UNSUPPORTED:
            if result.blocked_by:
                blocked_by = result.blocked_by
            else:
                unsupported, reason = result.note, result.reason
            continue
        runs, failures = runs + result.runs, failures + result.failures
        for symptom in result.symptoms:
            # In a race, the call that the bug names may be another thread's.
            known = [pattern for pattern in patterns(symptom) if any(bug.shows_as(pattern) for bug in bugs)]
            # Among repeats, one that a blocker stopped hides behind the known bug of the others.
            if known or result.outcome is not Outcome.KNOWN_BUG or symptom is result.symptom:
                symptoms.add(known[0] if known else symptom.pattern())
    return Measured(runs, failures, tuple(sorted(symptoms, key=str)), blocked_by, unsupported, reason)


def _bugs(entry: Entry, variant: Variant, stack: StackTraits) -> list[Bug]:
    return [bug for bug in bugs_of(entry.known, variant) if applies(bug, entry.runs_on(stack))]


def _blockers(catalogue: Catalogue, entry: Entry, stack: StackTraits) -> list[Blocker]:
    return [blocker for blocker in blockers(catalogue, entry) if applies(blocker.bug, entry.runs_on(stack))]


def _variants(catalogue: Catalogue) -> Iterator[tuple[Entry, Variant]]:
    return ((entry, variant) for entry in catalogue if entry.is_ours for variant in entry.variants)


def _result(run: Run, entry: Entry, variant: Variant) -> VariantResult | None:
    case = run.cases.get(entry.id)
    has_private_cases = any(flag.startswith("--cases") for flag in run.options)
    results = case.variants if case and (gave(entry, case.title) or not has_private_cases) else []
    return next((result for result in results if result.name == variant.name), None)


def _settings(run: Run) -> dict[str, str]:
    """The variables that tune the runtime. Paths and other free text stay on the user's machine."""
    return {
        name: value
        for name, value in settings_of(run.environment).items()
        if re.fullmatch(r"[0-9.]+|true|false", value, re.IGNORECASE)
    }
