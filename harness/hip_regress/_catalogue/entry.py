"""A reproducer's entry in the catalogue, and the functions with which a case fills it in."""

import inspect
import re
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import (
    Bug,
    StackTraits,
    as_tuple,
    checked_release,
    checked_symptoms,
    link_successors,
    one_of,
)
from hip_regress._catalogue.variants import Case, Variant, variants_of
from hip_regress._catalogue.workload import Workload
from hip_regress._drm import DrmVersion, checked_limit, is_before
from hip_regress._errors import UsageError
from hip_regress._package import CASES
from hip_regress._release import Release
from hip_regress._words import AMD_DRIVERS, DeviceKind, Driver, IpcMode

ID_PATTERN = r"[A-Z][A-Z0-9]*-[0-9]{3,}"
OWN_GROUPS = ("IPC", "EVENT", "VMM", "POOL", "GRAPH", "EXT", "HOST", "USE")
_ATTRIBUTE = "_hip_regress_entry"
_DEFINED = "_hip_regress_defined"


@dataclass(frozen=True)
class Entry:
    id: str
    function: Callable[..., Any]
    path: Path
    title: str
    story: str
    gpus: int
    driver: Driver | None
    ipc_mode: IpcMode | None
    vram: int | None
    harmful: str | None
    harmful_before: Release | None
    no_cuda_reference: str | None
    drm_before: DrmVersion | None = None
    reports: tuple[str, ...] = ()
    known: tuple[Bug, ...] = ()
    blocked_by: Mapping[str, Symptom] = field(default_factory=dict)
    workaround: str | None = None
    workload: Workload | None = None  # the one that it replays
    real_of: str | None = None  # the ID of the replay whose software it runs
    software: str | None = None  # that it runs, by its name in `_software/copies.py`

    @cached_property
    def is_ours(self) -> bool:
        """A checkout's cases may be run by an installed copy of the package, which has the same files."""
        return self.group in OWN_GROUPS and (CASES / self.path.parent.name / self.path.name).exists()

    @property
    def group(self) -> str:
        return self.id.partition("-")[0]

    @property
    def needed_driver(self) -> str:
        """The driver that it needs, in words. It is empty if any will do."""
        kind = f"the {self.driver} driver" if self.driver else "a driver" if self.drm_before else ""
        return kind + (f" with DRM before {self.drm_before}" if self.drm_before else "")

    def has_its_driver(self, stack: StackTraits) -> bool:
        return self.driver in (None, stack.driver) and is_before(stack.drm, self.drm_before)

    def runs_on(self, stack: StackTraits) -> StackTraits:
        """The stack as this case gets it: the virtual GPU takes on the driver that a case needs."""
        if stack.device != DeviceKind.VIRTUAL:
            return stack
        drm = self.drm_before.previous if self.drm_before else stack.drm
        return replace(stack, driver=self.driver or stack.driver, drm=drm)

    def may_harm(self, stack: StackTraits) -> bool:
        """Whether it could harm a machine that has this stack on a real GPU."""
        if self.harmful_before is None:
            return bool(self.harmful)
        return stack.release is not None and stack.release < self.harmful_before

    @property
    def variants(self) -> tuple[Variant, ...]:
        return variants_of(self.function)


def reproducer(
    id: str,
    *,
    reports: Iterable[str] = (),
    known: Iterable[Bug] = (),
    blocked_by: Mapping[str, Symptom] | None = None,
    workaround: str | None = None,
    gpus: int = 1,
    driver: str | None = None,
    drm_before: str | None = None,
    ipc_mode: str | None = None,
    vram: int | None = None,
    harmful: str | None = None,
    harmful_before: str | None = None,
    no_cuda_reference: str | None = None,
) -> Callable[[Case], Case]:
    """Makes a test function a reproducer. Its docstring, or else its module's, is the title and the story.

    Where a need is not met, the outcome is `unsupported`. The virtual GPU meets those for GPUs and drivers.

    Args:
        id: A permanent ID, such as `ACME-001`. The prefixes of our own groups are refused.
        gpus, vram: It needs this many GPUs, or this many bytes of device memory.
        driver: It needs the `"amdgpu-dkms"` or the `"mainline"` kernel driver.
        drm_before: It needs a driver with an older DRM version than this, such as `"3.64"`.
        ipc_mode: It needs `"legacy"` or `"dmabuf"` IPC.
        harmful: Why it may harm the machine. A real GPU then runs it only with `--allow-harmful`.
        harmful_before: That harm comes only from ROCm releases before this one.
        no_cuda_reference: Why it makes no sense on CUDA, where it is then not run.
        reports, known, blocked_by, workaround: As in `case_notes`. Give each in only one place.
    """
    _check_id(id)
    if harmful_before and not harmful:
        raise UsageError(f"harmful_before narrows `harmful`; say there what harm {id} can do")
    drm_limit = checked_limit(drm_before)
    notes = _checked_notes(id, reports, known, blocked_by, workaround)

    def decorate(case: Case) -> Case:
        plain = inspect.unwrap(case)
        text = inspect.cleandoc(plain.__doc__ or plain.__globals__.get("__doc__") or plain.__name__)
        title, _, story = text.partition("\n\n")
        entry = Entry(
            id=id,
            function=case,
            path=Path(plain.__code__.co_filename).resolve(),
            title=" ".join(title.split()).removesuffix("."),
            story=story.strip(),
            gpus=gpus,
            driver=one_of("driver", driver, AMD_DRIVERS),
            ipc_mode=one_of("ipc_mode", ipc_mode, IpcMode),
            vram=vram,
            harmful=harmful,
            harmful_before=None if harmful_before is None else checked_release(harmful_before),
            no_cuda_reference=no_cuda_reference,
            drm_before=drm_limit,
            **notes,
        )
        setattr(case, _ATTRIBUTE, entry)
        _note_definition(entry)
        return case

    return decorate


def case_notes(
    case: Callable[..., object],
    *,
    reports: Iterable[str] = (),
    known: Iterable[Bug] = (),
    blocked_by: Mapping[str, Symptom] | None = None,
    workaround: str | None = None,
) -> None:
    """Says what is known of a reproducer. It stands below the function, so that the steps come first.

    Args:
        case: The reproducer's function.
        reports: The addresses of the bug reports.
        known: A list of `Bug`s.
        blocked_by: Other IDs, each with the symptom by which its bug stops this case. Where that bug is
            known, the symptom makes this case `unsupported`.
        workaround: Advice for someone who has the bug.
    """
    entry = _entry_given(case, "case_notes(test_close, ...)")
    notes = _checked_notes(entry.id, reports, known, blocked_by, workaround)
    if repeated := [name for name in notes if getattr(entry, name)]:
        raise UsageError(f"{entry.id} is given `{repeated[0]}` twice; put all of it in one place")
    setattr(case, _ATTRIBUTE, replace(entry, **notes))


def workload(
    name: str,
    *,
    replay: Callable[..., object],
    software: str,
    commit: str | None = None,
    source: str | None = None,
    depends_on: Iterable[str] = (),
    turn_off: str | None = None,
    workarounds: Iterable[str] = (),
    depends_on_host: str | None = None,
    depends_on_host_before: str | None = None,
    must_free: bool = False,
    leaks: str | None = None,
    to_leak_less: str | None = None,
    package: str | None = None,
    versions: Mapping[str, str] | None = None,
    newest: str | None = None,
    unaffected_by: Mapping[str, str] | None = None,
) -> None:
    """Names a feature of some software, whose HIP calls the reproducer `replay` makes. It stands below that.

    Args:
        name: Small letters and digits, joined by hyphens.
        replay: The reproducer, whose title and story serve as the workload's. Each workload has its own.
        software: The software's name.
        commit, source: The commit at which you read the calls, and the address or path of the file.
        depends_on: The IDs, ours or yours, whose failure puts the feature at risk.
        unaffected_by: For our own workloads, each ID whose trigger the calls meet to no harm, and why.
        must_free: Giving memory back is the feature's job, so a leak makes it `broken`.
        leaks, to_leak_less: When VRAM is lost, in words that follow the amount, and how to lose less.
        versions, newest: Each version at which the calls change, with the variant that replays it from then
            on, as in `{"1.0": "one page"}`; and the last version that you read.
        package: The software's name on PyPI, by which the installed version is found.
        turn_off, workarounds: How to turn the feature off, and other things that a user can try.
        depends_on_host, depends_on_host_before: How the answer differs from one host to another, and the
            ROCm release from which it no longer does.
    """
    entry = _entry_given(replay, 'workload("acme-loader", replay=test_loader, ...)')
    if entry.workload:
        raise UsageError(f"{entry.id} already replays {entry.workload.name}; give each workload its own case")
    given = as_tuple(depends_on)
    for id in (*given, *(unaffected_by or ())):
        _check_id(id)
    ids = tuple(id for id in dict.fromkeys(given) if id != entry.id)
    made = Workload(
        name,
        software,
        commit,
        source,
        ids,
        turn_off,
        as_tuple(workarounds),
        depends_on_host,
        depends_on_host_before,
        must_free,
        leaks,
        to_leak_less,
        package,
        dict(versions or {}),
        newest,
        dict(unaffected_by or {}),
    )
    made.check()
    labels = {label for variant in entry.variants for label in variant.labels}
    if unknown := [label for label in made.versions.values() if label not in labels]:
        raise UsageError(f"{entry.id} has no variant {unknown[0]!r}, which `versions` names; check its name")
    setattr(replay, _ATTRIBUTE, replace(entry, workload=made))


def real_twin(case: Callable[..., object], *, of: Callable[..., object], software: str) -> None:
    """Makes `case` the one that `--real` runs in place of that replay, with the same bugs and variants."""
    entry, replay = (_entry_given(given, "real_twin(test_real, of=test_replay, ...)") for given in (case, of))
    notes = {name: getattr(replay, name) for name in ("known", "blocked_by", "workaround")}
    setattr(case, _ATTRIBUTE, replace(entry, real_of=replay.id, software=software, **notes))


def _check_id(id: object) -> None:
    if not isinstance(id, str) or not re.fullmatch(ID_PATTERN, id):
        raise UsageError(f"{id!r} is not an ID; write a prefix in capitals and three digits, as in ACME-001")


def _entry_given(case: object, example: str) -> Entry:
    if entry := entry_of(case):
        return entry
    raise UsageError(f"{example.partition('(')[0]} takes a function that has @reproducer, as in {example}")


def entry_of(function: object) -> Entry | None:
    entry = getattr(function, _ATTRIBUTE, None)
    return entry if isinstance(entry, Entry) else None


def defined_by(module: ModuleType) -> list[Entry]:
    """All that importing it made, even those whose names are gone, so that none is lost unnoticed."""
    made: list[Entry] = vars(module).get(_DEFINED, [])
    # `case_notes` replaces an entry. So does a second @reproducer, whose ID differs.
    return [now if (now := entry_of(entry.function)) and now.id == entry.id else entry for entry in made]


def _note_definition(entry: Entry) -> None:
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "<module>":
            frame.f_globals.setdefault(_DEFINED, []).append(entry)
            return


def _checked_notes(
    id: str,
    reports: Iterable[str],
    known: Iterable[Bug],
    blocked_by: Mapping[str, Symptom] | None,
    workaround: str | None,
) -> dict[str, Any]:
    """Turns the notes that were given into fields of an entry."""
    bugs = (known,) if isinstance(known, Bug) else tuple(known)
    if not all(isinstance(bug, Bug) for bug in bugs):
        raise UsageError(f'{id}: `known` takes bugs, as in known=[Bug(Leak("vram"))]')
    for other in (id for bug in bugs for id in bug.due_to):
        _check_id(other)
    link_successors(bugs)
    blockers = dict(blocked_by or {})
    for symptom in blockers.values():
        checked_symptoms((symptom,))
    notes = {"reports": as_tuple(reports), "known": bugs, "blocked_by": blockers, "workaround": workaround}
    return {name: value for name, value in notes.items() if value}
