"""Answers the supervisor's requests, one at a time.

A request is `(method's name or operation's index, arguments)`.
A reply is `(True, value)` or `(False, exception)`.
"""

import os
import pickle
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING, Any

from hip_regress._calls.api import Gpu, explain_unknown_method
from hip_regress._calls.checks import Stage, staged
from hip_regress._calls.constants import CopyKind
from hip_regress._calls.description import OPERATIONS, Arguments
from hip_regress._calls.handles import NULL
from hip_regress._calls.ledger import Ledger, in_our_terms, require_ran
from hip_regress._calls.symptoms import Failure, Wrong
from hip_regress._errors import HarnessError, HipRegressError
from hip_regress._units import MiB
from hip_regress._wire.call_log import CallLog
from hip_regress._wire.channel import Channel
from hip_regress._wire.incident_file import IncidentFile
from hip_regress._wire.leftovers import OWNER_VARIABLE
from hip_regress._wire.namespaces import outer_pid
from hip_regress._worker import host
from hip_regress._worker.backends import Backend
from hip_regress._worker.local import AnyThreadGpu, LocalGpu
from hip_regress._worker.thread_logs import ThreadLogs

if TYPE_CHECKING:
    from hip_regress._worker.race import Race

_REPEAT_SECONDS = 0.1  # between replies, which show progress whatever the step does


class _WorkerStage(Stage):
    def __init__(self, logs: ThreadLogs) -> None:
        self._logs = logs

    def last_call(self) -> str:
        call = self._logs.mine().last()
        return call.function if call else super().last_call()


class Server:
    _backend: Backend
    _gpu: LocalGpu
    _ledger: Ledger
    _step: Callable[[LocalGpu], object]

    def __init__(self, channel: Channel, log: CallLog, backend_type: type[Backend]) -> None:
        self._backend_type = backend_type
        self._channel = channel
        self._logs = ThreadLogs(log)
        self._race: Race | None = None
        self._logs_hip_python = False

    def serve(self) -> None:
        pid, channel = os.getpid(), self._channel
        incidents = IncidentFile(os.environ[OWNER_VARIABLE], outer_pid())
        incidents.open_for_writing()
        self._ledger = ledger = Ledger(lambda error: incidents.write(_portable(error)))
        with staged(_WorkerStage(self._logs)), ledger:
            while True:
                if (request := channel.receive()) is None:
                    continue
                name, arguments = request
                if name == "exit":
                    break
                try:
                    if type(name) is int:
                        reply = True, self._gpu._caller(OPERATIONS[name])(*arguments)
                    else:
                        reply = True, getattr(self, name)(*arguments)
                except (SystemExit, KeyboardInterrupt):
                    raise
                except BaseException as error:  # pytest.fail raises no Exception
                    reply = False, _portable(error)
                if name == "call" and os.getpid() != pid:
                    os._exit(0)  # a function forked, and its child must not answer too
                try:
                    channel.send(reply, arguments[0] if name == "send_descriptor" and reply[0] else None)
                except (pickle.PicklingError, TypeError, AttributeError) as error:
                    channel.send((False, HarnessError(f"a worker's result cannot be sent back: {error}")))
            ledger.write_unfinished()
        host.open_all_gates()

    def start(self, warm: bool, largest_allocation: int | None) -> list[str]:
        """Returns the runtime libraries that really loaded."""
        self._backend = self._backend_type()
        self._backend.largest_allocation = largest_allocation
        self._gpu = LocalGpu(self._backend, self._logs.mine())
        self._gpu.hipInit()
        self._gpu._attach()
        if warm:
            self._warm_up()
        return self._backend.loaded_libraries()

    def _warm_up(self) -> None:
        """Makes the runtime allocate now what it keeps for good: its first queues and staging buffers."""
        gpu = self._gpu
        count, on_host = gpu.hipGetDeviceCount(), gpu.host_buffer(4 * MiB, 1)
        for device in reversed(range(count)):
            if count > 1:
                gpu.hipSetDevice(device)
            buffer = gpu.hipMalloc(4 * MiB)
            gpu.hipMemset(buffer, 0, 4096)
            gpu.hipStreamSynchronize(NULL)
            gpu.hipMemcpy(buffer, on_host, 4 * MiB, CopyKind.hipMemcpyHostToDevice)
            gpu.hipMemcpy(on_host, buffer, 4 * MiB, CopyKind.hipMemcpyDeviceToHost)
            gpu.hipFree(buffer)
        gpu.host_free(on_host)

    def host(self, step: str, arguments: Arguments) -> Any:
        return self._gpu._host(step, *arguments)

    def send_descriptor(self, fd: int) -> None:
        """The descriptor goes with the reply."""
        try:
            os.fstat(fd)
        except OSError:
            raise Failure(Wrong("descriptor", expected="an open one", got=f"{fd}, which is not")) from None

    def receive_descriptor(self) -> int:
        return self._channel.take_descriptor()

    def call(self, search_path: list[str], payload: bytes) -> Any:
        function, arguments = self._load(search_path, payload)
        result = function(self._users_gpu, *arguments)
        require_ran(result, "the function")
        return result

    def apply(self, function: Callable[..., Any], arguments: Arguments) -> Any:
        return function(self._gpu, *arguments)

    def load_step(self, search_path: list[str], payload: bytes) -> None:
        self._step = self._load(search_path, payload)

    def repeat_step(self, times: int) -> int:
        """Returns how many times are left."""
        step, gpu, pause = self._step, self._users_gpu, monotonic() + _REPEAT_SECONDS
        while times and monotonic() < pause:
            if (result := step(gpu)) is not None:
                require_ran(result, "the step")
            times -= 1
        return times

    def fork(self, search_path: list[str], payload: bytes) -> tuple[int | None, Any]:
        from hip_regress._worker.fork import run_forked

        def in_child() -> Any:
            result = self.call(search_path, payload)
            for thread in threading.enumerate():
                if not thread.daemon and thread is not threading.current_thread():
                    thread.join()
            self._ledger.write_unfinished()
            return result

        return run_forked(in_child, self._logs.mine(), _portable)

    def start_race(self, search_path: list[str], payload: bytes, rounds: int | None) -> None:
        from hip_regress._worker.race import Race

        if self._race:
            raise HarnessError("a worker runs one race at a time; give `race` several bodies instead")
        self._race = Race(self._backend, self._logs, self._load(search_path, payload), rounds)

    def join_race(self, stop: bool) -> None:
        race, self._race = self._race, None
        assert race is not None
        if stop:
            race.stop()
        race.join()

    @cached_property
    def _users_gpu(self) -> LocalGpu:
        return AnyThreadGpu(self._backend, self._logs)

    def _load(self, search_path: list[str], payload: bytes) -> Any:
        """A user's code. Most cases send none, and so pay nothing for logging its calls."""
        if not self._logs_hip_python:
            from hip_regress._worker.hip_python_log import HipPythonLogger

            HipPythonLogger(self._logs).install()
            self._logs_hip_python = True
        sys.path += [folder for folder in search_path if folder not in sys.path]
        return pickle.loads(payload)


def _portable(error: BaseException) -> Exception:
    error = in_our_terms(error)
    if isinstance(error, Failure | HipRegressError):
        return error
    # Explained here, since a `__getattr__` would slow every call of a race.
    if isinstance(error, AttributeError) and isinstance(error.obj, Gpu) and error.name:
        return HarnessError(explain_unknown_method(error.obj, error.name))
    import traceback

    traceback.print_exception(error)
    return HarnessError(f"a worker raised {type(error).__name__}: {error}")
