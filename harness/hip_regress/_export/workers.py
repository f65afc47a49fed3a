"""The C++ for each step of a worker's that is no single GPU call."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hip_regress._calls.constants import DeviceAttribute
from hip_regress._calls.hip import HipCalls
from hip_regress._calls.patterns import Ramp
from hip_regress._calls.program import Function, Step, walk
from hip_regress._export.calls import write_call
from hip_regress._export.listing import Block, Process, Statement, statements_in
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.translator import Translator, Writer, calling
from hip_regress._export.values import Binding, Value, address, byte, count, number, operand, string
from hip_regress._package import KERNELS
from hip_regress._program.vocabulary import ENDINGS, RACES, described


class _Until(NamedTuple):
    """The rounds of a thread that goes on until it is told to stop."""

    flag: Value


def _spawn(out: Translator, step: Step, /, *namespaces: str, **environment: Any) -> None:
    name = str(step.process)
    if any(variable.startswith(("LD_", "PYTHON", "ROCM_PATH")) for variable in environment):
        raise NoCppFormError(f"it sets a variable for {name} that must be set before a program is loaded")
    process = out.processes[name] = out.listing.new_process(name)
    lines = [
        # The C library has read this variable before main() begins.
        f"mallopt(M_PERTURB, atoi({string(value)}));"
        if variable == "MALLOC_PERTURB_"
        else f"setenv({string(variable)}, {string(value)}, 1);"
        for variable, value in environment.items()
    ]
    if namespaces:
        lines.append(f"enter_namespaces({' | '.join(f'CLONE_NEW{kind.upper()}' for kind in namespaces)});")
    if not _comes_or_goes_while_measured(out, name):
        out.listing.add(Statement(process, [*lines, "start_hip();"], starts=True))
        return
    bare, overhead = (out.listing.variable(hint, "int64_t") for hint in ("bare", f"{process.stem}_overhead"))
    lines += [f"const int64_t {bare.code} = vram_used();", "start_hip();"]
    lines.append(f"const int64_t {overhead.code} = vram_used() - {bare.code};")
    out.listing.add(Statement(process, lines, (overhead,), starts=True))
    out.overheads[name] = overhead


def _comes_or_goes_while_measured(out: Translator, name: str) -> bool:
    measured = (inner for step in out.program if step.fixture == "vram" for inner in walk(step.body or ()))
    return any(step.process == name and step.operation in ("spawn", *ENDINGS) for step in measured)


def _end(out: Translator, step: Step) -> None:
    line = (
        "die_of_sigkill();" if step.operation == "kill" else "// The process exits, and frees nothing first."
    )
    out.listing.add(Statement(out.process_of(step), [line], ends=step.operation))


def _require_vmm(out: Translator, step: Step) -> Value:
    process, calls = out.process_of(step), vars(HipCalls)
    question = (DeviceAttribute.hipDeviceAttributeVirtualMemoryManagementSupported, 0)
    (has_vmm,) = write_call(out.listing, process, calls["hipDeviceGetAttribute"], question)
    out.listing.name(has_vmm, "has_vmm")
    out.listing.line(process, f'if (!{has_vmm.code}) SKIP("this runtime has no virtual memory management");')
    if not any(step.results[0] in other.needs for other in out.program):
        return has_vmm
    return write_call(out.listing, process, *calls["hipMemGetAllocationGranularity"].resolve((), {}))[0]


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
    code = f"handle_from_environment({string(variable)})"
    return out.listing.define(out.process_of(step), "handle", c_type, code)


def _fork(out: Translator, step: Step, function: Function, *_: Any) -> None:
    child = out.fill(Block(out.process_of(step), "if (in_forked_child()) {"), function.steps)
    child.body.append(Statement(out.process_of(step), ["_exit(0);"]))
    out.listing.add(child)


def _ramp(size: Any, pattern: Ramp) -> str:
    return f"ramp({number(size)}, {count(pattern.period)}, {count(pattern.power)})"


def _filling(target: str, size: Any, pattern: Any) -> str:
    if isinstance(pattern, Ramp):
        return f"memcpy({target}, {_ramp(size, pattern)}.data(), {number(size)})"
    return f"memset({target}, {byte(pattern)}, {number(size)})"


def _host_buffer(out: Translator, step: Step, size: Any, pattern: Any) -> Value:
    code = _filling(f"malloc({number(size)})", size, pattern)
    return out.listing.define(out.process_of(step), "buffer", "void*", code)


def _host_fill(out: Translator, step: Step, buffer: Any, size: Any, pattern: Any) -> None:
    out.listing.line(out.process_of(step), f"{_filling(address(buffer), size, pattern)};")


def _on_bytes(
    of_byte: str,
    of_ramp: str,
    out: Translator,
    step: Step,
    pointer: Any,
    size: Any,
    pattern: Any,
    what: Any = "bytes",
) -> None:
    """Calls the helper that suits the pattern."""
    is_ramp = isinstance(pattern, Ramp)
    content = [_ramp(size, pattern)] if is_ramp else [number(size), byte(pattern)]
    label = [] if what == "bytes" else [string(what)]
    out.listing.call(
        out.process_of(step), of_ramp if is_ramp else of_byte, address(pointer), *content, *label
    )


def _close(out: Translator, step: Step, fd: Any) -> None:
    out.listing.line(out.process_of(step), f'if (close({number(fd)}) != 0) FAIL("(wrong): close: %m");')


def _load_kernel(out: Translator, step: Step, name: str, source: Path | None) -> Value:
    path = Path(source or KERNELS / f"{name}.cu")
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise NoCppFormError(f"{name!r} is no kernel's name")
    try:
        text = path.read_text(errors="replace")
    except OSError as error:
        raise NoCppFormError(f"its kernel {path} cannot be read: {error.strerror}") from None
    out.listing.kernels[name] = text.strip()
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
    values = ", ".join(map(_word, arguments))
    shape = f"{count(blocks)}, {count(threads)}, {address(stream, 'hipStream_t')}"
    out.listing.line(
        out.process_of(step), out.listing.check(f"launch((void*){kernel.code}, {shape}, {{{values}}})")
    )


def _word(value: Any) -> str:
    if isinstance(value, Value):
        return number(value) if value.is_address or value.c_type == "size_t" else f"uint64_t({number(value)})"
    return hex(value % (1 << 64)) if isinstance(value, int) and not 0 <= value < 1 << 24 else count(value)


def _hold(out: Translator, step: Step, stream: Any) -> Value:
    openers = [
        other
        for other in out.program
        if other.operation in ("release", "waits_for") and step.results[0] in other.needs
    ]
    is_simple = {other.process for other in openers} == {step.process} and not out.gates_open_at_exit
    code = "new std::atomic<bool>{false}" if is_simple else "shut_gate()"
    gate = out.listing.define(out.process_of(step), "gate", "std::atomic<bool>*", code)
    launch = (stream, Value("wait_until_true", "hipHostFn_t", is_address=True), gate)
    write_call(out.listing, out.process_of(step), vars(HipCalls)["hipLaunchHostFunc"], launch)
    return gate


def _release(out: Translator, step: Step, gate: Value) -> None:
    out.listing.line(out.process_of(step), f"*{gate.code} = true;")


def _does_not_wait_for(out: Translator, step: Step, gate: Value) -> None:
    """The gate stays shut, so a call that waits is a hang."""
    out.listing.line(out.process_of(step), "// What follows must not wait for the held stream.")
    out.write(step.body)


def _waits_for(out: Translator, step: Step, gate: Value) -> None:
    process = out.process_of(step)
    out.listing.line(
        process, f"std::thread([=] {{ usleep(hang_seconds * 100000), *{gate.code} = true; }}).detach();"
    )
    out.write(step.body)
    calls = [described(inner.operation) for inner in walk(step.body or ()) if inner.process == step.process]
    last = calls[-1].function if calls and calls[-1] else "the last call"
    failure = string(f"(wrong): {last} returned while the held work had not finished")
    out.listing.line(process, f"if (*{gate.code} == false) FAIL({failure});")


def _rounds(out: Translator, step: Step, times: Any = None) -> None:
    index = out.listing.variable("round", "size_t")
    out.bind(step.results[0], index)
    loop = _loop(out, None, index, times if step.arguments else out.race_rounds, step.body)
    # In Python the interpreter leaves gaps between a thread's calls, and some races need them.
    if loop.body and out.is_contested and not (step.arguments or _lines_up(step.body or ())):
        pause = "usleep(rand() % 100);  // The threads meet in ever new ways."
        loop.body.append(Statement(statements_in(loop)[-1].process, [pause]))


def _lines_up(steps: Sequence[Step]) -> bool:
    return any(step.operation == "line_up" for step in walk(steps))


def _repeat(out: Translator, step: Step, function: Function, times: Any) -> None:
    _refuse_none(times)
    _loop(out, out.process_of(step), out.listing.variable("round", "size_t"), times, function.steps)


def _refuse_none(times: Any) -> None:
    if isinstance(times, int) and times < 1:
        raise NoCppFormError(f"it runs a function {times} times, which checks nothing")


def _loop(
    out: Translator, process: Process | None, index: Value, times: Any, steps: Iterable[Step] | None
) -> Block:
    if isinstance(times, _Until):
        condition = f"{index.code} == 0 || !{times.flag.code}"
    elif isinstance(times, int):
        condition = f"{index.code} < {times:d}"
    elif isinstance(times, Value) and times.c_type == "size_t":
        condition = f"{index.code} < {operand(times, Binding.SUM)}"
    else:
        condition = f"{index.code} < size_t({number(times)})"
    opening = f"for (size_t {index.code} = 0; {condition}; ++{index.code}) {{"
    loop = out.fill(Block(process, opening, defines=(index,)), steps)
    if loop.body:
        out.listing.add(loop)
    return loop


def _race(
    out: Translator, step: Step, body: Function, others: tuple[Function, ...], threads: int, rounds: Any
) -> None:
    _refuse_none(rounds)
    process = out.process_of(step)
    names = _threads(out, process, [body, *others], threads, rounds)
    races = [other for other in out.program if other.operation in RACES]
    if any(other.operation == "meanwhile" or len(other.arguments) > 1 for other in races):
        out.listing.line(
            process, f"for (auto& started : start_threads({{{names}}}, {threads:d})) started.join();"
        )
    elif threads > 1 or _lines_up(body.steps):
        out.listing.call(process, "race", names, f"{threads:d}")
    else:
        out.listing.line(process, f"std::thread({names}).join();")


def _meanwhile(out: Translator, step: Step, body: Function, threads: int) -> None:
    process = out.process_of(step)
    stop = out.listing.define(process, "stop", "std::atomic<bool>", "false")
    name = _threads(out, process, [body], threads, _Until(stop))
    running = out.listing.define(process, "background", "auto", f"start_threads({{{name}}}, {threads:d})")
    out.write(step.body)
    out.listing.line(process, f"{stop.code} = true;", f"for (auto& started : {running.code}) started.join();")


def _threads(out: Translator, process: Process, bodies: list[Function], threads: int, rounds: Any) -> str:
    """Writes each body as a lambda, and returns their names."""
    if not isinstance(threads, int):
        raise NoCppFormError("it counts its threads with a value that only the run can give")
    out.race_rounds = rounds
    out.is_contested = len(bodies) * threads > 1 and not isinstance(rounds, _Until)
    names = []
    for body in bodies:
        name = out.listing.variable(body.name, "auto")
        block = Block(process, f"const auto {name.code} = [&] {{", "};", (name,))
        if isinstance(rounds, _Until):
            block.body.append(Statement(process, ["in_background = true;"]))
        out.listing.add(out.fill(block, body.steps))
        names.append(name.code)
    out.listing.threads = max(out.listing.threads, len(bodies) * threads)
    return ", ".join(names)


# A method that is missing here, such as `map_handle`, is written as the steps that it takes.
WRITERS: dict[str, Writer] = {
    "close": _close,
    "does_not_wait_for": _does_not_wait_for,
    "exit": _end,
    "expect_bytes": partial(_on_bytes, "expect_bytes", "expect_data"),
    "expect_stamps": partial(_on_bytes, "expect_stamps", ""),
    "fork": _fork,
    "handle_from_environment": _handle_from_environment,
    "hold": _hold,
    "host_buffer": _host_buffer,
    "host_expect": partial(_on_bytes, "expect_on_host", "expect_data_on_host"),
    "host_fill": _host_fill,
    "host_free": calling("free", address),
    "kill": _end,
    "launch": _launch,
    "limit_descriptors": calling("limit_descriptors", number),
    "line_up": calling("line_up"),
    "load_kernel": _load_kernel,
    "meanwhile": _meanwhile,
    "race": _race,
    "release": _release,
    "repeat": _repeat,
    "require_vmm": _require_vmm,
    "rounds": _rounds,
    "send_descriptor": _send_descriptor,
    "spawn": _spawn,
    "stamp": partial(_on_bytes, "write_stamps", ""),
    "waits_for": _waits_for,
    "write": partial(_on_bytes, "write_bytes", "write_data"),
}
