"""The handle through which a case drives one worker process."""

import contextlib
import inspect
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, cast

import cloudpickle

from hip_regress._calls.api import Gpu, explain_unknown_method
from hip_regress._calls.call import Call
from hip_regress._calls.description import Operation
from hip_regress._calls.handles import NULL, Gate, Kernel, Pointer, Stream
from hip_regress._calls.ledger import noted, tracked
from hip_regress._calls.symptoms import Failure
from hip_regress._errors import HarnessError, UnsupportedError
from hip_regress._processes.supervisor import Supervisor
from hip_regress._processes.waits import HeldGate, Waits
from hip_regress._wire.call_log import MAX_THREADS

_START_ALLOWANCE = 6  # deadlines; a cold start reads hundreds of megabytes of libraries
_QUICK_REPLY_SECONDS = 0.001
_STAMPS = 256
_STAMPED_BYTES = 4 * _STAMPS

Body = Callable[[Gpu, Iterator[int]], object]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Owner(Protocol):
    """What a worker needs from the case that it belongs to."""

    supervisor: Supervisor
    waits: Waits
    last_step: str
    raced: bool
    last_worker: str | None

    def meet_workers(self) -> None: ...
    def departure(self, worker: "Worker") -> AbstractContextManager[None]: ...
    def kernel_image(self, name: str, source: Path | None) -> bytes: ...


class Worker(Gpu):
    """A process with a GPU runtime of its own. Each method returns when the worker has done it."""

    def __init__(
        self,
        owner: Owner,
        name: str,
        environment: Mapping[str, str],
        warm: bool,
        largest: int | None,
    ) -> None:
        self.name = name
        self._owner = owner
        self._supervisor = owner.supervisor
        self._met = False
        self._is_racing = False
        self._turn = threading.RLock()  # one request at a time, whichever of the case's threads makes it
        self._unanswered: Exception | None = None  # what ended the wait for a reply that is still due
        self._reply: tuple[bool, Any] | None = None
        allowance = self._supervisor.deadline * _START_ALLOWANCE
        self._child, self._channel, self._learn = self._supervisor.start_worker(name, environment, allowance)
        self._channel.limit_waits(allowance, _QUICK_REPLY_SECONDS)
        self._supervisor.watch(self._channel.fileno(), self._read)
        # Not awaited yet, so that a case's workers start side by side.
        self._send(("start", (warm, largest)), "start-up")

    if not TYPE_CHECKING:  # a type checker would take it to mean that every name is a method

        def __getattr__(self, name):
            raise AttributeError(explain_unknown_method(self, name))

    @property
    def pid(self) -> int:
        """The process ID."""
        self._owner.last_worker = self.name
        return self._child.pid

    def exit(self) -> None:
        """Lets the process end by itself, freeing nothing first. Its exit status is checked."""
        self._ready()
        with self._owner.departure(self):
            self._begin_exit()
            self._await_exit()

    def kill(self) -> None:
        """Ends the process with SIGKILL."""
        self._ready()
        with self._owner.departure(self):
            self._mark_ending("kill", "is killed")
            self._child.send_signal(signal.SIGKILL)
            self._supervisor.wait(self._child, self._has_ended)

    def send_descriptor(self, fd: int, to: "Worker") -> int:
        """Passes a descriptor over Unix sockets (SCM_RIGHTS). Returns its number in the other worker."""
        self._request(("send_descriptor", (fd,)), "send_descriptor")
        ours = self._channel.take_descriptor()
        try:
            theirs: int = to._request(("receive_descriptor", ()), "send_descriptor", descriptor=ours)
        finally:
            os.close(ours)
        sending = Call("send", self.name, 0, {"fd": fd}, {"message": fd})
        receiving = Call("receive", to.name, 0, {"message": fd}, {"fd": theirs})
        text = f"sends descriptor {fd} to {to.name}, where it is {theirs}"
        self._supervisor.note(self.name, text, sending, receiving)
        return theirs

    def load_kernel(self, name: str, source: Path | None = None) -> Kernel:
        """Compiles and loads the `extern "C"` kernel `name`: one of ours, or from the file `source`."""
        image = self._host("store", self._owner.kernel_image(name, source))
        return self._hipModuleGetFunction(
            self._hipModuleLoadData(image), self._host("store", name.encode() + b"\0")
        )

    def stamp(self, pointer: Pointer, size: int, byte: int) -> None:
        """Has a kernel put `byte` in 256 words, spread evenly over a range of at least 1 KiB."""
        self.launch(self.load_kernel("stamp"), 1, _STAMPS, pointer, size // _STAMPED_BYTES, byte * 0x01010101)
        self.hipStreamSynchronize(NULL)

    def expect_stamps(self, pointer: Pointer, size: int, byte: int, what: str = "bytes") -> None:
        """Has a kernel read the words that `stamp` writes to. A failure is `Wrong(what)`."""
        stamps = self.hipMalloc(_STAMPED_BYTES)
        self.write(stamps, _STAMPED_BYTES, byte + 1)
        self.launch(self.load_kernel("gather_stamps"), 1, _STAMPS, pointer, size // _STAMPED_BYTES, stamps)
        self.expect_bytes(stamps, _STAMPED_BYTES, byte, what)
        self.hipFree(stamps)

    def hold(self, stream: Stream) -> Gate:
        """Keeps `stream` busy until the returned gate is released."""
        function, address, path = self._host("new_shared_gate")
        gate = self._owner.waits.add_gate(address, self.name, path)
        self.hipLaunchHostFunc(stream, function, address)
        return cast(Gate, gate)

    def release(self, gate: Gate) -> None:
        """Opens a gate that this worker holds, and so lets its stream go on."""
        if isinstance(gate, HeldGate):
            if gate.holder != self.name:
                raise HarnessError(f"{self.name} releases a gate of {gate.holder}'s, which alone can do that")
            self._owner.waits.release(gate)
        super().release(gate)

    def waits_for(self, gate: Gate) -> AbstractContextManager[None]:
        """One of this worker's calls in the block must wait for the work that `gate` holds up.

        The check opens the gate, which may be another worker's. If no call waits, it fails as `Wrong(call)`.
        """
        return self._owner.waits.check(self._child, gate, must_wait=True)

    def does_not_wait_for(self, gate: Gate) -> AbstractContextManager[None]:
        """This worker's calls in the block must return while `gate`, which may be another worker's, is shut.

        One that waits fails as `Hang(call)`.
        """
        return self._owner.waits.check(self._child, gate, must_wait=False)

    def race(self, body: Body, *others: Body, threads: int = 1, rounds: int) -> None:
        """Runs each `body(gpu, rounds)` on `threads` threads at once. Iterate `rounds` for the loop."""
        if rounds < 1:
            raise noted(HarnessError(f"a race of {rounds} rounds checks nothing; give it at least one"))
        self._start_race([body, *others] * threads, rounds)
        self._join_race(stop=False)

    def meanwhile(self, body: Body, threads: int = 1) -> AbstractContextManager[None]:
        """Runs `body(gpu, rounds)` on further threads. `rounds` goes on until the block ends."""
        return tracked("meanwhile()", partial(self._racing, [body] * threads), judges_at_end=False)

    def repeat(self, step: Callable[[Gpu], object], times: int) -> None:
        """Runs `step(gpu)` so many times inside the worker, which is quick enough to add up a small leak."""
        if times < 1:
            raise noted(HarnessError(f"a step that is repeated {times} times does nothing; give at least 1"))
        self._ready()
        name = _name_of(step)
        self._supervisor.note(self.name, f"repeats {name}() {times} times")
        self._request(("load_step", (sys.path, _pickled(step, [step]))), name)
        while times:
            times = self._request(("repeat_step", (times,)), name)
        self._owner.last_step = f"{name}()"

    def call(
        self,
        function: Callable[Concatenate[Gpu, Arguments], Result],
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Result:
        """Runs `function(gpu, *arguments, **named)` in the worker, and returns its result."""
        return cast(Result, self._run("call", "runs", function, arguments, named))

    def fork(
        self,
        function: Callable[Concatenate[Gpu, Arguments], Result],
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Result:
        """Like `call`, but in a forked child of the worker. The child's crash or hang is the worker's."""
        status, result = self._run("fork", "forks a child, which runs", function, arguments, named)
        if status is not None:
            self._child.step = _name_of(function)
            raise self._child.death(status)
        self._supervisor.note(self.name, "goes on, as its child has ended")
        return cast(Result, result)

    def _apply(self, function: Callable[..., Any], arguments: tuple[Any, ...], patience: float) -> Any:
        """Runs one of our own functions, which the worker imports."""
        result = self._request(("apply", (function, arguments)), "steps", patience)
        if self._child.log and (last := self._child.log.thread(0).last_function()):
            self._owner.last_step = last
        return result

    @property
    def _place(self) -> int:
        return self._child.log.thread(0).place if self._child.log else 0

    def _run(
        self, request: str, verb: str, function: Callable[..., Any], arguments: Any, named: Mapping[str, Any]
    ) -> Any:
        self._ready()
        calls = [Call("fork", self.name, 0, {"child": f"{self.name}'s child"})] if request == "fork" else []
        self._supervisor.note(self.name, f"{verb} {_name_of(function)}()", *calls)
        payload = _pickled((partial(function, **named), arguments), [function])
        self._owner.last_step = f"{_name_of(function)}()"
        return self._request((request, (sys.path, payload)), _name_of(function))

    @contextlib.contextmanager
    def _racing(self, bodies: list[Body]) -> Iterator[None]:
        self._start_race(bodies, None)
        yield
        self._join_race(stop=True)

    def _join_race(self, stop: bool) -> None:
        self._is_racing = False
        self._request(("join_race", (stop,)), "race", racing=True)

    def _join_unfinished_race(self) -> None:
        """One whose `meanwhile` block an exception left."""
        if self._is_racing and not self._child.may_end:
            self._join_race(stop=True)

    def _start_race(self, bodies: list[Body], rounds: int | None) -> None:
        if not 1 <= len(bodies) < MAX_THREADS:
            raise noted(HarnessError(f"a race takes 1 to {MAX_THREADS - 1} threads, not {len(bodies)}"))
        self._ready()
        self._owner.raced = True
        self._supervisor.note(
            self.name, f"races {len(bodies)} threads" + (f", {rounds} rounds" if rounds else "")
        )
        self._request(("start_race", (sys.path, _pickled(bodies, bodies), rounds)), "race")
        self._is_racing = True

    def _bind(self, operation: Operation) -> Callable[..., Any]:
        arity = len(operation.inputs)

        def method(*given: Any, **named: Any) -> Any:
            resolved = operation
            if named or len(given) != arity or None in given:
                resolved, given = operation.resolve(given, named)
            self._owner.last_step = step = operation.function
            return self._request((resolved.index, given), step, operation.patience)

        return method

    def _host(self, step: str, *arguments: Any) -> Any:
        self._ready()
        if step in ("close", "open_gate", "limit_descriptors", "handle_from_environment"):
            calls = [Call(step, self.name, 0, {"fd": arguments[0]})] if step == "close" else []
            self._supervisor.note(self.name, f"{step}({', '.join(map(str, arguments))})", *calls)
        return self._request(("host", (step, arguments)), step)

    def _meet(self) -> list[str]:
        """Waits for the start-up. Returns the runtime libraries that loaded."""
        self._met = True
        libraries: list[str] = self._await_reply(self._supervisor.deadline * _START_ALLOWANCE)
        self._learn(libraries)
        return libraries

    def _ready(self) -> None:
        if not self._met:
            self._owner.meet_workers()
        if self._child.may_end:
            raise noted(HarnessError(f"the case uses {self.name} after it has ended"))

    def _request(
        self,
        request: tuple[Any, ...],
        step: str,
        patience: float = 0,
        racing: bool = False,
        descriptor: int | None = None,
    ) -> Any:
        if not self._met or self._child.may_end:
            self._ready()
            self._owner.last_step = step  # meeting the workers may have taken steps of its own
        self._owner.last_worker = self.name
        with self._turn:
            if self._unanswered:
                raise self._unanswered
            self._send(request, step, descriptor)
            return self._await_reply(self._supervisor.deadline + patience, racing)

    def _send(self, request: tuple[Any, ...], step: str, descriptor: int | None = None) -> None:
        self._child.step = step
        try:
            self._channel.send(request, descriptor)
        except (BrokenPipeError, ConnectionResetError, BlockingIOError):
            return  # it is dead or not reading; the wait that follows says so, and why

    def _read(self) -> None:
        self._reply = self._channel.receive() or self._reply

    def _await_reply(self, deadline: float, racing: bool = False) -> Any:
        # Most replies come at once, and need none of the supervisor's watching.
        try:
            reply = self._reply or self._channel.receive()
        except EOFError:
            reply = None
        if reply is None:
            try:
                alarm = self._owner.waits.alarm
                self._supervisor.wait(self._child, lambda: self._reply, deadline, racing, alarm)
            except Exception as error:
                self._unanswered = error
                raise
            assert self._reply is not None
            reply = self._reply
        self._reply = self._child.step = None
        succeeded, value = reply
        if succeeded:
            return value
        if isinstance(value, Failure):
            raise value.in_process(self.name)
        # A function may turn an error code into an exception of its own, which a case may expect.
        raise noted(value) if racing or isinstance(value, UnsupportedError) else value

    @property
    def _is_idle(self) -> bool:
        return self._met and self._child.step is None

    def _has_ended(self) -> bool:
        return self._child.status is not None

    def _mark_ending(self, function: str, how: str) -> None:
        self._supervisor.check_alive()
        self._supervisor.note(self.name, how, Call(function, self.name))
        self._owner.last_step = f"{self.name} {how}"
        self._child.may_end = True

    def _begin_exit(self) -> None:
        if self._unanswered:
            raise self._unanswered
        self._mark_ending("exit", "exits")
        self._send(("exit", ()), "exit")

    def _await_exit(self) -> None:
        self._supervisor.wait(self._child, self._has_ended)
        if self._child.status:
            raise self._child.death()


def _name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", "call")


def _pickled(payload: object, functions: list[Any]) -> bytes:
    """A case's module cannot be imported by name in the worker, so its functions travel by value."""
    modules = {inspect.getmodule(function) for function in functions} - {None}
    with contextlib.ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return bytes(cloudpickle.dumps(payload))
        except Exception as error:
            cure = "it must use its `gpu` argument, not a fixture"
            raise noted(HarnessError(f"cannot send the function to a worker ({error}); {cure}")) from error
