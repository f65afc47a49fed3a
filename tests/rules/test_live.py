"""Mistakes and their twins with the real runtime, on the virtual GPU."""

import sys
from pathlib import Path

import pytest

from hip_regress._devices.choice import DeviceOptions
from hip_regress._diagnose.program import run_program
from hip_regress._diagnose.watch import Watch
from hip_regress._session.kernels import kernel_image
from hip_regress._session.stack import StackOptions, open_stack

pytestmark = pytest.mark.slow
SCENES = {
    "free_on_another_stream": "unordered-free",
    "write_after_an_unmap": "use-after-unmap",
    "give_a_kernel_freed_memory": "use-after-free",
    "free_an_export": "free-while-open",
    "leave_descriptors": "pile-up",
    "copy_from_freed_host_memory": "bad-host-access",
}


@pytest.fixture(scope="module")
def follow(tmp_path_factory):
    def run(scene, way):
        program = [sys.executable, "-IS", Path(__file__).with_name("misuser.py"), scene, way, kernel]
        run_program(stack, list(map(str, program)), "", print, [])
        return watches.pop()

    watches, watch_program, kernel = [], Watch.run, tmp_path_factory.mktemp("kernel") / "ignore"
    options = StackOptions(DeviceOptions("virtual"), "7.2.4", ipc_mode="legacy")
    with open_stack(options) as stack, pytest.MonkeyPatch.context() as patch:
        kernel.with_suffix(".cu").write_text('extern "C" __global__ void ignore(int* buffer) {}')
        kernel.write_bytes(kernel_image(stack.testbed, "ignore", kernel.with_suffix(".cu")))
        patch.setattr(
            Watch, "run", lambda watch, command: (watches.append(watch), watch_program(watch, command))
        )
        yield run


@pytest.mark.parametrize(("way", "rule"), [("wrong", "hip-after-fork"), ("right", "invalid-value")])
def test_a_fork_counts_only_after_the_parents_first_call(way, rule, follow):
    found = follow("fork", way).breaches.found()
    assert [breach.rule.name for breach in found] == [rule]


@pytest.mark.parametrize("way", ["wrong", "right"])
@pytest.mark.parametrize("scene", SCENES)
def test_only_the_wrong_program_breaks_the_rule(scene, way, follow):
    watch = follow(scene, way)
    assert [breach.rule.name for breach in watch.breaches.found()] == [SCENES[scene]] * (way == "wrong")
    assert all(breach.call.origin.path.name == "misuser.py" for breach in watch.breaches.found())
    assert way == "wrong" or watch.status == 0
    if watch.crash:
        explanations = [
            *map(watch.breaches.behind, watch.crash.calls),
            watch.breaches.fault_in(watch.name_of(watch.crash.pid)),
        ]
        assert {breach.rule.name for breach in explanations if breach} == {SCENES[scene]}
