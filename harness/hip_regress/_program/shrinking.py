"""Cuts a program down to what a predicate needs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import TypeVar

from hip_regress._calls.program import Function, Process, Program, Result, Step, substituted

Part = TypeVar("Part")


def shortened(
    parts: Sequence[Part], attempt: Callable[[list[Part]], Sequence[Part] | None]
) -> Sequence[Part]:
    """Leaves out ever shorter stretches, until no single part can go.

    `attempt` gives None if the parts do not do. Otherwise it gives them back, less any that have fallen away.
    """
    length = max(1, len(parts) // 2)
    while True:
        end = before = len(parts)
        while end > 0:
            start = max(0, end - length)
            kept = attempt([*parts[:start], *parts[end:]])
            parts = parts if kept is None else kept
            end = min(start, len(parts))
        if length == 1 and len(parts) == before:
            return parts
        length = max(1, length // 2)


def shrink(program: Program, holds: Callable[[Program], bool]) -> Program:
    """A part of `program` of which `holds` is still true, and from which no step can go."""

    def attempt(places: list[int]) -> list[int] | None:
        part = _Part(program, places)
        return part.places if holds(part.program) else None

    return _Part(program, shortened(range(len(list(program))), attempt)).program


def without(program: Program, is_unwanted: Callable[[Step], bool]) -> Program:
    """The steps that need an unwanted one go with it."""
    return _Part(program, (place for place, step in enumerate(program) if not is_unwanted(step))).program


class _Part:
    """The steps at the `wanted` places, without those that need or lie in a step that is gone."""

    def __init__(self, whole: Program, wanted: Iterable[int]) -> None:
        self.places: list[int] = []
        self._wanted, self._next_place = set(wanted), count()
        self._made: set[Result | Process] = set()
        self.program = replace(whole, steps=self._kept(whole.steps, is_reached=True))

    def _kept(self, steps: Iterable[Step], is_reached: bool) -> tuple[Step, ...]:
        kept = []
        for step in steps:
            place = next(self._next_place)
            stays = is_reached and place in self._wanted and step.needs <= self._made
            if stays:
                self.places.append(place)
                self._made |= step.makes
            trimmed = self._trimmed(step, stays)
            kept += [trimmed] if stays else []
        return tuple(kept)

    def _trimmed(self, step: Step, is_reached: bool) -> Step:
        def trimmed(function: Function) -> Function:
            return replace(function, steps=self._kept(function.steps, is_reached))

        arguments, keywords = substituted((step.arguments, step.keywords), Function, trimmed)
        body = step.body and self._kept(step.body, is_reached)
        return replace(step, arguments=arguments, keywords=keywords, body=body)
