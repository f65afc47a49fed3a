"""Receives every result, in the controlling process: stores it, shows it, and decides the exit status."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import pytest

from hip_regress._catalogue.catalogue import Catalogue, id_order
from hip_regress._errors import HarnessError
from hip_regress._plugin.collection import identify
from hip_regress._plugin.message import Message
from hip_regress._reports.evidence import essentials, evidence_files
from hip_regress._reports.terminal import INDENT, case_line, closing_line, describe_stack, printable
from hip_regress._results import folder
from hip_regress._results.gate import Conclusion, Policy, conclude
from hip_regress._results.model import CaseResult, Run, VariantResult
from hip_regress._results.verdict import Outcome


class Recorder:
    """With `live`, each ID's lines are given to it as the ID ends. Without, they join pytest's summary."""

    def __init__(
        self,
        catalogue: Catalogue,
        policy: Policy,
        out: Path | None,
        live: Callable[[str], None] | None = None,
        colour: bool = False,
    ) -> None:
        self.run = Run(started=_now())
        self.conclusion: Conclusion | None = None
        self.interrupted = False
        self._catalogue = catalogue
        self._policy = policy
        self._out = out
        self._live = live
        self._colour = colour
        self._details: dict[tuple[str, str], list[str]] = {}
        self._positions: dict[tuple[str, str], int] = {}
        self._shown: set[str] = set()
        self._reported = 0
        self._others_failed = False
        self._session: pytest.Session | None = None

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest and xdist raise subclasses to stop a run.
        self.interrupted = excinfo.type is KeyboardInterrupt

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._others_failed |= report.failed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reported += report.when not in ("setup", "call")
        if message := Message.take_from(report) or self._lost(report):
            self._record(message)
        else:
            self._others_failed |= report.failed

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self.run.cases and not self._policy.required:
            return
        if self._reported >= session.testscollected and not self.run.halted:
            self.run.finished = _now()
        self._store({})
        self.conclusion = conclude(self.run, self._policy)
        if not self._others_failed and session.exitstatus != pytest.ExitCode.INTERNAL_ERROR:
            session.exitstatus = self.conclusion.exit_status
        if self._live:
            for line in self._closing_lines():
                self._live(line)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.conclusion and not self._live:
            terminalreporter.section("hip-regress")
            self._colour = terminalreporter.hasmarkup
            header = [describe_stack(self.run.environment)] if self.run.environment else []
            for line in (*header, *self._closing_lines()):
                terminalreporter.write_line(line)

    def _lost(self, report: pytest.TestReport) -> Message | None:
        """An error for the case that an xdist worker was running when it died."""
        if report.when in ("setup", "call", "teardown") or not (found := identify(report.nodeid)):
            return None
        id, name = found
        entry = self._catalogue.get(id)
        variants = entry.variants if entry else ()
        position = next((i for i, variant in enumerate(variants) if variant.name == name), 0)
        control = bool(variants) and variants[position].is_control
        result = VariantResult(
            name, control, Outcome.ERROR, "error", note="the pytest process running it died"
        )
        return Message(id, entry.title if entry else "", result, position, len(variants), {})

    def _record(self, message: Message) -> None:
        run, result, files = self.run, message.result, {}
        key = message.id, result.name
        run.environment = run.environment or message.environment
        if message.evidence:
            self._details[key] = essentials(message.evidence)
            if self._out:
                result = replace(result, evidence=_evidence_folder(message))
                written = evidence_files(message.evidence, message.environment)
                files = {f"{result.evidence}/{name}": text for name, text in written.items()}
        case = run.cases.setdefault(message.id, CaseResult(message.id, message.title, []))
        self._positions[key] = message.position
        case.variants.append(result)
        case.variants.sort(key=lambda each: self._positions.get((case.id, each.name), 0))
        if message.environment not in ({}, run.environment) and case.decisive is result:
            case.environment = message.environment
        if message.halt:
            self._halt(message.halt)
        self._store(files)
        if self._live and len(case.variants) >= message.siblings:
            for line in self._lines(case):
                self._live(line)

    def _store(self, files: dict[str, str]) -> None:
        if self._out:
            try:
                folder.write_files(self._out, files)
                folder.write_run(self._out, self.run)
            except HarnessError as error:
                self._halt(str(error))

    def _halt(self, reason: str) -> None:
        assert self._session is not None
        self.run.halted = self.run.halted or reason
        distributor = self._session.config.pluginmanager.get_plugin("dsession")
        (distributor or self._session).shouldstop = self.run.halted

    def _lines(self, case: CaseResult) -> list[str]:
        self._shown.add(case.id)
        lines = [case_line(case, self._colour)]
        decisive = case.decisive
        if decisive.outcome is Outcome.ERROR or self._policy.rejects(case.id, decisive.outcome):
            details = self._details.get((case.id, decisive.name), [])
            if self._out and decisive.evidence:
                details = [*details, f"evidence: {self._out / decisive.evidence}"]
            lines += [INDENT + printable(line) for line in details]
        return lines

    def _closing_lines(self) -> list[str]:
        assert self.conclusion is not None
        unshown = sorted(self.run.cases.keys() - self._shown, key=id_order)
        lines = [line for id in unshown for line in self._lines(self.run.cases[id])]
        saved = [f"results: {self._out / folder.RESULTS}"] if self._out else []
        return [*lines, "", *saved, closing_line(self.run, self.conclusion)]


def _evidence_folder(message: Message) -> str:
    if not message.result.name:
        return message.id
    words = re.sub(r"[^a-z0-9]+", "-", message.result.name.lower()).strip("-")[:60]
    return f"{message.id}/{message.position + 1}-{words}".rstrip("-")


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")
