"""Asks which known bug a private case or a generated program has met, when it has none on record."""

import re
from dataclasses import replace

from hip_regress._calls.program import Program
from hip_regress._calls.symptoms import Crash, Hang, Symptom
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.matching import Match, SeenCall, Sighting, rank
from hip_regress._catalogue.steps import hip_functions
from hip_regress._catalogue.wording import describe_range
from hip_regress._results.model import VariantResult
from hip_regress._results.observation import Observation
from hip_regress._results.verdict import Outcome

_MOST = 3


def known_as(catalogue: Catalogue, program: Program, symptom: Symptom, stack: StackTraits) -> str | None:
    """The ID whose bug explains this failure on this stack. The program ends with the step that failed."""
    matches = rank(catalogue, Sighting.of_program(program, symptom, stack))
    return next((each.id for each in matches if each.is_known), None)


def with_resemblance(
    result: VariantResult,
    seen: Observation,
    entry: Entry,
    catalogue: Catalogue,
    stack: StackTraits,
    vram: int,
) -> VariantResult:
    if entry.is_ours or result.outcome not in (Outcome.REGRESSION, Outcome.CHANGED) or not stack.release:
        return result
    sighting = _sighting(seen)
    if sighting is None:
        return result
    others = (each for each in catalogue if each.id != entry.id)
    matches = rank(others, replace(sighting, traits=entry.runs_on(stack), capacity=vram))[:_MOST]
    if not matches:
        return result
    notes = [each for each in result.note.split("; ") if each and each != "no failure is on record"]
    note = "; ".join([*notes, _in_words(matches)])
    return replace(result, note=note, resembles=tuple(each.id for each in matches))


def _in_words(matches: list[Match]) -> str:
    best, *others = matches
    about = best.fix if best.applies else f"on record only for {describe_range(best.bug)}"
    also = f", or else {' or '.join(each.id for each in others)}" if others else ""
    return f"it resembles {best.id} ({about}){also}"


def _sighting(seen: Observation) -> Sighting | None:
    symptom, prelude = seen.symptom, seen.prelude
    if symptom is None:
        return None
    processes = seen.evidence["processes"] if seen.evidence else []
    culprit = next((each for each in processes if each["name"] == symptom.process), None)
    sighting = Sighting(symptom, prelude.history, complete=not prelude.has_programs, gaps=prelude.has_gaps)
    if culprit is None:
        return sighting
    sighting = replace(sighting, output=f"{culprit['output']}\n{culprit['stacks']}")
    if isinstance(symptom, Crash):
        return replace(sighting, has_own_code=prelude.has_programs or symptom.call != "exit")
    if (
        isinstance(symptom, Hang)
        and not symptom.call
        and (stuck := _stuck_calls(culprit["stacks"], culprit["name"]))
    ):
        first, *others = dict.fromkeys(each.function for each in stuck)
        symptom = replace(symptom, call=first, other_calls=tuple(others))
        return replace(sighting, symptom=symptom, calls=[*sighting.calls, *stuck], complete=False)
    return sighting


def _stuck_calls(stacks: str, process: str) -> list[SeenCall]:
    """A program's calls are not logged, but its frames may name them. The outermost is the one it made."""
    found = []
    for number, thread in enumerate(stacks.split("\n\n")):
        names = [each for each in re.findall(r"hip[A-Z][A-Za-z]+", thread) if each in hip_functions()]
        found += [SeenCall(name, process, number, code=None) for name in names[-1:]]
    return found
