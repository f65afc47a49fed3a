"""The known bugs that resemble a failure."""

from dataclasses import replace

import pytest

from hip_regress import Crash, Error, Leak, MiB
from hip_regress._calls.call import Call
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.steps import program_of
from hip_regress._devices.choice import DeviceOptions
from hip_regress._diagnose.suspects import suspects
from hip_regress._matching.history import History
from hip_regress._matching.ranking import rank, triggers_of
from hip_regress._matching.sighting import Sighting
from hip_regress._program.rehearsal import rehearse
from hip_regress._release import Release
from hip_regress._session.stack import StackOptions, open_stack
from hip_regress._state.moment import Visibility

CATALOGUE = Catalogue()


@pytest.fixture(scope="module")
def stack():
    with open_stack(StackOptions(DeviceOptions("virtual"), "6.1.0")) as opened:
        yield opened


def sighting_of(symptom, calls, traits):
    return Sighting(
        symptom, History.of(calls, triggers_of(CATALOGUE), Visibility(True, True, gpus=1)), traits
    )


def as_in(id, symptom, traits):
    entry = CATALOGUE.get(id)
    return sighting_of(symptom, rehearse(program_of(entry, entry.variants[0])), traits)


def best(sighting, stack):
    found = suspects(CATALOGUE, [sighting], stack).found[0]
    return found.match.id, found.status, found.reproduced


def test_an_unchanged_program_gets_its_id_with_the_cure(diagnose, scenes):
    run = diagnose(scenes, "map-and-release", runtime="6.1.0")
    first = run.diagnosis["matches"][0]
    assert (first["id"], first["confirmed"], first["fixed_in"]) == ("VMM-008", True, "6.3.0")
    assert CATALOGUE.get("VMM-008").workaround in run.stdout


def test_what_only_resembles_a_bug_is_never_confirmed(stack):
    seen = as_in("VMM-001", Error("hipMemCreate", 801), stack.traits)
    assert best(seen, stack) == ("VMM-001", "possible", True)
    assert best(seen, None) == ("VMM-001", "possible", None)


def test_a_bug_whose_case_passes_here_is_unlikely(stack):
    seen = as_in(
        "POOL-017", Error("hipMemPoolSetAttribute", 1), replace(stack.traits, release=Release(6, 0, 2))
    )
    assert best(seen, stack) == ("POOL-017", "unlikely", False)


def test_a_case_that_would_change_the_virtual_driver_confirms_nothing(stack):
    seen = as_in("IPC-007", Error("hipIpcOpenMemHandle", 17), replace(stack.traits, driver="mainline"))
    assert best(seen, stack) == ("IPC-007", "possible", None)


def named(release, symptom, *calls):
    traits = StackTraits("amd", Release.parse(release), "legacy", "amdgpu-dkms", "gfx90a", "release")
    seen = sighting_of(symptom, calls, traits)
    return [suspect.match.id for suspect in suspects(CATALOGUE, [seen], None).found]


@pytest.mark.parametrize(("release", "id"), [("6.1.0", "VMM-012"), ("7.2.4", "VMM-010")])
@pytest.mark.parametrize(
    "mistake",
    [{}, {"device": 9}, {"flags": 77}, {"location": 7}, {"size": 0}, {"size": 100}, {"size": 40 * MiB}],
    ids=str,
)
def test_a_call_that_was_bound_to_fail_is_not_laid_to_rocm(release, id, mistake):
    base = 1 << 40
    calls = [Call("hipMemAddressReserve", arguments={"size": 10 * MiB}, results={"pointer": base})]
    for handle, (start, size) in enumerate([(base, 4 * MiB), (base + 4 * MiB, 6 * MiB)], 1):
        access = {"pointer": start, "size": size, "device": 0, "flags": 3, "location": 1}
        calls += [
            Call("hipMemCreate", arguments={"size": size}, results={"handle": handle}),
            Call("hipMemMap", arguments={"pointer": start, "size": size, "handle": handle}),
            Call("hipMemSetAccess", arguments=access),
        ]
    calls[-1] = replace(calls[-1], arguments=access | mistake, code=1)
    assert named(release, Error("hipMemSetAccess", 1), *calls)[:1] == ([] if mistake else [id])


@pytest.mark.parametrize(("base", "ids"), [({"base": 0}, ["VMM-006"]), ({}, [])])
def test_a_crash_on_a_wild_output_is_not_the_crash_on_a_null_one(base, ids):
    made = Call("hipMalloc", arguments={"size": 4 * MiB}, results={"pointer": 1 << 40})
    asked = Call("hipMemGetAddressRange", arguments={"pointer": 1 << 40, **base}, code=None)
    assert named("6.1.0", Crash("hipMemGetAddressRange", "SIGSEGV"), made, asked) == ids


@pytest.mark.parametrize(("after", "fits"), [("hipMallocAsync", True), ("hipStreamSynchronize", False)])
def test_a_leak_in_a_failing_call_is_told_from_one_beside_it(after, fits):
    failed = Call("hipMallocAsync", arguments={"size": 1 << 40}, code=2)
    assert ("POOL-010" in named("7.2.4", Leak("vram", after=after), failed)) == fits


@pytest.mark.parametrize("symptom", [Error("hipMemcpy", 700), Crash("hipMemcpy", "SIGABRT")])
def test_a_gpu_fault_is_matched_in_another_call_than_its_cases(symptom):
    traits = StackTraits("virtual", Release(7, 2, 4), "dmabuf", "amdgpu-dkms")
    assert "POOL-033" in [match.id for match in rank(CATALOGUE, as_in("POOL-033", symptom, traits))]
