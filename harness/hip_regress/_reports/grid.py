"""The grids of ID by stack, and of workload by stack."""

from collections.abc import Iterator
from typing import NamedTuple

from hip_regress._catalogue.catalogue import id_order
from hip_regress._comparison.gate import conclude
from hip_regress._reports.brevity import FEW_IDS
from hip_regress._reports.outcomes import brief, paint, tally
from hip_regress._reports.screen import fit
from hip_regress._reports.workloads import LOOKS, brief_verdict, caveat
from hip_regress._results.model import CaseResult, Run, WorkloadResult
from hip_regress._results.nights import Night
from hip_regress._text import one_line
from hip_regress._verdicts.verdict import Outcome

_Painted = tuple[str, Outcome | None, bool]  # a text, the outcome whose colour it has, and if data is wrong


class Cell(NamedTuple):
    case: CaseResult | None
    words: str  # beside the outcome, or why there is none

    @property
    def painted(self) -> _Painted:
        return (
            str(self),
            self.case.outcome if self.case else None,
            bool(self.case and self.case.gives_wrong_data),
        )

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.case.outcome.value if self.case else "", self.words]))


class Row(NamedTuple):
    id: str
    title: str  # empty if no stack has a result
    cells: list[Cell]

    @property
    def cases(self) -> list[CaseResult]:
        return [cell.case for cell in self.cells if cell.case]


def rows(night: Night) -> list[Row]:
    """In the order of the IDs, after those that give wrong data."""
    runs = night.runs
    corrupting = {case.id for run in runs for case in run.results if case.gives_wrong_data}
    titles = {case.id: case.title for run in runs for case in run.results}
    missing = [{slot.id for slot in run.missing} for run in runs]
    ids = set(titles).union(*missing, *(run.excluded for run in runs))
    return [
        Row(
            id,
            titles.get(id, ""),
            [_cell(run, id, id in gaps) for run, gaps in zip(runs, missing, strict=True)],
        )
        for id in sorted(ids, key=lambda id: (id not in corrupting, id_order(id)))
    ]


def _cell(run: Run, id: str, lacks_results: bool) -> Cell:
    if case := run.cases.get(id):
        return Cell(case, ", ".join(filter(None, [brief(case), "partly run" if lacks_results else ""])))
    return Cell(None, "no result" if lacks_results else "excluded" if id in run.excluded else "-")


def grid_lines(night: Night, colour: bool, width: int | None = None) -> Iterator[str]:
    cases = {row.id: [cell.painted for cell in row.cells] for row in rows(night)}
    yield from _aligned("ID", night, cases, colour, width)
    named = [{workload.name: workload for workload in column.run.workloads} for column in night.columns]
    found = {one_line(name): [column.get(name) for column in named] for column in named for name in column}
    if found:
        yield from (
            "",
            fit(f"workloads ({caveat(result for results in found.values() for result in results)}):", width),
        )
        worst_first = sorted(found, key=lambda name: min(result.rank for result in found[name] if result))
        cells = {name: [*map(_painted_verdict, found[name])] for name in worst_first}
        yield from _aligned("Workload", night, cells, colour, width)
    if len(cases) > FEW_IDS:
        yield ""
        for column in night.columns:
            heading = one_line(night.heading(column))
            yield fit(f"{heading}: {tally(column.run)}: {conclude(column.run).words}", width)


def _painted_verdict(result: WorkloadResult | None) -> _Painted:
    return (
        brief_verdict(result),
        LOOKS[result.verdict] if result else None,
        bool(result and result.wrong_data),
    )


def _aligned(
    corner: str, night: Night, table: dict[str, list[_Painted]], colour: bool, width: int | None
) -> Iterator[str]:
    """Stacks that do not fit in `width` go on in another grid below."""
    headings = [one_line(night.heading(column)) for column in night.columns]
    widths = [
        max([len(heading), *(len(row[i][0]) for row in table.values())]) for i, heading in enumerate(headings)
    ]
    first = max(map(len, (corner, *table)))

    def padded(cell: _Painted, room: int) -> str:
        text, outcome, wrong_data = cell
        return (paint(outcome, text, colour, wrong_data) if outcome else text) + " " * (room - len(text))

    for block in _blocks(widths, width and width - first):
        if block[0]:
            yield ""
        yield "  ".join([corner.ljust(first), *(headings[i].ljust(widths[i]) for i in block)]).rstrip()
        for name, row in table.items():
            yield "  ".join([name.ljust(first), *(padded(row[i], widths[i]) for i in block)]).rstrip()


def _blocks(widths: list[int], room: int | None) -> list[list[int]]:
    """The numbers of the columns that stand side by side."""
    blocks: list[list[int]] = []
    for number in range(len(widths)):
        if blocks and (room is None or sum(widths[i] + 2 for i in (*blocks[-1], number)) <= room):
            blocks[-1].append(number)
        else:
            blocks.append([number])
    return blocks
