"""Mistakes and their twins with the real runtime, on the virtual GPU."""

import sys
from pathlib import Path

import pytest

from hip_regress._devices.choice import DeviceOptions
from hip_regress._diagnose.program import run_program
from hip_regress._diagnose.watch import Watch
from hip_regress._session.stack import StackOptions, open_stack

pytestmark = pytest.mark.slow
SCENES = {
    "free_on_another_stream": "unordered-free",
    "write_after_an_unmap": "use-after-unmap",
    "free_an_export": "free-while-open",
    "leave_descriptors": "pile-up",
    "copy_from_freed_host_memory": "bad-host-access",
}


@pytest.fixture(scope="module")
def stack():
    with open_stack(StackOptions(DeviceOptions("virtual"), "7.2.4", ipc_mode="legacy")) as opened:
        yield opened


@pytest.mark.parametrize("way", ["wrong", "right"])
@pytest.mark.parametrize("scene", SCENES)
def test_only_the_wrong_program_breaks_the_rule(scene, way, stack, monkeypatch):
    watches, follow = [], Watch.run
    monkeypatch.setattr(Watch, "run", lambda watch, command: (watches.append(watch), follow(watch, command)))
    program = [sys.executable, "-IS", str(Path(__file__).with_name("misuser.py")), scene, way]
    run_program(stack, program, "", print, [])
    watch = watches[0]
    assert [breach.rule.name for breach in watch.breaches.found()] == [SCENES[scene]] * (way == "wrong")
    assert way == "wrong" or watch.status == 0
    if watch.crash:
        explanations = [
            *map(watch.breaches.behind, watch.crash.calls),
            watch.breaches.fault_in(watch.name_of(watch.crash.pid)),
        ]
        assert {breach.rule.name for breach in explanations if breach} == {SCENES[scene]}
