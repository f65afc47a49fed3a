"""Keeps new programs away from failures that were already found, so that they reach what lies behind."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from hip_regress._hunt.move import Role
from hip_regress._hunt.recipe import Draft, Game


@dataclass(frozen=True)
class Trap:
    """What a shrunk recipe still does, which is therefore what its failure needs."""

    last: tuple[str, ...]  # the features of the move that springs it
    near: dict[str, int]  # those of the earlier moves that dealt with the same things
    all: dict[str, int]  # and of all the earlier moves
    keys: tuple[str, ...] = ()  # of the suspicions that it has explained

    @classmethod
    def of(cls, game: Game, key: str) -> "Trap":
        """A move that only shows the damage is not to blame, and must stay possible."""
        drafts = list(game.drafts.values())
        while len(drafts) > 1 and drafts[-1].turn.move.role in (Role.REVEALS, Role.AUDITS):
            drafts.pop()
        *earlier, last = drafts
        everything = game.features_of(each.turn.serial for each in earlier)
        return cls(last.features, dict(game.features_of(last.past)), dict(everything), (key,))

    def is_sprung_by(self, draft: Draft, game: Game) -> bool:
        return (
            set(self.last) <= set(draft.features)
            and Counter(self.all) <= game.features
            and Counter(self.near) <= game.features_of(draft.past)
        )

    def widened(self, other: "Trap") -> "Trap":
        """What two ways to one failure have in common."""
        near, everything = Counter(self.near) & Counter(other.near), Counter(self.all) & Counter(other.all)
        last = tuple(each for each in self.last if each in other.last)
        return Trap(last, dict(near), dict(everything), tuple(dict.fromkeys(self.keys + other.keys)))


@dataclass
class Lore:
    """All that earlier programs have taught, and that later ones are made from."""

    traps: dict[str, Trap] = field(default_factory=dict)  # by cause
    reached: dict[str, int] = field(default_factory=dict)  # how often each situation was met

    def add_trap(self, cause: str, trap: Trap) -> None:
        key = f"{cause}, at {trap.last[0]}"
        self.traps[key] = self.traps[key].widened(trap) if key in self.traps else trap

    def explains(self, key: str, game: Game, serial: int) -> bool:
        """Whether a recipe that failed in that move had walked into a trap for such a failure."""
        traps = [each for each in self.traps.values() if key in each.keys]
        drafts = [each for each in game.drafts.values() if each.turn.serial <= serial]
        return any(trap.is_sprung_by(draft, game) for trap in traps for draft in drafts)

    def add_reached(self, situations: Iterable[str]) -> None:
        for each in situations:
            self.reached[each] = self.reached.get(each, 0) + 1

    def copy(self) -> "Lore":
        return Lore(dict(self.traps), dict(self.reached))
