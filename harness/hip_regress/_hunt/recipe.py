"""A recipe is a list of moves with their choices. Playing it through the model gives a program.

Any part of a recipe can be played. The model leaves out the moves that are no longer possible and works out
anew what the others must give, so a shrunk program is as valid as the one that it came from.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from random import Random

from hip_regress._calls.program import Program, Step
from hip_regress._hunt import moves  # noqa: F401  (they register themselves)
from hip_regress._hunt.move import MOVES, Impossible, Move, Pick
from hip_regress._hunt.things import Stream, Thing
from hip_regress._hunt.world import Limits, World


@dataclass(slots=True)
class Turn:
    serial: int
    name: str
    choices: dict[str, str] = field(default_factory=dict)

    @property
    def move(self) -> Move:
        return MOVES[self.name]


Recipe = list[Turn]
SKETCHED = -1  # the serial of a turn whose choices are yet to be made
_FIRST, _LATEST = 24, 40  # of the moves that have dealt with a thing, which are all that it remembers


@dataclass(slots=True)
class Draft:
    """A move that has made its choices, and has not acted yet."""

    turn: Turn
    features: tuple[str, ...]  # its name, and each way in which it is not plain
    subjects: tuple[str, ...]  # the names of the choices that have no plain form
    things: tuple[Thing, ...]
    past: frozenset[int]  # the moves that have dealt with those
    rest: Iterator[None]


class Playthrough:
    """A recipe as it is played. While it is entered, the checks of its moves go into its program."""

    def __init__(self, limits: Limits) -> None:
        self.world = World(limits)
        self.drafts: dict[int, Draft] = {}  # those that were played, by serial
        self.features: Counter[str] = Counter()  # of all of them
        self._last_move: int | None = None  # where its steps begin
        self._first_move = self.world.build.length
        self._again = 0  # where the steps begin that are taken a second time

    def __enter__(self) -> "Playthrough":
        self.world.build.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.world.build.__exit__()

    @property
    def recipe(self) -> Recipe:
        return [draft.turn for draft in self.drafts.values()]

    def draft(self, serial: int, name: str, source: Random | Mapping[str, str]) -> Draft | None:
        pick = Pick(source)
        rest = MOVES[name].function(self.world, pick)
        try:
            next(rest)
        except Impossible:
            return None
        gate = self.world.gate if MOVES[name].is_prompt else None
        marks = [*pick.marks, "held"] if gate else pick.marks
        things = tuple([kin for thing in pick.things for kin in thing.kin()])
        past = frozenset([gate.serial] if gate else ()).union(*[thing.history for thing in things])
        features = (name, *[f"{name} {mark}" for mark in marks])
        return Draft(Turn(serial, name, pick.choices), features, tuple(pick.subjects), things, past, rest)

    def play(self, draft: Draft) -> None:
        if draft.turn.name == "descriptors_return":
            self._play_again()
        self._act(draft)
        self.drafts[draft.turn.serial] = draft
        self.features.update(draft.features)

    def features_of(self, serials: Iterable[int]) -> Counter[str]:
        return Counter([feature for serial in serials for feature in self.drafts[serial].features])

    @property
    def is_played_twice(self) -> bool:
        return self._again > 0

    def program(self, as_case: bool = False) -> Program:
        """Each step's location is its move's serial. In a case, the last move is the step under test."""
        steps = list(self.world.build.program.steps)
        last = len(steps) if self._last_move is None else self._last_move
        if last < len(steps) and steps[last].operation.endswith(".returns"):
            # An audit measures the whole program, or the whole of its second playing.
            first, audit = self._again or self._first_move, steps[last]
            steps[first : last + 1] = [replace(audit, body=(*steps[first:last], *(audit.body or ())))]
            last = first
        if as_case:
            steps[last:] = [Step(None, "under_test", body=tuple(steps[last:]))]
        opening, body = steps[: self._first_move], steps[self._first_move :]
        return Program((*(step for step in opening if step.makes & self.world.build.needed), *body))

    def _act(self, draft: Draft) -> None:
        world, serial = self.world, draft.turn.serial
        world.serial, world.made = serial, []
        self._last_move, world.build.location = world.build.length, str(serial)
        if not draft.turn.move.is_prompt:
            world.open_gate()
        next(draft.rest, None)
        for thing in world.made:
            for kin in thing.kin():
                kin.history |= {serial, *draft.past} if kin is thing else {serial}
        for thing in draft.things:
            if not isinstance(thing, Stream):  # which would tie everything to everything
                thing.history.add(serial)
        for thing in (*world.made, *draft.things):
            if len(thing.history) > 2 * _LATEST + _FIRST:
                history = sorted(thing.history)
                thing.history = {*history[:_FIRST], *history[-_LATEST:]}

    def _play_again(self) -> None:
        self._again, self.world.larges = self.world.build.length, 0
        self.world.spent.clear()
        for turn in self.recipe:
            if draft := self.draft(turn.serial, turn.name, turn.choices):
                self._act(draft)


def played(recipe: Iterable[Turn], limits: Limits) -> Playthrough:
    with Playthrough(limits) as playthrough:
        for turn in recipe:
            if draft := playthrough.draft(turn.serial, turn.name, turn.choices):
                playthrough.play(draft)
    return playthrough
