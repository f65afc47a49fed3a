"""Receives every result, in the controlling process: stores it, shows it, and decides the exit status."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pytest

from hip_regress._errors import HarnessError, HipRegressError, UsageError
from hip_regress._plugin.collection import entry_of_item, id_in
from hip_regress._plugin.machines import machine_of
from hip_regress._plugin.message import Message, Start
from hip_regress._reports.evidence import essentials, evidence_files
from hip_regress._reports.terminal import Progress
from hip_regress._results.gate import Conclusion, conclude
from hip_regress._results.journal import Journal
from hip_regress._results.model import Slot
from hip_regress._session.job import Job

# On the collection report of a worker that cannot run anything: the exit status that this calls for.
REFUSAL = "hip_regress_refusal"


class Recorder:
    def __init__(self, job: Job, journal: Journal, progress: Progress) -> None:
        self.run = journal.run
        self.conclusion: Conclusion | None = None
        self.refusal: HipRegressError | None = None
        self.interrupted = False
        self._job = job
        self._journal = journal
        self._progress = progress
        self._collected: dict[object, int] = {}  # by machine, where each runs everything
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
        if status := getattr(report, REFUSAL, None):
            kind = UsageError if status == UsageError.exit_status else HarnessError
            self.refusal = self.refusal or kind(str(report.longrepr))
            self._stop(str(self.refusal))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._collected[None] = len(session.items)
        self._journal.plan(entry.id for entry in map(entry_of_item, session.items) if entry)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any, ids: Sequence[str]) -> None:
        self._collected[id(node.gateway.spec) if node.config.option.dist == "each" else None] = len(ids)
        self._journal.plan(filter(None, map(id_in, ids)))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reported += report.when not in ("setup", "call")
        if start := Start.take_from(report):
            self._journal.meet(start.slot.machine, start.environment)
            self._journal.begin(start.slot)
            self._save({})
        elif message := Message.take_from(report):
            self._record(message)
        elif slot := self._lost(report):
            self._journal.add_lost(slot, self._job.catalogue, "the pytest process running it died")
            self._save({})
        else:
            self._others_failed |= report.failed

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.refusal:
            session.exitstatus = self.refusal.exit_status
        if self.refusal or not self._collected or session.config.option.collectonly:
            return
        if not (self.run.cases or self.run.running or self.run.policy.required):
            return
        if self.interrupted:
            self.run.running.clear()  # the user stopped it, so the case is under no suspicion
        elif self._reported >= sum(self._collected.values()) and not self.run.halted:
            self._journal.finish()
        self._save({})
        self.conclusion = conclude(self.run)
        if not self._others_failed and session.exitstatus != pytest.ExitCode.INTERNAL_ERROR:
            session.exitstatus = self.conclusion.exit_status
        if show := self._progress.show:
            for line in self._progress.closing_lines(self.conclusion):
                show(line)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.conclusion and not self._progress.show:
            terminalreporter.section("hip-regress")
            self._progress.colour = terminalreporter.hasmarkup
            for line in (*self._progress.stack_lines(), *self._progress.closing_lines(self.conclusion)):
                terminalreporter.write_line(line)

    def _lost(self, report: pytest.TestReport) -> Slot | None:
        """What an xdist worker was running when it died."""
        if report.when in ("setup", "call", "teardown"):
            return None
        entry = self._job.catalogue.get(id := id_in(report.nodeid) or "")
        running = [slot for slot in self.run.running if (slot.id, slot.machine) == (id, machine_of(report))]
        names = [slot.variant for slot in running] + [each.name for each in (entry.variants if entry else ())]
        # pytest escapes what is not ASCII in a node ID.
        tails = {f"[{id} {name}".strip().encode("unicode_escape").decode() + "]": name for name in names}
        return next(
            (Slot(id, tails[tail], machine_of(report)) for tail in tails if tail in report.nodeid), None
        )

    def _record(self, message: Message) -> None:
        result, files = message.result, {}
        if message.evidence and self._journal.out:
            result = replace(result, evidence=_evidence_folder(message))
            written = evidence_files(message.evidence, message.environment)
            files = {f"{result.evidence}/{name}": text for name, text in written.items()}
        self._journal.add(message.id, message.title, result, message.position)
        notes = (f"{result.machine}: {note}" if result.machine else note for note in message.baseline_notes)
        self.run.baseline_notes = list(dict.fromkeys([*self.run.baseline_notes, *notes]))
        if message.halt:
            self._halt(message.halt)
        self._save(files)
        details = essentials(message.evidence) if message.evidence else []
        self._progress.add(Slot(message.id, result.name, result.machine), message.siblings, details)

    def _save(self, evidence: dict[str, str]) -> None:
        try:
            self._journal.save(evidence)
        except HarnessError as error:
            self._halt(str(error))

    def _halt(self, reason: str) -> None:
        self.run.halted = self.run.halted or reason
        self._stop(self.run.halted)

    def _stop(self, reason: str) -> None:
        assert self._session is not None
        distributor = self._session.config.pluginmanager.get_plugin("dsession")
        (distributor or self._session).shouldstop = reason


def _evidence_folder(message: Message) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:60]

    name, machine = message.result.name, message.result.machine
    parts = message.id, machine and f"on-{plain(machine)}", name and f"{message.position + 1}-{plain(name)}"
    return "/".join(part.rstrip("-") for part in parts if part)
