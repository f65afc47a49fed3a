"""Gives a replay that has been shrunk the form of a case, and writes that."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import function_named
from hip_regress._calls.program import Function, Process, Program, Result, Step, substituted, walk
from hip_regress._calls.symptoms import Symptom
from hip_regress._diagnose.diagnosis import CASES
from hip_regress._export.python import python_case
from hip_regress._export.text import WIDTH
from hip_regress._program.vocabulary import parameters_of
from hip_regress._reports.terminal import describe_stack

_LONGEST_ROUND = 4
_FEWEST_ROUNDS = 3


@dataclass(frozen=True)
class Reproducer:
    program: Program
    symptom: Symptom  # as its workers show it
    gpus: int  # that the program had

    def as_file(self, number: int, environment: dict[str, Any], known_as: str | None) -> tuple[str, str]:
        """The path and the text of the case DIAG-number, which `--cases` takes."""
        failure = "an error" if self.symptom.kind == "error" else f"a {self.symptom.kind}"
        story = f"A program's failure came down to them on {describe_stack(environment)}: {self.symptom}."
        story += f" That is {known_as}." if known_as else ""
        text = f"These calls end without {failure}.\n\n{textwrap.fill(story, WIDTH)}"
        needs = {"gpus": self.gpus} if self.gpus > 1 and any(map(_names_a_gpu, self.program)) else {}
        return f"{CASES}/test_diag_{number:03}.py", python_case(
            self.program, f"DIAG-{number:03}", text, **needs
        )


def as_written(program: Program) -> Program:
    """With its repetitions as loops, and with our names for its processes, since theirs are the user's."""
    exporters = [step.process for step in program if Verb.EXPORTS in function_named(step.operation).verbs]
    processes = list(dict.fromkeys(filter(None, [*exporters, *(step.process for step in program)])))
    ours = ["worker"] if len(processes) == 1 else ["producer", "consumer"]
    ours += [f"process {number}" for number in range(3, len(processes) + 1)]
    names = dict(zip(processes, ours, strict=False))
    steps = sorted(_renamed(program.steps, names), key=lambda step: _place_of(step, ours))
    return Program(_folded(steps, {need for step in program for need in step.needs}))


def _names_a_gpu(step: Step) -> bool:
    names = (*parameters_of(step.operation, len(step.arguments)), *(name for name, _ in step.keywords))
    return any(name.lower().endswith(("device", "devices", "peer")) for name in names)


def _place_of(step: Step, names: list[str]) -> int:
    return names.index(str(step.process)) if step.operation == "spawn" else len(names)


def _renamed(steps: Sequence[Step], names: Mapping[str, str]) -> tuple[Step, ...]:
    def rename(value: Process | Function) -> Process | Function:
        if isinstance(value, Process):
            return Process(names[value.name])
        return replace(value, steps=_renamed(value.steps, names))

    return tuple(
        replace(
            step,
            process=step.process and names[step.process],
            arguments=substituted(step.arguments, Process | Function, rename),
            body=step.body and _renamed(step.body, names),
        )
        for step in steps
    )


def _folded(steps: Sequence[Step], used: set[Result | Process]) -> tuple[Step, ...]:
    plain = [step if used.intersection(step.results) else replace(step, results=()) for step in steps]
    folded, place = [], 0
    while place < len(steps):
        rounds = {length: _rounds_at(plain, place, length) for length in range(1, _LONGEST_ROUND + 1)}
        length = max(rounds, key=lambda length: (rounds[length] >= _FEWEST_ROUNDS) * rounds[length] * length)
        body = tuple(steps[place : place + length])
        if rounds[length] < _FEWEST_ROUNDS or any(step.operation == "spawn" for step in walk(body)):
            folded.append(steps[place])
            place += 1
        else:
            folded.append(Step(None, "rounds", (rounds[length],), results=(Result(-2 - place),), body=body))
            place += rounds[length] * length
    return tuple(folded)


def _rounds_at(steps: list[Step], place: int, length: int) -> int:
    body, rounds = steps[place : place + length], 1
    while steps[place + rounds * length : place + (rounds + 1) * length] == body:
        rounds += 1
    return rounds
