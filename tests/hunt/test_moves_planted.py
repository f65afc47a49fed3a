"""The checks of the rarer moves pass on a real ROCm, and fail once a fault is planted in it."""

import textwrap

import pytest

from hip_regress import Error, Hang, Wrong
from hip_regress._blame.trial import try_out
from hip_regress._session.stack import StackOptions, open_stack
from tests.conftest import PLANTING
from tests.hunt.test_moves import NEWCOMER, play

pytestmark = pytest.mark.exhaustive

# For each: the moves, the fault, and how that must show.
FAULTS = {
    "a creation that waits": (
        ["create", "create_stream", "hold", "create"],
        """
        def hipMemCreate(real, *arguments):
            from hip import hip
            hip.hipDeviceSynchronize()
            return real(*arguments)
        """,
        Hang(),
    ),
    "a second launch that is refused": (
        ["malloc", "create_stream", "capture_work", "replay", "replay"],
        """
        launches = []
        def hipGraphLaunch(real, *arguments):
            launches.append(arguments)
            return real(*arguments) if len(launches) == 1 else 1
        """,
        Error("hipGraphLaunch", 1),
    ),
    "an update that does nothing": (
        ["malloc", "create_stream", "capture_work", "update", "replay", ("read", {"by": "kernel"})],
        "def hipGraphExecUpdate(real, *arguments): return 0",
        Wrong("bytes"),
    ),
    "a lost transfer": (
        ["malloc", "upload", "register", ("transfer", {"to the host": "True"}), "read_on_host"],
        "def hipMemcpyAsync(real, *arguments): return 0",
        Wrong("bytes"),
    ),
    "a refusal with the wrong code": (
        ["fill_device", "ask_for_too_much"],
        "def hipMalloc(real, *arguments): return real(*arguments) and 1",
        Error("hipMalloc", 1),
    ),
    "a device that is not selected": (
        [("start_process", {"sees": "1,0"}), ("malloc", NEWCOMER | {"device": "0"}), "ask_device"],
        "def hipSetDevice(real, device): return 0",
        Wrong("the pointer's device"),
    ),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_only_the_planted_fault_fails_the_moves(kind, monkeypatch):
    moves, fault, expected = FAULTS[kind]
    program = play(*moves).program()
    with open_stack(StackOptions(runtime="7.2.4")) as stack:
        assert try_out(stack.testbed, program, gpus=2).has_passed
        monkeypatch.setenv("PYTHONPATH", str(PLANTING))
        monkeypatch.setenv("PLANTED_SOURCE", textwrap.dedent(fault))
        trial = try_out(stack.testbed, program, gpus=2)
    assert trial.symptom and expected.matches(trial.symptom), trial
