"""A case's checks, written down as C++ instead of performed."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from hip_regress._calls.checks import Stage
from hip_regress._calls.constants import Code
from hip_regress._export.refusal import Refusal
from hip_regress._export.script import Anyone, Block, Process, Script, Step, walk
from hip_regress._export.values import Value, number, string
from hip_regress._export.workers import RecordingWorker, StandIn
from hip_regress._units import GiB

_RESOURCES = ("descriptors", "threads", "memory", "children")


class RecordingStage(Stage):
    def __init__(self, script: Script) -> None:
        self._script = script

    @contextmanager
    def under_test(self) -> Iterator[None]:
        self._script.add(Step(Anyone.NEXT, ["", "step_under_test_begins();"]))
        yield
        self._script.add(Step(Anyone.PREVIOUS, ["step_under_test_ends();", ""]))

    @contextmanager
    def fails_with(self, codes: tuple[int, ...]) -> Iterator[None]:
        names = {code.value: code.name for code in Code}
        listed = "{" + ", ".join(names.get(code) or f"hipError_t({code:d})" for code in codes) + "}"
        block = Block(None, f"expect_error_in({listed}, [&] {{", "});")
        with self._script.inside(block):
            yield
        steps = [node for node in walk(block) if isinstance(node, Step)]
        processes = {step.process for step in steps if isinstance(step.process, Process)}
        if len(processes) != 1 or any(
            step.answers or step.ends or "Race " in step.lines[0] for step in steps
        ):
            raise Refusal("its fails_with() block holds more than the calls of one thread")
        block.process = processes.pop()
        for step in steps:
            step.process = block.process
        if block.body == steps[:1] and steps[0].call:
            # One call needs no block. Its results are still out of the case's reach.
            only = steps[0]
            only.lines[only.lines.index(f"CHECK({only.call});") :] = [f"EXPECT_ERROR({only.call}, {listed});"]
            only.call = ""
            self._script.place(only)
        else:
            self._script.add(block)

    def expect(self, what: str, got: Any, relation: str, bound: Any) -> None:
        line = f"expect_{relation}({string(what)}, {number(got)}, {number(bound)});"
        self._script.add(Step(Anyone.PREVIOUS, [line]))

    def require(self, present: Any, reason: str) -> None:
        condition = number(present) if isinstance(present, Value) else str(bool(present)).lower()
        self._script.add(Step(Anyone.PREVIOUS, [f"require({condition}, {string(reason)});"]))

    def rounds(self, count: Any) -> Iterable[Any]:
        if isinstance(count, int) and count < 2:
            return range(count)
        return self._script.loop(f"@ < {count}" if isinstance(count, int) else f"@ < size_t({number(count)})")


class RecordingVram(StandIn):
    def size(self, nominal: int = GiB) -> Value:
        size = self._script.variable("size", "size_t")
        line = f"const size_t {size.code} = size_that_fits({number(nominal)});"
        self._script.add(Step(Anyone.NEXT, [line], (size,)))
        return size

    def releases(self, size: int) -> AbstractContextManager[None]:
        return self._around("expect_vram_released", size)

    def returns(self, size: int) -> AbstractContextManager[None]:
        return self._around("expect_vram_returned", size)

    def keeps(self, size: int) -> AbstractContextManager[None]:
        return self._around("expect_vram_kept", size)

    @contextmanager
    def _around(self, check: str, size: int) -> Iterator[None]:
        before = self._script.variable("vram_before", "VramReading")
        line = f"const VramReading {before.code} = read_vram({number(size)});"
        self._script.add(Step(Anyone.NEXT, [line], (before,)))
        yield
        self._script.add(Step(Anyone.PREVIOUS, [f"{check}({before.code}, {number(size)});"]))


class RecordingResources(StandIn):
    @contextmanager
    def returns(self, worker: RecordingWorker, *resources: str) -> Iterator[None]:
        if unknown := set(resources) - set(_RESOURCES):
            raise Refusal(f"it checks {', '.join(unknown)}, which has no C++ form")
        levels = {
            name: worker._define(f"{name}_before", "int64_t", f"at_rest(count_{name})")
            for name in resources or _RESOURCES
        }
        yield
        for name, before in levels.items():
            slack = ["/*slack=*/16 * MiB"] if name == "memory" else []  # malloc keeps some of what is freed
            worker._do("expect_given_back", string(name), f"count_{name}", before.code, *slack)

    def expect_no_files(self) -> None:
        self._script.add(Step(Anyone.PREVIOUS, ["expect_no_files();"]))
