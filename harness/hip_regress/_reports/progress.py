"""The lines of a run, each ID's as soon as it has all its results."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from hip_regress._reports.terminal import INDENT, case_line, closing_line, describe_stack, one_line, printable
from hip_regress._results.folder import RESULTS
from hip_regress._results.gate import Conclusion
from hip_regress._results.journal import Journal
from hip_regress._results.model import CaseResult, Slot
from hip_regress._results.stacks import label


class Progress:
    """Without `show`, every line waits for `closing_lines`."""

    def __init__(
        self,
        journal: Journal,
        show: Callable[[str], None] | None = None,
        colour: bool = False,
        width: int | None = None,
    ) -> None:
        self.show = show
        self.colour = colour
        self._journal = journal
        self._width = width
        self._details: dict[Slot, list[str]] = {}
        self._arrived: Counter[tuple[str, str]] = Counter()
        self._shown: set[tuple[str, str]] = set()

    def add(self, slot: Slot, siblings: int, details: list[str]) -> None:
        self._details[slot] = details
        self._arrived[slot.id, slot.machine] += 1
        if self.show and self._arrived[slot.id, slot.machine] == siblings:
            for line in self._lines(self._journal.run.cases[slot.id], slot.machine):
                self.show(line)

    def stack_lines(self) -> list[str]:
        run = self._journal.run
        machines = [f"{one_line(name)}: {describe_stack(each)}" for name, each in run.machines.items()]
        return machines or ([describe_stack(run.environment)] if run.environment else [])

    def closing_lines(self, conclusion: Conclusion) -> list[str]:
        run, out = self._journal.run, self._journal.out
        lines = [
            line
            for case in run.results
            for machine in dict.fromkeys(each.machine for each in case.variants)
            if (case.id, machine) not in self._shown
            for line in self._lines(case, machine)
        ]
        saved = [printable(f"results: {out / RESULTS}")] if out else []
        return [*lines, "", *map(one_line, run.baseline_notes), *saved, closing_line(run, conclusion)]

    def _lines(self, whole: CaseResult, machine: str) -> list[str]:
        self._shown.add((whole.id, machine))
        case = replace(whole, variants=[each for each in whole.variants if each.machine == machine])
        where = machine and f"{machine}: {label(self._journal.run.machines.get(machine, {}))}"
        lines = [case_line(case, self.colour, self._width, where)]
        decisive = case.decisive
        if self._journal.run.is_unexpected(case):
            details = self._details.get(Slot(case.id, decisive.name, machine), [])
            if self._journal.out and decisive.evidence:
                details = [*details, f"evidence: {self._journal.out / decisive.evidence}"]
            lines += [INDENT + printable(line) for text in details for line in text.splitlines()]
        return lines
