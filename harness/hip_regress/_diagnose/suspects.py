"""The known bugs that resemble a failure, and whether this stack has them. Only `_blame/` confirms one."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._matching.ranking import Match, rank
from hip_regress._matching.sighting import Sighting
from hip_regress._results.model import VariantResult
from hip_regress._session.stack import Stack
from hip_regress._session.variant import VariantRunner
from hip_regress._verdicts.observation import Observed

_MOST_LISTED, _MOST_RUN = 5, 3
_TRIES_OF_A_RACE = 3


@dataclass(frozen=True)
class Suspect:
    match: Match
    sighting: Sighting
    reproduced: bool | None = None  # by its case, on this stack; None if that gave no verdict
    trial: str = "its case was not run"
    is_confirmed: bool = False

    @property
    def status(self) -> str:
        if self.is_confirmed:
            return "confirmed"
        return "unlikely" if self.reproduced is False and not self.match.bug.intermittent else "possible"

    def to_json(self) -> dict[str, Any]:
        match = self.match
        return {
            "id": match.id,
            "title": match.entry.title,
            "variant": match.variant.name,
            "explains": self.sighting.symptom.to_json(),
            "confirmed": self.is_confirmed,
            "reproduced": self.reproduced,
            "reason": match.reason,
            "workaround": match.entry.workaround,
            "fixed_in": match.fixed_in,
        }

    def lines(self) -> Iterator[str]:
        match = self.match
        yield f"{match.id:<9}  {self.status:<9}  {match.entry.title}"
        yield f"    why:         {match.reason}"
        yield f"    here:        {self.trial}"
        yield f"    status:      {match.fix}"
        if match.entry.workaround and match.has_fired and self.status != "unlikely":
            yield f"    workaround:  {match.entry.workaround}"


@dataclass(frozen=True)
class Suspects:
    sightings: Sequence[Sighting]  # the worst first
    found: Sequence[Suspect]  # the best first

    @property
    def sighting(self) -> Sighting | None:
        """The one that the best match explains, or else the worst. It is never a supposed one."""
        candidates = (*(suspect.sighting for suspect in self.found), *self.sightings)
        return next((candidate for candidate in candidates if not candidate.is_supposed), None)

    def to_json(self) -> list[dict[str, Any]]:
        return [suspect.to_json() for suspect in self.found]

    def lines(self) -> list[str]:
        lines: list[str] = []
        explained = {id(suspect.sighting): suspect.sighting for suspect in self.found}
        for sighting in explained.values():
            lines += ["", _heading(sighting)]
            lines += [
                line for suspect in self.found if suspect.sighting is sighting for line in suspect.lines()
            ]
        seen = [sighting for sighting in self.sightings if not sighting.is_supposed]
        if seen and not self.found:
            lines += ["", f"No known bug fits {' or '.join(map(_subject, seen))}."]
        elif self.sightings and not self.found:
            lines += ["", "Even if the program stopped there, no known bug fits."]
        if self.found:
            lines += ["", f"`hip-regress show {self.found[0].match.id}` tells more."]
        return lines[1:]


def suspects(
    catalogue: Catalogue,
    sightings: Sequence[Sighting],
    stack: Stack | None,
    allow_harmful: bool = False,
    elsewhere: Collection[str] = (),
) -> Suspects:
    """Without a `stack` it only ranks. `elsewhere` are the processes that have run on another."""
    # Each symptom's best match comes before any symptom's second best.
    ranked = [
        (at, Suspect(match, sighting))
        for sighting in sightings
        for at, match in enumerate(rank(catalogue, sighting))
    ]
    ranked.sort(key=lambda pair: (pair[1].sighting.is_supposed, not pair[1].match.is_known, pair[0]))
    best: dict[str, Suspect] = {}
    for _, suspect in ranked:
        best.setdefault(suspect.match.id, suspect)
    found = list(best.values())[:_MOST_LISTED]
    if stack:
        found[:_MOST_RUN] = _tried(
            found[:_MOST_RUN], VariantRunner(stack, catalogue, allow_harmful=allow_harmful), elsewhere
        )
        found.sort(key=lambda suspect: suspect.status == "unlikely")
    return Suspects(sightings, found)


def _tried(found: list[Suspect], runner: VariantRunner, elsewhere: Collection[str]) -> Iterator[Suspect]:
    halt = None
    for suspect in found:
        entry, bug = suspect.match.entry, suspect.match.bug
        # The virtual GPU would take on that driver, and so show a bug that the program cannot have met.
        other_driver = not entry.has_its_driver(runner.stack.traits)
        is_elsewhere = suspect.sighting.symptom.process in elsewhere
        why_not = halt or (other_driver and f"it needs {entry.needed_driver}")
        if why_not := why_not or (is_elsewhere and "that process runs on another stack"):
            yield replace(suspect, trial=f"its case was not run: {why_not}")
            continue
        for _ in range(_TRIES_OF_A_RACE):
            finished = runner.run(entry, suspect.match.variant)
            result, halt = finished.result, finished.halt
            if halt or result.observed is not Observed.CORRECT or not (result.race or bug.intermittent):
                break
        yield _judged(suspect, result)


def _judged(suspect: Suspect, result: VariantResult) -> Suspect:
    shown = [symptom for symptom in result.symptoms if suspect.match.bug.shows_as(symptom)]
    if shown and result.under_test:
        return replace(suspect, reproduced=True, trial=f"its case fails on this stack: {shown[0]}")
    if result.observed is Observed.CORRECT:
        by_chance = result.race or suspect.match.bug.intermittent
        often = f" {_TRIES_OF_A_RACE} times, but the bug does not show every time" if by_chance else ""
        return replace(suspect, reproduced=False, trial=f"its case passes on this stack{often}")
    return replace(suspect, trial=f"its case cannot tell: {result.summary}")


def _heading(sighting: Sighting) -> str:
    if sighting.is_supposed:
        return f"If it is {_subject(sighting)}, these known bugs fit:"
    return f"Known bugs that fit {_subject(sighting)}:"


def _subject(sighting: Sighting) -> str:
    return f'"{sighting.symptom}"'
