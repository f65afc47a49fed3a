"""Asks which known bugs fit the failure of a private case or a generated program."""

import re
from collections.abc import Iterable
from dataclasses import replace

from hip_regress._calls.call import Call
from hip_regress._calls.functions import FUNCTIONS
from hip_regress._calls.sameness import is_in_own_code
from hip_regress._calls.symptoms import Crash, Hang, Leak
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.wording import describe_range
from hip_regress._matching.history import History
from hip_regress._matching.ranking import Match, rank, triggers_of
from hip_regress._matching.sighting import Sighting
from hip_regress._results.model import VariantResult
from hip_regress._state.moment import Visibility
from hip_regress._verdicts.observation import Observation
from hip_regress._verdicts.verdict import Outcome

_MOST = 3


def matches_of(
    seen: Observation, entries: Iterable[Entry], stack: StackTraits, vram: int | None
) -> list[Match]:
    """The best first. `vram` is the size of each GPU's memory."""
    symptom, lead = seen.symptom, seen.lead
    if symptom is None:
        return []
    processes = seen.evidence["processes"] if seen.evidence else []
    culprit = next((process for process in processes if process["name"] == symptom.process), None)
    calls, output = list(lead.history), f"{culprit['output']}\n{culprit['stacks']}" if culprit else ""
    if isinstance(symptom, Leak):
        calls.append(Call("measure"))
    elif is_in_own_code(symptom):
        forks = [call for call in calls if call.function == "fork" and call.process == symptom.process]
        calls.append(
            Call("read", forks[-1].arguments["child"] if forks else symptom.process or "", code=None)
        )
    elif isinstance(symptom, Hang | Crash) and symptom.call == "exit":
        calls = [call for call in calls if (call.function, call.process) != ("exit", symptom.process)]
        calls.append(Call("exit", symptom.process or "", code=None))
    elif isinstance(symptom, Hang) and not symptom.call and culprit:
        stuck = _stuck_calls(culprit["stacks"], culprit["name"])
        first, *others = dict.fromkeys(call.function for call in stuck) or [""]
        symptom, calls = replace(symptom, call=first or None, other_calls=tuple(others)), [*calls, *stuck]
    view = Visibility(not lead.has_programs, not (lead.has_programs or lead.has_gaps), vram)
    history = History.of(calls, triggers_of(entries), view)
    return rank(entries, Sighting(symptom, history, stack, output=output, has_own_code=lead.has_programs))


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
    others = [other for other in catalogue if other.id != entry.id]
    if not (matches := matches_of(seen, others, entry.runs_on(stack), vram)[:_MOST]):
        return result
    notes = [note for note in result.note.split("; ") if note and note != "no failure is on record"]
    note = "; ".join([*notes, _in_words(matches)])
    return replace(result, note=note, resembles=tuple(match.id for match in matches))


def _in_words(matches: list[Match]) -> str:
    best, *others = matches
    about = best.fix if best.applies else f"on record only for {describe_range(best.bug)}"
    also = f", or else {' or '.join(match.id for match in others)}" if others else ""
    return f"it resembles {best.id} ({about}){also}"


def _stuck_calls(stacks: str, process: str) -> list[Call]:
    """A program's calls are not logged, but its frames may name them. The outermost is the one it made."""
    found = []
    for number, thread in enumerate(stacks.split("\n\n")):
        names = [name for name in re.findall(r"hip[A-Z][A-Za-z]+", thread) if name in FUNCTIONS]
        found += [Call(name, process, number, code=None) for name in names[-1:]]
    return found
