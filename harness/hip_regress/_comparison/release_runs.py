"""A ROCm release in the place of a results folder: its record as a run, or what is expected of it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.editions import default_edition
from hip_regress._catalogue.records import Record, records
from hip_regress._comparison.outlook import default_ipc_mode, expected_results, nearest_record
from hip_regress._comparison.remedies import as_result
from hip_regress._devices.virtual.config import MODELS, VirtualConfig
from hip_regress._errors import UsageError
from hip_regress._release import Release
from hip_regress._results.folder import runs_in
from hip_regress._results.model import CaseResult, Environment, Run
from hip_regress._results.nights import Basis, Column, Night, read_night
from hip_regress._results.workloads import judge_workloads, unjudged
from hip_regress._runtimes.targets import check_knows
from hip_regress._spelling import did_you_mean
from hip_regress._words import IPC_MODE_VARIABLE, DeviceKind, Driver, IpcMode

_FIRST_WITH_DMABUF = Release(6, 3)
_UNHEARD_OF = 30  # Such a major version is a misplaced dot, as in 71.3.


def release_named(text: str) -> Release | None:
    """None for a path. A series, such as 6.4, is short for the one release of it that is on record."""
    if runs_in(Path(text)):
        return None
    try:
        release = Release.parse(text)
    except ValueError:
        return None
    is_series = text.count(".") == 1 and not release.suffix
    # AMD finished no 7.15, so a nightly stands for it. A branch point does not stand for its release.
    fitting = [
        record.release
        for record in records(DeviceKind.VIRTUAL)
        if record.release.series == release.series and record.release.is_prerelease == release.is_prerelease
    ]
    return max(fitting) if is_series and fitting else release


def read_nights(catalogue: Catalogue, named: Sequence[str], chosen: Environment) -> list[Night]:
    """Of folders and releases. A release gets the `chosen` IPC mode, model and driver, or a folder's."""
    releases = {text: release for text in named if (release := release_named(text))}
    if not releases and (flags := [f"--{name.replace('_', '-')}" for name in chosen if chosen[name]]):
        raise UsageError(f"{flags[0]} is for a release, such as 7.2.4; a folder holds its own stack")
    for text in named if releases else ():
        if text not in releases and not os.path.lexists(text):
            recorded = [str(record.release) for record in records(DeviceKind.VIRTUAL)]
            close = did_you_mean(text, [*(name.removesuffix(".0") for name in recorded), *recorded])
            raise UsageError(
                f"there is no folder {text}; {close}name one made by `run --out`, or a release such as 7.13"
            )
    folders = {text: read_night(Path(text)) for text in named if text not in releases}
    like = [*folders.values()][-1].columns if folders else [Column(Path(), Run(""))]

    def night(text: str) -> Night:
        stacks = (_stack(releases[text], column.run.environment, chosen) for column in like)
        columns = [_column(catalogue, stack, other.name) for stack, other in zip(stacks, like, strict=True)]
        return Night(Path(text), columns)

    return [folders.get(text) or night(text) for text in named]


def _stack(release: Release, like: Environment, chosen: Environment) -> Environment:
    """A run that left the IPC mode to ROCm would get the other release's own default."""
    if release.was_skipped or release.major >= _UNHEARD_OF:
        raise UsageError(f"AMD made no ROCm {release}; after 7.2 come 7.9 to 7.15, and then 10.0")
    if like.get("device") == DeviceKind.CUDA:
        raise UsageError(f"a run on CUDA cannot be compared with ROCm {release}; name a run on ROCm")
    target = str(like.get("target")).partition(":")[0]
    same_gpu = (name for name, model in MODELS.items() if model.target == target)
    model = chosen.get("model") or next(same_gpu, VirtualConfig.model)
    check_knows(release, MODELS[model].target)
    driver = Driver.MAINLINE if like.get("driver") == Driver.MAINLINE else Driver.DKMS
    was_set = IPC_MODE_VARIABLE in (like.get("variables") or {}) and release >= _FIRST_WITH_DMABUF
    mode = chosen.get("ipc_mode") or (was_set and like.get("ipc_mode")) or default_ipc_mode(release)
    if mode == IpcMode.DMABUF and release < _FIRST_WITH_DMABUF:
        raise UsageError(f"ROCm {release} has only legacy IPC; drop --ipc-mode dmabuf")
    return {
        "device": DeviceKind.VIRTUAL.value,
        "model": model,
        "target": MODELS[model].target,
        "driver": chosen.get("driver") or driver.value,
        "rocm_version": str(release),
        "ipc_mode": mode,
        "build": "release",
    }


def _column(catalogue: Catalogue, stack: Environment, name: str) -> Column:
    traits = StackTraits.of(stack)
    nearest = nearest_record(catalogue, traits)
    assert traits.release is not None
    is_recorded = nearest.release == traits.release and all(
        nearest.stack.get(field, stack[field]) == stack[field] for field in ("ipc_mode", "driver", "model")
    )
    record = nearest if is_recorded else Record(stack, expected_results(catalogue, nearest, traits))
    basis = Basis(nearest, not is_recorded, stack["ipc_mode"] == default_ipc_mode(traits.release))
    shown = {field: value for field, value in record.stack.items() if field in (*stack, "gpu", "hip_version")}
    return Column(Path(), replace(_run(catalogue, record), environment=shown), name, basis)


def _run(catalogue: Catalogue, record: Record) -> Run:
    """A case for the other IPC mode is left out, since it says nothing of this stack."""
    run = Run("", dict(record.stack), finished="on record")
    for entry in catalogue:
        found = ((variant, record.of(entry, variant)) for variant in entry.variants)
        variants = [
            as_result(catalogue, entry, variant, record, measured) for variant, measured in found if measured
        ]
        if variants and entry.ipc_mode in (None, record.traits.ipc_mode):
            run.cases[entry.id] = CaseResult(entry.id, entry.title, variants)
        if entry.workload and entry.is_ours:
            run.workloads.append(unjudged(catalogue, default_edition(entry)))
    run.workloads = judge_workloads(run)
    return run
