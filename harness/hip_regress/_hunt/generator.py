"""Makes a random recipe. It knows the model's moves, and nothing of any bug."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from random import Random

from hip_regress._hunt.move import MOVES, Move, Purpose
from hip_regress._hunt.moves.endings import is_tidy
from hip_regress._hunt.recipe import Draft, Playthrough
from hip_regress._hunt.steering import Lessons, Trap
from hip_regress._hunt.world import Limits

_BASICS = ("buffers", "contents", "streams", "endings")
_SPECIALS = (
    "ipc",
    "vmm",
    "pools",
    "graphs",
    "threads",
    "mistakes",
    "host",
    "replays",
    "external",
    "processes",
    "scarcity",
)
_LENGTHS = (100, 300, 600)  # in moves; long programs make up for the cost of starting processes
_CANDIDATES = 3  # of which the least explored is played
_CROWD = 24  # things, beyond which a program makes no more until it has given some back


def situation(draft: Draft, playthrough: Playthrough) -> str:
    """A move, how it is made, and what last happened to the things that it works on."""
    latest = [playthrough.drafts[serial].turn.name for serial in sorted(draft.past)[-1:]]
    return ", ".join([*draft.features[-2:], *latest])


def generate(seed: str, limits: Limits, lessons: Lessons) -> Playthrough:
    """The same arguments give the same recipe."""
    random, traps = Random(seed), list(lessons.traps.values())
    gpus, processes = random.choice([1, 1, limits.gpus]), random.choice([1, 2, 2, 2, 3])
    limits = replace(limits, gpus=gpus, processes=processes, larges=random.choice([0, limits.larges]))
    # Now and then one trap is left open, as it may keep programs from more than its own failure.
    spared = random.choice(traps) if traps and random.random() < 0.2 else None
    with Playthrough(limits) as playthrough:
        player = _Player(
            playthrough, random, [trap for trap in traps if trap is not spared], Counter(lessons.reached)
        )
        player.play(_repertoire(random, limits), turns=random.choice(_LENGTHS))
        if random.random() < 0.7:
            player.tidy_up()
    return playthrough


def _repertoire(random: Random, limits: Limits) -> list[Move]:
    """Programs that each leave some calls out reach more than programs that all use everything."""
    families = [*_BASICS, *random.sample(_SPECIALS[:4], random.randint(1, 3))]
    families += [special for special in _SPECIALS[4:] if random.random() < 0.3]
    moves = [move for move in MOVES.values() if move.family in families or move.name in ("send", "close")]
    moves = [move for move in moves if move.purpose is not Purpose.AUDITS and random.random() < 0.9]
    return [move for move in moves if limits.is_virtual or move.purpose is not Purpose.ERRS]


class _Player:
    def __init__(
        self, playthrough: Playthrough, random: Random, traps: Collection[Trap], reached: Counter[str]
    ) -> None:
        self._playthrough = playthrough
        self._random = random
        self._reached = reached
        self._traps = {name: [trap for trap in traps if trap.last[0] == name] for name in MOVES}
        self._serial = 0

    def play(self, moves: list[Move], turns: int) -> None:
        for _ in range(turns):
            world = self._playthrough.world
            if world.build.fullness > 0.8:  # The rest is for giving things back.
                return
            fitting = (
                [move for move in moves if move.is_prompt] if world.gate and self._chance(0.85) else moves
            )
            if len(world.things) > _CROWD:
                fitting = [move for move in fitting if move.purpose is not Purpose.MAKES or self._chance(0.2)]
            self._play_one(fitting)

    def tidy_up(self) -> None:
        """Gives everything back, and if no trap is in the way of that, checks that it has come back."""
        endings = [move for move in MOVES.values() if move.purpose is Purpose.ENDS]
        misses = 0
        while not is_tidy(self._playthrough.world) and misses < 5:
            misses = 0 if self._play_one(endings) else misses + 1
        self._play_one([move for move in MOVES.values() if move.purpose is Purpose.AUDITS])

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _play_one(self, moves: list[Move]) -> bool:
        playthrough, drafts, wanted = self._playthrough, [], self._random.choice([1, _CANDIDATES])
        for move in self._random.choices(moves, [move.weight for move in moves], k=20) if moves else ():
            draft = playthrough.draft(self._serial, move.name, self._random)
            if draft and not any(trap.is_sprung_by(draft, playthrough) for trap in self._traps[move.name]):
                drafts.append(draft)
            if len(drafts) == wanted:
                break
        if not drafts:
            return False
        draft = min(drafts, key=lambda draft: self._reached[situation(draft, playthrough)])
        self._reached[situation(draft, playthrough)] += 1
        playthrough.play(draft)
        self._serial += 1
        return True
