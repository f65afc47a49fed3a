"""The grid of ID by stack."""

from collections.abc import Iterator
from typing import NamedTuple

from hip_regress._calls.symptoms import Error
from hip_regress._catalogue.catalogue import id_order
from hip_regress._reports.terminal import paint
from hip_regress._results.model import CaseResult
from hip_regress._results.nights import Night
from hip_regress._text import one_line


class Row(NamedTuple):
    id: str
    title: str
    cells: list[CaseResult | None]


def rows(night: Night) -> list[Row]:
    titles = {case.id: case.title for column in night.columns for case in column.run.results}
    return [
        Row(id, titles[id], [column.run.cases.get(id) for column in night.columns])
        for id in sorted(titles, key=id_order)
    ]


def brief_symptom(case: CaseResult) -> str:
    symptom = case.decisive.symptom
    if symptom is None or case.decisive.observed != "failed":
        return ""
    return (
        f"error {symptom.code}" if isinstance(symptom, Error) and symptom.code is not None else symptom.kind
    )


def cell_text(case: CaseResult | None) -> str:
    return ": ".join(filter(None, [case.outcome.value, brief_symptom(case)])) if case else "-"


def grid_lines(night: Night, colour: bool, width: int | None = None) -> Iterator[str]:
    """Stacks that do not fit in `width` go on in another grid below."""
    table = rows(night)
    headings = [one_line(night.heading(column)) for column in night.columns]
    widths = [
        max([len(heading), *(len(cell_text(row.cells[i])) for row in table)])
        for i, heading in enumerate(headings)
    ]
    first = max([2, *(len(row.id) for row in table)])

    def cell(case: CaseResult | None, room: int) -> str:
        text = cell_text(case)
        return (paint(case.outcome, text, colour) if case else text) + " " * (room - len(text))

    for block in _blocks(widths, width and width - first):
        if block[0]:
            yield ""
        yield "  ".join(["ID".ljust(first), *(headings[i].ljust(widths[i]) for i in block)]).rstrip()
        for row in table:
            yield "  ".join([row.id.ljust(first), *(cell(row.cells[i], widths[i]) for i in block)]).rstrip()


def _blocks(widths: list[int], room: int | None) -> list[list[int]]:
    """The numbers of the columns that stand side by side."""
    blocks: list[list[int]] = []
    for number in range(len(widths)):
        if blocks and (room is None or sum(widths[i] + 2 for i in (*blocks[-1], number)) <= room):
            blocks[-1].append(number)
        else:
            blocks.append([number])
    return blocks
