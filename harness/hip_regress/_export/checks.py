"""The C++ for each check of a case."""

from functools import partial
from typing import Any

from hip_regress._calls.constants import Code, RocrStatus
from hip_regress._calls.program import Step, walk
from hip_regress._export.listing import Anyone, Block, Process, Statement
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.translator import Translator, Writer, calling
from hip_regress._export.values import Value, count, number, string
from hip_regress._program.vocabulary import ENDINGS, RACES

_RESOURCES = ("descriptors", "threads", "memory", "children")
_MEMORIES = ("memory", "shared memory")


def _under_test(out: Translator, step: Step) -> None:
    out.listing.add(Statement(Anyone.NEXT, ["", "step_under_test_begins();"]))
    out.write(step.body)
    out.listing.add(Statement(Anyone.PREVIOUS, ["step_under_test_ends();", ""]))


def _expect(out: Translator, step: Step, what: str, got: Any, **bounds: Any) -> None:
    for relation, bound in bounds.items():
        out.listing.call(Anyone.PREVIOUS, f"expect_{relation}", string(what), number(got), number(bound))


def _require(out: Translator, step: Step, present: Any, reason: str) -> None:
    condition = number(present) if isinstance(present, Value) else str(bool(present)).lower()
    out.listing.call(Anyone.PREVIOUS, "require", condition, string(reason))


def _fails_with(out: Translator, step: Step, *codes: Any) -> None:
    steps = list(walk(step.body or ()))
    takers = {step.process for step in steps if step.process}
    if len(takers) != 1 or any(
        step.operation in (*ENDINGS, *RACES, "spawn", "fork", "send_descriptor") for step in steps
    ):
        raise NoCppFormError("its fails_with() block holds more than the calls of one thread")
    names = {code.value: code.name for code in (*Code, *RocrStatus)}
    listed = "{" + ", ".join(names.get(code) or count(code) for code in codes) + "}"
    block = Block(out.processes.get(takers.pop()), f"expect_error_in({listed}, [&] {{", "});")
    body = out.fill(block, step.body).body
    if len(body) == 1 and isinstance(only := body[0], Statement) and only.call:
        # One call needs no block.
        only.lines[only.lines.index(f"CHECK({only.call});") :] = [f"EXPECT_ERROR({only.call}, {listed});"]
        only.call = ""
        out.listing.add(only)
    else:
        out.listing.add(block)


def _vram_size(out: Translator, step: Step, nominal: Any) -> Value:
    return out.listing.define(Anyone.NEXT, "size", "const size_t", f"size_that_fits({number(nominal)})")


def _check_vram(function: str, out: Translator, step: Step, size: Any, device: Any = None) -> None:
    devices = device if isinstance(device, list | tuple) else [device]
    where = "" if device is None else f", /*devices=*/{{{', '.join(map(number, devices))}}}"
    reading = f"read_vram({number(size)}{where})"
    before = out.listing.define(Anyone.NEXT, "vram_before", "const VramReading", reading)
    out.write(step.body)
    out.listing.call(Anyone.PREVIOUS, function, before.code, number(size))


def _resources_returns(
    out: Translator, step: Step, worker: Process, resources: tuple[str, ...], tolerance: Any
) -> None:
    if unknown := set(resources) - {*_RESOURCES, *_MEMORIES}:
        raise NoCppFormError(f"it checks {', '.join(unknown)}, which has no C++ form")
    words = {name: name.replace(" ", "_") for name in resources or _RESOURCES}
    levels = {
        name: out.listing.define(worker, f"{word}_before", "int64_t", f"at_rest(count_{word})")
        for name, word in words.items()
    }
    out.write(step.body)
    for name, before in levels.items():
        slack = [f"/*slack=*/{number(tolerance)}"] if name in _MEMORIES else []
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
    "vram.keeps": partial(_check_vram, "expect_vram_kept"),
    "vram.releases": partial(_check_vram, "expect_vram_released"),
    "vram.returns": partial(_check_vram, "expect_vram_returned"),
    "vram.size": _vram_size,
}
