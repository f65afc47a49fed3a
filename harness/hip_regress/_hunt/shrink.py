"""Cuts a failing recipe down, until no move can go and no choice can be plainer.

It cuts moves and not steps, since the model must work out anew what the other moves should give.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

from hip_regress._hunt.recipe import Playthrough, Recipe, Turn, played
from hip_regress._hunt.world import Limits
from hip_regress._program.shrinking import shortened

# The serial of the move in which a playthrough fails in the same way, or None if it does not.
Oracle = Callable[[Playthrough], int | None]
_FEWER = (
    {"processes": 1, "gpus": 1, "larges": 0},
    {"larges": 0},
    {"processes": 1},
    {"processes": 2},
    {"gpus": 1},
)


class Spent(Exception):
    """An oracle raises it when it will answer no more. Even to make the candidates takes long."""


def shrink(
    playthrough: Playthrough, serial: int, fails: Oracle, is_repeatable: Callable[[Playthrough], bool]
) -> Playthrough | None:
    """`playthrough` has failed in the move `serial`. None if it does not do so again."""
    shrinker = _Shrinker(playthrough, fails)
    shrinker.stop_at(serial)
    is_repeated = False
    with suppress(Spent):
        if is_repeated := shrinker.keep_related() or is_repeatable(shrinker.best):
            shrinker.narrow_limits()
            shrinker.cut_kinds()
            shrinker.cut_moves()
            while shrinker.simplify() | shrinker.narrow_limits():
                shrinker.cut_moves()
    return shrinker.best if is_repeated else None


class _Shrinker:
    def __init__(self, playthrough: Playthrough, fails: Oracle) -> None:
        self.best = playthrough
        self._fails = fails
        self._passed: set[object] = set()

    def stop_at(self, serial: int) -> None:
        """In a recipe that is played twice, any move may need all the others."""
        if not self.best.is_played_twice:
            kept = [turn for turn in self.best.recipe if turn.serial <= serial]
            self.best = played(kept, self.best.world.limits)

    def keep_related(self) -> bool:
        """Most failures need only the moves that dealt with the same things as the last, or the last few."""
        drafts = list(self.best.drafts.values())
        for few in (1, 4, 16, 64, 256):
            related = {draft.turn.serial for draft in drafts[-few:]}
            for draft in reversed(drafts):
                if draft.turn.serial in related:
                    related |= draft.past
            if self._adopt([draft.turn for draft in drafts if draft.turn.serial in related]):
                return True
        return False

    def narrow_limits(self) -> bool:
        """Starting processes is most of what a run costs."""
        before = self.best
        for fewer in _FEWER:
            limits = self.best.world.limits
            if all(getattr(limits, name) >= count for name, count in fewer.items()):
                self._adopt(self.best.recipe, replace(limits, **fewer))  # type: ignore[arg-type]
        return self.best is not before

    def cut_kinds(self) -> None:
        """All moves of one kind at a time, which takes few runs."""
        for kind_of in (attrgetter("move.purpose"), attrgetter("move.family"), attrgetter("name")):
            for kind, _ in Counter(map(kind_of, self.best.recipe[:-1])).most_common():
                if len(self.best.recipe) > 12:
                    *earlier, last = self.best.recipe
                    self._adopt([*(turn for turn in earlier if kind_of(turn) != kind), last])

    def cut_moves(self) -> None:
        """What used a move's product goes with it, or else takes another thing in its place."""

        def attempt(rest: Recipe) -> Recipe | None:
            lost, *more = {turn.serial for turn in self.best.recipe} - {turn.serial for turn in rest}
            if more and self.best.recipe[-1] not in rest:
                return None  # That is the move which fails.
            is_adopted = self._adopt(rest) or (not more and self._adopt(list(_rebound(rest, lost))))
            return self.best.recipe if is_adopted else None

        shortened(self.best.recipe, attempt)

    def simplify(self) -> bool:
        before = self.best
        self._adopt([replace(turn, choices=self._essential(turn.serial)) for turn in self.best.recipe])
        for turn in self.best.recipe:
            for name in sorted(turn.choices.keys() - self._essential(turn.serial).keys()):
                self._adopt(
                    [
                        _without(other, name) if other.serial == turn.serial else other
                        for other in self.best.recipe
                    ]
                )
        return self.best is not before

    def _essential(self, serial: int) -> dict[str, str]:
        draft = self.best.drafts.get(serial)
        return {name: draft.turn.choices[name] for name in draft.subjects} if draft else {}

    def _adopt(self, recipe: Recipe, limits: Limits | None = None) -> bool:
        playthrough = played(recipe, limits or self.best.world.limits)
        # A recipe that has lost its last move is most unlikely to fail.
        is_hopeful = playthrough.recipe and (playthrough.recipe[-1].name == recipe[-1].name)
        if (
            not is_hopeful
            or _cost(playthrough) >= _cost(self.best)
            or (key := _identity(playthrough)) in self._passed
        ):
            return False
        is_same = key == _identity(self.best)
        if (serial := playthrough.recipe[-1].serial if is_same else self._fails(playthrough)) is None:
            self._passed.add(key)
            return False
        self.best = playthrough
        self.stop_at(serial)
        return True


def _identity(playthrough: Playthrough) -> object:
    return playthrough.world.limits.gpus, playthrough.program()


def _cost(playthrough: Playthrough) -> tuple[int, ...]:
    limits = playthrough.world.limits
    return len(playthrough.recipe), limits.gpus + limits.processes + limits.larges + sum(
        len(turn.choices) for turn in playthrough.recipe
    )


def _without(turn: Turn, name: str) -> Turn:
    return replace(turn, choices={key: value for key, value in turn.choices.items() if key != name})


def _rebound(recipe: Recipe, lost: int) -> Iterator[Turn]:
    for turn in recipe:
        yield replace(turn, choices={k: v for k, v in turn.choices.items() if not v.startswith(f"{lost}.")})
