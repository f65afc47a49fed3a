"""The calls that a program would make, with made-up addresses, for a state without a GPU."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any

from hip_regress._calls import kinds
from hip_regress._calls.api import Gpu
from hip_regress._calls.call import Call, arguments_of
from hip_regress._calls.constants import Code
from hip_regress._calls.description import Operation
from hip_regress._calls.program import Expression, Function, Program, Result, Step
from hip_regress._processes.worker import Worker
from hip_regress._program.vocabulary import ENDINGS, RACES, described, inputs_of
from hip_regress._units import GiB, MiB

_SPACING = 1 << 48  # between made-up addresses, so that no two buffers overlap
_MOST_ROUNDS = 256
_SIZES = {"granule": 2 * MiB, "value": 128 * MiB}  # that calls answer with
_UNKNOWN: Any = object()  # a value that only a run could give
_COMPOUND = ("map_handle", "hold", "write", "expect_bytes", "stamp", "expect_stamps", "launch", "host_buffer")


def rehearse(program: Program) -> list[Call]:
    """A race's functions are taken on two threads at most, for two rounds."""
    rehearsal = _Rehearsal()
    rehearsal.take(program.steps)
    return rehearsal.calls


def rehearse_each(steps: Iterable[Step]) -> Iterator[list[Call]]:
    """The calls of each step in turn. A loop has two rounds at most."""
    rehearsal = _Rehearsal(most_rounds=2)
    for step in steps:
        rehearsal.calls = []
        rehearsal.take([step])
        yield rehearsal.calls


class _Rehearsal(Gpu):
    """Stands in for every worker, so that compound steps unfold into their calls by themselves."""

    stamp, expect_stamps = Worker.stamp, Worker.expect_stamps

    def __init__(self, most_rounds: int = _MOST_ROUNDS) -> None:
        self._most_rounds = most_rounds
        self.calls: list[Call] = []
        self._values: dict[Result, Any] = {}
        self._numbers = count(1)
        self._process, self._thread, self._code = "", 0, 0

    def take(self, steps: Iterable[Step], child: str = "") -> None:
        for step in steps:
            self._process = child or step.process or ""
            functions = [given for given in step.inputs if isinstance(given, Function)]
            if functions:
                self._take_functions(step, functions)
            elif step.body is None:
                self._perform(step)
            if step.body is not None:
                self._take_block(step, child)

    def _take_functions(self, step: Step, functions: list[Function]) -> None:
        outer, child = self._thread, f"{step.process}'s child" if step.operation == "fork" else ""
        if child:
            self._note("fork", {"child": child})
        copies = min(2, dict(step.keywords).get("threads", 1)) if step.operation in RACES else 1
        for function in functions * (2 if step.operation == "repeat" else copies):
            self._thread = next(self._numbers) if step.operation in RACES else outer
            self.take(function.steps, child)
        self._thread = outer

    def _take_block(self, step: Step, child: str) -> None:
        given, outer, rounds = [*map(self._value, step.arguments)], self._code, 1
        if step.operation == "fails_with":
            self._code = next(iter(given), Code.hipErrorUnknown)
        elif step.operation == "rounds":
            rounds = min(given[0], self._most_rounds) if given and given[0] is not _UNKNOWN else 2
        for number in range(rounds):
            self._values.update(dict.fromkeys(step.results, number))
            self.take(step.body or (), child)
        self._code = outer
        if step.fixture == "vram":
            self._process = ""
            self._note("measure")

    def _perform(self, step: Step) -> None:
        name, given = step.operation, tuple(map(self._value, step.arguments))
        named = {keyword: self._value(value) for keyword, value in step.keywords}
        made: Any = None
        if call := described(name):
            made = self._bind(call)(*given, **named)
        elif name in _COMPOUND:
            made = getattr(self, name)(*given, **named)
        elif name in ("vram.size", "require_vmm"):
            made = inputs_of(name, given, named).get("nominal", 2 * MiB)
        elif name == "send_descriptor":
            made = self._send(*inputs_of(name, given, named).values())
        elif name in ("close", "host_expect"):
            self._host("compare" if name == "host_expect" else name, *given)
        elif name in ENDINGS:
            self._note(name)
        elif name == "spawn":
            for device, gpu in enumerate(filter(None, named.get("HIP_VISIBLE_DEVICES", "").split(","))):
                self._note("see", {"device": device, "gpu": int(gpu) if gpu.isdecimal() else gpu})
            if given:
                self._note("unshare", {"kinds": ",".join(given)})
        self._values.update(zip(step.results, made if isinstance(made, tuple) else (made,), strict=False))

    def _send(self, fd: int, to: Any) -> int:
        message, theirs = next(self._numbers), next(self._numbers)
        self._note("send", {"fd": fd}, {"message": message})
        self.calls.append(Call("receive", to.name, 0, {"message": message}, {"fd": theirs}))
        return theirs

    def _note(self, function: str, arguments: Any = (), results: Any = (), code: int = 0) -> None:
        known = {name: value for name, value in dict(arguments).items() if value is not _UNKNOWN}
        self.calls.append(
            Call(function, self._process, self._thread, known, {} if code else dict(results), code)
        )

    def _value(self, value: Any) -> Any:
        if isinstance(value, Expression):
            left, right = self._value(value.left), self._value(value.right)
            try:
                return value.operator.function(left, right)
            except (TypeError, ArithmeticError, ValueError):
                return _UNKNOWN
        if isinstance(value, Result):
            found = self._values.get(value)
            return _UNKNOWN if found is None else found
        return tuple(map(self._value, value)) if isinstance(value, tuple) else value

    def _bind(self, operation: Operation) -> Callable[..., Any]:
        def method(*given: Any, **named: Any) -> Any:
            resolved, inputs = operation.resolve(given, named)
            results = {
                result.name: _SIZES.get(result.name, 64 * GiB)
                if result.kind is kinds.SIZE
                else next(self._numbers) * _SPACING
                for result in resolved.outputs
                if result.kind.is_handle or result.kind is kinds.SIZE or result.name == "fd"
            }
            arguments = arguments_of(resolved, inputs)
            if isinstance(arguments.get("address"), int) and arguments["address"]:  # a hint is heeded
                results["pointer"] = arguments["address"]
            if "pitch" in results and isinstance(arguments["width"], int):
                results["pitch"] = arguments["width"]
            if "base" in results and isinstance(arguments.get("pointer"), int):
                results["base"] = arguments["pointer"] // _SPACING * _SPACING
            self._note(operation.function, arguments, results, self._code)
            found = tuple(results.get(result.name, _UNKNOWN) for result in resolved.outputs)
            return found[0] if len(found) == 1 else found

        return method

    def _host(self, step: str, *arguments: Any) -> Any:
        if step == "close":
            self._note("close", {"fd": arguments[0]})
        elif step == "compare":
            self._note("read", {"pointer": arguments[0]})
        return (_UNKNOWN, _UNKNOWN) if step == "new_gate" else next(self._numbers) * _SPACING

    def load_kernel(self, name: str) -> Any:
        return _UNKNOWN

    def launch(self, kernel: Any, blocks: int, threads: int, *arguments: int, stream: Any = 0) -> None:
        self._note("hipModuleLaunchKernel", {"stream": stream}, code=self._code)

    def expect_bytes(self, pointer: Any, size: Any, pattern: Any, what: str = "") -> None:
        super().expect_bytes(pointer, size, 0)  # the pattern may be unknown
