"""Keeps new programs away from failures that were already found, so that they reach what lies behind."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from hip_regress._hunt.move import Purpose
from hip_regress._hunt.recipe import Draft, Playthrough

STUCK = "hangs in a wait"  # the key of all such suspicions
_WAYS_TO_A_ROOT = 3
_LEAST_GROWTH, _MOST_GROWTH = 1, 5


@dataclass(frozen=True)
class Trap:
    """What a shrunk recipe still does, which is therefore what its failure needs."""

    last: tuple[str, ...]  # the features of the move that springs it
    near: dict[str, int]  # those of the earlier moves that dealt with the same things
    all: dict[str, int]  # and of all the earlier moves
    keys: tuple[str, ...] = ()  # of the suspicions that it has explained

    @classmethod
    def of(cls, playthrough: Playthrough, key: str, is_stuck_waiting: bool = False) -> "Trap":
        """A move that only shows the damage is not to blame, and must stay possible."""
        drafts = list(playthrough.drafts.values())
        while len(drafts) > 1 and drafts[-1].turn.move.purpose in (Purpose.REVEALS, Purpose.AUDITS):
            drafts.pop()
        queueing = [place for place, draft in enumerate(drafts) if _queues_work(draft)]
        *earlier, last = drafts[: queueing[-1] + 1] if is_stuck_waiting and queueing else drafts
        everything = playthrough.features_of(draft.turn.serial for draft in earlier)
        return cls(last.features, dict(playthrough.features_of(last.past)), dict(everything), (key,))

    def is_sprung_by(self, draft: Draft, playthrough: Playthrough) -> bool:
        if not all(feature in draft.features for feature in self.last):
            return False
        return _has(playthrough.features, self.all) and (
            not self.near or _has(playthrough.features_of(draft.past), self.near)
        )

    def widened(self, other: "Trap") -> "Trap":
        """What two ways to one failure have in common."""
        near, everything = Counter(self.near) & Counter(other.near), Counter(self.all) & Counter(other.all)
        last = tuple(feature for feature in self.last if feature in other.last)
        return Trap(last, dict(near), dict(everything), tuple(dict.fromkeys(self.keys + other.keys)))


def _queues_work(draft: Draft) -> bool:
    return draft.turn.move.is_prompt and draft.turn.move.purpose is Purpose.USES


def _move_of(situation: str) -> str:
    return situation.partition(" ")[0].removesuffix(",")


def _has(features: Counter[str], wanted: dict[str, int]) -> bool:
    return all(features[feature] >= count for feature, count in wanted.items())


@dataclass
class Lessons:
    """All that earlier programs have taught, and that later ones are made from."""

    traps: dict[str, Trap] = field(default_factory=dict)  # by cause
    reached: dict[str, int] = field(default_factory=dict)  # how often each situation was met
    growth: float = 1  # of programs' lengths

    def add_trap(self, cause: str, trap: Trap) -> None:
        key = f"{cause}, at {trap.last[0]}"
        self.traps[key] = self.traps[key].widened(trap) if key in self.traps else trap

    def roots(self) -> set[str]:
        """For each failure that has shown in several moves, the rarest move that all its ways share.

        Such a bug spoils something early and shows almost anywhere, so no number of traps would do.
        """
        ways: defaultdict[str, list[set[str]]] = defaultdict(list)
        for cause, trap in self.traps.items():
            failure = STUCK if STUCK in trap.keys else cause.partition(", ")[0]
            if trap.keys:  # The others only set a move aside.
                ways[failure].append({feature.split()[0] for feature in (*trap.all, *trap.last)})
        shared = [set.intersection(*moves) for moves in ways.values() if len(moves) >= _WAYS_TO_A_ROOT]
        return {min(sorted(moves), key=self._commonness) for moves in shared if moves}

    def _commonness(self, move: str) -> int:
        return sum(count for situation, count in self.reached.items() if _move_of(situation) == move)

    def explains(self, key: str, playthrough: Playthrough, serial: int) -> bool:
        """Whether a recipe that failed in that move had walked into a trap for such a failure."""
        traps = [trap for trap in self.traps.values() if key in trap.keys]
        drafts = [draft for draft in playthrough.drafts.values() if draft.turn.serial <= serial]
        return any(trap.is_sprung_by(draft, playthrough) for trap in traps for draft in drafts)

    def add_reached(self, situations: Iterable[str]) -> None:
        for situation in situations:
            self.reached[situation] = self.reached.get(situation, 0) + 1

    def add_ending(self, has_failed: bool) -> None:
        """The moves after a failure are wasted, but cost less than starting processes again."""
        self.growth = min(_MOST_GROWTH, max(_LEAST_GROWTH, self.growth * (0.92 if has_failed else 1.12)))

    def take_in(self, other: "Lessons") -> None:
        self.traps = other.traps | self.traps
        self.reached = dict(Counter(self.reached) + Counter(other.reached))

    def copy(self) -> "Lessons":
        return Lessons(dict(self.traps), dict(self.reached), self.growth)
