"""A worker's generated callers and their log, over a back end that only records its arguments."""

import inspect
import os
from operator import setitem

import pytest

from hip_regress import NULL
from hip_regress._calls.description import OPERATIONS
from hip_regress._calls.symptoms import Error, Failure
from hip_regress._wire.call_log import CallLog
from hip_regress._worker.backends import Backend
from hip_regress._worker.local import LocalGpu


class Recorder(Backend):
    takes_fd_by_value = True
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
def log():
    descriptor = CallLog.new_descriptor()
    yield CallLog(descriptor).thread(0)
    os.close(descriptor)


@pytest.fixture
def gpu(backend, log):
    return LocalGpu(backend, log)


def test_every_caller_takes_the_inputs_that_were_described(gpu):
    for operation in OPERATIONS:
        parameters = inspect.signature(gpu._caller(operation)).parameters.values()
        assert [(each.name, None if each.default is each.empty else each.default) for each in parameters] == [
            (each.name, each.default) for each in operation.inputs
        ]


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
    assert log.cut and [(*call.inputs, call.code) for call in log.calls()] == [
        (pointer, backend.answer(pointer)) for pointer in kept
    ]
