"""What changed between two nights, in words."""

from collections.abc import Iterator
from itertools import groupby

from hip_regress._catalogue.catalogue import id_order
from hip_regress._results.changes import Change, Comparison, Kind
from hip_regress._results.model import Run
from hip_regress._text import one_line


def incompleteness(run: Run) -> str:
    """Why this run does not tell the whole story, if it does not."""
    if run.finished:
        return ""
    total = f" of {len(run.planned)}" if run.planned else ""
    running = f"; it was running {', '.join(map(str, run.running))}" if run.running else ""
    cause = f"stopped early: {run.halted}" if run.halted else "did not finish"
    return f"{cause} ({len(run.cases)}{total} IDs have results){running}"


def what_changed(change: Change) -> str:
    variants = "".join(f"[{name}] " for name in change.variants)
    return f"{variants}{change.before} -> {change.after}" + f"; {change.note}" * bool(change.note)


def verdict(comparisons: list[Comparison]) -> str:
    if worse := sorted({id for each in comparisons for id in each.worse}, key=id_order):
        return f"worse: {', '.join(worse)}"
    return "nothing got worse" if any(each.changes for each in comparisons) else "no result changed"


def diff_lines(comparisons: list[Comparison]) -> Iterator[str]:
    for comparison in comparisons:
        yield one_line(comparison.heading)
        for side, column in (("old", comparison.old), ("new", comparison.new)):
            if column is None:
                yield f"  the {side} folder has no run on this stack"
            elif why := incompleteness(column.run):
                yield f"  the {side} run {one_line(why)}"
        if comparison.old and comparison.new:
            yield "  environment:" + " unchanged" * (not comparison.environment)
            yield from (f"    {one_line(str(each))}" for each in comparison.environment)
        for kind, group in groupby(comparison.changes, lambda change: change.kind):
            changes = list(group)
            yield f"  {kind.value}:"
            if kind is Kind.ADDED and not comparison.old:
                yield f"    {len(changes)} IDs"
                continue
            for change in changes:
                yield f"    {change.id:<9}  {'WORSE  ' * change.worse}{one_line(what_changed(change))}"
        yield ""
    yield verdict(comparisons)
