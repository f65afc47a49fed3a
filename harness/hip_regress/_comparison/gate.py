"""Whether a run succeeded, and whether a stack may take another's place. Either says yes only on evidence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hip_regress._catalogue.catalogue import id_order
from hip_regress._comparison.changes import Change, ChangeKind, Comparison, describe
from hip_regress._results.harm import harm_rank
from hip_regress._results.model import CaseResult, Run
from hip_regress._results.nights import Column, Night
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome

YES, NO, NO_VERDICT = 0, 1, 3  # as exit statuses
WORSE = "worse"  # the topic of a change for the worse
_UNEXPLAINED = "no bug or baseline explains the failure"
_TO_EXPLAIN = "if it does not matter to you, accept it in a baseline"
_MOST_NAMED = 10  # of what a run that stopped never came to


class Conclusion(NamedTuple):
    exit_status: int
    words: str


def conclude(run: Run) -> Conclusion:
    stop = _stop(run)
    slots = sorted(run.missing, key=lambda slot: slot.id not in run.policy.required)
    missing = [*map(str, slots)]
    if stop and len(missing) > _MOST_NAMED:
        missing[_MOST_NAMED:] = [f"and {len(missing) - _MOST_NAMED} more"]
    rejected = [
        f"{case.id} {case.outcome}{' (required)' * (case.id in run.policy.required)}"
        for case in run.worst_first
        if run.rejects(case)
    ]
    errors = [case.id for case in run.results if _has_error(case)]
    errors += [
        f"{workload.name} (required)" for workload in run.workloads if workload.lacks_required_evidence
    ]
    parts = (
        _listed("unexpected:", rejected),
        stop,
        _listed("no verdict for", errors),
        _listed("no result for", missing),
    )
    if words := "; ".join(filter(None, parts)):
        return Conclusion(NO if rejected else NO_VERDICT, words)
    if all(case.outcome is Outcome.UNSUPPORTED for case in run.results):
        return Conclusion(NO_VERDICT, "no case reached a verdict")
    return Conclusion(YES, "nothing unexpected")


class Objection(NamedTuple):
    """One reason not to say yes."""

    column: Column  # the new run's, unless its stack was not run again
    id: str  # empty if it is about a whole run
    exit_status: int
    topic: str  # a few words that can head a list of IDs
    detail: str = ""

    @property
    def words(self) -> str:
        return f"{self.topic}: {self.detail}" if self.detail else self.topic


@dataclass(frozen=True)
class Decision:
    objections: list[Objection]  # those that say no come first, and of those the most harmful
    waived: list[str]  # IDs that got worse, as a baseline allows
    excluded: list[str]

    @property
    def exit_status(self) -> int:
        return self.objections[0].exit_status if self.objections else YES

    @property
    def words(self) -> str:
        if self.objections:
            return self.summary
        return f"nothing unexpected; {self.summary}" if self.summary else "nothing unexpected"

    @property
    def summary(self) -> str:
        """Every objection, waiver and exclusion on one line. Empty if there are none."""
        topics: dict[str, dict[str, None]] = {}
        for objection in self.objections:
            topics.setdefault(objection.topic if objection.id else objection.words, {})[objection.id] = None
        said = [_listed(f"{topic}:", filter(None, ids)) or topic for topic, ids in topics.items()]
        aside = _listed("waived:", self.waived), _listed("excluded:", self.excluded)
        return "; ".join(filter(None, [*said, *aside]))


def gate(night: Night, comparisons: Sequence[Comparison]) -> Decision:
    """A known failure that the old stack has too is no objection, unless the case is required."""
    decision = _weigh(night, comparisons)
    refused = {(objection.column, objection.id) for objection in decision.objections}
    unexplained = [
        Objection(column, case.id, NO_VERDICT, _UNEXPLAINED, f"{describe(variant)}; {_TO_EXPLAIN}")
        for column in night.columns
        for case in column.run.worst_first
        for variant in case.variants
        if variant.outcome.is_unexplained and (column, case.id) not in refused
    ]
    return replace(decision, objections=[*decision.objections, *unexplained])


def _weigh(night: Night, comparisons: Sequence[Comparison]) -> Decision:
    found = [change for comparison in comparisons for change in _to_changes(comparison)]
    found += [objection for column in night.columns for objection in _to_run(column)]
    waived = {id for comparison in comparisons for id in comparison.waived}
    excluded = {id for column in night.columns for id in column.run.excluded}
    # An old release that lacks the feature is an ordinary column of a matrix.
    cases = (case for column in night.columns for case in column.run.results)
    if not found and all(case.outcome is Outcome.UNSUPPORTED for case in cases):
        found.append(Objection(night.columns[0], "", NO_VERDICT, "no case reached a verdict"))
    return Decision(_no_first(found), sorted(waived, key=id_order), sorted(excluded, key=id_order))


def decide(night: Night, comparisons: Sequence[Comparison] | None) -> Decision:
    """What a report must say: all that closes the gate, and all that failed the runs themselves."""
    decision = _weigh(night, comparisons or ())
    named = {
        (objection.column, objection.id) for objection in decision.objections if objection.exit_status == NO
    }
    unexpected = [
        Objection(column, case.id, NO, "unexpected", f"{case.outcome}: {case.decisive.summary}")
        for column in night.columns
        for case in column.run.results
        if column.run.rejects(case) and (column, case.id) not in named
    ]
    return Decision(_no_first([*decision.objections, *unexpected]), decision.waived, decision.excluded)


def _to_run(column: Column) -> Iterator[Objection]:
    run = column.run
    if stop := _stop(run):
        yield Objection(column, "", NO_VERDICT, stop)
    for case in run.results:
        for variant in case.variants:
            is_required = run.policy.requires(case.id, variant.name)
            where = f"[{variant.name}] " if variant.name else ""
            if variant.observed is Observed.ERROR:
                topic = "a required case has no verdict" if is_required else "no verdict"
                yield Objection(column, case.id, NO_VERDICT, topic, where + variant.note)
            elif is_required and variant.observed is not Observed.CORRECT:
                topic = "a required case does not behave correctly"
                yield Objection(column, case.id, NO, topic, where + describe(variant))
    for workload in run.workloads:
        if workload.lacks_required_evidence:
            topic = f"the required workload {workload.name} was not checked whole"
            id = workload.replay.id if workload.replay else ""
            yield Objection(column, id, NO_VERDICT, topic, _listed("no verdict for", workload.unchecked))
    for slot in run.missing:
        if slot.id in run.policy.required:
            topic = "a required case did not run whole"
            yield Objection(column, slot.id, NO_VERDICT, topic, f"{slot} has no result")
        elif not stop:
            yield Objection(column, slot.id, NO_VERDICT, "no result", str(slot))


def _to_changes(comparison: Comparison) -> Iterator[Objection]:
    column = comparison.new or comparison.old
    assert column is not None
    if comparison.old and _stop(comparison.old.run):
        yield Objection(column, "", NO_VERDICT, "the old run did not finish")
    for change in comparison.changes:
        for way in (change, *change.others):
            detail = f"{way.before} -> {way.after}"
            if way.worse:
                yield Objection(column, way.id, NO, WORSE, detail)
            elif not comparison.same_stack and _may_have_worked(way):
                yield Objection(column, way.id, NO_VERDICT, "it may have worked on the old stack", detail)


def _may_have_worked(change: Change) -> bool:
    """Whether it does not run now, and the old run cannot tell if that is a loss."""
    old, new = change.old, change.new
    is_lost = (
        new.observed is Observed.UNSUPPORTED and new.waiver is None if new else change.kind is ChangeKind.GONE
    )
    return is_lost and (old is None or old.observed is Observed.ERROR)


def _stop(run: Run) -> str:
    if run.halted:
        return f"stopped early: {run.halted}"
    return "" if run.finished else "the run did not finish"


def _has_error(case: CaseResult) -> bool:
    return any(variant.outcome is Outcome.ERROR for variant in case.variants)


def _no_first(objections: list[Objection]) -> list[Objection]:
    def rank(objection: Objection) -> tuple[bool, int]:
        case = objection.column.run.cases.get(objection.id)
        is_no = objection.exit_status == NO
        return not is_no, harm_rank(case.symptoms if case and is_no else ())

    return sorted(objections, key=rank)


def _listed(head: str, names: Iterable[str]) -> str:
    return f"{head} {text}" if (text := ", ".join(names)) else ""
