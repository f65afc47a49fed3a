"""The rules of the set-up causes, on data."""

import os
import random
import struct
from dataclasses import replace

import pytest

from hip_regress import Crash, Error, Hang
from hip_regress._calls.call import Call
from hip_regress._calls.effects import Sort
from hip_regress._catalogue.bug import StackTraits
from hip_regress._diagnose.setup_causes import cause_of, likely_causes
from hip_regress._diagnose.setup_facts import Attempt, Handle, Party, Sharing, read_handle
from hip_regress._release import Release
from hip_regress._state.state import State

EXPORT, OPEN = "hipIpcGetMemHandle", "hipIpcOpenMemHandle"
HERE = Party("importer", 1, pid_namespace=10, network_namespace=20)
NEIGHBOUR = Party("exporter", 2, pid_namespace=10, network_namespace=20)
SAME_PID = replace(NEIGHBOUR, pid=1, pid_namespace=11)
OTHER_NETWORK = replace(NEIGHBOUR, network_namespace=21)
# As ROCm 7.2.4 wrote them for a buffer of 4 MiB, in the processes 0x2e58 and 0x30dc.
DMABUF = struct.pack(
    "8I2Q4I", 0xE9600000, 0x7F8A, 0x2E58, 0, 1, 0, 0, 0x457F197B, 4 << 20, 0, 0x2E58, 1, 0, 0
)
LEGACY = struct.pack(
    "8I2Q4I", 0xB7A4B736, 0x33D9B487, 0x1478B2CD, 0xC44641B9, 1, 0, 1024, 40000, 4 << 20, 0, 0x30DC, 0, 0, 0
)


def stack(release="7.2.4", mode="dmabuf", driver="amdgpu-dkms"):
    return StackTraits("amd", Release.parse(release), mode, driver)


def opening(code, exporter, mode="dmabuf", flags=1, device=0, **facts):
    call = Call(OPEN, arguments={"flags": flags}, code=code)
    return Attempt(call, HERE, handle=Handle(mode, 2, device), exporter=exporter, **facts)


def exporting(sort, **facts):
    return Attempt(Call(EXPORT, arguments={"pointer": 4096}, code=1), HERE, sort, **facts)


@pytest.mark.parametrize(
    ("attempt", "traits", "name"),
    [
        (opening(17, OTHER_NETWORK), stack(), "network-namespace"),
        (opening(None, OTHER_NETWORK), stack(), "network-namespace"),
        (opening(17, OTHER_NETWORK, "legacy"), stack(mode="legacy"), None),
        (opening(17, NEIGHBOUR), stack(), None),
        (opening(17, NEIGHBOUR, "legacy"), stack(), "mixed-ipc-modes"),
        (opening(201, SAME_PID), stack(), "pid-namespace"),
        (opening(201, HERE), stack(), None),
        (opening(17, None, is_foreign=True), stack(), "another-host"),
        (opening(17, None), stack(), None),
        (opening(1, NEIGHBOUR, device=1, gpus=1), stack(), "visible-devices"),
        (opening(1, NEIGHBOUR, device=1, gpus=2), stack(), None),
        (opening(1, NEIGHBOUR, device=1, gpus=1, flags=0), stack(), None),
        (opening(1, NEIGHBOUR, device=1, gpus=1), stack("6.4.3"), None),
        (exporting(Sort.BUFFER, namesake=SAME_PID), stack(), "pid-namespace"),
        (exporting(Sort.BUFFER), stack(driver="mainline"), None),
        (exporting(Sort.POOL_MEMORY), stack("6.4.3", "legacy", "mainline"), "legacy-ipc-on-mainline"),
        (exporting(Sort.ALLOCATION), stack("6.4.3", "legacy", "mainline"), "vmm-memory"),
        (exporting(None), stack("6.4.3", "legacy", "mainline"), None),
    ],
)
def test_a_cause_needs_its_facts(attempt, traits, name):
    cause = cause_of(attempt, traits)
    assert (cause and cause.name) == name


def test_a_handle_tells_its_mode_process_and_device():
    assert read_handle(OPEN, DMABUF) == ("dmabuf", 0x2E58, 1)
    assert read_handle(OPEN, LEGACY) == ("legacy", 0x30DC, 0)
    assert read_handle("hsa_amd_ipc_memory_attach", DMABUF[:32]) == ("dmabuf", 0x2E58, None)


def test_bytes_that_rocm_did_not_write_say_nothing():
    noise = random.Random(1)
    cut_as_text = DMABUF.partition(b"\0")[0].ljust(64, b"\0")
    for data in (bytes(64), cut_as_text, LEGACY[:32] + bytes(32), *(noise.randbytes(64) for _ in range(200))):
        assert read_handle(OPEN, data) == Handle()


def test_the_exporter_of_a_handle_is_remembered_after_its_end():
    sharing = Sharing(State())
    for name in ("exporter", "importer"):
        sharing.admit(name, os.getpid(), {})
    sharing.add(Call(EXPORT, "exporter", results={"handle": DMABUF}))
    sharing.add(Call("exit", "exporter"))
    sharing.add(failed := Call(OPEN, "importer", arguments={"handle": DMABUF}, code=17))
    attempt = sharing.attempt(failed)
    assert (attempt.exporter.name, attempt.is_foreign) == ("exporter", False)


@pytest.mark.parametrize(
    ("symptom", "traits", "names"),
    [
        (Error(EXPORT, 1), None, "vmm-memory pool-memory legacy-ipc-on-mainline pid-namespace"),
        (Error(EXPORT, 1), stack("6.1.0", "legacy"), "vmm-memory"),
        (Error(OPEN, 17), stack(), "another-host mixed-ipc-modes network-namespace"),
        (Error(None, 17), stack(mode="legacy"), "another-host mixed-ipc-modes"),
        (Error(OPEN, 201), None, "pid-namespace another-host"),
        (Error(OPEN, 1), None, "visible-devices"),
        (Hang(OPEN), None, "another-host mixed-ipc-modes network-namespace"),
        (Error(None, 1), None, ""),
        (Error("hipFree", 17), None, ""),
        (Crash(OPEN), None, ""),
    ],
)
def test_a_log_is_offered_every_cause_that_its_stack_allows(symptom, traits, names):
    assert [cause.name for cause in likely_causes(symptom, traits)] == names.split()
