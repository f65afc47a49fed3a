"""What the catalogue excuses, and what it must not, on stacks that we cannot run."""

import re
from dataclasses import replace

import pytest

from hip_regress import Crash, Error, GiB, Hang, Leak, Wrong
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.steps import calls_of
from hip_regress._release import Release
from hip_regress._verdicts.expectation import expectation
from hip_regress._verdicts.observation import Lead, Observation
from hip_regress._verdicts.verdict import judge

CATALOGUE = Catalogue()
MI300X = StackTraits("amd", Release(7, 2, 4), "dmabuf", "amdgpu-dkms", "gfx942", "release")
MAINLINE = {"driver": "mainline", "ipc_mode": "legacy"}


def verdict(id, symptom, release="7.2.4", variant=0, size=0, calls=(), **stack):
    entry = CATALOGUE.get(id)
    traits = replace(MI300X, release=Release.parse(release), **stack)
    seen = Observation(symptom, under_test=True, lead=Lead(frozenset(calls), size))
    return judge(seen, expectation(CATALOGUE, entry, entry.variants[variant], traits))


@pytest.mark.parametrize(
    ("id", "variant", "symptom", "last_with_it", "first_without"),
    [
        ("IPC-001", 0, Leak("vram"), "7.13", "7.14"),
        ("IPC-005", 0, Wrong("second pointer"), "7.1.1", "7.2"),
        ("IPC-011", 0, Leak("vram"), "7.11", "7.12"),
        ("IPC-012", 0, Hang("hipIpcOpenMemHandle"), "7.1.1", "7.2"),
        ("IPC-012", 0, Hang("hipIpcOpenMemHandle"), "7.12", "7.13"),
        ("IPC-017", 0, Crash("exit", "SIGABRT"), "7.11", "7.12"),
        ("EVENT-003", 0, Hang("hipEventDestroy"), "7.13", "7.14"),
        ("EVENT-004", 0, Error("hipStreamWaitEvent", 1), "7.13", "7.14"),
        ("EVENT-005", 0, Wrong("hipEventQuery"), "7.13", "7.14"),
        ("VMM-002", 0, Error("hipMemAddressFree", 999), "7.0.2", "7.1"),
        ("VMM-009", 0, Leak("vram"), "7.12", "7.13"),
        ("VMM-016", 0, Leak("vram"), "7.1.1", "7.2"),
        ("VMM-018", 1, Error("hipMemSetAccess", 1), "7.14", "10.0"),
        ("VMM-019", 0, Error("hipMemSetAccess", 1), "10.1", "10.2"),
        ("POOL-011", 0, Leak("vram"), "7.12", "7.13"),
        ("POOL-015", 0, Leak("vram"), "7.13", "7.14"),
        ("POOL-016", 0, Crash("hipFreeAsync", "SIGSEGV"), "7.12", "7.13"),
        ("POOL-027", 0, Wrong("bytes"), "7.2.4", "7.11"),
        ("VMM-010", 0, Error("hipMemSetAccess", 1), "7.11", "7.12"),
        ("VMM-040", 0, Wrong("hipDeviceSynchronize"), "7.13", "7.14"),
        ("HOST-005", 0, Wrong("the pointer's device"), "7.12", "7.13"),
    ],
)
def test_a_relapse_after_the_fix_is_a_regression(id, variant, symptom, last_with_it, first_without):
    outcomes = [
        verdict(id, symptom, release, variant).outcome for release in (last_with_it, first_without, "10.3")
    ]
    assert outcomes == ["known-bug", "regression", "regression"]


def test_a_failure_past_the_last_release_checked_says_so():
    at, past = (verdict("POOL-008", Wrong("reserved memory"), release) for release in ("10.0", "10.2"))
    assert at.outcome == past.outcome == "known-bug"
    assert "not checked" not in at.note
    assert "not checked after ROCm 10.0" in past.note


@pytest.mark.parametrize(
    ("id", "release", "symptom", "outcome"),
    [
        ("IPC-009", "6.1.0", Error("hipIpcOpenMemHandle", 17), "unsupported"),
        ("IPC-009", "6.1.0", Error("hipIpcGetMemHandle", 1), "regression"),
        ("IPC-009", "7.2.4", Error("hipIpcGetMemHandle", 1), "unsupported"),
        ("IPC-009", "7.2.4", Error("hipIpcGetMemHandle", 2), "regression"),
        ("IPC-009", "7.2.4", Error("hipIpcOpenMemHandle", 17), "regression"),
        ("IPC-009", "7.2.4", Error("hipMalloc", 2), "regression"),
        ("POOL-015", "7.2.4", Error("hipMemPoolExportPointer", 2), "unsupported"),
        ("EVENT-002", "7.2.4", Error("hipIpcGetEventHandle", 1), "regression"),
        ("EVENT-002", "7.14", Error("hipIpcGetEventHandle", 1), "unsupported"),
    ],
)
def test_a_mainline_kernel_excuses_only_the_refused_export(id, release, symptom, outcome):
    assert verdict(id, symptom, release, **MAINLINE).outcome == outcome


@pytest.mark.parametrize(("size", "outcome"), [(30 * GiB, "unsupported"), (1 * GiB, "regression")])
def test_only_a_large_buffers_hang_is_excused(size, outcome):
    assert verdict("IPC-001", Hang("hipIpcOpenMemHandle"), "6.4.3", size=size).outcome == outcome


@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        ("hipIpcGetMemHandle", "unsupported"),
        ("hipMemPoolExportPointer", "unsupported"),
        ("hipMemExportToShareableHandle", "regression"),
    ],
)
def test_only_an_ipc_exporters_crash_at_exit_is_excused(call, outcome):
    assert verdict("IPC-009", Crash("exit", "SIGABRT"), calls=[call]).outcome == outcome


@pytest.mark.parametrize(
    ("id", "symptom", "target"),
    [("VMM-020", Wrong("words lost"), "gfx1201"), ("POOL-013", Wrong("bytes"), "gfx1030")],
)
def test_one_cards_bug_excuses_nothing_on_another(id, symptom, target):
    assert verdict(id, symptom, target=target).outcome == "known-bug"
    assert verdict(id, symptom).outcome == "regression"


def test_an_assertions_abort_is_known_only_in_a_build_that_has_them():
    abort = Crash("hipIpcGetMemHandle", "SIGABRT")
    assert verdict("IPC-010", abort, build="assertions").outcome == "known-bug"
    assert verdict("IPC-010", abort, build="release").outcome == "regression"


def test_no_symptom_of_ours_is_a_wildcard():
    for entry in CATALOGUE:
        of_bugs = [symptom for bug in entry.known for symptom in (*bug.symptoms, *bug.blocks)]
        for symptom in (*of_bugs, *entry.blocked_by.values()):
            if symptom == Crash(signal="SIGPIPE"):
                continue  # It strikes ROCr's server thread, which is in no call.
            assert all(getattr(symptom, name) for name in symptom.identity), f"{entry.id}: {symptom}"


@pytest.mark.parametrize(
    ("id", "symptom", "driver", "outcome"),
    [
        ("IPC-016", Leak("vram"), "amdgpu-dkms", "unsupported"),
        ("IPC-009", Error("hipIpcGetMemHandle", 1), "mainline", "unsupported"),
        ("IPC-009", Error("hipIpcGetMemHandle", 1), "amdgpu-dkms", "regression"),
    ],
)
def test_an_unknown_ipc_mode_rules_out_no_blocker(id, symptom, driver, outcome):
    assert verdict(id, symptom, ipc_mode=None, driver=driver).outcome == outcome


OWN_BUGS = [(entry, bug) for entry in CATALOGUE for bug in entry.known if not bug.due_to]


def test_each_bug_has_a_title_that_names_a_call_of_its_case():
    for entry, bug in OWN_BUGS:
        named = set(re.findall(r"\b(?:hip[A-Z]|hsa_)\w+", bug.title or ""))
        assert named & set(calls_of(entry)), entry.id
        assert len(bug.title) < 90 and not bug.title.endswith("."), entry.id


def test_each_cause_names_its_function_and_file():
    place = r"[\w:~]+( and [\w:~]+)? in (CLR|ROCr|libhsakmt)'s [\w/]+\.(cpp|hpp|c|h)"
    lacking = [
        entry.id
        for entry, bug in OWN_BUGS
        if bug.cause and not re.fullmatch(f"{place}(, and {place})?", bug.where or "")
    ]
    assert lacking == ["VMM-020"]  # Its report says only that the fault is below user space.
