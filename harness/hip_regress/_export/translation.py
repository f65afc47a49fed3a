"""Turns each step of a program into C++ statements."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from hip_regress._calls import program as form
from hip_regress._calls.api import Gpu
from hip_regress._calls.constants import Code, RocrStatus
from hip_regress._calls.program import Expression, Function, HexDigits, Program, Result, Step, substituted
from hip_regress._export.calls import write_call
from hip_regress._export.listing import Anyone, Block, Listing, Process, Statement, statements_in
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.values import Value, address, combine, count, filling, number, string
from hip_regress._package import KERNELS
from hip_regress._program.builder import Builder, InvalidProgramError, StandIn
from hip_regress._program.vocabulary import ENDINGS, RACES, described, inputs_of, method_of

# The function in support/ for each step that is one call of it, and how its arguments are written.
_FUNCTIONS: dict[str, tuple[str, tuple[Callable[[Any], str], ...]]] = {
    "close": ("close_descriptor", (number,)),
    "expect_bytes": ("expect_bytes", (address, number, filling, string)),
    "host_expect": ("host_expect", (address, number, filling, string)),
    "host_fill": ("host_fill", (address, number, filling)),
    "host_free": ("free", (address,)),
    "limit_descriptors": ("limit_descriptors", (number,)),
    "release": ("open_gate", (address,)),
    "resources.expect_no_files": ("expect_no_files", ()),
    "write": ("write_bytes", (address, number, filling)),
}
_VRAM_CHECKS = {
    "vram.keeps": "expect_vram_kept",
    "vram.releases": "expect_vram_released",
    "vram.returns": "expect_vram_returned",
}
_RESOURCES = ("descriptors", "threads", "memory", "children")
_REFERENCES: Any = Result | Expression | HexDigits | form.Process | Function


def translate(program: Program, gpus: int) -> Listing:
    translator = _Translator(1 + max((each.number for step in program for each in step.results), default=0))
    translator.write(program.steps)
    listing = translator.listing
    if listing.is_empty or not listing.processes:
        raise NoCppFormError("it asks nothing of a worker")
    if gpus > 1:
        check = f"require_gpus({gpus:d});"
        if first := next((each for each in listing.processes if each.starts_at_once), None):
            listing.root.body.insert(0, Statement(first, [check]))
        else:
            next(each for each in statements_in(listing.root) if "start_hip();" in each.lines).lines.append(
                check
            )
    return listing


class _Translator:
    """An operation with a C++ form of its own has the method `_write_OPERATION`, which gives its result."""

    def __init__(self, unused_number: int) -> None:
        self.listing = Listing()
        self._values: dict[int, Value] = {}  # by the result's number
        self._processes: dict[str | None, Process] = {}
        self._unused_number = unused_number

    def write(self, steps: Iterable[Step]) -> None:
        for step in steps:
            try:
                given = self._write(step)
            except NoCppFormError as refusal:
                refusal.location = refusal.location or step.location
                raise
            if step.body is None and step.results:
                for result, value in zip(
                    step.results, given if isinstance(given, list) else [given], strict=True
                ):
                    self._bind(result, value)

    def _write(self, step: Step) -> Any:
        arguments = self._value(step.arguments)
        keywords = dict(self._value(step.keywords))
        if call := described(step.operation):
            return write_call(self.listing, self._of(step), *call.resolve(arguments, keywords))
        if method_of(step.operation):
            arguments, keywords = tuple(inputs_of(step.operation, arguments, keywords).values()), {}
        if step.operation in _FUNCTIONS:
            function, writers = _FUNCTIONS[step.operation]
            texts = (write(each) for write, each in zip(writers, arguments, strict=True))
            return self.listing.call(self._processes.get(step.process, Anyone.PREVIOUS), function, *texts)
        if step.operation in _VRAM_CHECKS:
            return self._check_vram(step, *arguments)
        if writer := getattr(self, f"_write_{step.operation.replace('.', '_')}", None):
            return writer(step, *arguments, **keywords)
        return self._expand(step)

    def _expand(self, step: Step) -> Any:
        """A method such as `map_handle` is written as the steps that it takes."""
        try:
            with Builder(self._unused_number) as build:
                method = getattr(Gpu, step.operation)
                given = method(StandIn(build, step.process), *step.arguments, **dict(step.keywords))
        except (AttributeError, InvalidProgramError):
            raise NoCppFormError(f"it takes the step {step.operation!r}, which has no C++ form") from None
        self._unused_number += sum(len(each.results) for each in build.program)
        self.write(build.program.steps)
        return self._value(given)

    def _bind(self, result: Result, value: Value) -> None:
        self._values[result.number] = value
        self.listing.name(value, result.name)

    def _value(self, argument: Any) -> Any:
        if isinstance(argument, Result):
            return self._values[argument.number]
        if isinstance(argument, Expression):
            return combine(self._value(argument.left), argument.operator, self._value(argument.right))
        if isinstance(argument, HexDigits):
            return Value(f"hex_of({self._value(argument.handle).code}).c_str()", "const char*")
        if isinstance(argument, form.Process):
            return self._processes[argument.name]
        return argument if isinstance(argument, Function) else substituted(argument, _REFERENCES, self._value)

    def _of(self, step: Step) -> Process:
        return self._processes[step.process]

    def _fill(self, block: Block, steps: Iterable[Step] | None) -> Block:
        with self.listing.inside(block):
            self.write(steps or ())
        return block

    # Processes

    def _write_spawn(self, step: Step, /, **environment: Any) -> None:
        name = str(step.process)
        if any(variable.startswith(("LD_", "PYTHON", "ROCM_PATH")) for variable in environment):
            raise NoCppFormError(f"it sets a variable for {name} that must be set before a program is loaded")
        process = self.listing.new_process(name, starts_at_once=not environment and self.listing.is_empty)
        self._processes[name] = process
        if not process.starts_at_once:
            lines = [f"setenv({string(key)}, {string(value)}, 1);" for key, value in environment.items()]
            self.listing.add(Statement(process, [*lines, "start_hip();"]))

    def _write_exit(self, step: Step) -> None:
        self.listing.add(Statement(self._of(step), ["exit_process();"], ends=True))

    def _write_kill(self, step: Step) -> None:
        self.listing.add(Statement(self._of(step), ["die_of_sigkill();"], ends=True))

    def _write_send_descriptor(self, step: Step, fd: Any, to: Process) -> Value:
        if to is self._of(step):
            raise NoCppFormError("it sends a descriptor where no other process can receive it")
        theirs = self.listing.variable("fd", "int")
        receipt = {to: [f"const int {theirs.code} = receive_descriptor();"]}
        sending = f"send_descriptor({to.constant}, {number(fd)});"
        self.listing.add(Statement(self._of(step), [sending], (theirs,), receipt))
        return theirs

    def _write_handle_from_environment(self, step: Step, variable: str) -> Value:
        c_type = "hipIpcMemHandle_t"
        code = f"handle_from_environment<{c_type}>({string(variable)})"
        return self.listing.define(self._of(step), "handle", c_type, code)

    def _write_fork(self, step: Step, body: Function, *_: Any) -> None:
        self.listing.add(self._fill(Block(self._of(step), "in_forked_child([&] {", "});"), body.steps))

    # Buffers and kernels

    def _write_host_buffer(self, step: Step, size: Any, pattern: Any) -> Value:
        code = f"host_buffer({number(size)}, {filling(pattern)})"
        return self.listing.define(self._of(step), "buffer", "void*", code)

    def _write_load_kernel(self, step: Step, name: str, source: Path | None) -> Value:
        path = Path(source or KERNELS / f"{name}.cu")
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise NoCppFormError(f"{name!r} is no kernel's name")
        try:
            text = path.read_text(errors="replace")
        except OSError as error:
            raise NoCppFormError(f"its kernel {path} cannot be read: {error.strerror}") from None
        if text not in self.listing.kernels:
            self.listing.kernels.append(text)
        self.listing.call(self._of(step), "load_kernel", name)
        return Value(name, "hipFunction_t", is_address=True)

    def _write_launch(
        self, step: Step, kernel: Value, blocks: Any, threads: Any, arguments: tuple[Any, ...], stream: Any
    ) -> None:
        cells = (each.code if isinstance(each, Value) else count(each) for each in arguments)
        shape = (count(blocks), count(threads), address(stream, "hipStream_t"))
        self.listing.call(self._of(step), "launch", kernel.code, *shape, *cells)

    # Held streams

    def _write_hold(self, step: Step, stream: Any) -> Value:
        gate = self.listing.define(self._of(step), "gate", "void*", "closed_gate()")
        launch = described("hipLaunchHostFunc")
        assert launch is not None
        write_call(
            self.listing, self._of(step), launch, (stream, Value("wait_at_gate", "hipHostFn_t", True), gate)
        )
        return gate

    def _write_does_not_wait_for(self, step: Step, gate: Value) -> None:
        """The gate stays shut, so main() sees a call that waits as a hang."""
        self.write(step.body or ())

    def _write_waits_for(self, step: Step, gate: Value) -> None:
        opener = self.listing.variable("opener", "GateOpener")
        self.listing.add(
            Statement(self._of(step), [f"GateOpener {opener.code}({address(gate)});"], (opener,))
        )
        self.write(step.body or ())
        calls = [
            described(each.operation) for each in form.walk(step.body or ()) if each.process == step.process
        ]
        last = calls[-1].function if calls and calls[-1] else "the last call"
        self.listing.call(self._of(step), f"{opener.code}.expect_waited", string(last))

    # Loops and threads

    def _write_rounds(self, step: Step, times: Any = None) -> None:
        index = self.listing.variable("round", "size_t")
        self._bind(step.results[0], index)
        self._loop(None, index, times, step.body)

    def _write_repeat(self, step: Step, function: Function, times: Any) -> None:
        self._loop(self._of(step), self.listing.variable("round", "size_t"), times, function.steps)

    def _loop(self, process: Process | None, index: Value, times: Any, steps: Iterable[Step] | None) -> None:
        if times is None:
            condition = f"rounds.include({index.code})"
        else:
            condition = f"{index.code} < " + (
                f"{times:d}" if isinstance(times, int) else f"size_t({number(times)})"
            )
        opening = f"for (size_t {index.code} = 0; {condition}; ++{index.code}) {{"
        loop = self._fill(Block(process, opening, defines=(index,)), steps)
        if loop.body:
            self.listing.add(loop)

    def _write_race(
        self, step: Step, body: Function, others: tuple[Function, ...], threads: int, rounds: Any
    ) -> None:
        race = self._start_race(self._of(step), [body, *others], threads, count(rounds))
        self.listing.call(self._of(step), f"{race.code}.join")

    def _write_meanwhile(self, step: Step, body: Function, threads: int) -> None:
        race = self._start_race(self._of(step), [body], threads, "kUntilStopped")
        self.write(step.body or ())
        self.listing.call(self._of(step), f"{race.code}.stop")

    def _start_race(self, process: Process, bodies: list[Function], threads: int, rounds: str) -> Value:
        if not isinstance(threads, int):
            raise NoCppFormError("it counts its threads with a value that only the run can give")
        names = ", ".join(self._thread(process, body).code for body in bodies)
        race = self.listing.variable("race", "Race")
        line = f"Race {race.code}({{{names}}}, /*copies=*/{threads:d}, /*rounds=*/{rounds});"
        self.listing.add(Statement(process, [line], (race,)))
        self.listing.threads = max(self.listing.threads, 1 + len(bodies) * threads)
        return race

    def _thread(self, process: Process, body: Function) -> Value:
        name = self.listing.variable(body.name, "Race::Body")
        loops = any(
            each.operation == "rounds" and each.body and not each.arguments for each in form.walk(body.steps)
        )
        opening = f"const auto {name.code} = [&](const Rounds&{' rounds' if loops else ''}) {{"
        self.listing.add(self._fill(Block(process, opening, "};", (name,)), body.steps))
        return name

    # Checks

    def _write_under_test(self, step: Step) -> None:
        self.listing.add(Statement(Anyone.NEXT, ["", "step_under_test_begins();"]))
        self.write(step.body or ())
        self.listing.add(Statement(Anyone.PREVIOUS, ["step_under_test_ends();", ""]))

    def _write_expect(self, step: Step, what: str, got: Any, **bounds: Any) -> None:
        for relation, bound in bounds.items():
            self.listing.call(Anyone.PREVIOUS, f"expect_{relation}", string(what), number(got), number(bound))

    def _write_require(self, step: Step, present: Any, reason: str) -> None:
        condition = number(present) if isinstance(present, Value) else str(bool(present)).lower()
        self.listing.call(Anyone.PREVIOUS, "require", condition, string(reason))

    def _write_fails_with(self, step: Step, *codes: Any) -> None:
        steps = list(form.walk(step.body or ()))
        takers = {each.process for each in steps if each.process}
        if len(takers) != 1 or any(
            each.operation in (*ENDINGS, *RACES, "spawn", "fork", "send_descriptor") for each in steps
        ):
            raise NoCppFormError("its fails_with() block holds more than the calls of one thread")
        names = {code.value: code.name for code in (*Code, *RocrStatus)}
        listed = "{" + ", ".join(names.get(code) or count(code) for code in codes) + "}"
        block = Block(self._processes.get(takers.pop()), f"expect_error_in({listed}, [&] {{", "});")
        only, *others = self._fill(block, step.body).body
        if isinstance(only, Statement) and only.call and not others:
            # One call needs no block.
            only.lines[only.lines.index(f"CHECK({only.call});") :] = [f"EXPECT_ERROR({only.call}, {listed});"]
            only.call = ""
            self.listing.add(only)
        else:
            self.listing.add(block)

    def _write_vram_size(self, step: Step, nominal: Any) -> Value:
        return self.listing.define(Anyone.NEXT, "size", "const size_t", f"size_that_fits({number(nominal)})")

    def _check_vram(self, step: Step, size: Any) -> None:
        before = self.listing.define(
            Anyone.NEXT, "vram_before", "const VramReading", f"read_vram({number(size)})"
        )
        self.write(step.body or ())
        self.listing.call(Anyone.PREVIOUS, _VRAM_CHECKS[step.operation], before.code, number(size))

    def _write_resources_returns(self, step: Step, worker: Process, resources: tuple[str, ...]) -> None:
        if unknown := set(resources) - set(_RESOURCES):
            raise NoCppFormError(f"it checks {', '.join(unknown)}, which has no C++ form")
        levels = {
            name: self.listing.define(worker, f"{name}_before", "int64_t", f"at_rest(count_{name})")
            for name in resources or _RESOURCES
        }
        self.write(step.body or ())
        for name, before in levels.items():
            slack = ["/*slack=*/16 * MiB"] if name == "memory" else []  # malloc keeps some of what is freed
            self.listing.call(worker, "expect_given_back", string(name), f"count_{name}", before.code, *slack)
