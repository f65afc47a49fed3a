"""Makes a random recipe. It knows the model's moves, and nothing of any bug."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from random import Random

from hip_regress._hunt.move import MOVES, Move, Role
from hip_regress._hunt.moves.endings import is_tidy
from hip_regress._hunt.recipe import Draft, Game
from hip_regress._hunt.steering import Lore, Trap
from hip_regress._hunt.world import Ground

_BASICS = ("buffers", "contents", "streams", "endings")
_SPECIALS = ("ipc", "vmm", "pools", "graphs", "threads", "mistakes")
_LENGTHS = (100, 300, 600)  # in moves; long programs make up for the cost of starting processes
_CANDIDATES = 3  # of which the least explored is played
_CROWD = 24  # things, beyond which a program makes no more until it has given some back


def situation(draft: Draft, game: Game) -> str:
    """A move, how it is made, and what last happened to the things that it works on."""
    latest = [game.drafts[each].turn.name for each in sorted(draft.past)[-1:]]
    return ", ".join([*draft.features[-2:], *latest])


def generate(seed: str, ground: Ground, lore: Lore) -> Game:
    """The same arguments give the same recipe."""
    random, traps = Random(seed), list(lore.traps.values())
    gpus, processes = random.choice([1, 1, ground.gpus]), random.choice([1, 2, 2, 2, 3])
    ground = replace(ground, gpus=gpus, processes=processes, larges=random.choice([0, ground.larges]))
    # Now and then one trap is left open, as it may keep programs from more than its own failure.
    spared = random.choice(traps) if traps and random.random() < 0.2 else None
    with Game(ground) as game:
        player = _Player(game, random, [each for each in traps if each is not spared], Counter(lore.reached))
        player.play(_repertoire(random, ground), turns=random.choice(_LENGTHS))
        if random.random() < 0.7:
            player.tidy_up()
    return game


def _repertoire(random: Random, ground: Ground) -> list[Move]:
    """Programs that each leave some calls out reach more than programs that all use everything."""
    families = [*_BASICS, *random.sample(_SPECIALS[:4], random.randint(1, 3))]
    families += [each for each in _SPECIALS[4:] if random.random() < 0.3]
    moves = [each for each in MOVES.values() if each.family in families or each.name in ("send", "close")]
    moves = [each for each in moves if each.role is not Role.AUDITS and random.random() < 0.9]
    return [each for each in moves if ground.is_virtual or each.role is not Role.ERRS]


class _Player:
    def __init__(self, game: Game, random: Random, traps: Collection[Trap], reached: Counter[str]) -> None:
        self._game = game
        self._random = random
        self._reached = reached
        self._traps = {name: [each for each in traps if each.last[0] == name] for name in MOVES}
        self._serial = 0

    def play(self, moves: list[Move], turns: int) -> None:
        for _ in range(turns):
            world = self._game.world
            fitting = (
                [each for each in moves if each.is_prompt] if world.gate and self._chance(0.85) else moves
            )
            if len(world.things) > _CROWD:
                fitting = [each for each in fitting if each.role is not Role.MAKES or self._chance(0.2)]
            self._play_one(fitting)

    def tidy_up(self) -> None:
        """Gives everything back, and if no trap is in the way of that, checks that it has come back."""
        endings = [each for each in MOVES.values() if each.role is Role.ENDS]
        misses = 0
        while not is_tidy(self._game.world) and misses < 5:
            misses = 0 if self._play_one(endings) else misses + 1
        self._play_one([each for each in MOVES.values() if each.role is Role.AUDITS])

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _play_one(self, moves: list[Move]) -> bool:
        game, drafts, wanted = self._game, [], self._random.choice([1, _CANDIDATES])
        for move in self._random.choices(moves, [each.weight for each in moves], k=20) if moves else ():
            draft = game.draft(self._serial, move.name, self._random)
            if draft and not any(each.is_sprung_by(draft, game) for each in self._traps[move.name]):
                drafts.append(draft)
            if len(drafts) == wanted:
                break
        if not drafts:
            return False
        draft = min(drafts, key=lambda each: self._reached[situation(each, game)])
        self._reached[situation(draft, game)] += 1
        game.play(draft)
        self._serial += 1
        return True
