"""Cuts a failing recipe down, until no move can go and no choice can be plainer."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import attrgetter

from hip_regress._hunt.recipe import Game, Recipe, Turn, played
from hip_regress._hunt.world import Ground

# The serial of the move in which a game fails in the same way, or None if it does not.
Oracle = Callable[[Game], int | None]


def shrink(game: Game, serial: int, fails: Oracle, is_repeatable: Callable[[Game], bool]) -> Game | None:
    """`game` has failed in the move `serial`. None if it does not do so again."""
    shrinker = _Shrinker(game, fails)
    shrinker.stop_at(serial)
    if not (shrinker.keep_related() or is_repeatable(shrinker.best)):
        return None
    shrinker.narrow_ground()
    shrinker.cut_runs()
    while shrinker.simplify() | shrinker.cut_singly() | shrinker.narrow_ground():
        pass
    return shrinker.best


class _Shrinker:
    def __init__(self, game: Game, fails: Oracle) -> None:
        self.best = game
        self._fails = fails
        self._passed: set[object] = set()

    def stop_at(self, serial: int) -> None:
        """In a recipe that is played twice, any move may need all the others."""
        if not self.best.is_played_twice:
            kept = [each for each in self.best.recipe if each.serial <= serial]
            self.best = played(kept, self.best.world.ground)

    def keep_related(self) -> bool:
        """Most failures need only the moves that dealt with the same things as the last, or the last few."""
        drafts = list(self.best.drafts.values())
        for few in (1, 4, 16):
            related = {each.turn.serial for each in drafts[-few:]}
            for draft in reversed(drafts):
                if draft.turn.serial in related:
                    related |= draft.past
            if self._adopt([each.turn for each in drafts if each.turn.serial in related]):
                return True
        return False

    def narrow_ground(self) -> bool:
        """Starting processes is most of what a run costs."""
        before = self.best
        for fewer in ({"processes": 1, "gpus": 1}, {"processes": 1}, {"processes": 2}, {"gpus": 1}):
            ground = self.best.world.ground
            if all(getattr(ground, name) >= count for name, count in fewer.items()):
                self._adopt(self.best.recipe, replace(ground, **fewer))  # type: ignore[arg-type]
        return self.best is not before

    def cut_runs(self) -> None:
        """First all moves of one kind at a time, which takes few runs. Then ever shorter stretches."""
        for kind_of in (attrgetter("move.role"), attrgetter("move.family"), attrgetter("name")):
            for kind, _ in Counter(map(kind_of, self.best.recipe[:-1])).most_common():
                if len(self.best.recipe) > 12:
                    *earlier, last = self.best.recipe
                    self._adopt([*(each for each in earlier if kind_of(each) != kind), last])
        length = len(self.best.recipe) // 2
        while length > 1:
            for start in range(len(self.best.recipe) - 1 - length, -length, -length):
                recipe = self.best.recipe
                self._adopt(recipe[: max(start, 0)] + recipe[min(start + length, len(recipe) - 1) :])
            length //= 2

    def cut_singly(self) -> bool:
        """What used a move's product goes with it, or else takes another thing in its place."""
        before = len(self.best.recipe)
        for turn in self.best.recipe[::-1]:
            rest = [each for each in self.best.recipe if each.serial != turn.serial]
            if len(rest) < len(self.best.recipe) and not self._adopt(rest):
                self._adopt(list(_rebound(rest, turn.serial)))
        return len(self.best.recipe) < before

    def simplify(self) -> bool:
        before = self.best
        self._adopt([replace(each, choices=self._essential(each.serial)) for each in self.best.recipe])
        for turn in self.best.recipe:
            for name in sorted(turn.choices.keys() - self._essential(turn.serial).keys()):
                self._adopt(
                    [
                        _without(each, name) if each.serial == turn.serial else each
                        for each in self.best.recipe
                    ]
                )
        return self.best is not before

    def _essential(self, serial: int) -> dict[str, str]:
        draft = self.best.drafts.get(serial)
        return {name: draft.turn.choices[name] for name in draft.subjects} if draft else {}

    def _adopt(self, recipe: Recipe, ground: Ground | None = None) -> bool:
        game = played(recipe, ground or self.best.world.ground)
        # A recipe that has lost its last move is most unlikely to fail.
        is_hopeful = game.recipe and (game.recipe[-1].name == recipe[-1].name)
        if not is_hopeful or _cost(game) >= _cost(self.best) or (key := _identity(game)) in self._passed:
            return False
        is_same = key == _identity(self.best)
        if (serial := game.recipe[-1].serial if is_same else self._fails(game)) is None:
            self._passed.add(key)
            return False
        self.best = game
        self.stop_at(serial)
        return True


def _identity(game: Game) -> object:
    return game.world.ground.gpus, game.program()


def _cost(game: Game) -> tuple[int, ...]:
    ground = game.world.ground
    return len(game.recipe), ground.gpus + ground.processes + sum(len(each.choices) for each in game.recipe)


def _without(turn: Turn, name: str) -> Turn:
    return replace(turn, choices={key: value for key, value in turn.choices.items() if key != name})


def _rebound(recipe: Recipe, lost: int) -> Iterator[Turn]:
    for turn in recipe:
        yield replace(turn, choices={k: v for k, v in turn.choices.items() if not v.startswith(f"{lost}.")})
