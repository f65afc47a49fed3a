"""Workloads in words: each verdict with its cause, and what to do about it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.editions import INSTALLED, NEWEST
from hip_regress._reports.outcomes import paint
from hip_regress._reports.screen import fit, row
from hip_regress._reports.workload_advice import advice_for
from hip_regress._results.harm import WRONG_DATA, harm_rank
from hip_regress._results.model import REAL, Run, WorkloadResult, WorkloadVerdict
from hip_regress._results.nights import Column, Night
from hip_regress._text import one_line
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome

CAVEAT = "each verdict comes from a replay of the software's HIP calls, not from the software itself"
_ALL_REAL = "each verdict comes from the software itself"
_SOME_REAL = (
    "a verdict comes from the software itself where it says so, and else from a replay of its HIP calls"
)
# The outcome whose colour each verdict has.
LOOKS = {
    WorkloadVerdict.WORKS: Outcome.PASSED,
    WorkloadVerdict.AT_RISK: Outcome.KNOWN_BUG,
    WorkloadVerdict.UNKNOWN: Outcome.UNSUPPORTED,
    WorkloadVerdict.LEAKS: Outcome.KNOWN_BUG,
    WorkloadVerdict.BROKEN: Outcome.REGRESSION,
}
_VERSION_FROM = {INSTALLED: "which is installed", NEWEST: "the newest that we know"}


class WorkloadRow(NamedTuple):
    result: WorkloadResult
    why: str
    advice: list[str]


def caveat(workloads: Iterable[WorkloadResult | None]) -> str:
    """Where these verdicts come from."""
    sources = {workload.source for workload in workloads if workload}
    return CAVEAT if REAL not in sources else _ALL_REAL if len(sources) == 1 else _SOME_REAL


def workload_rows(run: Run, catalogue: Catalogue) -> list[WorkloadRow]:
    """The worst comes first. The run must have used one stack."""
    return [
        WorkloadRow(workload, _why(workload, run), [*advice_for(workload, run, catalogue)])
        for workload in sorted(run.workloads, key=lambda workload: workload.rank)
    ]


def workload_tables(night: Night, catalogue: Catalogue) -> dict[Column, list[WorkloadRow]]:
    return {column: workload_rows(column.run, catalogue) for column in night.columns if column.run.workloads}


def workload_lines(night: Night, catalogue: Catalogue, width: int | None, colour: bool) -> Iterator[str]:
    """Each verdict with its advice. Each table ends with an empty line."""
    for column, rows in workload_tables(night, catalogue).items():
        yield fit(f"workloads on {one_line(night.heading(column))} ({caveat(column.run.workloads)}):", width)
        room = max(len(result.name) for result, *_ in rows)
        for result, why, advice in rows:
            word = f"  {result.verdict}"
            line = fit(f"{one_line(result.name):<{room}}{word:<9}  {one_line(why)}".rstrip(), width)
            yield line.replace(word, paint(LOOKS[result.verdict], word, colour, result.wrong_data), 1)
            yield from (fit(f"    {one_line(tip)}", width) for tip in advice)
        yield ""


def brief_workload_lines(night: Night, width: int | None, colour: bool) -> Iterator[str]:
    """One line for each verdict, the worst first. Workloads that have one cause stand together."""
    for column in night.columns:
        if not (workloads := column.run.workloads):
            continue
        yield fit(f"workloads on {one_line(night.heading(column))} ({caveat(workloads)}):", width)
        names: dict[WorkloadVerdict, dict[str, list[str]]] = {}
        for workload in sorted(workloads, key=lambda workload: workload.rank):
            names.setdefault(workload.verdict, {}).setdefault(_cause(workload), []).append(workload.name)
        for verdict, by_cause in names.items():
            groups = (f"{', '.join(alike)} {cause}".rstrip() for cause, alike in by_cause.items())
            line = row(f"  {verdict:<7}  ", "; ".join(groups), "", width)
            yield line.replace(verdict, paint(LOOKS[verdict], verdict, colour), 1)


def _cause(workload: WorkloadResult) -> str:
    is_unchecked = workload.unchecked and workload.verdict is not WorkloadVerdict.BROKEN
    parts = [
        WRONG_DATA * workload.wrong_data,
        *workload.because,
        "not checked whole" if is_unchecked else "",
        "may pass by luck" * workload.replay_may_be_lucky,
        "by the software itself" * (workload.source == REAL),
    ]
    return f"({words})" if (words := ", ".join(filter(None, parts))) else ""


def brief_verdict(result: WorkloadResult | None) -> str:
    """As in "broken (VMM-009)"."""
    if result is None:
        return "not run"
    words = f"{result.verdict}, with {WRONG_DATA}" if result.wrong_data else str(result.verdict)
    words += f" ({', '.join(result.because)})" if result.because else ""
    return words + ", by the software itself" * (result.source == REAL)


def before_and_after(old: WorkloadResult | None, new: WorkloadResult | None) -> tuple[str, str]:
    """Two brief verdicts, with the software's version where that has changed too."""

    def side(result: WorkloadResult | None) -> str:
        is_another = result and result.version and old and new and old.version != new.version
        return brief_verdict(result) + (f" at {result.version}" if result and is_another else "")

    return side(old), side(new)


def _why(workload: WorkloadResult, run: Run) -> str:
    blamed = ", ".join(workload.because)
    blames_itself = workload.replay and workload.because == (workload.replay.id,)
    cause = f"because of {blamed}" if blamed and not blames_itself else ""
    if workload.verdict is WorkloadVerdict.BROKEN:
        parts = [WRONG_DATA * workload.wrong_data, cause, _how_it_breaks(workload, run)]
    elif workload.verdict is WorkloadVerdict.LEAKS:
        risks = f"also at risk from {', '.join(workload.risks)}" if workload.risks else ""
        parts = [", ".join(filter(None, [workload.loss, cause])), risks]
    else:
        parts = [cause if workload.verdict is WorkloadVerdict.AT_RISK else blamed and f"{blamed} failed"]
    if workload.unchecked and workload.verdict is not WorkloadVerdict.BROKEN:
        parts.append(f"no verdict for {', '.join(workload.unchecked)}")
    if basis := _VERSION_FROM.get(workload.version_from or ""):
        parts.append(f"for {workload.software} {workload.version}, {basis}")
    if workload.source == REAL and workload.replay:
        case = run.cases.get(workload.replay.id)
        ran = next((result.software for result in (case.variants if case else ()) if result.software), "")
        parts.append(ran and f"from the software itself: {ran}")
    return "; ".join(filter(None, parts))


def _how_it_breaks(workload: WorkloadResult, run: Run) -> str:
    if workload.replay is None or workload.replay.id not in run.cases:
        return ""
    case = run.cases[workload.replay.id]
    faulty = (
        variant
        for variant in workload.counted(case.variants)
        if variant.observed in (Observed.FAILED, Observed.UNSUPPORTED)
    )
    worst = min(
        faulty,
        key=lambda result: (harm_rank(result.symptoms), -result.outcome.severity),
        default=case.decisive,
    )
    symptom = min(worst.symptoms, key=lambda symptom: harm_rank([symptom]), default=None)
    return f"{'' if workload.source == REAL else 'the replay '}{case.id} gave: {symptom or worst.note}"
