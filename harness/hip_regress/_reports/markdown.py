"""GitHub's Markdown, in which text stays text, and a summary in it for a job's page."""

import re
from collections.abc import Iterable, Iterator, Sequence

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.wording import link_name
from hip_regress._comparison.changes import Change, Comparison
from hip_regress._comparison.gate import WORSE, Decision, Objection
from hip_regress._comparison.upgrade import Upgrade
from hip_regress._reports import upgrade as upgrade_words
from hip_regress._reports.changes import incompleteness, verdict, what_changed
from hip_regress._reports.grid import rows
from hip_regress._reports.outcomes import headline, remarks, tally
from hip_regress._reports.terminal import describe_stack
from hip_regress._reports.workloads import WorkloadRow, before_and_after, caveat, workload_tables
from hip_regress._results.nights import Night
from hip_regress._text import one_line, printable


def plain(text: str) -> str:
    """One line that renders as written."""
    line = re.sub(
        r"([\\`*\[\]|~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9]))", r"\\\1", printable(" ".join(text.split()))
    )
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # GitHub would notify whoever has the name after an @.
    line = re.sub(r"(?<!\w)@(?=\w)", "@<!-- -->", line)
    return re.sub(r"^[#+=-]|(?<=^[0-9])[.)](?= )", r"\\\g<0>", line)


def block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def link(url: str) -> str:
    is_address = re.fullmatch(r"https?://[^\s<>()|\\]+", printable(url))
    return f"[{plain(link_name(url))}]({url})" if is_address else plain(url)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))


_LONGEST_CELL = 400  # GitHub drops a summary of over 1 MiB


def markdown(
    night: Night, comparisons: list[Comparison] | None, decision: Decision, catalogue: Catalogue
) -> str:
    lines = [f"## hip-regress: {_text(headline(night.runs, decision, comparisons is not None))}", ""]
    for column, workloads in workload_tables(night, catalogue).items():
        lines += [
            f"### Workloads on {_text(night.heading(column))}",
            "",
            _sentence(caveat(column.run.workloads)),
        ]
        lines += ["", table(("Workload", "Verdict", "Why", "What to do"), map(_workload_row, workloads)), ""]
    for column in night.columns:
        lines.append(f"- **{_text(describe_stack(column.run.environment))}**: {tally(column.run)}")
        if why := incompleteness(column.run):
            lines.append(f"  - **The run {_text(why)}**")
        lines += [f"  - {_text(note)}" for note in remarks(column.run)]
    lines += _attention(night, decision.objections)
    if comparisons is not None:
        lines += _changes(comparisons)
    return "\n".join([*lines, *_all_results(night)]) + "\n"


def upgrade_markdown(
    night: Night, upgrades: Sequence[Upgrade], decision: Decision, catalogue: Catalogue
) -> str:
    lines = [
        f"## hip-regress: {_text(f'{upgrade_words.title(upgrades)}: {upgrade_words.summary(upgrades)}')}"
    ]
    for upgrade in upgrades:
        lines += ["", f"- **From** {_text(upgrade_words.describe_side(upgrade.old))}"]
        lines += [f"- **To** {_text(upgrade_words.describe_side(upgrade.new))}"]
        lines += [f"- Note: {_text(note)}" for note in upgrade_words.notes_on(upgrade)]
        if moves := upgrade_words.moves(upgrade, catalogue):
            lines += ["", f"### Workloads{', as expected' * upgrade.is_expected}", ""]
            lines += [_sentence(upgrade_words.caveat_of(upgrade)), ""]
            lines.append(table(("Workload", "Trend", "Before", "After", "What to do"), map(_move_row, moves)))
        for section in upgrade_words.sections(upgrade):
            lines += ["", f"### {section.heading.capitalize()}"]
            items = ((item.id, item.title, item.kind, item.words) for item in section.items)
            lines += _table(("ID", "Correct behaviour", "Kind", "Failure"), items)
    lines += _attention(night, [objection for objection in decision.objections if objection.topic != WORSE])
    return "\n".join([*lines, *_all_results(night)]) + "\n"


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def _move_row(move: upgrade_words.Move) -> list[str]:
    cells = (move.new.name, move.trend, *before_and_after(move.old, move.new))
    return [*map(_text, cells), "<br>".join(map(_text, move.advice))]


def _attention(night: Night, objections: Sequence[Objection]) -> list[str]:
    body = [(objection.id, night.heading(objection.column), objection.words) for objection in objections]
    return ["", "### What needs attention", *_table(("ID", "Stack", "What happened"), body)] if body else []


def _all_results(night: Night) -> list[str]:
    headings = ("ID", "Correct behaviour", *map(night.heading, night.columns))
    grid = ((row.id, row.title, *map(str, row.cells)) for row in rows(night))
    return ["", "<details><summary>All results</summary>", *_table(headings, grid), "", "</details>"]


def _workload_row(row: WorkloadRow) -> list[str]:
    advice = "<br>".join(map(_text, row.advice))
    return [_text(row.result.name), f"**{row.result.verdict}**", _text(row.why), advice]


def _changes(comparisons: list[Comparison]) -> Iterator[str]:
    yield from ("", "### Since the run before", "", f"**{_text(verdict(comparisons))}**")
    for comparison in (
        comparison
        for comparison in comparisons
        if comparison.changes or comparison.environment or comparison.workloads
    ):
        yield from ("", f"#### {_text(comparison.heading)}", "")
        yield from (f"- {_text(str(difference))}" for difference in comparison.environment)
        if comparison.workloads:
            moves = ((name, *before_and_after(old, new)) for name, old, new in comparison.workloads)
            yield from _table(("Workload", "Before", "Now"), moves)
        if comparison.changes:
            yield from _table(("ID", "Change", "Observed"), map(_change_row, comparison.changes))


def _change_row(change: Change) -> tuple[str, ...]:
    mark = " (worse)" if change.worse else " (waived)" if change.waived else ""
    return change.id, change.kind.value + mark, what_changed(change)


def _table(headings: tuple[str, ...], body: Iterable[tuple[str, ...]]) -> list[str]:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(_text, cells))} |"

    return ["", line(headings), "|" + " --- |" * len(headings), *map(line, body)]


def _text(text: str) -> str:
    """As it reads: no markup, tag or cell boundary. An invisible joiner stops links, mentions and emoji."""
    text = one_line(text).replace(" -> ", " \u2192 ")
    text = text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "\u2026"
    text = re.sub(r"[\\`*_\[\]|~$!]", r"\\\g<0>", text)
    text = re.sub(r"[@#]|:(?=\S)|www(?=\.)", "\\g<0>\u2060", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
