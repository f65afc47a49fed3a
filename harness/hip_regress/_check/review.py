"""Goes through one watched run of a test suite for its findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from hip_regress._blame.blame import Blame, Party, place_of
from hip_regress._blame.inquiry import Inquiry
from hip_regress._calls.call import Call
from hip_regress._calls.origin import NOWHERE
from hip_regress._calls.symptoms import Error, Wrong
from hip_regress._catalogue.bug import Bug, StackTraits, applies
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.wording import describe_range
from hip_regress._check.outcome import NEW, Finding, Kind, Run
from hip_regress._diagnose.coverage import unfollowed_gaps
from hip_regress._matching.ranking import rank
from hip_regress._results.harm import harm_rank
from hip_regress._rules.rule import Breach

_TRIES_AT_A_LINE = 2
_MOST_LINES = 12  # at which one leak is looked for


def review(inquiry: Inquiry, catalogue: Catalogue, misuse: Iterable[Breach]) -> Run:
    diagnosis, watch = inquiry.diagnosis, inquiry.watch
    environment = diagnosis.environment
    run = Run(
        environment["rocm_version"] or "unknown",
        diagnosis.details["exit_status"],
        environment,
        watch.tests.outcomes(),
    )
    run.gaps = list(unfollowed_gaps(watch))
    run.notes = [f"Not looked at in full: {gap}." for gap in diagnosis.gaps if gap not in run.gaps]
    blames = list(_failures(inquiry, catalogue, run))
    traits = StackTraits.of(environment)
    blames += _unseen_leaks(inquiry, blames)
    breaches = [*misuse, *(blame.breach for blame in blames if blame.breach)]
    bugs = sorted(
        (blame for blame in blames if blame.party is Party.ROCM),
        key=lambda blame: harm_rank(filter(None, [blame.symptom])),
    )
    found = [*map(_bug, bugs), *map(_misuse, breaches)]
    found += _exposures(inquiry, catalogue, traits, {finding.name for finding in found})
    run.findings = list({_identity(finding): finding for finding in found[::-1]}.values())[::-1]
    return run


def _failures(inquiry: Inquiry, catalogue: Catalogue, run: Run) -> Iterator[Blame]:
    """A test that passed has expected its failed call, which then counts only if it is a known bug."""
    for failure in inquiry.diagnosis.findings:
        sighting = inquiry.sighting_of(failure)
        test = failure.calls[-1].origin.test if failure.calls else None
        has_passed = run.tests.get(test) == "passed" if test else run.exit_status == 0
        is_expected = failure.is_handled or (has_passed and isinstance(failure.symptom, Error))
        if is_expected and not any(match.is_known for match in rank(catalogue, sighting)):
            continue
        blame = inquiry.blame(failure)
        if blame.party is Party.ROCM or (blame.breach and not is_expected):
            yield blame
        elif not is_expected:
            place = f" at {place_of(blame.call)}" if blame.call and place_of(blame.call) else ""
            words = " ".join([f"{failure.symptom}{place}.", *map(str.strip, blame.summary())])
            is_open = blame.party is not Party.PROGRAM
            (run.gaps if is_open else run.notes).append(words.removesuffix(".") if is_open else words)


def _unseen_leaks(inquiry: Inquiry, blames: list[Blame]) -> list[Blame]:
    """A test's buffers are often too small for a watch to miss them, but a replay can add them up."""
    found: list[Blame] = []
    for entry, leak, calls in inquiry.suspected_leaks():
        by_line: dict[str | None, list[Call]] = defaultdict(list)
        for call in calls:
            by_line[call.origin.where].append(call)
        for line, alike in list(by_line.items())[:_MOST_LINES]:
            seen = (blame for blame in blames if blame.id == entry.id and blame.call)
            blame = next((blame for blame in seen if blame.call and blame.call.origin.where == line), None)
            tries = (inquiry.blame_for_leak(leak, call, entry) for call in alike[:_TRIES_AT_A_LINE])
            if blame := blame or next(filter(None, tries), None):
                found += [replace(blame, call=call) for call in alike]
    return found


def _exposures(
    inquiry: Inquiry, catalogue: Catalogue, traits: StackTraits, met: set[str]
) -> Iterator[Finding]:
    """A bug of this stack counts too, if only a test could have seen its wrong value, or chance spared it."""
    by_id: dict[str, list[tuple[Entry, Bug, Call]]] = defaultdict(list)
    for entry, bug, calls in inquiry.triggered(catalogue):
        is_hidden = bug.intermittent or all(isinstance(symptom, Wrong) for symptom in bug.symptoms)
        if entry.id not in met and (is_hidden or not applies(bug, traits)):
            by_id[entry.id].append((entry, bug, calls[0]))
    for triggered in by_id.values():
        ahead = [found for found in triggered if not _is_past(found[1], traits)]
        entry, bug, call = min(ahead or triggered[::-1], key=lambda found: not applies(found[1], traits))
        here = ", this stack included" if applies(bug, traits) else ""
        words = f"{bug.symptoms[0]} on {describe_range(bug)}{here}"
        yield Finding(
            Kind.EXPOSURE,
            entry.id,
            entry.title,
            call.origin,
            words,
            entry.workaround or "",
            is_past=not ahead,
        )


def _is_past(bug: Bug, traits: StackTraits) -> bool:
    return bool(bug.fixed_in and traits.release and traits.release.includes(bug.fixed_in))


def _bug(blame: Blame) -> Finding:
    origin = blame.call.origin if blame.call else NOWHERE
    symptom = blame.symptom and replace(blame.symptom, process=None)
    if not blame.name:
        advice = "Report it to AMD with its case, which --out keeps."
        return Finding(
            Kind.BUG,
            NEW,
            "A bug that the catalogue lacks",
            origin,
            str(symptom),
            advice,
            "",
            blame.reproducer,
        )
    match = blame.name.match
    words, link = f"{symptom}; {match.fix}", next(iter(match.entry.reports), "")
    return Finding(
        Kind.BUG,
        match.id,
        match.entry.title,
        origin,
        words,
        match.entry.workaround or "",
        link,
        blame.reproducer,
    )


def _misuse(breach: Breach) -> Finding:
    rule, earlier = breach.rule, breach.earlier and breach.earlier.origin.where
    words = breach.words + (
        f" See {breach.earlier.function} at {earlier}." if breach.earlier and earlier else ""
    )
    return Finding(Kind.MISUSE, rule.name, rule.sentence, breach.call.origin, words, rule.cure, rule.page.url)


def _identity(finding: Finding) -> object:
    return finding.kind, finding.name, finding.origin.test, finding.origin.where
