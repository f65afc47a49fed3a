"""The short recipes that once reached something new, which later programs are made from.

They hold only the model's moves, so a corpus serves any release, machine or night.
"""

import contextlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import msgspec

from hip_regress._calls.program import Step
from hip_regress._errors import UsageError
from hip_regress._files import write_file
from hip_regress._hunt.generator import situation
from hip_regress._hunt.move import MOVES, Purpose
from hip_regress._hunt.recipe import Draft, Playthrough, Recipe
from hip_regress._results.stored import read_json

CORPUS = "corpus.json"
_FORMAT = 1
_OF_THE_DRIVER = "driver: "
_MOST_KEPT = 4000
_MOST_NEW = 12  # from one program
_LONGEST = 16  # moves


@dataclass
class Corpus:
    format: int = _FORMAT
    recipes: dict[str, Recipe] = field(default_factory=dict)  # by what each reached, the oldest first

    @classmethod
    def read(cls, path: Path) -> "Corpus":
        try:
            corpus = msgspec.convert(stored := read_json(path), cls)
            if "recipes" not in stored:
                raise ValueError("it is no hunt's corpus")
            if corpus.format != _FORMAT:
                raise ValueError(f"it has format {corpus.format}, which needs a newer hip-regress")
        except (OSError, ValueError, msgspec.ValidationError) as error:
            raise UsageError(
                f"cannot read {path}: {error}; give the {CORPUS} of a hunt, or a new file"
            ) from error
        return corpus

    def add(self, recipes: Mapping[str, Recipe]) -> None:
        """The driver's requests are few, and tell most of the runtime, so situations make room first."""
        for reached, recipe in recipes.items():
            self.recipes.setdefault(reached, recipe)
        if (excess := len(self.recipes) - _MOST_KEPT) > 0:
            for reached in sorted(self.recipes, key=lambda key: key.startswith(_OF_THE_DRIVER))[:excess]:
                del self.recipes[reached]

    def samples(self, random: Random, count: int) -> list[Recipe]:
        """Another version's corpus may have moves that this one lacks."""
        weights = [4 if reached.startswith(_OF_THE_DRIVER) else 1 for reached in self.recipes]
        drawn = random.choices(list(self.recipes.values()), weights, k=count) if weights else []
        return [[turn for turn in recipe if turn.name in MOVES] for recipe in drawn]


def exchange(corpus: Corpus, path: Path) -> None:
    """Each of the two gains what the other has."""
    if path.exists():
        corpus.add(Corpus.read(path).recipes)
    write_file(path, msgspec.json.encode(corpus), replace=True)


def novelties(
    playthrough: Playthrough,
    passed: Iterable[Draft],
    requests: Iterable[tuple[Step, int]],
    known: Collection[str],
) -> dict[str, Recipe]:
    """For each thing not yet `known` that a move has reached without failing, the moves that lead there."""
    drafts = {str(draft.turn.serial): draft for draft in passed}
    reached: dict[str, Draft] = {}
    for step, kinds in requests:
        with contextlib.suppress(KeyError):
            draft = drafts[step.location]
            reached.setdefault(f"{_OF_THE_DRIVER}{kinds:x} by {step.operation} in {draft.turn.name}", draft)
    for draft in drafts.values():
        reached.setdefault(situation(draft, playthrough), draft)
    new = [what for what in reached if what not in known][:_MOST_NEW]
    return {what: _leading_to(reached[what], playthrough) for what in new}


def _leading_to(draft: Draft, playthrough: Playthrough) -> Recipe:
    """What made its things, and what last happened to them."""
    past = [playthrough.drafts[serial].turn for serial in sorted(draft.past)]
    makers = [turn for turn in past if turn.move.purpose is Purpose.MAKES][: _LONGEST // 2]
    changes = [turn for turn in past if turn.move.purpose not in (Purpose.LOOKS, Purpose.REVEALS)]
    kept = {turn.serial: turn for turn in (*makers, *changes[len(makers) - _LONGEST + 1 :])}
    return [*(kept[serial] for serial in sorted(kept)), draft.turn]
