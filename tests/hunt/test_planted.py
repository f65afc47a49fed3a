"""Each kind of fault, planted between the workers and a real ROCm, is found, shrunk and confirmed."""

import math
import textwrap
from dataclasses import replace

import pytest

from hip_regress import Crash, Error, Hang, Leak, Wrong
from hip_regress._hunt import generator, investigation
from hip_regress._hunt.hunter import Orders, Plan, _Hunter
from hip_regress._hunt.investigation import Suspicion
from hip_regress._hunt.move import MOVES
from hip_regress._hunt.recipe import Turn
from hip_regress._hunt.steering import Lessons
from hip_regress._hunt.world import Limits
from hip_regress._session.options import Options
from tests.conftest import PLANTING

pytestmark = pytest.mark.slow

# For each: the moves to which the hunt is kept, so that it is quick; the fault; and how that must show.
FAULTS = {
    "error": (
        "create export_allocation send import_allocation",
        "def hipMemImportFromShareableHandle(real, *arguments): return 1",
        Error("hipMemImportFromShareableHandle", 1),
    ),
    "bytes": (
        "malloc upload fill copy read",
        "def hipMemcpyAsync(real, *arguments): return 0",
        Wrong("bytes"),
    ),
    "attribute": (
        "create map_apart ask_access",
        "def hipMemGetAccess(real, flags, *rest): flags[0] = 1; return 0",
        Wrong("access"),
    ),
    "order": (
        "create_stream hold create_event record query_event",
        "def hipEventRecord(real, event, stream): return 0",
        Wrong("hipEventQuery"),
    ),
    "crash": (
        "create_event record destroy_event",
        "import os\ndef hipEventDestroy(real, event): os.abort()",
        Crash("hipEventDestroy", "SIGABRT"),
    ),
    "hang": (
        "malloc create_stream hold fill",
        """
        import ctypes
        def hipMemsetAsync(real, *arguments):
            from hip import hip
            hip.hipDeviceSynchronize()
            return real(*arguments)
        """,
        Hang(),
    ),
    "vram": ("create release", "def hipMemRelease(real, handle): return 0", Leak("vram")),
    "descriptors": (
        "create_stream destroy_stream",
        """
        import os
        def hipStreamDestroy(real, stream):
            os.open(os.devnull, os.O_RDONLY)
            return real(stream)
        """,
        Leak("descriptors"),
    ),
    "mistake": (
        "find_default_pool destroy_the_default_pool",
        "def hipMemPoolDestroy(real, pool): return 0",
        Wrong("hipMemPoolDestroy"),
    ),
}


@pytest.fixture(scope="module")
def hunter():
    made = _Hunter(Orders(Options(device="virtual", runtime="6.3.3").stack, (), math.inf))
    made.limits = Limits(1, is_virtual=True)
    yield made
    made.close()


def keep_to(monkeypatch, names):
    monkeypatch.setattr(generator, "_repertoire", lambda *_: [MOVES[word] for word in names.split()])
    monkeypatch.setattr(generator, "_LENGTHS", [30])


@pytest.mark.parametrize("kind", FAULTS)
def test_a_planted_fault_is_found(hunter, monkeypatch, kind):
    names, fault, expected = FAULTS[kind]
    keep_to(monkeypatch, names)
    monkeypatch.setenv("PYTHONPATH", str(PLANTING))
    monkeypatch.setenv("PLANTED_SOURCE", textwrap.dedent(fault))
    suspicion = next(
        filter(None, (hunter.explore(Plan(str(seed), Lessons())).suspicion for seed in range(30)))
    )
    found = hunter.investigate(suspicion).discovery
    assert expected.matches(found.symptom), found.symptom
    assert found.program.length <= 12
    assert found.failures == found.runs == 3
    assert found.known_as is None


def test_without_a_fault_the_same_moves_raise_no_suspicion(hunter, monkeypatch):
    for names, _, _ in FAULTS.values():
        keep_to(monkeypatch, names)
        report = hunter.explore(Plan("0", Lessons()))
        assert report.calls and not report.trouble
        assert not report.suspicion or not hunter.investigate(report.suspicion).discovery


def suspicion_of(*moves):
    recipe = [Turn(serial, *move) for serial, move in enumerate(moves)]
    crash = Crash("hipMemGetAddressRange", "SIGSEGV", process="worker")
    return Suspicion(recipe, Limits(1, is_virtual=True, processes=1), len(moves) - 1, crash.to_json())


def test_a_known_bug_is_shrunk_with_few_tries_and_is_old_only_if_the_other_release_has_it(
    hunter, monkeypatch
):
    noise = [("create_event", {}), ("malloc", {}), ("upload", {})] * 5
    suspicion = suspicion_of(*noise, ("ask_range", {"outputs": "size"}))
    hunter.calls = 0
    report = hunter.investigate(suspicion)
    assert (report.discovery.known_as, report.discovery.is_old) == ("VMM-006", False)
    assert report.calls <= 6
    monkeypatch.setattr(hunter, "older", hunter.stack)
    assert hunter.investigate(suspicion).discovery.is_old


@pytest.mark.parametrize("allowance", [investigation._ALLOWANCE, 1])
def test_a_trigger_that_the_failure_does_not_need_gives_it_no_name(hunter, monkeypatch, allowance):
    monkeypatch.setattr(investigation, "_ALLOWANCE", allowance)
    monkeypatch.setenv("PYTHONPATH", str(PLANTING))
    monkeypatch.setenv("PLANTED_SOURCE", "import ctypes\ndef hipMemGetAddressRange(*_): ctypes.string_at(8)")
    found = hunter.investigate(suspicion_of(("malloc", {}), ("ask_range", {"outputs": "size"}))).discovery
    assert (found.known_as, found.marks) == (None, ())


def test_what_only_the_newer_release_fails_is_new(hunter, monkeypatch):
    names, fault, _ = FAULTS["crash"]
    keep_to(monkeypatch, names)
    planted = {"PYTHONPATH": str(PLANTING), "PLANTED_SOURCE": fault}
    newer = replace(hunter.stack.testbed, environment={**hunter.stack.testbed.environment, **planted})
    monkeypatch.setattr(hunter, "older", hunter.stack)
    for owner in (hunter, hunter.lab):
        monkeypatch.setattr(owner, "stack", replace(hunter.older, testbed=newer))
    suspicion = next(
        filter(None, (hunter.explore(Plan(str(seed), Lessons())).suspicion for seed in range(30)))
    )
    assert hunter.investigate(suspicion).discovery.is_old is False


def test_a_fault_of_the_virtual_gpu_is_no_finding(hunter, monkeypatch):
    keep_to(monkeypatch, "create_event destroy_event")
    monkeypatch.setenv("PYTHONPATH", str(PLANTING))
    fault = """
    import fcntl, os
    def hipEventDestroy(real, event):
        try:
            fcntl.ioctl(os.open("/dev/kfd", os.O_RDWR), 0xC0084B7F, bytearray(8))
        except OSError:
            return 1
    """
    monkeypatch.setenv("PLANTED_SOURCE", textwrap.dedent(fault))
    report = hunter.explore(Plan("0", Lessons()))
    assert report.trouble.startswith("the virtual GPU lacks what was asked of it: KFD ioctl 0x7f")
    assert report.suspicion is None
