"""The rules by which a leak is told, on made-up calls and readings."""

import pytest

from hip_regress import GiB, MiB
from hip_regress._calls.call import Call
from hip_regress._diagnose.holdings import Holdings
from hip_regress._diagnose.leaks import Leaks
from hip_regress._state.state import State
from hip_regress._state.verbs import apply


class Program:
    def __init__(self):
        self.used, self.state = 0, State()
        self.holdings = Holdings(self.state)
        # Process 3 sees only the second GPU, and process 4 sees them in reverse.
        for pid, cards in {1: "ab", 2: "ab", 3: "b", 4: "ba"}.items():
            for number, card in enumerate(cards):
                self.take("see", pid, device=number, gpu=f"{card}.0")
        self.leaks = Leaks(self.holdings, self.holdings.shares["a"], lambda: self.used, free_deadline=0)

    def take(self, function, pid, results=(), **arguments):
        call = Call(function, str(pid), pid, arguments, dict(results))
        self.holdings.add(call, apply(self.state, call))

    def call(self, function, moves, pid=1, device=0, **values):
        """`moves` is what the call does to the VRAM in use."""
        self.take("hipSetDevice", pid, device=device)
        self.take(function, pid, **values)
        self.read(moves, only_gave_back="Malloc" not in function and "Create" not in function)

    def read(self, moves, only_gave_back=True):
        self.used += moves
        self.leaks.add(self.used, only_gave_back)

    def allocate(self, moves, function="hipMalloc", pointer=GiB, size=GiB, **rest):
        self.call(function, moves, size=size, results={"pointer": pointer}, **rest)

    @property
    def leaked(self):
        self.leaks.conclude()
        return self.leaks.found.amount if self.leaks.found else 0


@pytest.fixture
def program():
    return Program()


@pytest.mark.parametrize(("freed", "leaked"), [(GiB, 0), (GiB - 16 * MiB, 0), (GiB // 2, GiB // 2), (0, GiB)])
def test_only_what_a_free_fails_to_return_is_a_leak(program, freed, leaked):
    program.allocate(GiB + 200 * MiB)
    program.call("hipStreamCreate", 140 * MiB)
    program.call("hipFree", -freed, pointer=GiB)
    assert program.leaked == leaked


def test_memory_that_comes_back_late_has_not_leaked(program):
    program.allocate(GiB)
    program.call("hipFree", 0, pointer=GiB)
    program.read(-GiB)
    assert program.leaked == 0


@pytest.mark.parametrize("device", [0, 1])
def test_memory_that_this_gpu_never_gave_cannot_leak(program, device):
    program.allocate(0, device=device)
    program.call("hipStreamCreate", 140 * MiB)
    program.call("hipFree", 0, pointer=GiB, device=device)
    assert program.leaked == 0


@pytest.mark.parametrize(("pid", "device", "leaked"), [(1, 0, GiB), (1, 1, 0), (3, 0, 0), (4, 1, GiB)])
def test_a_free_is_owed_by_the_gpu_that_gave_the_memory(program, pid, device, leaked):
    program.allocate(GiB, pid=pid, device=device)
    program.call("hipFree", 0, pointer=GiB, pid=pid)
    assert program.leaked == leaked


@pytest.mark.parametrize(("device", "leaked"), [(0, GiB), (1, 0)])
def test_a_pools_memory_is_on_the_gpu_of_its_stream(program, device, leaked):
    program.call("hipStreamCreate", 0, device=device, results={"stream": 16})
    program.allocate(GiB, "hipMallocAsync", stream=16, device=1 - device)
    program.call("hipFreeAsync", 0, pointer=GiB, stream=16)
    program.call("hipStreamSynchronize", 0, stream=16, device=1 - device)
    assert program.leaked == leaked


def test_a_pool_owes_nothing_until_its_stream_has_been_waited_for(program):
    program.allocate(GiB, "hipMallocAsync", stream=16)
    program.call("hipFreeAsync", 0, pointer=GiB, stream=16)
    program.call("hipStreamSynchronize", 0, stream=32)
    assert program.leaked == 0
    program.call("hipStreamSynchronize", 0, stream=16)
    assert program.leaked == GiB


def test_a_pool_may_release_before_it_must(program):
    program.allocate(GiB, "hipMallocAsync", stream=16)
    program.call("hipFreeAsync", 0, pointer=GiB, stream=16)
    program.read(-GiB)
    program.call("hipStreamCreate", 140 * MiB)
    program.call("hipDeviceSynchronize", 0)
    assert program.leaked == 0


def test_an_exporters_end_neither_frees_nor_hides_what_an_importer_holds(program):
    program.allocate(GiB + 140 * MiB)
    program.call("hipIpcGetMemHandle", 0, pointer=GiB, results={"handle": b"h"})
    program.call("hipIpcOpenMemHandle", 0, pid=2, handle=b"h", results={"pointer": 8 * GiB})
    program.take("exit", 1)
    program.read(-140 * MiB, only_gave_back=False)
    assert (program.leaked, program.leaks.share.held) == (0, GiB)
    program.call("hipIpcCloseMemHandle", 0, pid=2, pointer=8 * GiB)
    assert program.leaked == GiB
