"""Each set-up cause on the virtual GPU, beside its cure."""

import contextlib
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from hip_regress._devices.choice import DeviceOptions
from hip_regress._diagnose.program import run_program
from hip_regress._diagnose.setup_causes import setup_cause
from hip_regress._session.stack import StackOptions, open_stack

SHARER = shlex.join([sys.executable, "-IS", str(Path(__file__).parent / "programs" / "sharer.py")])
EXPORT, OPEN = f"{SHARER} export", f"{SHARER} open"
LEGACY, DMABUF = "env HSA_ENABLE_IPC_MODE_LEGACY=1", "env HSA_ENABLE_IPC_MODE_LEGACY=0"
OWN_NETWORK, OWN_PIDS = "unshare --net", "unshare --pid --fork --kill-child"
WORKS = []


@pytest.fixture(scope="module")
def causes_of():
    """Gives the code and the cause of each failed call of a shell's command."""
    stacks = {}

    def run(command, runtime="7.2.4", driver=None, gpus=None):
        if "unshare" in command and subprocess.run(f"{OWN_NETWORK} {OWN_PIDS} true", shell=True).returncode:
            pytest.skip("namespaces cannot be made here")
        if (runtime, driver) not in stacks:
            options = StackOptions(DeviceOptions("virtual", driver=driver), runtime)
            stacks[runtime, driver] = cleanup.enter_context(open_stack(options))
        stack = stacks[runtime, driver]
        _, watch = run_program(stack, ["sh", "-c", command], "", print, [], gpus)
        assert any(function.startswith("hipIpc") for function in watch.trace.counts)
        causes = [(call.code, setup_cause(call, watch, stack.traits)) for call in watch.trace.failures]
        run.facts = [cause.facts for _, cause in causes if cause]
        assert all(run.facts)
        return [(code, cause and cause.name) for code, cause in causes]

    with contextlib.ExitStack() as cleanup:
        yield run


def test_only_a_buffer_has_a_handle(causes_of):
    assert causes_of(f"{LEGACY} {EXPORT} vmm | :") == [(1, "vmm-memory")]
    assert causes_of(f"{EXPORT} pool | :") == [(1, "pool-memory")]
    assert causes_of(f"{EXPORT} buffer | {OPEN} buffer") == WORKS


def test_a_mainline_kernel_needs_dmabuf(causes_of):
    share = f"{{0}} {EXPORT} {{1}} | {{0}} {OPEN} buffer".format
    assert causes_of(share("", "buffer"), "6.4.3", "mainline") == [(1, "legacy-ipc-on-mainline")]
    assert causes_of(share("", "freed"), "6.4.3", "mainline") == [(1, None)]
    assert causes_of(share(DMABUF, "buffer"), "6.4.3", "mainline") == WORKS


@pytest.mark.exhaustive
def test_before_6_2_it_is_the_open_that_a_mainline_kernel_refuses(causes_of):
    share = f"{EXPORT} buffer | {OPEN} buffer"
    assert causes_of(share, "6.1.0", "mainline") == [(17, "legacy-ipc-on-mainline")]
    assert causes_of(share, "6.1.0") == WORKS


def test_both_must_use_one_mode(causes_of):
    assert causes_of(f"{DMABUF} {EXPORT} buffer | {LEGACY} {OPEN} buffer") == [(17, "mixed-ipc-modes")]


def test_the_importer_needs_the_exporters_device_number(causes_of):
    share = f"{EXPORT} buffer 1 | HIP_VISIBLE_DEVICES={{}} {OPEN} buffer".format
    assert causes_of(share("1"), gpus=2) == [(1, "visible-devices")]
    assert causes_of(share("0,1"), gpus=2) == WORKS


def test_a_handle_from_another_machine(causes_of, tmp_path):
    """Each run has a fresh virtual GPU, and none of the first run's processes."""
    assert causes_of(f"{LEGACY} {EXPORT} buffer > {tmp_path}/handle") == WORKS
    assert causes_of(f"{LEGACY} {OPEN} buffer < {tmp_path}/handle") == [(17, "another-host")]


def test_a_handle_that_the_program_has_damaged_is_not_the_set_ups_fault(causes_of):
    assert causes_of(f"{LEGACY} {EXPORT} buffer | {LEGACY} {OPEN} damaged") == [(17, None)]


def test_dmabuf_cannot_leave_its_network_namespace(causes_of):
    assert causes_of(f"{OWN_NETWORK} {EXPORT} buffer | {OPEN} buffer") == [(17, "network-namespace")]
    together = shlex.quote(f"{EXPORT} buffer | {OPEN} buffer")
    assert causes_of(f"{OWN_NETWORK} sh -c {together}") == WORKS
    assert causes_of(f"{OWN_NETWORK} {LEGACY} {EXPORT} buffer | {LEGACY} {OPEN} buffer") == WORKS


@pytest.mark.parametrize("kind", ["buffer", "event"])
def test_two_containers_need_different_pids(causes_of, kind):
    assert causes_of(f"{OWN_PIDS} {EXPORT} {kind} | {OWN_PIDS} {OPEN} {kind}") == [(201, "pid-namespace")]
    together = shlex.quote(f"{EXPORT} {kind} | {OPEN} {kind}")
    assert causes_of(f"{OWN_PIDS} sh -c {together}") == WORKS


def test_an_exporter_that_is_not_followed_is_found_on_the_machine(causes_of):
    unfollowed = 'env LD_AUDIT="${LD_AUDIT%:*}"'  # The follower is the last in the list.
    share = f"{OWN_PIDS} {unfollowed} {EXPORT} buffer | {OWN_PIDS} {OPEN} buffer"
    assert causes_of(share) == [(201, "pid-namespace")]
    assert "(process " in causes_of.facts[0]
