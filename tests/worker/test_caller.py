"""A worker's generated callers and their log, over a back end that only records its arguments."""

import inspect
import os
import struct
import threading
from operator import setitem

import pytest

from hip_regress import (
    NULL,
    hipDeviceAttributeMemoryPoolsSupported,
    hipHostMallocCoherent,
    hipHostMallocMapped,
)
from hip_regress._calls.description import OPERATIONS
from hip_regress._calls.symptoms import Error, Failure
from hip_regress._errors import UnsupportedError
from hip_regress._wire.call_log import MAX_THREADS, CallLog
from hip_regress._worker.backends import Backend
from hip_regress._worker.local import LocalGpu
from hip_regress._worker.thread_logs import ThreadLogs


class Recorder(Backend):
    takes_fd_by_value = True
    version = (7, 2)
    import_bindings = None

    def __init__(self):
        self.calls = []
        self.answer = lambda *arguments: 0

    def function(self, operation, argument_types):
        return lambda *arguments: self.calls.append(arguments) or self.answer(*arguments)


@pytest.fixture
def backend():
    return Recorder()


@pytest.fixture
def whole_log():
    descriptor = CallLog.new_descriptor()
    yield CallLog(descriptor)
    os.close(descriptor)


@pytest.fixture
def log(whole_log):
    return whole_log.thread(0)


@pytest.fixture
def gpu(backend, log):
    return LocalGpu(backend, log)


def test_every_caller_takes_the_inputs_that_were_described(gpu):
    for operation in OPERATIONS:
        parameters = inspect.signature(gpu._caller(operation)).parameters.values()
        assert [
            (parameter.name, None if parameter.default is parameter.empty else parameter.default)
            for parameter in parameters
        ] == [(given.name, given.default) for given in operation.inputs]


def test_inputs_may_be_named_left_out_or_none(gpu, backend):
    gpu.hipMemcpyAsync(1, None, stream=9, size=3)
    assert backend.calls == [(1, 0, 3, 4, 9)]


def test_named_output_is_passed_as_null(gpu, backend):
    gpu.hipMemGetAddressRange(7, base=NULL)
    assert backend.calls[0][::2] == (0, 7)


def test_call_that_writes_no_output_does_not_repeat_the_last(gpu, backend):
    backend.answer = lambda pointer, size: setitem(pointer, 0, 1 << 63) or 0
    assert gpu.hipMalloc(1) == 1 << 63
    backend.answer = lambda *arguments: 0
    assert gpu.hipMalloc(1) == 0


def test_unfit_input_is_neither_called_nor_logged(gpu, backend, log):
    with pytest.raises(TypeError, match=r"hipMalloc\(size\) cannot take \('big',\)"):
        gpu.hipMalloc("big")
    assert (backend.calls, log.count) == ([], 0)


def test_log_keeps_the_first_and_latest_calls_each_with_its_own_code(gpu, backend, log):
    backend.answer = lambda pointer: 999 if pointer < 600 else 0
    for pointer in range(600):
        with pytest.raises(Failure) as raised:
            gpu.hipFree(pointer)
        assert raised.value.symptom == Error("hipFree", 999)
    for pointer in range(600, 900):
        gpu.hipFree(pointer)
    kept = [*range(log.kept_first), *range(log.kept_first + log.cut, 900)]
    assert log.cut and [(*call.arguments.values(), call.code) for call in log.calls("")] == [
        (pointer, backend.answer(pointer)) for pointer in kept
    ]


def test_each_location_gets_a_descriptor(gpu, backend):
    gpu.hipMemSetAccessForLocations(16, 32, [1, 2], device=4)
    ((_, _, array, length),) = backend.calls
    assert (array.raw, length) == (struct.pack("6i", 1, 4, 3, 2, 4, 3), 2)


def test_list_becomes_an_array_and_its_length(gpu, backend, log):
    gpu.hipMemSetAccessForDevices(16, 32, [0, 5], flags=1)
    gpu.hipGraphAddMemFreeNode(1, [], 2)
    gpu.hipGraphAddMemFreeNode(1, range(1, 10), 2)
    access, no_nodes, nodes = ((array and array.raw, length) for _, _, array, length, *_ in backend.calls)
    assert access == (struct.pack("6i", 1, 0, 1, 1, 5, 1), 2)
    assert no_nodes == (None, 0)
    assert nodes == (struct.pack("9Q", *range(1, 10)), 9)
    assert [str(call).partition("=[")[2].partition("]")[0] for call in log.calls("")] == [
        "0, 5",
        "",
        "0x1, 0x2, 0x3, 0x4, 0x5, 0x6, 0x7, 0x8, ...",
    ]


def test_new_arguments_follow_the_released_ones(gpu, backend):
    gpu.hipMemCreate(4096, 1, 2)
    assert struct.unpack_from("4i", backend.calls[0][2]) == (1, 1, 1, 2)
    gpu.hipMemMap(16, 32, 48)
    assert backend.calls[1] == (16, 32, 0, 48, 0)


def test_cuda_gets_its_own_numbers_and_nothing_that_it_lacks(gpu, backend):
    backend.is_cuda = True
    gpu.hipDeviceGetAttribute(hipDeviceAttributeMemoryPoolsSupported)
    gpu.hipHostMalloc(1, hipHostMallocMapped)
    with pytest.raises(UnsupportedError, match="CUDA has nothing like hipHostMallocCoherent"):
        gpu.hipHostMalloc(1, hipHostMallocMapped | hipHostMallocCoherent)
    assert [call[1:] for call in backend.calls] == [(115, 0), (1, 2)]


def test_apu_limit_covers_every_way_to_give_a_size(gpu, backend):
    backend.largest_allocation = 100
    gpu.hipMalloc(size=100)
    for allocate in (lambda: gpu.hipMalloc(size=101), lambda: gpu.hipGraphAddMemAllocNode(1, [], 101)):
        with pytest.raises(UnsupportedError, match="--allow-harmful"):
            allocate()
    assert len(backend.calls) == 1


def test_any_number_of_threads_can_log_and_each_gives_its_part_back(whole_log):
    logs = ThreadLogs(whole_log)
    numbers = []

    def run_threads(count):
        together = threading.Barrier(count)

        def body():
            logs.mine().enter_own("hipFree", "")
            numbers.append(logs.mine().number)
            together.wait()

        threads = [threading.Thread(target=body) for _ in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    run_threads(MAX_THREADS + 3)
    assert [thread.count for thread in whole_log.threads()] == [0] + [1] * (MAX_THREADS - 1)
    run_threads(2)
    assert sorted(numbers[MAX_THREADS + 3 :]) == [1, 2]
