"""A check's outcome for people: in the terminal, and as Markdown for a job's summary."""

from collections.abc import Iterator

from rich.cells import cell_len

from hip_regress._check.outcome import Finding, Group, Kind, Outcome, Run
from hip_regress._reports.markdown import plain, table
from hip_regress._reports.terminal import describe_stack
from hip_regress._text import counted, one_line

_MOST_ROWS = 40  # A longer grid leaves out the tests that passed everywhere.
_MOST_IN_MARKDOWN = 400  # rows of a table, since GitHub drops a summary of over 1 MiB
_MOST_EXPOSURES, _MOST_TESTS = 8, 3


def terminal_lines(outcome: Outcome) -> Iterator[str]:
    for group in outcome.grouped(Kind.BUG, Kind.MISUSE):
        finding = group.first
        yield from ("", f"{_label(finding)}: {finding.title}")
        yield f"    what:      {finding.words}"
        yield f"    where:     {_place(group)}"
        yield f"    on:        {', '.join(group.stacks)}"
        if finding.accepted:
            yield f"    accepted:  {one_line(finding.accepted)}"
        elif finding.advice:
            yield f"    cure:      {finding.advice}"
    if exposures := list(_exposure_lines(outcome)):
        yield from ("", "Exposure, for your information. The tests did what triggers these bugs:")
        yield from (f"  {line}" for line in exposures)
    if remarks := list(_remarks(outcome)):
        yield from ("", *remarks)
    rows = [[one_line(cell) for cell in row] for row in (["", *outcome.headings], *_grid(outcome))]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for row in rows:
        yield "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
    yield from ("", headline(outcome))


def markdown(outcome: Outcome) -> str:
    parts = [f"## hip-regress check\n\n**{plain(headline(outcome))}**"]
    if groups := outcome.grouped(Kind.BUG, Kind.MISUSE):
        parts.append(_table(["Finding", "What happened", "Where", "On", "What to do"], [*map(_row, groups)]))
    parts.append(_table(["Test", *outcome.headings], _grid(outcome)))
    parts += map(plain, _remarks(outcome))
    if exposures := [f"- {plain(line)}" for line in _exposure_lines(outcome)]:
        parts += ["### Exposure", "The tests did what triggers these bugs.", "\n".join(exposures)]
    parts.append("\n".join(f"- {plain(describe_stack(run.environment))}" for run in outcome.runs))
    return "\n\n".join(parts) + "\n"


def headline(outcome: Outcome) -> str:
    groups = outcome.grouped(Kind.BUG, Kind.MISUSE)
    failing = [group.first.kind for group in groups if group.first.fails]
    pairs = list(zip(outcome.headings, outcome.runs, strict=True))
    failed = ", ".join(heading for heading, run in pairs if run.exit_status != 0)
    parts = [f"the command failed on {failed}"] if failed else []
    parts += [f"{counted(failing.count(Kind.BUG), 'finding')} of a bug in ROCm"] * (Kind.BUG in failing)
    parts += [f"{counted(failing.count(Kind.MISUSE), 'finding')} of misuse"] * (Kind.MISUSE in failing)
    accepted = f", but for {len(groups) - len(failing)} accepted" if len(groups) > len(failing) else ""
    if parts:
        return f"Failed: {'; '.join(parts)}."
    if undecided := ", ".join(heading for heading, run in pairs if run.gaps):
        return f"No verdict on {undecided}."
    return f"Passed on {', '.join(outcome.headings)}: no bug and no misuse was found{accepted}."


def _label(finding: Finding) -> str:
    return f"{finding.kind.value} {finding.name}"


def _place(group: Group) -> str:
    lines = ", from ".join(place.where for place in group.first.origin.places[:3]) or "no line of yours"
    tests = list(filter(None, group.tests))
    more = [f"{len(tests) - _MOST_TESTS} more"] * (len(tests) > _MOST_TESTS)
    return lines + (f", in {', '.join([*tests[:_MOST_TESTS], *more])}" if tests else "")


def _row(group: Group) -> list[str]:
    finding = group.first
    advice = f"Accepted: {finding.accepted}" if finding.accepted else finding.advice
    return [_label(finding), finding.words, _place(group), ", ".join(group.stacks), advice]


def _exposure_lines(outcome: Outcome) -> Iterator[str]:
    ahead = [finding for finding in outcome.exposures if not finding.is_past]
    for finding in ahead[:_MOST_EXPOSURES]:
        yield f"{finding.name}: {finding.words}" + (
            f" ({finding.origin.where})" if finding.origin.where else ""
        )
    if rest := ahead[_MOST_EXPOSURES:]:
        yield f"Also {', '.join(finding.name for finding in rest)}."
    if past := [finding.name for finding in outcome.exposures if finding.is_past]:
        yield f"Only on older releases: {', '.join(past)}."


def _remarks(outcome: Outcome) -> Iterator[str]:
    for heading, run in zip(outcome.headings, outcome.runs, strict=True):
        yield from (f"{heading}: No verdict: {gap}." for gap in run.gaps)
        yield from (f"{heading}: {note}" for note in run.notes)
    yield from (
        f"Stale: nothing was found for the accepted {entry}. Remove that entry." for entry in outcome.stale
    )


def _grid(outcome: Outcome) -> list[list[str]]:
    rows = [[test, *(_cell(run, test) for run in outcome.runs)] for test in outcome.tests]
    if len(rows) > _MOST_ROWS:
        eventful = [row for row in rows if not set(row[1:]) <= {"passed", "skipped"}]
        quiet = {row[0] for row in rows} - {row[0] for row in eventful}
        passed = (sum(run.tests.get(test) == "passed" for test in quiet) for run in outcome.runs)
        rows = [*eventful, [counted(len(quiet), "other test"), *(f"{count} passed" for count in passed)]]
    return [*rows, ["the command", *(_cell(run, None) for run in outcome.runs)]]


def _cell(run: Run, test: str | None) -> str:
    ending = "ended" if run.exit_status is None else f"exit {run.exit_status}"
    names = {finding.name + (" (accepted)" if finding.accepted else "") for finding in run.findings_of(test)}
    return ", ".join([run.tests.get(test, "not run") if test else ending, *sorted(names)])


def _table(headings: list[str], rows: list[list[str]]) -> str:
    more = (
        f"\n\ncheck.json has {len(rows) - _MOST_IN_MARKDOWN} more." if len(rows) > _MOST_IN_MARKDOWN else ""
    )
    return table([*map(plain, headings)], ([*map(plain, row)] for row in rows[:_MOST_IN_MARKDOWN])) + more
