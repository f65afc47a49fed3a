"""The rules by which a leak is told, on made-up calls and readings."""

import pytest

from hip_regress import GiB, MiB
from hip_regress._calls.call import Call
from hip_regress._calls.origin import Origin
from hip_regress._diagnose.holdings import Holdings
from hip_regress._diagnose.leaks import Leaks
from hip_regress._state.state import State
from hip_regress._state.verbs import apply


class Program:
    def __init__(self):
        self.used, self.state = 0, State()
        self.holdings = Holdings(self.state)
        self.leaks = Leaks(self.holdings, self.holdings.shares["a"], lambda: self.used, free_deadline=0)
        # Process 3 sees only the second GPU, and process 4 sees them in reverse.
        for pid, cards in {1: "ab", 2: "ab", 3: "b", 4: "ba"}.items():
            for number, card in enumerate(cards):
                self.take("see", pid, device=number, gpu=f"{card}.0")

    def take(self, function, pid, results=(), test=None, **arguments):
        call = Call(function, str(pid), pid, arguments, dict(results), origin=Origin(test))
        self.holdings.add(call, apply(self.state, call))
        self.leaks.debts.note(call)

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
        return sum(leak.amount for leak in self.leaks.debts.leaks)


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


@pytest.mark.parametrize(
    ("between", "pid", "leaked"),
    [("hipMemGetInfo", 1, GiB), ("hipMemset", 1, GiB), ("hipMemset", 2, 0), ("hipDeviceSynchronize", 1, 0)],
)
def test_a_leak_that_is_cleaned_up_counts_if_the_thread_did_more_first(program, between, pid, leaked):
    program.allocate(GiB)
    program.call("hipFree", 0, pointer=GiB)
    program.call(between, 0, pid=pid)
    program.read(-GiB)
    assert program.leaked == leaked


def test_each_test_has_its_own_leak_with_the_calls_that_gave_it_back(program):
    for pointer, test in enumerate("aab", 1):
        program.allocate(GiB, pointer=pointer * GiB)
        program.call("hipFree", 0, pointer=pointer * GiB, test=test)
    assert program.leaked == 3 * GiB
    freed = [[call.arguments["pointer"] // GiB for call in leak.givers] for leak in program.leaks.debts.leaks]
    assert (freed, program.leaks.is_exact) == ([[1, 2], [3]], True)


def test_small_leaks_of_many_tests_add_up_to_one(program):
    for test in "abcde":
        program.allocate(8 * MiB, size=8 * MiB)
        program.call("hipFree", 0, pointer=GiB, test=test)
    assert (program.leaked, len(program.leaks.debts.leaks)) == (40 * MiB, 1)


def test_a_leak_is_laid_to_the_call_that_gave_back_that_much(program):
    program.allocate(GiB)
    program.call("hipMemCreate", 64 * MiB, size=64 * MiB, results={"handle": 16})
    program.take("hipFree", 1, pointer=GiB)
    program.call("hipMemRelease", -64 * MiB, handle=16)
    assert program.leaked == GiB
    assert [call.function for call in program.leaks.debts.leaks[0].givers] == ["hipFree"]


def test_a_free_that_was_not_measured_makes_the_size_a_lower_bound(program):
    for is_measured in (True, False):
        program.allocate(GiB)
        program.take("hipFree", 1, pointer=GiB)
        program.read(0, only_gave_back=is_measured)
    assert (program.leaked, program.leaks.is_exact) == (GiB, False)


@pytest.mark.parametrize(("moves", "measured"), [(-GiB, GiB), (-GiB + 140 * MiB, GiB - 140 * MiB), (0, 0)])
def test_memory_is_seen_to_come_back_though_another_thread_takes_some(program, moves, measured):
    program.allocate(GiB)
    program.take("hipFree", 1, pointer=GiB)
    program.read(moves, only_gave_back=False)
    assert (program.leaked, program.leaks.measured) == (0, measured)
