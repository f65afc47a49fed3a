"""A maintainer's tests, unchanged, on real ROCm."""

import json
import sys

import pytest

from hip_regress._devices.choice import DeviceOptions
from hip_regress._session.kernels import kernel_image
from hip_regress._session.stack import StackOptions, open_stack

SUITE = """\
from hip import hip


def test_shares_a_small_buffer():
    _, buffer = hip.hipMalloc(4 << 20)
    hip.hipIpcGetMemHandle(buffer)
    hip.hipFree(buffer)


def test_writes_through_a_stale_pointer():
    _, stream = hip.hipStreamCreate()
    _, old = hip.hipMallocAsync(1 << 20, stream)
    hip.hipFreeAsync(old, stream)
    _, new = hip.hipMallocAsync(1 << 20, stream)
    hip.hipMemsetAsync(old, 7, 64, stream)
    hip.hipStreamSynchronize(stream)
    assert int(new) == int(old)


def test_expects_a_refusal():
    assert int(hip.hipSetDevice(99)[0])


def test_fails():
    assert int(hip.hipGetDeviceCount()[1]) == 8
"""


@pytest.fixture(scope="module")
def checked(hip_regress, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    (folder / "test_lib.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "-q", "-n", "1"]
    done = hip_regress("check", "--device", "virtual", "--out", folder / "out", "--", *command, cwd=folder)
    assert (done.out / "check.json").exists(), done.stdout + done.stderr
    (done.run,) = json.loads((done.out / "check.json").read_text())["runs"]
    return done


def found(run, kind):
    keys = ("id", "rule", "test", "where")
    return [tuple(filter(None, map(one.get, keys))) for one in run["findings"] if one["kind"] == kind]


def test_a_failed_test_fails_the_check_on_the_latest_release(checked):
    assert (checked.status, checked.run["exit_status"], checked.run["runtime"]) == (1, 1, "7.2.4")
    assert sorted(checked.run["tests"].values()) == ["failed", "passed", "passed", "passed"]


def test_a_bug_is_found_in_a_test_that_passed_though_it_lost_too_little_to_see(checked):
    assert ("IPC-011", "test_lib.py::test_shares_a_small_buffer", "test_lib.py:7") in found(
        checked.run, "bug"
    )


def test_a_stale_pointer_is_found_though_a_new_buffer_has_its_address(checked):
    test = "test_lib.py::test_writes_through_a_stale_pointer"
    assert found(checked.run, "misuse") == [("use-after-free", test, "test_lib.py:15")]


def test_a_bug_of_a_release_that_cannot_be_installed_is_an_exposure(checked):
    assert "VMM-042" in [exposure[0] for exposure in found(checked.run, "exposure")]


NEIGHBOURS = """\
from ctypes import *
hip, P = CDLL("libamdhip64.so"), c_void_p
first, second, module, kernel = P(), P(), P(), P()
hip.hipModuleLoadData(byref(module), open("image", "rb").read())
hip.hipModuleGetFunction(byref(kernel), module, b"idle")
hip.hipMalloc(byref(first), c_size_t(4096)), hip.hipMalloc(byref(second), c_size_t(4096))
print("neighbours:", second.value == first.value + 4096)
hip.hipFree(second)
def launch(address):
    argument = P(address)
    assert hip.hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, P(), (P * 1)(addressof(argument)), P()) == 0
launch(first.value + 4096)
launch(second.value)
hip.hipDeviceSynchronize()
"""


def test_the_end_of_a_buffer_is_told_from_its_freed_neighbour(hip_regress, tmp_path):
    (tmp_path / "idle.cu").write_text('extern "C" __global__ void idle(int* end) {}')
    with open_stack(StackOptions(DeviceOptions("virtual"), "7.2.4")) as stack:
        (tmp_path / "image").write_bytes(kernel_image(stack.testbed, "idle", tmp_path / "idle.cu"))
    (tmp_path / "ends.py").write_text(NEIGHBOURS)
    command = ["--device", "virtual", "--out", tmp_path / "out", "--", sys.executable, "ends.py"]
    done = hip_regress("check", *command, cwd=tmp_path)
    (run,) = json.loads((done.out / "check.json").read_text())["runs"]
    assert "neighbours: True" in done.stdout
    (finding,) = (one for one in run["findings"] if one["kind"] == "misuse")
    assert (finding["rule"], finding["callers"]) == ("use-after-free", ["ends.py:13"])


def test_one_ctrl_c_ends_the_check_though_the_command_takes_it(hip_regress):
    command = ["sh", "-c", "trap 'exit 2' INT; kill -INT $PPID; sleep 1 & wait"]
    done = hip_regress("check", "--device", "virtual", "--runtime", "6.3.3", "7.2.4", "--", *command)
    assert (done.status, "7.2.4" in done.stdout) == (130, False)


def test_a_command_without_a_hip_call_gets_no_verdict(hip_regress):
    done = hip_regress("check", "--device", "virtual", "--runtime", "6.3.3", "--", "true")
    assert (done.status, "no HIP call was seen" in done.stdout) == (3, True)


def test_an_earlier_check_is_not_overwritten(checked, ask):
    status, said = ask("check", "--out", checked.out, "--", "true")
    assert (status, "would be written over" in said) == (2, True)
