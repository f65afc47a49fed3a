"""What `diagnose` makes of a program's run: one failure, and whose fault that is."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hip_regress._blame.blame import Blame, Party, breach_lines
from hip_regress._blame.inquiry import Inquiry
from hip_regress._calls.constants import Code
from hip_regress._calls.symptoms import Error, Leak, Symptom
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._diagnose.findings import Finding
from hip_regress._diagnose.suspects import Suspect, Suspects, suspects

_MOST_BREACHES = 5


@dataclass(frozen=True)
class Conclusion:
    lines: list[str]
    symptom: Symptom | None
    keys: dict[str, Any]  # of diagnosis.json
    cases: dict[str, str] = field(default_factory=dict)  # files, by their paths


def conclusion_of(inquiry: Inquiry, catalogue: Catalogue) -> Conclusion:
    if not (blame := _chief_blame(inquiry)):
        return Conclusion([], None, {"blame": None, "matches": []})
    diagnosis = inquiry.diagnosis
    found = _suspects(inquiry, blame, catalogue)
    lines = [*blame.lines(), *_further_misuse(inquiry, blame)]
    if blame.name:
        lines += ["", f"`hip-regress show {blame.id}` tells more."]
    elif blame.party is Party.UNKNOWN and found.found:
        lines += ["", *found.lines()]
    elif found.found:
        match = found.found[0].match
        lines += [
            "",
            f"ROCm should have refused that call in good order; see {match.id} ({match.entry.title}).",
        ]
    cases = dict([blame.reproducer.as_file(1, diagnosis.environment, blame.id)]) if blame.reproducer else {}
    symptom = blame.symptom or next((sighting.symptom for sighting in diagnosis.sightings), None)
    keys = blame.to_json() | {"case": next(iter(cases), None), "matches": found.to_json()}
    return Conclusion(lines, symptom, keys, cases)


def _suspects(inquiry: Inquiry, blame: Blame, catalogue: Catalogue) -> Suspects:
    """Once the fault is known to lie elsewhere, what only resembles it would mislead."""
    diagnosis, lab = inquiry.diagnosis, inquiry.lab
    sightings = [sighting for sighting in diagnosis.sightings if sighting.symptom is blame.symptom]
    if blame.name:
        return Suspects(sightings, [Suspect(blame.name.match, sightings[0], blame.name.reproduced, "", True)])
    if blame.party is Party.UNKNOWN:
        stack, may_harm = (lab.stack, lab.allow_harmful) if lab else (None, False)
        return suspects(catalogue, sightings, stack, may_harm, diagnosis.elsewhere)
    found = suspects(catalogue, sightings, None).found if blame.breach else []
    return Suspects(
        sightings, [one for one in found if one.match.is_known and one.match.expects_a_mistake][:1]
    )


def _further_misuse(inquiry: Inquiry, blame: Blame) -> Iterator[str]:
    blamed = blame.breach and (blame.breach.rule, blame.breach.call.origin.where)
    others = [breach for breach in inquiry.misuse if (breach.rule, breach.call.origin.where) != blamed]
    if others:
        yield from ("", "The program also breaks these rules:")
    for breach in others[:_MOST_BREACHES]:
        yield from breach_lines(breach)
    if others[_MOST_BREACHES:]:
        yield f"`hip-regress check` lists {len(others) - _MOST_BREACHES} more."


def _chief_blame(inquiry: Inquiry) -> Blame | None:
    """For the failure that came first, since later ones may follow from it. None if nothing was wrong.

    A leak comes before a failure only if that is a lack of memory, and a rule only if nothing failed.
    """
    findings = sorted(
        (finding for finding in inquiry.diagnosis.findings if not finding.is_handled), key=_order
    )
    misuse = inquiry.misuse
    if not findings or (misuse and isinstance(findings[0].symptom, Leak)):
        return Blame(Party.PROGRAM, None, breach=misuse[0]) if misuse else None
    blame = inquiry.blame(findings[0])
    if blame.party is Party.UNKNOWN and Error(None, Code.hipErrorOutOfMemory).matches(findings[0].symptom):
        leaks = (inquiry.blame(finding) for finding in findings if Leak("vram").matches(finding.symptom))
        return next((leak for leak in leaks if leak.party is Party.ROCM), blame)
    return blame


def _order(finding: Finding) -> tuple[bool, float]:
    """Leaks keep their order, which is the gravest first."""
    is_leak = isinstance(finding.symptom, Leak)
    return is_leak, 0 if is_leak else min((call.serial for call in finding.calls), default=float("inf"))
