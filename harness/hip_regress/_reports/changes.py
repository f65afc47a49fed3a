"""What changed between two nights, in words."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from hip_regress._catalogue.catalogue import id_order
from hip_regress._comparison.changes import Change, ChangeKind, Comparison, worse_ids
from hip_regress._comparison.gate import NO, NO_VERDICT, WORSE, YES, Decision
from hip_regress._reports.brevity import FEW_CHANGES
from hip_regress._reports.workloads import before_and_after, caveat
from hip_regress._results.model import Run
from hip_regress._text import counted, one_line


def incompleteness(run: Run) -> str:
    """Why this run does not tell the whole story, if it does not."""
    if run.finished and not run.halted:
        return ""
    total = f" of {len(run.planned)}" if run.planned else ""
    running = f"; it was running {', '.join(map(str, run.running))}" if run.running else ""
    cause = f"stopped early: {run.halted}" if run.halted else "did not finish"
    return f"{cause} ({len(run.cases)}{total} IDs have results){running}"


def what_changed(change: Change) -> str:
    return "; also ".join(map(_one_way, (change, *change.others)))


def _one_way(change: Change) -> str:
    before, after = _sides(change)
    return f"{before} -> {after}; {change.note}" if change.note else f"{before} -> {after}"


def _sides(change: Change) -> tuple[str, str]:
    variants = "".join(f"[{name}] " for name in change.variants)
    return variants + change.before, "excluded" if change.kind is ChangeKind.EXCLUDED else change.after


def verdict(comparisons: list[Comparison]) -> str:
    if worse := ", ".join(worse_ids(comparisons)):
        return f"worse: {worse}"
    if waived := _ids(comparison.waived for comparison in comparisons):
        return f"nothing got worse, apart from what the baseline waives: {waived}"
    return (
        "nothing got worse" if any(comparison.changes for comparison in comparisons) else "no result changed"
    )


def diff_lines(comparisons: list[Comparison], on_terminal: bool = False) -> Iterator[str]:
    for comparison in comparisons:
        yield one_line(comparison.heading)
        for side, column in (("old", comparison.old), ("new", comparison.new)):
            if column is None:
                yield f"  the {side} folder has no run on this stack"
            elif why := incompleteness(column.run):
                yield f"  the {side} run {one_line(why)}"
            if column and column.run.excluded:
                yield f"  the {side} run excluded {one_line(', '.join(column.run.excluded))}"
        if comparison.old and comparison.new:
            yield "  environment:" if comparison.environment else "  environment: unchanged"
            yield from (f"    {one_line(str(difference))}" for difference in comparison.environment)
        if comparison.workloads:
            yield f"  workloads ({caveat(side for _, *sides in comparison.workloads for side in sides)}):"
        for name, old, new in comparison.workloads:
            yield f"    {one_line(name)}  {one_line(' -> '.join(before_and_after(old, new)))}"
        yield from _change_lines(comparison, on_terminal)
        yield ""
    if sum(len(comparison.changes) for comparison in comparisons) > FEW_CHANGES:
        yield from map(_in_brief, comparisons)
    yield verdict(comparisons)


def _in_brief(comparison: Comparison) -> str:
    """For the end of a diff whose headings have scrolled away."""
    counts = Counter(change.kind for change in comparison.changes)
    parts = [f"{counts[kind]} {kind.value}" for kind in ChangeKind if counts[kind]]
    moved = f"; {counted(len(comparison.workloads), 'workload')} changed" if comparison.workloads else ""
    return one_line(f"{comparison.heading}: {', '.join(parts) or 'no ID changed'}{moved}")


def _change_lines(comparison: Comparison, on_terminal: bool) -> Iterator[str]:
    listed: set[ChangeKind] = set()
    for (kind, worse), group in groupby(comparison.changes, lambda change: (change.kind, change.worse)):
        yield f"  {kind.value}, but not worse:" if kind in listed and not worse else f"  {kind.value}:"
        listed.add(kind)
        if kind is ChangeKind.ADDED and not comparison.old:
            yield f"    {len(list(group))} IDs"
            continue
        for change in group:
            mark = "WORSE  " if change.worse else "WAIVED  " if change.waived else ""
            if on_terminal:
                yield f"    {change.id:<9}  {mark}{one_line(change.title)}"
                yield from (line for way in (change, *change.others) for line in _spread(way))
                continue
            yield f"    {change.id:<9}  {mark}{one_line(_one_way(change))}"
            yield from (f"    {'':<9}  also {one_line(_one_way(other))}" for other in change.others)


def _spread(change: Change) -> Iterator[str]:
    """Each symptom on its own line."""
    before, after = _sides(change)
    for label, words in (("before", before), ("now", after), ("note", change.note)):
        if words:
            yield f"{label:>13}  {one_line(words)}"


def gate_lines(decision: Decision) -> Iterator[str]:
    """They follow those of the diff, which has already told of each change for the worse."""
    yield ""
    for objection in decision.objections:
        if objection.id and objection.topic != WORSE:
            yield one_line(f"{objection.id}: {objection.words}")
    answer = {YES: "yes", NO: "no", NO_VERDICT: "cannot tell"}[decision.exit_status]
    yield one_line(f"gate: {answer}; {decision.summary}" if decision.summary else f"gate: {answer}")


def _ids(groups: Iterable[list[str]]) -> str:
    return ", ".join(sorted({id for group in groups for id in group}, key=id_order))
