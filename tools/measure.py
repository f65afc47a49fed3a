"""The stacks that we record on the virtual GPU: running them, and keeping their records."""

import hashlib
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from hip_regress import _runtimes
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.records import (
    SOURCE_KINDS,
    Record,
    Source,
    key,
    our_builds,
    record_named_like,
    records,
    seen_on,
)
from hip_regress._catalogue.select import select
from hip_regress._comparison.recording import (
    file_name,
    portable_hashes,
    records_from,
    refuse,
    runs_under,
    unexplained,
)
from hip_regress._errors import UsageError
from hip_regress._release import Release
from hip_regress._results.folder import RESULTS, read_run
from hip_regress._results.model import Run
from hip_regress._results.stacks import folder_name
from hip_regress._variables import settings_of
from hip_regress._words import IPC_MODE_VARIABLE, IPC_MODES, DeviceKind


def _stack(release: str, mode: str, model: str = "mi210", driver: str = "amdgpu-dkms") -> dict[str, str]:
    return {"device": "virtual", "rocm_version": release, "ipc_mode": mode, "model": model, "driver": driver}


STACKS = {
    folder_name(stack): stack
    for stack in (
        *(_stack(release, "legacy") for release in ("6.0.2", "6.1.0")),
        *(_stack(release, mode) for release in ("6.3.3", "6.4.3", "7.2.4") for mode in IPC_MODES),
        *(_stack("7.2.4", "dmabuf", model=model) for model in ("mi300x", "mi355x")),
        *(_stack(release, mode, driver="mainline") for release in ("6.4.3", "7.2.4") for mode in IPC_MODES),
    )
}
# These need a quiet machine and many tries to show, which a round does not give them.
_RARE = {"6.3.3-dmabuf": ["IPC-017"], "7.2.4-dmabuf": ["IPC-017", "POOL-012"]}
_TRIES = 50


def flags_of(name: str) -> list[str]:
    flags = {"rocm_version": "runtime", "ipc_mode": "ipc-mode"}
    return [f"--{flags.get(field, field)}={value}" for field, value in STACKS[name].items()]


@dataclass(frozen=True)
class SourceBuild:
    """A runtime that we built from AMD's source, and that CI cannot install."""

    folder: Path
    release: Release
    source: Source

    @classmethod
    def parse(cls, folder: str, version: str, commit: str, kind: str) -> "SourceBuild":
        runtime = _runtimes.resolve(str(Path(folder).absolute()), version)
        assert runtime.release is not None
        if kind not in SOURCE_KINDS:
            raise UsageError(f"--build: {kind!r} is no kind of build; give one of {', '.join(SOURCE_KINDS)}")
        if not re.fullmatch("[0-9a-f]{10,40}", commit):
            raise UsageError(f"--build: {commit!r} is not a commit; give 10 to 40 digits of its hash")
        if runtime.release.is_prerelease == (kind == "tag") or str(runtime.release) in _runtimes.PINNED:
            raise UsageError(
                f"--build: a {kind} build cannot be {runtime.release}; give a tag a release that is not "
                "pinned, and the others the version of that day's nightly, such as 7.14.0a20260520"
            )
        return cls(runtime.root, runtime.release, Source(kind, commit))

    def stack(self, ipc_mode: str | None, model: str | None) -> tuple[str, list[str]]:
        """A name for its runs' folder, and their flags."""
        name = "-".join(filter(None, [str(self.release), ipc_mode or "default", model]))
        chosen = {"runtime": self.folder, "rocm-version": self.release, "ipc-mode": ipc_mode, "model": model}
        return name, ["--device=virtual", *(f"--{flag}={value}" for flag, value in chosen.items() if value)]


def measure(
    out: Path,
    names: list[str],
    rounds: int,
    processes: str | None,
    wanted: Sequence[str] = (),
    built: Mapping[str, list[str]] | None = None,
) -> int:
    """A finished round is never run again, whatever it showed. Each choice of IDs has rounds of its own.

    `built` has the flags of stacks on our own builds, by name.
    """
    stacks = {name: flags_of(name) for name in names or ([] if built else STACKS)} | dict(built or {})
    parallel = ["-n", processes] if processes else []
    catalogue = Catalogue()
    ids = [entry.id for entry in select(catalogue, wanted)] if wanted else []
    part = f"{ids[0]}-{hashlib.sha256(' '.join(ids).encode()).hexdigest()[:6]}-" if ids else ""
    plan = {
        out / name / f"{part}{number}": [*ids, *flags, *parallel]
        for number in range(1, rounds + 1)
        for name, flags in stacks.items()
    }
    for name, flags in stacks.items():
        if rare := [id for id in _RARE.get(name, ()) if id in ids or not ids]:
            plan[out / name / f"{part}rare"] = [*rare, *flags, f"--repeat={_TRIES}"]
    for position, (folder, arguments) in enumerate(plan.items(), 1):
        if (folder / RESULTS).exists() and read_run(folder).finished:
            continue
        print(f"\n[{position}/{len(plan)}] {folder}", flush=True)
        command = [sys.executable, "-m", "hip_regress", "run", *arguments, f"--out={folder}"]
        status = subprocess.call([*command, "--resume", "--rerun-interrupted"])
        if not (folder / RESULTS).exists() or not read_run(folder).finished:
            return status if status > 0 else 3
    records_from(catalogue, runs_under(plan), partial=True)
    how = " --renew" if ids else " --build ..." if built else ""
    print(f"\n{len(plan)} runs are fit to record: python -m tools record {out}{how}")
    return 0


def new_records(
    catalogue: Catalogue, sources: list[Path], builds: Sequence[SourceBuild] = ()
) -> list[Record]:
    """From folders of runs, and from the files that `hip-regress record` wrote elsewhere."""
    sent = [_read_sent(path) for path in sources if path.is_file()]
    refuse(f"{file_name(record.stack)}: {why}" for record in sent for why in unexplained(catalogue, record))
    runs = runs_under(path for path in sources if not path.is_file())
    made = [_with_source(record, builds, [*runs.values()]) for record in records_from(catalogue, runs)]
    refuse(
        why
        for record in [*sent, *(record for record in made if not record.source)]
        for why in _strangeness(record)
    )
    return sent + made


def _with_source(record: Record, builds: Sequence[SourceBuild], runs: list[Run]) -> Record:
    build = next((build for build in builds if build.release == record.release), None)
    if build is None or record.traits.device != DeviceKind.VIRTUAL:
        return record
    name = file_name(record.stack)
    if (
        record.stack.get("library_hashes")
        != _runtimes.resolve(str(build.folder), str(build.release)).hashes()
    ):
        refuse([f"{name} ran on other libraries than those in {build.folder}"])
    own = (run.environment for run in runs if file_name(run.environment) == name)
    is_default = any(IPC_MODE_VARIABLE not in environment["variables"] for environment in own)
    added = {"source": asdict(build.source), "ipc_mode_is_default": is_default}
    return replace(record, stack={**record.stack, **added})


def renewed_records(catalogue: Catalogue, folders: list[Path]) -> list[Record]:
    """Today's records, in which the IDs of these runs are replaced. Each line keeps its own date."""
    parts = records_from(catalogue, runs_under(folders), partial=True)
    refuse(why for part in parts if part.release not in our_builds() for why in _strangeness(part))
    found = [_renewed(catalogue, part) for part in parts]
    refuse(f"{file_name(record.stack)}: {why}" for record in found for why in unexplained(catalogue, record))
    return found


def _renewed(catalogue: Catalogue, part: Record) -> Record:
    name, old = file_name(part.stack), record_named_like(part.traits)
    if old is None:
        raise UsageError(f"there is no record {name} to renew; measure every ID, and drop --renew")
    fields = (old.stack.keys() | part.stack.keys()) - {"date", "source", "ipc_mode_is_default"}
    before, now = ({**record.stack, "variables": settings_of(record.stack)} for record in (old, part))
    if changed := sorted(field for field in fields if before.get(field) != now.get(field)):
        refuse([f"{name} has another {' and '.join(changed)} than these runs; measure every ID again"])
    results = dict(old.results)
    for variant, measured in part.results.items():
        day = measured.date or part.stack["date"]
        results[variant] = replace(measured, date=None if day == old.stack["date"] else day)
    return Record(old.stack, {name: results[name] for name in _keys(catalogue) if name in results})


def _keys(catalogue: Catalogue) -> list[str]:
    return [key(entry.id, variant.name) for entry in catalogue for variant in entry.variants]


def unmeasured(catalogue: Catalogue) -> Iterator[str]:
    for record in records(DeviceKind.VIRTUAL, DeviceKind.CUDA):
        lacking = (name.partition(" ")[0] for name in _keys(catalogue) if name not in record.results)
        if ids := " ".join(dict.fromkeys(lacking)):
            yield f"{file_name(record.stack)} still lacks {ids}"


def _read_sent(path: Path) -> Record:
    try:
        record = Record.read(path)
        file_name(record.stack)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} is not a file of `hip-regress record`: {error!r}") from None
    return record


def _strangeness(record: Record) -> Iterator[str]:
    """The virtual GPU's records speak for the pinned releases, and not for somebody's build of one."""
    if record.traits.device != DeviceKind.VIRTUAL:
        return
    if (name := folder_name(record.stack)) not in STACKS:
        yield f"{name} is not among the stacks that we record: {', '.join(STACKS)}; or add --build"
    elif record.stack.get("library_hashes") != _pinned_hashes(record.stack["rocm_version"]):
        yield f"{name} ran on another build than the pinned one; make it with `measure`"


def _pinned_hashes(release: str) -> dict[str, str]:
    runtime = _runtimes.resolve(release)
    return portable_hashes(
        {"rocm_version": release, "runtime_origin": runtime.origin, "library_hashes": runtime.hashes()}
    )


def vanished(catalogue: Catalogue) -> Iterator[str]:
    """Bugs whose range may be too wide: they fail every time on one stack, and never on another."""
    for entry in catalogue:
        for bug in entry.known:
            if bug.intermittent or not seen_on(DeviceKind.VIRTUAL, entry, bug):
                continue
            tried = (record for record in records(DeviceKind.VIRTUAL) if record.trials(entry, bug))
            due = (record for record in tried if not bug._is_open_on(record.release))
            if names := [folder_name(record.stack) for record in due if not record.shows(entry, bug)]:
                yield f"{entry.id}: {bug.symptoms[0]} did not show on {', '.join(names)}; is it fixed there?"
