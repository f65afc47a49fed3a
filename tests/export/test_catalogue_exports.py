"""Our own cases as C++: all compile, and the core ones fail and pass where their cases do."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.records import record_of
from hip_regress._export import export_source
from hip_regress._export.refusal import NotExportableError
from hip_regress._release import Release
from hip_regress._verdicts.expectation import expectation

MEASURED = (Release(6, 0, 2), Release(6, 1, 0), Release(6, 3, 3))
CATALOGUE = Catalogue()
CORE = ["IPC-001", "IPC-002", "IPC-003", "IPC-004", "VMM-001", "VMM-002", "VMM-003", "POOL-001", "POOL-016"]
DEVICE_NAMES = "extern dim3 threadIdx, blockIdx, blockDim, gridDim; template <class T> T atomicAdd(T*, T);"
CORRECT, BUG, NO_VERDICT = 0, 1, 77


@pytest.fixture(scope="module")
def program_of(toolchain):
    return cache(lambda id: toolchain.build(id, export_source(CATALOGUE.get(id))))


@pytest.mark.parametrize(
    "part", [slice(1), pytest.param(slice(1, None), marks=pytest.mark.exhaustive)], ids=["first", "others"]
)
def test_every_variant_compiles_without_a_warning(toolchain, part):
    sources = {
        f"{entry.id}-{number}": export_source(entry, variant.name)
        for entry in CATALOGUE
        for number, variant in enumerate(entry.variants[part])
        if entry.id not in ("IPC-017", "IPC-024", "IPC-025", "IPC-026", "IPC-027", "IPC-031")
    }
    # The headers take most of a compilation, so they are read once. hipcc builds the kernels in other tests.
    headers = {line for text in sources.values() for line in re.findall("^#include .*", text, re.MULTILINE)}
    (toolchain.folder / "shared.h").write_text("\n".join([*sorted(headers), DEVICE_NAMES]))
    compiler = ["g++", *toolchain.flags, "-D__HIP_PLATFORM_AMD__="]
    toolchain.succeed(*compiler, "shared.h")

    def check(name):
        (toolchain.folder / f"{name}.cpp").write_text(sources[name])
        toolchain.succeed(*compiler, "-include", "shared.h", "-fsyntax-only", f"{name}.cpp")

    with ThreadPoolExecutor(2) as pool:
        assert len(list(pool.map(check, sources))) > len(list(CATALOGUE)) / 2


def test_the_case_that_schedules_threads_says_why_it_has_no_export():
    with pytest.raises(NotExportableError, match=r"IPC-017.*call"):
        export_source(CATALOGUE.get("IPC-017"))


@pytest.mark.parametrize("release", MEASURED, ids=str)
@pytest.mark.parametrize("id", CORE)
def test_core_export_behaves_as_its_case(toolchain, program_of, id, release):
    entry = CATALOGUE.get(id)
    variant = next(variant for variant in entry.variants if not variant.is_control)
    stack = StackTraits("virtual", release, "legacy", "amdgpu-dkms", "gfx90a", "release")
    expected = expectation(CATALOGUE, entry, variant, stack)
    certain = any(known.certain for known in expected.known)
    # A race can be won by luck, so a bug gets three chances to show. A failure is never retried.
    for _ in range(3 if certain and entry.group == "POOL" else 1):
        done = toolchain.run(program_of(id), str(release))
        if done.returncode != CORRECT:
            break
    verdict = done.stdout + done.stderr
    if entry.group == "VMM" and release.minor == 0:
        assert (done.returncode, "no virtual memory management" in verdict) == (NO_VERDICT, True), verdict
    elif record_of(stack).of(entry, variant).blocked_by:
        assert (done.returncode, "blocked by" in verdict) == (NO_VERDICT, True), verdict
    elif certain or (expected.known and done.returncode != CORRECT):
        symptoms = [symptom for known in expected.known for symptom in known.symptoms]
        assert done.returncode == BUG, verdict
        assert any(names(symptom, verdict) for symptom in symptoms), verdict
    else:
        assert (done.returncode, "PASS" in verdict) == (CORRECT, True), verdict


@pytest.mark.parametrize("id", ["EVENT-002", "POOL-031"])
def test_an_export_sees_the_files_that_the_runtime_leaves(toolchain, program_of, id):
    done = toolchain.run(program_of(id), "6.4.3")
    assert (done.returncode, "left behind: /dev/shm/" in done.stdout) == (BUG, True), (
        done.stdout + done.stderr
    )


def names(symptom, verdict):
    details = [str(getattr(symptom, field) or "").lower() for field in symptom.identity if field != "signal"]
    return f"FAIL ({symptom.kind})" in verdict and all(detail in verdict.lower() for detail in details)
