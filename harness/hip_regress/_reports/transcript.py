"""What a run prints: a line for each ID, what to do about the unexpected ones, and an ending.

A small run shows everything. A large one leaves out what was expected, and ends with one screen that stands
by itself: the stack, what needs attention, the workloads in brief, and the tally.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._comparison.gate import Conclusion
from hip_regress._reports.brevity import FEW_WORKLOADS, detail_line, is_large
from hip_regress._reports.outcomes import harms, overshadowed, remarks, tally
from hip_regress._reports.screen import fit
from hip_regress._reports.terminal import case_line, describe_stack
from hip_regress._reports.workloads import brief_workload_lines, workload_lines
from hip_regress._results.folder import RESULTS
from hip_regress._results.journal import Journal
from hip_regress._results.model import CaseResult, Slot
from hip_regress._results.nights import night_of
from hip_regress._results.stacks import label
from hip_regress._text import one_line
from hip_regress._verdicts.verdict import Outcome

_INDENT = " " * 4
_MOST_RECALLED = 5  # under each heading of the ending


@dataclass
class Style:
    colour: bool = False
    width: int | None = None
    verbose: bool = False  # every ID has its line, and every workload its advice
    lists_every_id: bool = False  # for grep


class Transcript:
    """Without `show`, every line waits for `closing_lines`."""

    def __init__(
        self, journal: Journal, show: Callable[[str], None] | None = None, style: Style | None = None
    ) -> None:
        self.show = show
        self.style = style or Style()
        self._journal = journal
        self._run = journal.run
        self._details: dict[Slot, list[str]] = {}
        self._arrived: Counter[tuple[str, str]] = Counter()
        self._shown: set[tuple[str, str]] = set()

    def add(self, slot: Slot, siblings: int, details: list[str]) -> None:
        self._details[slot] = details
        self._arrived[slot.id, slot.machine] += 1
        if self.show and self._arrived[slot.id, slot.machine] == siblings:
            for line in self._lines(self._run.cases[slot.id], slot.machine):
                self.show(line)

    def correct(self, case: CaseResult, machine: str) -> None:
        """Its result has changed since its line was shown, so the line comes again at the end."""
        self._shown.discard((case.id, machine))

    def closing_lines(
        self, conclusion: Conclusion, catalogue: Catalogue, cases: Sequence[Path] = ()
    ) -> list[str]:
        """`cases` are the run's --cases folders."""
        run, out, style = self._run, self._journal.out, self.style
        waiting = [
            line
            for case in run.results
            for machine in _machines_of(case)
            if (case.id, machine) not in self._shown
            for line in self._lines(case, machine)
        ]
        saved = [f"results: {out / RESULTS}"] if out else []
        harm = ["; ".join(found)] if (found := harms([run])) else []
        last = [*harm, f"{tally(run)}: {conclusion.words}"]
        in_full = workload_lines(night_of(run), catalogue, style.width, style.colour)
        if not is_large(run):
            # A run that shows its lines as they come has named its stack first.
            stacks = [] if self.show else self._stack_lines()
            return [
                *stacks,
                *waiting,
                "",
                *in_full,
                *self._fitted(*map(one_line, remarks(run)), *saved, *last),
            ]
        has_advice = style.verbose or len(run.workloads) <= FEW_WORKLOADS
        detail = [detail_line([out] if out else [], cases)] if out or not style.verbose else []
        return [
            *waiting,
            *[""] * bool(waiting or self.show),
            *(in_full if has_advice else ()),
            # The last line tells what has no result.
            *self._fitted(*map(one_line, remarks(run, with_missing=False))),
            *self._stack_lines(),
            *self._news(),
            *brief_workload_lines(night_of(run), style.width, style.colour),
            *self._fitted(*saved, *detail, *last),
        ]

    def _fitted(self, *lines: str) -> list[str]:
        return [fit(line, self.style.width) for line in lines]

    def _stack_lines(self) -> list[str]:
        run = self._run
        machines = [f"{one_line(name)}: {describe_stack(machine)}" for name, machine in run.machines.items()]
        return self._fitted(*(machines or ([describe_stack(run.environment)] if run.environment else [])))

    def _news(self) -> Iterator[str]:
        """The most harmful come first. The last line of the run names every one that fails it."""
        run = self._run
        rejected = [case for case in run.worst_first if run.rejects(case)]
        errors = [case for case in run.results if not run.rejects(case) and _has(case, Outcome.ERROR)]
        for heading, cases in (("unexpected", rejected), ("no verdict", errors)):
            if cases:
                yield f"{heading} ({len(cases)}):"
            for case in cases[:_MOST_RECALLED]:
                machine = case.decisive.machine
                yield self._case_line(_part_of(case, machine), machine, margin="  ")
            if rest := cases[_MOST_RECALLED:]:
                yield from self._fitted(f"  and {len(rest)} more, which are shown above and named below")
        if gone := [case.id for case in run.results if _has(case, Outcome.FIXED) and not run.rejects(case)]:
            yield from self._fitted(f"fixed, though expected to fail: {', '.join(gone)}")

    def _lines(self, whole: CaseResult, machine: str) -> list[str]:
        self._shown.add((whole.id, machine))
        run, out, case = self._run, self._journal.out, _part_of(whole, machine)
        if not run.is_unexpected(case):
            is_wanted = self.style.verbose or self.style.lists_every_id or not is_large(run)
            is_news = _has(case, Outcome.FIXED) or _has(case, Outcome.ERROR)
            return [self._case_line(case, machine)] if is_wanted or is_news else []
        decisive = case.decisive
        details = self._details.get(Slot(case.id, decisive.name, machine), [])
        if out and decisive.evidence:
            details = [*details, f"evidence: {out / decisive.evidence}"]
        for other in overshadowed(case):
            own = self._details.get(Slot(case.id, other.name, machine))
            if own and other.outcome is Outcome.ERROR:
                details = [*details, f"the error in [{other.name}]:", *own]
        below = (_INDENT + line for text in details for line in text.splitlines())
        return [self._case_line(case, machine), *self._fitted(*below)]

    def _case_line(self, case: CaseResult, machine: str, margin: str = "") -> str:
        where = machine and f"{machine}: {label(self._run.machines.get(machine, {}))}"
        return case_line(case, self.style.colour, self.style.width, where, margin)


def _machines_of(case: CaseResult) -> list[str]:
    return [*dict.fromkeys(variant.machine for variant in case.variants)]


def _part_of(case: CaseResult, machine: str) -> CaseResult:
    return replace(case, variants=[variant for variant in case.variants if variant.machine == machine])


def _has(case: CaseResult, outcome: Outcome) -> bool:
    return any(variant.outcome is outcome for variant in case.variants)
