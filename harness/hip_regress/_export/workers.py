"""The C++ for each step of a worker's that is no single GPU call."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hip_regress._calls.hip import HipCalls
from hip_regress._calls.program import Function, Step, walk
from hip_regress._export.calls import write_call
from hip_regress._export.listing import Block, Process, Statement
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.translator import Translator, Writer, calling
from hip_regress._export.values import Value, address, count, filling, number, string
from hip_regress._package import KERNELS
from hip_regress._program.vocabulary import described


def _spawn(out: Translator, step: Step, /, *namespaces: str, **environment: Any) -> None:
    name = str(step.process)
    if any(variable.startswith(("LD_", "PYTHON", "ROCM_PATH")) for variable in environment):
        raise NoCppFormError(f"it sets a variable for {name} that must be set before a program is loaded")
    process = out.listing.new_process(name, starts_at_once=not step.inputs and out.listing.is_empty)
    out.processes[name] = process
    if not process.starts_at_once:
        lines = [f"setenv({string(key)}, {string(value)}, 1);" for key, value in environment.items()]
        if namespaces:
            lines.append(
                f"enter_namespaces({' | '.join(f'CLONE_NEW{kind.upper()}' for kind in namespaces)});"
            )
        out.listing.add(Statement(process, [*lines, "start_hip();"]))


def _exit(out: Translator, step: Step) -> None:
    out.listing.add(Statement(out.process_of(step), ["exit_process();"], ends=True))


def _kill(out: Translator, step: Step) -> None:
    out.listing.add(Statement(out.process_of(step), ["die_of_sigkill();"], ends=True))


def _send_descriptor(out: Translator, step: Step, fd: Any, to: Process) -> Value:
    if to is out.process_of(step):
        raise NoCppFormError("it sends a descriptor where no other process can receive it")
    theirs = out.listing.variable("fd", "int")
    receipt = {to: [f"const int {theirs.code} = receive_descriptor();"]}
    sending = f"send_descriptor({to.constant}, {number(fd)});"
    out.listing.add(Statement(out.process_of(step), [sending], (theirs,), receipt))
    return theirs


def _handle_from_environment(out: Translator, step: Step, variable: str) -> Value:
    c_type = "hipIpcMemHandle_t"
    code = f"handle_from_environment<{c_type}>({string(variable)})"
    return out.listing.define(out.process_of(step), "handle", c_type, code)


def _fork(out: Translator, step: Step, function: Function, *_: Any) -> None:
    out.listing.add(out.fill(Block(out.process_of(step), "in_forked_child([&] {", "});"), function.steps))


def _host_buffer(out: Translator, step: Step, size: Any, pattern: Any) -> Value:
    code = f"host_buffer({number(size)}, {filling(pattern)})"
    return out.listing.define(out.process_of(step), "buffer", "void*", code)


def _load_kernel(out: Translator, step: Step, name: str, source: Path | None) -> Value:
    path = Path(source or KERNELS / f"{name}.cu")
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise NoCppFormError(f"{name!r} is no kernel's name")
    try:
        text = path.read_text(errors="replace")
    except OSError as error:
        raise NoCppFormError(f"its kernel {path} cannot be read: {error.strerror}") from None
    if text not in out.listing.kernels:
        out.listing.kernels.append(text)
    out.listing.call(out.process_of(step), "load_kernel", name)
    return Value(name, "hipFunction_t", is_address=True)


def _launch(
    out: Translator,
    step: Step,
    kernel: Value,
    blocks: Any,
    threads: Any,
    arguments: tuple[Any, ...],
    stream: Any,
) -> None:
    cells = (argument.code if isinstance(argument, Value) else count(argument) for argument in arguments)
    shape = (count(blocks), count(threads), address(stream, "hipStream_t"))
    out.listing.call(out.process_of(step), "launch", kernel.code, *shape, *cells)


def _hold(out: Translator, step: Step, stream: Any) -> Value:
    gate = out.listing.define(out.process_of(step), "gate", "void*", "closed_gate()")
    launch = (stream, Value("wait_at_gate", "hipHostFn_t", is_address=True), gate)
    write_call(out.listing, out.process_of(step), vars(HipCalls)["hipLaunchHostFunc"], launch)
    return gate


def _does_not_wait_for(out: Translator, step: Step, gate: Value) -> None:
    """The gate stays shut, so main() sees a call that waits as a hang."""
    out.write(step.body)


def _waits_for(out: Translator, step: Step, gate: Value) -> None:
    opener = out.listing.variable("opener", "GateOpener")
    out.listing.add(
        Statement(out.process_of(step), [f"GateOpener {opener.code}({address(gate)});"], (opener,))
    )
    out.write(step.body)
    calls = [described(inner.operation) for inner in walk(step.body or ()) if inner.process == step.process]
    last = calls[-1].function if calls and calls[-1] else "the last call"
    out.listing.call(out.process_of(step), f"{opener.code}.expect_waited", string(last))


def _rounds(out: Translator, step: Step, times: Any = None) -> None:
    index = out.listing.variable("round", "size_t")
    out.bind(step.results[0], index)
    _loop(out, None, index, times, step.body)


def _repeat(out: Translator, step: Step, function: Function, times: Any) -> None:
    _refuse_none(times)
    _loop(out, out.process_of(step), out.listing.variable("round", "size_t"), times, function.steps)


def _refuse_none(times: Any) -> None:
    if isinstance(times, int) and times < 1:
        raise NoCppFormError(f"it runs a function {times} times, which checks nothing")


def _loop(
    out: Translator, process: Process | None, index: Value, times: Any, steps: Iterable[Step] | None
) -> None:
    if times is None:
        condition = f"rounds.include({index.code})"
    elif isinstance(times, int):
        condition = f"{index.code} < {times:d}"
    else:
        condition = f"{index.code} < size_t({number(times)})"
    opening = f"for (size_t {index.code} = 0; {condition}; ++{index.code}) {{"
    loop = out.fill(Block(process, opening, defines=(index,)), steps)
    if loop.body:
        out.listing.add(loop)


def _race(
    out: Translator, step: Step, body: Function, others: tuple[Function, ...], threads: int, rounds: Any
) -> None:
    _refuse_none(rounds)
    race = _start_race(out, out.process_of(step), [body, *others], threads, count(rounds))
    out.listing.call(out.process_of(step), f"{race.code}.join")


def _meanwhile(out: Translator, step: Step, body: Function, threads: int) -> None:
    race = _start_race(out, out.process_of(step), [body], threads, "kUntilStopped")
    out.write(step.body)
    out.listing.call(out.process_of(step), f"{race.code}.stop")


def _start_race(
    out: Translator, process: Process, bodies: list[Function], threads: int, rounds: str
) -> Value:
    if not isinstance(threads, int):
        raise NoCppFormError("it counts its threads with a value that only the run can give")
    names = ", ".join(_thread(out, process, body).code for body in bodies)
    race = out.listing.variable("race", "Race")
    line = f"Race {race.code}({{{names}}}, /*copies=*/{threads:d}, /*rounds=*/{rounds});"
    out.listing.add(Statement(process, [line], (race,)))
    out.listing.threads = max(out.listing.threads, 1 + len(bodies) * threads)
    return race


def _thread(out: Translator, process: Process, body: Function) -> Value:
    name = out.listing.variable(body.name, "Race::Body")
    loops = any(step.operation == "rounds" and step.body and not step.arguments for step in walk(body.steps))
    opening = f"const auto {name.code} = [&](const Rounds&{' rounds' if loops else ''}) {{"
    out.listing.add(out.fill(Block(process, opening, "};", (name,)), body.steps))
    return name


# A method that is missing here, such as `map_handle`, is written as the steps that it takes.
WRITERS: dict[str, Writer] = {
    "close": calling("close_descriptor", number),
    "does_not_wait_for": _does_not_wait_for,
    "exit": _exit,
    "expect_bytes": calling("expect_bytes", address, number, filling, string),
    "fork": _fork,
    "handle_from_environment": _handle_from_environment,
    "hold": _hold,
    "host_buffer": _host_buffer,
    "host_expect": calling("host_expect", address, number, filling, string),
    "host_fill": calling("host_fill", address, number, filling),
    "host_free": calling("free", address),
    "kill": _kill,
    "launch": _launch,
    "limit_descriptors": calling("limit_descriptors", number),
    "line_up": calling("line_up"),
    "load_kernel": _load_kernel,
    "meanwhile": _meanwhile,
    "race": _race,
    "release": calling("open_gate", address),
    "repeat": _repeat,
    "rounds": _rounds,
    "send_descriptor": _send_descriptor,
    "spawn": _spawn,
    "waits_for": _waits_for,
    "write": calling("write_bytes", address, number, filling),
}
