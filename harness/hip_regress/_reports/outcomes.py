"""The words that all reports use for a result, for a run's counts, and for what a run left out."""

from collections import Counter
from collections.abc import Sequence

from hip_regress._calls.symptoms import Error
from hip_regress._comparison.gate import NO, WORSE, Decision
from hip_regress._errors import Reason
from hip_regress._results.harm import WRONG_DATA
from hip_regress._results.model import CaseResult, Run, VariantResult, WorkloadVerdict
from hip_regress._text import counted
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome

REASONS = {
    Reason.ABSENT: "absent",
    Reason.BLOCKED: "blocked",
    Reason.HARMFUL: "not run without --allow-harmful",
    Reason.SKIPPED: "skipped",
}
_COLOURS = {
    Outcome.PASSED: "32",
    Outcome.NOT_REPRODUCED: "32",
    Outcome.FIXED: "1;36",
    Outcome.UNSUPPORTED: "2",
    Outcome.KNOWN_BUG: "33",
}
_ALARM, _GRAVEST = "1;31", "1;37;41"
_MOST_NAMED = 5


def paint(outcome: Outcome, text: str, colour: bool, wrong_data: bool = False) -> str:
    """Wrong data looks worst, however well it is known."""
    code = _GRAVEST if wrong_data else _COLOURS.get(outcome, _ALARM)
    return f"\x1b[{code}m{text}\x1b[0m" if colour else text


def reason_words(result: VariantResult) -> str:
    """Why it is unsupported. Empty for other results, and where an old file does not tell."""
    if result.blocked_by:
        return f"blocked by {result.blocked_by}"
    return REASONS[result.reason] if result.reason else ""


def brief(case: CaseResult) -> str:
    """What stands beside the outcome in a grid: the reason, or the kind of symptom."""
    result = case.decisive
    if result.symptom is None or result.observed is not Observed.FAILED:
        return reason_words(result)
    if case.gives_wrong_data:
        return WRONG_DATA
    if isinstance(result.symptom, Error) and result.symptom.code is not None:
        return f"error {result.symptom.code}"
    return result.symptom.kind


def variant_summary(result: VariantResult) -> str:
    if result.reason is None or result.reason.value in result.summary:
        return result.summary
    return ": ".join(filter(None, [reason_words(result), result.summary]))


def overshadowed(case: CaseResult) -> list[VariantResult]:
    """Failed controls and errors, which put the decisive variant in doubt. Of like ones, the first."""
    told = {variant_summary(case.decisive): case.decisive}
    for variant in case.variants:
        if variant.outcome is Outcome.ERROR or (variant.control and variant.observed is Observed.FAILED):
            told.setdefault(variant_summary(variant), variant)
    return [*told.values()][1:]


def case_summary(case: CaseResult) -> str:
    decisive, others = case.decisive, overshadowed(case)
    summary = variant_summary(decisive)
    # Name the variant only where its siblings did otherwise.
    alone = any(variant.outcome is not decisive.outcome and not variant.control for variant in case.variants)
    if summary and decisive.name and (alone or decisive.control or others):
        summary = f"[{decisive.name}] {summary}"
    return "; ".join(filter(None, [summary, *map(_beside, others)]))


def _beside(result: VariantResult) -> str:
    who = f"{'the control' if result.control else 'the variant'} [{result.name}]"
    if result.outcome is Outcome.ERROR:
        return f"{who} has no verdict: {variant_summary(result)}"
    return f"{who} fails too: {result.symptom or result.note}"


def count_reasons(cases: list[CaseResult]) -> str:
    """As in "2 absent, 1 blocked"."""
    counts = Counter(case.decisive.reason for case in cases if case.outcome is Outcome.UNSUPPORTED)
    return ", ".join(f"{counts[reason]} {words}" for reason, words in REASONS.items() if counts[reason])


def tally(run: Run) -> str:
    """Counts of IDs. Each is counted once."""
    counts = Counter(case.outcome for case in run.results)
    parts = {outcome: f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome]}
    if reasons := count_reasons(run.results):
        parts[Outcome.UNSUPPORTED] += f" ({reasons})"
    others = {
        "with no result": {slot.id for slot in run.missing} - run.cases.keys(),
        "excluded": run.excluded,
    }
    rest = [f"{len(ids)} {words}" for words, ids in others.items() if ids]
    return ", ".join([*parts.values(), *rest]) or "no results"


def harms(runs: Sequence[Run]) -> list[str]:
    """What a user of these stacks would suffer, whether or not it was expected. The worst comes first."""
    corrupting = [*dict.fromkeys(case.id for run in runs for case in run.results if case.gives_wrong_data)]
    named = ", ".join(corrupting) if len(corrupting) <= _MOST_NAMED else counted(len(corrupting), "ID")
    worst: dict[str, WorkloadVerdict] = {}
    for workload in sorted((found for run in runs for found in run.workloads), key=lambda found: found.rank):
        worst.setdefault(workload.name, workload.verdict)
    counts = Counter(worst.values())
    broken, leaking = counts[WorkloadVerdict.BROKEN], counts[WorkloadVerdict.LEAKS]
    states = [f"{broken} {'is' if broken == 1 else 'are'} broken"] * bool(broken)
    states += [f"{leaking} {'leaks' if leaking == 1 else 'leak'}"] * bool(leaking)
    return [
        *[f"{WRONG_DATA} in {named}"] * bool(corrupting),
        *[f"of {counted(len(worst), 'workload')}, {' and '.join(states)}"] * bool(states),
    ]


def headline(runs: Sequence[Run], decision: Decision, compared: bool) -> str:
    """The first thing that a reader of the page or the summary sees: any news, and what does not work."""
    worse = {objection.id for objection in decision.objections if objection.topic == WORSE}
    unexpected = {objection.id for objection in decision.objections if objection.exit_status == NO} - worse
    undecided = {objection.id for objection in decision.objections} - worse - unexpected
    counts = {"got worse": worse, "unexpected": unexpected, "with no verdict": undecided - {""}}
    parts = [f"{len(ids)} {words}" for words, ids in counts.items() if ids]
    parts += dict.fromkeys(
        objection.topic.partition(":")[0] for objection in decision.objections if not objection.id
    )
    if parts:
        clauses = [", ".join(parts), *harms(runs)]
    else:
        known = {case.id for run in runs for case in run.results if case.outcome is Outcome.KNOWN_BUG}
        calm = "nothing unexpected" + ", and nothing got worse" * (compared and not decision.waived)
        clauses = [*harms(runs), *[counted(len(known), "known bug")] * bool(known), calm]
    aside = {"waived": decision.waived, "excluded": decision.excluded}
    text = "; ".join([*clauses, *(f"{len(ids)} {words}" for words, ids in aside.items() if ids)])
    return text[0].upper() + text[1:]


def remarks(run: Run, with_missing: bool = True) -> list[str]:
    """What a reader must know besides the results."""
    left_out: dict[str, Sequence[object]] = {
        "no result for": run.missing if with_missing else (),
        "left out by --exclude:": run.excluded,
    }
    return [
        *(f"{words} {', '.join(map(str, names))}" for words, names in left_out.items() if names),
        *run.baseline_notes,
    ]
