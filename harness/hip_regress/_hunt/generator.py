"""Makes a random recipe. It knows the model's moves, and nothing of any bug."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from random import Random
from typing import Any

from hip_regress._hunt.move import MOVES, Move, Purpose
from hip_regress._hunt.moves.endings import is_tidy
from hip_regress._hunt.recipe import SKETCHED, Draft, Playthrough, Recipe
from hip_regress._hunt.steering import Lessons, Trap
from hip_regress._hunt.things import Process, Thing
from hip_regress._hunt.world import Limits

_BASICS = ("buffers", "contents", "streams", "endings")
_SUBJECTS = ("ipc", "vmm", "pools", "graphs", "host", "replays", "external")
_SLOW = ("threads", "processes", "scarcity")  # which most programs do without
_MISTAKEN = 0.3  # the share of phases that have mistakes
# In moves. Long programs make up for starting processes, and grow. Short ones more often reach their audit.
_LENGTHS = (150, 600, 600, 600)
_PHASES = (50, 100, 200)  # in moves, which have one repertoire
_CANDIDATES = 3  # of which the least explored is played
_CROWD = 24  # things, beyond which a program makes no more until it has given some back


def situation(draft: Draft, playthrough: Playthrough) -> str:
    """A move, how it is made, and what last happened to the things that it works on."""
    latest = [playthrough.drafts[max(draft.past)].turn.name] if draft.past else []
    return ", ".join([*draft.features[-2:], *latest])


def generate(seed: str, limits: Limits, lessons: Lessons, samples: Sequence[Recipe] = ()) -> Playthrough:
    """The same arguments give the same recipe. Mutations of some of the `samples` go into it."""
    random, traps = _Leaning(seed), list(lessons.traps.values())
    gpus, processes = random.choice([1, 1, limits.gpus]), random.choice([1, 2, 2, 2, 3])
    limits = replace(limits, gpus=gpus, processes=processes, larges=random.choice([0, limits.larges]))
    # Now and then one trap is left open, as it may keep programs from more than its own failure.
    spared = random.choice(traps) if traps and random.random() < 0.2 else None
    length = random.choice(_LENGTHS)
    length = round(length * lessons.growth) if length > min(_LENGTHS) else length
    slow = [family for family in _SLOW if random.random() < 0.25]
    traps += [Trap((root,), {}, {}) for root in sorted(lessons.roots()) if random.random() < 0.75]
    with Playthrough(limits) as playthrough:
        player = _Player(playthrough, random, [trap for trap in traps if trap is not spared], lessons)
        while length > 0 and player.has_room:
            turns = min(length, random.choice(_PHASES))
            length -= turns
            player.play_phase(_repertoire(random, limits, slow), turns, samples, is_last=not length)
        if random.random() < 0.7:
            player.tidy_up()
    return playthrough


def _repertoire(random: Random, limits: Limits, slow: list[str]) -> list[Move]:
    """Phases that each leave some calls out reach more than phases that all use everything."""
    families = [*_BASICS, *slow, *random.sample(_SUBJECTS, random.randint(1, 4))]
    families += ["mistakes"] * (random.random() < _MISTAKEN)
    moves = [move for move in MOVES.values() if move.family in families or move.name in ("send", "close")]
    return [move for move in moves if _is_allowed(move, limits) and random.random() < 0.9]


def _is_allowed(move: Move, limits: Limits) -> bool:
    return move.purpose is not Purpose.AUDITS and (limits.is_virtual or move.purpose is not Purpose.ERRS)


class _Leaning(Random):
    """Where it has a choice, it prefers one process, or what has been dealt with since some move."""

    process: Process | None = None
    since: int | None = None

    def choice(self, options: Any) -> Any:
        near = []
        if self.since is not None and isinstance(options[-1], Thing):
            near = [
                option for option in options if max(getattr(option, "history", ()), default=-1) >= self.since
            ]
        if self.process and not near and isinstance(options[-1], (Thing, Process)):
            near = [option for option in options if getattr(option, "process", option) is self.process]
        return super().choice(near or options)


class _Deck:
    """Moves, to be drawn by their weights."""

    def __init__(self, moves: Iterable[Move]) -> None:
        self.moves = list(moves)
        self._weights = list(accumulate(move.weight for move in self.moves))

    def draw(self, random: Random) -> Move:
        return random.choices(self.moves, cum_weights=self._weights)[0]


_ENDINGS = _Deck(move for move in MOVES.values() if move.purpose is Purpose.ENDS)
_AUDITS = _Deck(move for move in MOVES.values() if move.purpose is Purpose.AUDITS)


class _Player:
    def __init__(
        self, playthrough: Playthrough, random: _Leaning, traps: Collection[Trap], lessons: Lessons
    ) -> None:
        self._playthrough, self._world = playthrough, playthrough.world
        self._random = random
        self._reached = Counter(lessons.reached)
        self._traps = defaultdict(list)
        for trap in traps:
            self._traps[trap.last[0]].append(trap)
        self._serial = 0
        self._may_end_processes = False

    @property
    def has_room(self) -> bool:
        return self._world.build.fullness <= 0.8  # The rest is for giving things back.

    def play_phase(self, moves: list[Move], turns: int, samples: Sequence[Recipe], is_last: bool) -> None:
        self._may_end_processes = is_last  # or a long program would soon have only one
        self._give_back(down_to=_CROWD // 2)
        every, prompt = _Deck(moves), _Deck(move for move in moves if move.is_prompt)
        sparing = _Deck(move for move in moves if move.purpose is not Purpose.MAKES)
        mutates, first = bool(samples) and self._chance(0.5), self._serial
        for _ in range(turns):
            if not self.has_room or self._serial - first >= turns:
                return
            if mutates and self._chance(0.2):
                self._give_back(down_to=_CROWD)
                self._mutate(self._random.choices(samples, k=self._random.choice([1, 1, 2])), every)
                continue
            # A worker is sent a stretch of its own steps at once, so staying with one process is quicker.
            if self._chance(0.2):
                self._random.process = Random.choice(self._random, [None, *self._world.living])
            is_crowded = len(self._world.things) > _CROWD and self._chance(0.8)
            self._play_one(
                prompt if self._world.gate and self._chance(0.85) else sparing if is_crowded else every
            )

    def tidy_up(self) -> None:
        """Gives everything back, and if no trap is in the way of that, checks that it has come back."""
        self._give_back(down_to=0)
        self._play_one(_AUDITS)

    def _give_back(self, down_to: int) -> None:
        self._random.process, misses = None, 0
        while len(self._world.things) > down_to and not is_tidy(self._world) and misses < 5:
            misses = 0 if self._play_one(_ENDINGS) else misses + 1

    def _mutate(self, recipes: Sequence[Recipe], others: _Deck) -> None:
        """Plays them with moves left out, changed and added. Each leans to the things of those before."""
        self._random.since = self._serial
        for recipe in recipes:
            serials: dict[str, int] = {}  # in this program, by those in the recipe
            for turn in recipe:
                if not (self.has_room and _is_allowed(turn.move, self._world.limits)) or self._chance(0.05):
                    continue
                choices = {name: _relabelled(value, serials) for name, value in turn.choices.items()}
                wished = (
                    process for process in self._world.living if process.label == choices.get("process")
                )
                self._random.process = next(wished, None)
                is_kept = turn.serial != SKETCHED and self._chance(0.85)
                draft = (is_kept and self._draft(turn.move, choices)) or self._draft(turn.move, self._random)
                if draft:
                    serials[str(turn.serial)] = self._serial
                    self._play(draft)
                if self._chance(0.1):
                    self._play_one(others)
        for _ in range(self._random.randint(2, 6) * self.has_room):
            self._play_one(others)
        self._random.since = None

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _play_one(self, deck: _Deck) -> bool:
        drafts, wanted = [], _CANDIDATES if self._chance(0.5) else 1
        for _ in range(20 if deck.moves else 0):
            if draft := self._draft(deck.draw(self._random), self._random):
                drafts.append(draft)
            if len(drafts) == wanted:
                break
        if drafts:
            self._play(min(drafts, key=lambda draft: self._reached[situation(draft, self._playthrough)]))
        return bool(drafts)

    def _draft(self, move: Move, source: Random | dict[str, str]) -> Draft | None:
        if move.name == "end_process" and not self._may_end_processes:
            return None
        draft = self._playthrough.draft(self._serial, move.name, source)
        is_trapped = draft and any(
            trap.is_sprung_by(draft, self._playthrough) for trap in self._traps[move.name]
        )
        return None if is_trapped else draft

    def _play(self, draft: Draft) -> None:
        self._reached[situation(draft, self._playthrough)] += 1
        self._playthrough.play(draft)
        self._serial += 1


def _relabelled(choice: str, serials: dict[str, int]) -> str:
    """A thing's label begins with the serial of the move that made it. One that was not made matches none."""
    serial, dot, place = choice.partition(".")
    return f"{serials.get(serial)}.{place}" if dot and serial.isdecimal() else choice
