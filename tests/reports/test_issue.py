"""A draft's title and first facts, for failures on record and for new ones."""

from dataclasses import replace

import pytest

from hip_regress import Crash, Error, Hang, Leak, Wrong
from hip_regress._catalogue.attribution import bug_met, bug_shown, confirmed_in, origin_of
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.records import records
from hip_regress._reports.issue_facts import Known, of_known_bug, of_new_failure, whose_build
from hip_regress._reports.title import title_of

CATALOGUE = Catalogue()
DEBIAN = {
    "device": "virtual",
    "rocm_version": "7.2.4",
    "ipc_mode": "dmabuf",
    "driver": "amdgpu-dkms",
    "runtime_origin": "Debian",
}
ON_HARDWARE = DEBIAN | {"device": "amd", "runtime_origin": "system", "target": "gfx942"}


def timeline(text):
    """A name that ends in ! failed, and one that ends in ? never returned."""
    return [
        {
            "time": time,
            "seconds": None if word.endswith("?") else 0,
            "call": word.rstrip("!?"),
            "text": word,
            "result": "error 2" if word.endswith("!") else "ok",
        }
        for time, word in enumerate(text.split())
    ]


@pytest.mark.parametrize(
    ("symptom", "calls", "title"),
    [
        (
            Wrong("bytes", got="0xb2 at offset 0", expected="0xa1"),
            "hipImportExternalMemory hipExternalMemoryGetMappedBuffer hipStreamSynchronize hipMemcpy",
            "Wrong data after hipImportExternalMemory and hipExternalMemoryGetMappedBuffer",
        ),
        (
            Hang("hipMemcpy", process="worker"),
            "hipIpcOpenEventHandle hipStreamWaitEvent hipMalloc hipMemcpy? hipMemMap",
            "hipMemcpy hangs after hipIpcOpenEventHandle and hipStreamWaitEvent",
        ),
        (
            Error("hipMalloc", 2),
            "hipMalloc hipMallocAsync! hipEventQuery! hipDeviceSynchronize hipMalloc!",
            "hipMalloc fails with hipErrorOutOfMemory after a failed hipMallocAsync",
        ),
        (
            Leak("vram", amount=4096, after="hipFree"),
            "hipMalloc hipIpcGetMemHandle hipFree hipMemMap",
            "VRAM still held after hipIpcGetMemHandle and hipFree",
        ),
        (
            Wrong("hipMemMap", got="success", expected="an error"),
            "hipMemMap hipMemMap",
            "hipMemMap wrongly succeeds after an earlier hipMemMap",
        ),
        (
            Wrong("the base", got="0", expected="0x7f00"),
            "hipMallocAsync hipMemGetAddressRange",
            'Wrong value of "base" after hipMallocAsync and hipMemGetAddressRange',
        ),
        (Crash("exit", "SIGABRT"), "hipInit", "The process crashes (SIGABRT) at exit"),
        (Error(), "", "A call fails with an error"),
    ],
)
def test_a_new_failures_title_names_the_call_and_what_led_up_to_it(symptom, calls, title):
    assert title_of(symptom, timeline(calls)) == title


def test_every_recorded_failure_has_a_title_of_its_bug():
    titles = {}
    for record in records("virtual"):
        for entry in CATALOGUE:
            for variant in entry.variants:
                measured = record.of(entry, variant)
                for symptom in measured.symptoms if measured else ():
                    bug = bug_shown(entry, variant.name, symptom, record.traits)
                    origin = origin_of(CATALOGUE, bug, symptom, record.traits)
                    titles[entry.id, str(record.release), symptom.kind] = (origin[1] if origin else bug).title
    assert not [failure for failure, title in titles.items() if not title]
    assert titles["POOL-035", "7.2.4", "wrong"].startswith("hipStreamWaitEvent lets")
    assert titles["USE-002", "6.1.0", "leak"] == titles["IPC-001", "6.1.0", "leak"]
    assert titles["USE-002", "6.1.0", "leak"] != titles["USE-002", "7.2.4", "leak"]


def test_a_hunts_finding_takes_a_bug_only_where_that_was_confirmed_and_no_other_fits():
    finding = replace(
        CATALOGUE.get("IPC-002"), id="HUNT-001", story="A hunt on ROCm\n7.2.4 saw this. That is POOL-020."
    )
    assert (confirmed_in(finding, "ROCm 7.2.4"), confirmed_in(finding, "ROCm 7.13.0")) == ("POOL-020", None)
    both, one = (StackTraits.of(DEBIAN | {"rocm_version": release}) for release in ("7.2.4", "7.13.0"))
    assert bug_met(CATALOGUE.get("POOL-020"), None, Hang("hipMallocAsync"), both) is None
    assert bug_met(CATALOGUE.get("POOL-020"), None, Hang("hipMallocAsync"), one).variant == "null"


def facts(id, number, environment):
    entry = CATALOGUE.get(id)
    return dict(of_known_bug(Known(entry, entry.known[number], StackTraits.of(environment)), environment))


def test_the_facts_are_those_of_the_bug_that_showed():
    told = facts("IPC-001", 1, DEBIAN)
    assert told["Where"] == "Runtime::IPCAttach in ROCr's runtime.cpp"
    assert told["First bad release"].startswith("ROCm 7.2; before that, ROCm 6.4.3 does not show it")
    assert "build of AMD's source) does not show it on the virtual GPU" in told["Newest checked release"]
    assert told["Status"].startswith("fixed in ROCm 7.14") and told["First bad commit"] == "not known"
    assert "6.1.0" not in told["Seen on the virtual GPU"]


def test_hardware_the_virtual_gpu_and_reports_stay_apart():
    told = facts("IPC-022", 0, ON_HARDWARE)
    assert (told["Seen on hardware"], told["Seen on the virtual GPU"]) == (
        "in this report",
        "not by hip-regress",
    )
    # That the virtual GPU passes says nothing of where this bug begins.
    assert "virtual" not in told["First bad release"] and told["Cause"] == "not known"
    assert "ROCm 7.2.4 (this report's) shows it on hardware" in told["Newest checked release"]
    assert facts("IPC-001", 1, DEBIAN)["Seen on hardware"] == "not by hip-regress"


def test_of_a_new_failure_nothing_is_guessed():
    assert dict(of_new_failure(Hang("hipFree"), DEBIAN)) == {
        "Cause": "not known",
        "First bad release": "not known",
        "Newest checked release": "ROCm 7.2.4 (this report's) shows it on the virtual GPU",
    }
    newer = DEBIAN | {"rocm_version": "10.1.0"}
    told = dict(of_new_failure(Hang("hipFree"), newer, CATALOGUE.get("IPC-002")))
    assert "does not show it on the virtual GPU, and ROCm 10.1.0 (this report's)" in told["First bad release"]


def test_a_tree_is_called_our_build_only_if_its_libraries_are_the_same():
    ours = next(record for record in records("virtual") if record.source).stack
    tree = dict(ours) | {"runtime_origin": "path"}
    assert "hip-regress's build of AMD's source" in whose_build(tree)
    assert "who built it is not recorded" in whose_build(tree | {"library_hashes": {"libamdhip64": "0"}})
    assert whose_build(DEBIAN).startswith("Debian's") and whose_build({}) == "not known"
