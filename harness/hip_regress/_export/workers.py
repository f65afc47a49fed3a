"""Workers that write down what they are asked, and do nothing."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NoReturn

from hip_regress._calls.api import Gpu
from hip_regress._calls.constants import NULL
from hip_regress._calls.description import Operation
from hip_regress._calls.patterns import Pattern
from hip_regress._export.calls import record_call
from hip_regress._export.refusal import Refusal
from hip_regress._export.script import Block, Process, Script, Step, walk
from hip_regress._export.values import Value, address, count, filling, number, string
from hip_regress._package import KERNELS

Body = Callable[[Gpu, Iterator[Any]], object]

# The C++ function for each step of `_worker/host.py` that returns nothing, and how its arguments are written.
_HOST_STEPS: dict[str, tuple[str, tuple[Callable[[Any], str], ...]]] = {
    "fill": ("host_fill", (address, number, filling)),
    "compare": ("host_expect", (address, number, filling, string)),
    "free": ("free", (address,)),
    "open_gate": ("open_gate", (address,)),
    "close": ("close_descriptor", (number,)),
    "limit_descriptors": ("limit_descriptors", (number,)),
}


class StandIn:
    """A fixture's double. It refuses whatever it does not have."""

    def __init__(self, script: Script) -> None:
        self._script = script

    def __getattr__(self, name: str) -> NoReturn:
        raise Refusal(f"it uses .{name}, which only Python can do")


class RecordingGpu(StandIn, Gpu):
    def __init__(self, script: Script, process: Process) -> None:
        super().__init__(script)
        self._process = process

    def _bind(self, operation: Operation) -> Callable[..., Any]:
        return lambda *given, **named: record_call(
            self._script, self._process, *operation.resolve(given, named)
        )

    def _host(self, step: str, *arguments: Any) -> Any:
        if step == "new_gate":
            return Value("wait_at_gate", "hipHostFn_t", True), self._define("gate", "void*", "closed_gate()")
        if step == "handle_from_environment":
            c_type = "hipIpcMemHandle_t"
            return self._define("handle", c_type, f"{step}<{c_type}>({string(arguments[0])})")
        if step not in _HOST_STEPS:
            raise Refusal(f"it takes the host step {step!r}, which has no C++ form")
        function, writers = _HOST_STEPS[step]
        return self._do(function, *(write(each) for write, each in zip(writers, arguments, strict=True)))

    def host_buffer(self, size: int, pattern: Pattern = 0) -> Any:
        return self._define("buffer", "void*", f"host_buffer({number(size)}, {filling(pattern)})")

    def write(self, pointer: int, size: int, pattern: Pattern) -> None:
        self._do("write_bytes", address(pointer), number(size), filling(pattern))

    def expect_bytes(self, pointer: int, size: int, pattern: Pattern, what: str = "bytes") -> None:
        self._do("expect_bytes", address(pointer), number(size), filling(pattern), string(what))

    def launch(self, kernel: Any, blocks: int, threads: int, *arguments: Any, stream: int = NULL) -> None:
        cells = (each.code if isinstance(each, Value) else count(each) for each in arguments)
        self._do("launch", kernel.code, count(blocks), count(threads), address(stream, "hipStream_t"), *cells)

    def _do(self, function: str, *arguments: str) -> None:
        self._script.add(Step(self._process, [f"{function}({', '.join(arguments)});"]))

    def _define(self, hint: str, c_type: str, code: str) -> Value:
        value = self._script.variable(hint, c_type, is_address=c_type == "void*")
        self._script.add(Step(self._process, [f"{c_type} {value.code} = {code};"], (value,)))
        return value


class RecordingWorker(RecordingGpu):
    @property
    def name(self) -> str:
        return self._process.name

    def exit(self) -> None:
        self._end("exit_process();")

    def kill(self) -> None:
        self._end("die_of_sigkill();")

    def send_descriptor(self, fd: int, to: "RecordingWorker") -> Any:
        if to._process.ended or to is self:
            raise Refusal("it sends a descriptor where no other process can receive it")
        theirs = self._script.variable("fd", "int")
        receipt = {to._process: [f"const int {theirs.code} = receive_descriptor();"]}
        sending = f"send_descriptor({to._process.constant}, {number(fd)});"
        self._script.add(Step(self._process, [sending], (theirs,), receipt))
        return theirs

    def load_kernel(self, name: str, source: Path | None = None) -> Any:
        path = Path(source or KERNELS / f"{name}.cu")
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise Refusal(f"{name!r} is no kernel's name")
        try:
            text = path.read_text(errors="replace")
        except OSError as error:
            raise Refusal(f"its kernel {path} cannot be read: {error.strerror}") from None
        if text not in self._script.kernels:
            self._script.kernels.append(text)
        self._do("load_kernel", name)
        return Value(name, "hipFunction_t", is_address=True)

    def does_not_wait_for(self, gate: Any) -> AbstractContextManager[None]:
        """The gate stays shut, so the program's watchdog sees a call that waits."""
        return nullcontext()

    def race(self, body: Body, *others: Body, threads: int = 1, rounds: int) -> None:
        self._do(f"{self._start_race([body, *others], threads, count(rounds)).code}.join")

    @contextmanager
    def meanwhile(self, body: Body, threads: int = 1) -> Iterator[None]:
        race = self._start_race([body], threads, "kUntilStopped")
        yield
        self._do(f"{race.code}.stop")

    def _start_race(self, bodies: list[Body], threads: int, rounds: str) -> Value:
        names = ", ".join(self._record_thread(body, threads).code for body in bodies)
        race = self._script.variable("race", "Race")
        line = f"Race {race.code}({{{names}}}, /*copies=*/{threads:d}, /*rounds=*/{rounds});"
        self._script.add(Step(self._process, [line], (race,)))
        self._script.threads = max(self._script.threads, 1 + len(bodies) * threads)
        return race

    def _record_thread(self, body: Body, copies: int) -> Value:
        name = self._script.variable(getattr(body, "__name__", "body"), "Race::Body")
        blocks = []
        for _ in range(min(copies, 2)):
            blocks.append(
                Block(self._process, f"const auto {name.code} = [&](const Rounds& rounds) {{", "};")
            )
            with self._script.inside(blocks[-1]):
                body(RecordingGpu(self._script, self._process), self._script.loop("rounds.include(@)"))
        if not self._script.alike(blocks[0], blocks[-1]):
            raise Refusal("its threads share Python state, which makes them differ")
        if not any(isinstance(node, Block) and "rounds." in node.opening for node in walk(blocks[0])):
            blocks[0].opening = blocks[0].opening.replace(" rounds)", ")")
        blocks[0].defines = (name,)
        self._script.add(blocks[0])
        return name

    def _end(self, line: str) -> None:
        self._script.add(Step(self._process, [line], ends=True))
        self._process.ended = True


class RecordingWorkers(StandIn):
    def spawn(self, name: str, env: Mapping[str, Any] | None = None) -> RecordingWorker:
        script, settings = self._script, env or {}
        if any(process.name == name for process in script.processes):
            raise Refusal(f"it starts two processes called {name}")
        if any(variable.startswith(("LD_", "PYTHON", "ROCM_PATH")) for variable in settings):
            raise Refusal(f"it sets a variable for {name} that must be set before a program is loaded")
        process = script.new_process(name, starts_at_once=not settings and script.is_empty)
        if not process.starts_at_once:
            lines = [f"setenv({string(key)}, {string(value)}, 1);" for key, value in settings.items()]
            script.add(Step(process, [*lines, "start_hip();"]))
        return RecordingWorker(script, process)
