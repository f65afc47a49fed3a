"""The C++ for each check of a case."""

from typing import Any

from hip_regress._calls.constants import Code, RocrStatus
from hip_regress._calls.program import Step, walk
from hip_regress._export.arithmetic import with_sign
from hip_regress._export.listing import Anyone, Block, Process, Statement
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.translator import Translator, Writer, calling
from hip_regress._export.values import Binding, Value, count, number, operand, string
from hip_regress._program.vocabulary import ENDINGS, RACES
from hip_regress._units import GiB, MiB

_RESOURCES = ("descriptors", "threads", "memory", "children")
_MEMORIES = ("memory", "shared memory")
_RELATIONS = {"equals": "==", "differs_from": "!=", "at_most": "<=", "at_least": ">="}
UNDER_TEST = "under_test = true;  // The set-up ends here."


def _under_test(out: Translator, step: Step) -> None:
    if step is next(first for first in out.program if first.operation == "under_test"):
        out.listing.line(Anyone.NEXT, UNDER_TEST)
    outside, out.listing.is_under_test = out.listing.is_under_test, True
    out.write(step.body)
    out.listing.is_under_test = outside


def _expect(out: Translator, step: Step, what: str, got: Any, **bounds: Any) -> None:
    for relation, bound in bounds.items():
        out.listing.call(
            Anyone.PREVIOUS, "EXPECT", string(what), with_sign(got), _RELATIONS[relation], with_sign(bound)
        )


def _require(out: Translator, step: Step, present: Any, reason: str) -> None:
    if isinstance(present, Value):
        absent = present.opposite or f"!{operand(present)}"
        out.listing.line(Anyone.PREVIOUS, f"if ({absent}) SKIP({string(reason)});")
    elif not present:
        out.listing.call(Anyone.PREVIOUS, "SKIP", string(reason))


def _fails_with(out: Translator, step: Step, *codes: Any) -> None:
    steps = list(walk(step.body or ()))
    takers = {step.process for step in steps if step.process}
    if len(takers) != 1 or any(
        step.operation in (*ENDINGS, *RACES, "spawn", "fork", "send_descriptor") for step in steps
    ):
        raise NoCppFormError("its fails_with() block holds more than the calls of one thread")
    names = {code.value: code.name for code in (*Code, *RocrStatus)}
    expected = " || ".join(f"status == {names.get(code) or count(code)}" for code in codes)
    expected = expected or "status != hipSuccess"
    process, attempt = out.processes[takers.pop()], out.listing.variable("attempt", "auto")
    block = Block(process, f"const auto {attempt.code} = [&]() -> int {{", "};", (attempt,))
    outside, out.listing.tolerates_errors = out.listing.tolerates_errors, True
    out.fill(block, step.body)
    out.listing.tolerates_errors = outside
    only = block.body[0] if len(block.body) == 1 else None
    if isinstance(only, Statement) and (calls := [line for line in only.lines if line.startswith("TRY(")]):
        # One call needs no block.
        only.lines[only.lines.index(calls[0]) :] = [f"CHECK_STATUS({calls[0][4:-2]}, {expected});"]
        out.listing.add(only)
    else:
        block.body.append(Statement(process, ["return hipSuccess;"]))
        out.listing.add(block)
        out.listing.call(process, "CHECK_STATUS", f"{attempt.code}()", expected)


def _vram_size(out: Translator, step: Step, nominal: Any) -> Value:
    """Any GPU has room for a GiB."""
    if not isinstance(nominal, int) or nominal > GiB:
        return out.listing.define(Anyone.NEXT, "size", "const size_t", f"size_that_fits({number(nominal)})")
    size = out.listing.variable("size", "size_t")
    line = f"const size_t {size.code} = {number(nominal // (4 * MiB) * (4 * MiB))};"
    out.listing.add(Statement(Anyone.NEXT, [line], (size,), is_constant=True))
    return size


def _check_vram(out: Translator, step: Step, size: Any, device: Any = None) -> None:
    """It goes by the sum of the case's cards."""
    if isinstance(size, int) and size < 32 * MiB:
        raise NoCppFormError("it checks too little memory to see in VRAM use")
    inner = list(walk(step.body or ()))
    arrivals = [other.process for other in inner if other.operation == "spawn"]
    departures = [other.process for other in inner if other.operation in ENDINGS]
    settings = [name for other in out.program if other.operation == "spawn" for name, _ in other.keywords]
    sees_all = not arrivals and not any(name.endswith("VISIBLE_DEVICES") for name in settings)
    reader = None if sees_all else out.listing.observer(starts_hip=True)
    before = out.listing.define(reader or Anyone.NEXT, "vram_before", "const int64_t", "vram_used()")
    buffers: Any = len(device) if isinstance(device, list | tuple) else 1
    if step.operation == "vram.releases" and device is None and out.gpus > 1:
        guess = f"cards_holding({number(size)})"
        buffers = out.listing.define(reader or Anyone.PREVIOUS, "cards", "const int64_t", guess)
    out.write(step.body)
    whole = operand(size, Binding.PRODUCT)
    terms = [before.code, *(f"+ {out.overheads[name].code}" for name in arrivals)]
    terms += [f"- {out.overheads[name].code}" for name in departures]
    if step.operation == "vram.releases":
        if isinstance(buffers, Value):
            doubt = (" ".join(terms), number(size), buffers.code)
            out.listing.call(reader or Anyone.PREVIOUS, "skip_if_some_release", *doubt)
        terms.append(f"- {whole}" if buffers == 1 else f"- {count(buffers)} * {operand(size)}")
    # A process takes with it more than it had at its start, if it has made streams since.
    if step.operation == "vram.keeps":
        check = ["expect_vram_kept", " ".join(terms), f"{whole} / {2 if departures else 8}"]
    else:
        leniency = ["/*may_be_less=*/true"] if departures else []
        check = ["expect_vram", " ".join(terms), f"{whole} / 8", *leniency]
    out.listing.call(reader or Anyone.PREVIOUS, *check)


def _resources_returns(
    out: Translator, step: Step, worker: Process, resources: tuple[str, ...], tolerance: Any
) -> None:
    if unknown := set(resources) - {*_RESOURCES, *_MEMORIES}:
        raise NoCppFormError(f"it checks {', '.join(unknown)}, which has no C++ form")
    words = {name: name.replace(" ", "_") for name in resources or _RESOURCES}
    levels = {
        name: out.listing.define(worker, f"{word}_before", "const int64_t", f"at_rest(count_{word})")
        for name, word in words.items()
    }
    out.write(step.body)
    for name, before in levels.items():
        slack = [number(tolerance)] if name in _MEMORIES else []
        out.listing.call(
            worker, "expect_given_back", string(name), f"count_{words[name]}", before.code, *slack
        )


WRITERS: dict[str, Writer] = {
    "expect": _expect,
    "fails_with": _fails_with,
    "require": _require,
    "resources.expect_no_files": calling("expect_no_files"),
    "resources.returns": _resources_returns,
    "under_test": _under_test,
    "vram.keeps": _check_vram,
    "vram.releases": _check_vram,
    "vram.returns": _check_vram,
    "vram.size": _vram_size,
}
