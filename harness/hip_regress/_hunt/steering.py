"""Keeps new programs away from failures that were already found, so that they reach what lies behind."""

from collections import Counter
from dataclasses import dataclass

from hip_regress._hunt.move import Role
from hip_regress._hunt.recipe import Draft, Game


@dataclass(frozen=True)
class Trap:
    """What a shrunk recipe still does, which is therefore what its failure needs."""

    last: tuple[str, ...]  # the features of the move that springs it
    near: dict[str, int]  # those of the earlier moves that dealt with the same things
    all: dict[str, int]  # and of all the earlier moves

    @classmethod
    def of(cls, game: Game) -> "Trap":
        """A move that only shows the damage is not to blame, and must stay possible."""
        drafts = list(game.drafts.values())
        while len(drafts) > 1 and drafts[-1].turn.move.role in (Role.REVEALS, Role.AUDITS):
            drafts.pop()
        *earlier, last = drafts
        everything = game.features_of(each.turn.serial for each in earlier)
        return cls(last.features, dict(game.features_of(last.past)), dict(everything))

    def is_sprung_by(self, draft: Draft, game: Game) -> bool:
        return (
            set(self.last) <= set(draft.features)
            and Counter(self.all) <= game.features
            and Counter(self.near) <= game.features_of(draft.past)
        )
