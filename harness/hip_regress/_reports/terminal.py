"""A run in the terminal: one line an ID, and what to do about the unexpected ones."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._comparison.gate import Conclusion
from hip_regress._release import Release
from hip_regress._reports.outcomes import case_summary, harms, paint, remarks, tally
from hip_regress._reports.screen import fit, row
from hip_regress._reports.workloads import workload_lines
from hip_regress._results.folder import RESULTS
from hip_regress._results.journal import Journal
from hip_regress._results.model import CaseResult, Run, Slot
from hip_regress._results.nights import night_of
from hip_regress._results.stacks import departures, device_of, label
from hip_regress._runtimes import PINNED
from hip_regress._text import one_line, printable
from hip_regress._variables import describe_settings, settings_of
from hip_regress._words import DeviceKind

INDENT = " " * 4


def shown_environment(environment: dict[str, Any]) -> dict[str, Any]:
    """The environment as a report shows it, field by field."""
    return environment | {"device": device_of(environment)}


def describe_stack(environment: dict[str, Any]) -> str:
    def get(name: str) -> str:
        return one_line(str(environment.get(name) or "unknown"))

    devices: dict[str, str] = {
        DeviceKind.VIRTUAL: f"virtual GPU ({get('gpu')}; not hardware)",
        DeviceKind.AMD: f"amd GPU ({get('gpu')}, {get('target')})",
        DeviceKind.CUDA: f"cuda GPU ({get('gpu')})",
    }
    device = devices.get(device_of(environment), "unknown device")
    settings = settings_of(environment)
    tuned = [f"with {one_line(describe_settings(settings))}"] if settings else []
    if get("device") == DeviceKind.CUDA:
        return ", ".join([device, f"CUDA {get('cuda_version')}", f"driver {get('driver_version')}", *tuned])
    parts = [device, f"ROCm {get('rocm_version')} (HIP {get('hip_version')})"]
    parts += [f"{get('ipc_mode') or 'unknown'} IPC"]
    if get("driver") in departures(environment):
        parts.append(f"{get('driver')} driver")
    if environment.get("borrows_from"):
        parts.append(f"ROCr from the pinned {get('borrows_from')}")
    if get("build") == "assertions":
        parts.append("assertions on")
    parts += tuned
    return ", ".join(parts)


def header_lines(environment: dict[str, Any]) -> list[str]:
    lines = [describe_stack(environment)]
    own = environment.get("rocm_version")
    if own and Release.parse(own) < Release.parse(PINNED[-1]):
        lines.append(f"a newer release, ROCm {PINNED[-1]}, is measured too; try --runtime latest")
    return [f"hip-regress: {line}" for line in lines]


def case_line(case: CaseResult, colour: bool = False, width: int | None = None, where: str = "") -> str:
    head = f"{case.id:<9}  {case.outcome.value:<14}  "
    text = row(head, f"({where}) {case.title}" if where else case.title, case_summary(case), width)
    word = paint(case.outcome, case.outcome.value, colour, case.gives_wrong_data)
    return text.replace(f"  {case.outcome}", f"  {word}", 1)


def closing_line(run: Run, conclusion: Conclusion) -> str:
    return printable(f"{tally(run)}: {conclusion.words}")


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
        self.width = width
        self._details: dict[Slot, list[str]] = {}
        self._arrived: Counter[tuple[str, str]] = Counter()
        self._shown: set[tuple[str, str]] = set()

    def add(self, slot: Slot, siblings: int, details: list[str]) -> None:
        self._details[slot] = details
        self._arrived[slot.id, slot.machine] += 1
        if self.show and self._arrived[slot.id, slot.machine] == siblings:
            for line in self._lines(self._journal.run.cases[slot.id], slot.machine):
                self.show(line)

    def correct(self, case: CaseResult, machine: str) -> None:
        """Its result has changed since its line was shown, so the line comes again at the end."""
        self._shown.discard((case.id, machine))

    def stack_lines(self) -> list[str]:
        run = self._journal.run
        machines = [f"{one_line(name)}: {describe_stack(machine)}" for name, machine in run.machines.items()]
        lines = machines or ([describe_stack(run.environment)] if run.environment else [])
        return [fit(line, self.width) for line in lines]

    def closing_lines(self, conclusion: Conclusion, catalogue: Catalogue) -> list[str]:
        run, out = self._journal.run, self._journal.out
        lines = [
            line
            for case in run.results
            for machine in dict.fromkeys(variant.machine for variant in case.variants)
            if (case.id, machine) not in self._shown
            for line in self._lines(case, machine)
        ]
        saved = [f"results: {out / RESULTS}"] if out else []
        harm = ["; ".join(found)] if (found := harms([run])) else []
        ending = [*map(one_line, remarks(run)), *saved, *harm, closing_line(run, conclusion)]
        workloads = workload_lines(night_of(run), catalogue, self.width, self.colour)
        return [*lines, "", *workloads, *(fit(line, self.width) for line in ending)]

    def _lines(self, whole: CaseResult, machine: str) -> list[str]:
        self._shown.add((whole.id, machine))
        case = replace(whole, variants=[variant for variant in whole.variants if variant.machine == machine])
        where = machine and f"{machine}: {label(self._journal.run.machines.get(machine, {}))}"
        lines = [case_line(case, self.colour, self.width, where)]
        decisive = case.decisive
        if self._journal.run.is_unexpected(case):
            details = self._details.get(Slot(case.id, decisive.name, machine), [])
            if self._journal.out and decisive.evidence:
                details = [*details, f"evidence: {self._journal.out / decisive.evidence}"]
            lines += [fit(INDENT + line, self.width) for text in details for line in text.splitlines()]
        return lines
