"""The grid of ID by stack."""

from collections.abc import Iterator
from typing import NamedTuple

from hip_regress._calls.symptoms import Error
from hip_regress._catalogue.catalogue import id_order
from hip_regress._reports.terminal import one_line, paint
from hip_regress._results.model import CaseResult
from hip_regress._results.nights import Night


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


def grid_lines(night: Night, colour: bool) -> Iterator[str]:
    table = rows(night)
    headings = [one_line(night.heading(column)) for column in night.columns]
    widths = [
        max([len(heading), *(len(cell_text(row.cells[i])) for row in table)])
        for i, heading in enumerate(headings)
    ]
    first = max([2, *(len(row.id) for row in table)])
    yield "  ".join(["ID".ljust(first), *map(str.ljust, headings, widths)]).rstrip()
    for row in table:
        cells = [
            (paint(case.outcome, cell_text(case), colour) if case else "-")
            + " " * (width - len(cell_text(case)))
            for case, width in zip(row.cells, widths, strict=True)
        ]
        yield "  ".join([row.id.ljust(first), *cells]).rstrip()
