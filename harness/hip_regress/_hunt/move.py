"""A move is one rule of the model: a few calls, when they are valid, and what must then hold.

It is a generator function. First it chooses what to work on, and changes nothing. Then it yields, so that it
can be passed over. Then it adds its steps to the program and brings the model up to date. Its docstring is
the rule, in our words, and `cites` names the page of HIP's or CUDA's manual that the rule comes from.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from random import Random
from typing import TypeVar

from hip_regress._hunt.things import Process, Thing
from hip_regress._hunt.world import World

T = TypeVar("T")
AnyThing = TypeVar("AnyThing", bound=Thing)
Function = Callable[[World, "Pick"], Iterator[None]]


class Purpose(Enum):
    MAKES = "makes something"
    USES = "changes something"
    LOOKS = "asks a question"
    ENDS = "gives something back"
    ERRS = "makes a mistake that must be refused"
    REVEALS = "shows what earlier moves have done"
    AUDITS = "ends the program with a check of all that it did"


@dataclass(frozen=True)
class Move:
    name: str
    function: Function
    purpose: Purpose
    cites: str
    weight: float
    is_prompt: bool  # it may be made while a stream is held

    @property
    def family(self) -> str:
        return self.function.__module__.rpartition(".")[2]

    @property
    def rule(self) -> str:
        return " ".join((inspect.getdoc(self.function) or "").split())


MOVES: dict[str, Move] = {}


def move(
    purpose: Purpose, cites: str, weight: float = 1, is_prompt: bool = False
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        MOVES[function.__name__] = Move(function.__name__, function, purpose, cites, weight, is_prompt)
        return function

    return register


class Impossible(Exception):
    """The move cannot be made now."""


def only_if(condition: object) -> None:
    if not condition:
        raise Impossible


class Pick:
    """Makes a move's choices: at random, or as they were made before, as far as that is still possible."""

    def __init__(self, source: Random | Mapping[str, str]) -> None:
        self.choices: dict[str, str] = {}
        self.subjects: list[str] = []  # those of the choices without which there is no move
        self.things: list[Thing] = []
        self.marks: list[str] = []  # how the move differs from its plainest form
        self._source = source

    def thing(self, name: str, among: Iterable[AnyThing]) -> AnyThing:
        """Without it, the move is not made. If no choice is on record, it takes the newest."""
        options = list(among)
        only_if(options)
        if isinstance(self._source, Random):
            chosen = self._source.choice(options)
        else:
            wished = [option for option in options if self._source.get(name) in (option.label, None)]
            only_if(wished)
            chosen = wished[-1]
        self.choices[name] = chosen.label
        self.subjects.append(name)
        self.things.append(chosen)
        return chosen

    def way(self, name: str, among: Iterable[T]) -> T:
        """The first is the plainest, and stands in for one that is gone."""
        options = list(among)
        only_if(options)
        if isinstance(self._source, Random):
            chosen = self._source.choice(options)
        else:
            chosen = next(
                (option for option in options if _key(option) == self._source.get(name)), options[0]
            )
        if isinstance(chosen, Thing):
            self.things.append(chosen)
        if chosen != options[0]:
            self.choices[name] = _key(chosen)
            if not isinstance(chosen, Process):
                self.marks.append(f"{name}={_key(chosen)}" if isinstance(chosen, str | Enum) else name)
        return chosen

    def flag(self, name: str) -> bool:
        return self.way(name, (False, True))


def _key(option: object) -> str:
    return str(getattr(option, "label", getattr(option, "name", option)))
