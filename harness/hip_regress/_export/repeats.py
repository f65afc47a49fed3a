"""Folds steps that a case takes several times in a row into a loop."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from hip_regress._calls.program import Function, Program, Result, Step, renumbered
from hip_regress._program.vocabulary import ENDINGS

_LONGEST_ROUND = 16
_LEAST_SAVING = 3  # steps, since a loop has two lines of its own
_TAKEN_ONCE = ("spawn", "load_kernel", "require_vmm", "send_descriptor", *ENDINGS)


def folded(program: Program) -> Program:
    return replace(program, steps=tuple(_Folder(program).fold(program.steps)))


class _Folder:
    def __init__(self, program: Program) -> None:
        self._uses = Counter(need for step in program for need in step.needs)
        self._unused = 1 + max((result.number for step in program for result in step.results), default=0)
        self._numbers = count(self._unused)

    def fold(self, steps: tuple[Step, ...]) -> Iterator[Step]:
        at = 0
        while at < len(steps):
            repeats = ((self._times(steps, at, length), length) for length in range(1, _LONGEST_ROUND + 1))
            times, length = max(repeats, key=lambda repeat: (repeat[0] - 1) * repeat[1])
            if (times - 1) * length >= _LEAST_SAVING:
                index = Result(next(self._numbers))
                yield Step(None, "rounds", (times,), results=(index,), body=steps[at : at + length])
                at += times * length
            else:
                step = steps[at]
                yield replace(step, body=tuple(self.fold(step.body))) if step.body else step
                at += 1

    def _times(self, steps: tuple[Step, ...], at: int, length: int) -> int:
        first, times = steps[at : at + length], 1
        while self._are_rounds(first, steps[at + times * length : at + (times + 1) * length]):
            times += 1
        return times

    def _are_rounds(self, first: tuple[Step, ...], other: tuple[Step, ...]) -> bool:
        return (
            [step.operation for step in first] == [step.operation for step in other]
            and self._is_closed(first)
            and self._is_closed(other)
            and renumbered(first, self._unused) == renumbered(other, self._unused)
        )

    def _is_closed(self, steps: tuple[Step, ...]) -> bool:
        """Whether they are plain steps of one process, whose results no other step needs."""
        uses = Counter(need for step in steps for need in step.needs)
        return len({step.process for step in steps} - {None}) == 1 and all(
            step.body is None
            and not step.fixture
            and step.operation not in _TAKEN_ONCE
            and not any(isinstance(given, Function) for given in step.inputs)
            and all(uses[result] == self._uses[result] for result in step.results)
            for step in steps
        )
