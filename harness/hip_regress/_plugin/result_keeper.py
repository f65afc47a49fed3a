"""Receives every result, in the controlling process: stores it, shows it, and decides the exit status."""

import contextlib
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pytest

from hip_regress._comparison.gate import Conclusion, conclude
from hip_regress._comparison.sought import sought_in_case
from hip_regress._errors import HarnessError, HipRegressError, UsageError
from hip_regress._plugin.machines import machine_of
from hip_regress._plugin.message import Agenda, Message, Refusal, Start
from hip_regress._plugin.pace import Pace
from hip_regress._reports.evidence import essentials, evidence_files
from hip_regress._reports.rerun_script import rerun_files
from hip_regress._reports.screen import width_of
from hip_regress._reports.transcript import Transcript
from hip_regress._results.journal import Journal
from hip_regress._results.model import Slot
from hip_regress._results.stored import workload_from
from hip_regress._session.job import Job


class ResultKeeper:
    def __init__(
        self, job: Job, journal: Journal, transcript: Transcript, session: pytest.Session | None = None
    ) -> None:
        """`session` is given if it has begun already."""
        self.run = journal.run
        self.conclusion: Conclusion | None = None
        self.refusal: HipRegressError | None = None
        self.interrupted = False
        self._job = job
        self._journal = journal
        self._transcript = transcript
        self._pace = Pace(has_the_screen=transcript.show is not None)
        self._collected: dict[object, int] = {}  # by machine, where each runs everything
        self._reported = 0
        self._slots: dict[str, Slot] | None = None  # by node ID, once an agenda has come
        self._others_failed = False
        self._collection_failed = bool(session and session.testsfailed)
        self._was_stopped = False
        self._session = session

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # It is also called for pytest.exit, and for the subclasses with which pytest and xdist stop a run.
        self._was_stopped = True
        self.interrupted = excinfo.type is KeyboardInterrupt

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collection_failed |= report.failed

    def hear(self, notice: Agenda | Refusal) -> None:
        if isinstance(notice, Refusal):
            kind = UsageError if notice.exit_status == UsageError.exit_status else HarnessError
            self.refusal = self.refusal or kind(notice.words)
            self._stop(str(self.refusal))
            return
        slots = {nodeid: Slot(*slot) for nodeid, slot in notice.slots.items()}
        self._slots = (self._slots or {}) | slots
        self._journal.plan(slots.values(), notice.required, notice.excluded, notice.spared)
        self._journal.plan_workloads(map(workload_from, notice.workloads))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._collected[None] = len(session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any, ids: Sequence[str]) -> None:
        self._collected[id(node.gateway.spec) if node.config.option.dist == "each" else None] = len(ids)
        self._slots = self._slots or {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reported += report.when not in ("setup", "call")
        if start := Start.take_from(report):
            self._journal.meet(start.slot.machine, start.environment)
            self._journal.begin(start.slot)
            self._begin_pace()
            self._save({})
        elif message := Message.take_from(report):
            self._record(message)
        elif slot := self._lost(report):
            if slot not in self._journal.done:
                self._journal.add_lost(slot, self._job.catalogue, "the pytest process running it died")
                self._advance_pace()
                self._save({})
        else:
            self._others_failed |= report.failed

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        if self._session:
            self._pace.between_tests(self._session.config)

    def _begin_pace(self) -> None:
        each_runs_everything = len(self._collected) > 1
        to_do = sum(self._collected.values()) if each_runs_everything else len(self._slots or ())
        self._pace.begin(len(self._job.done), to_do)

    def _advance_pace(self, seconds: float | None = None) -> None:
        self._pace.advance(seconds, sum(map(self.run.rejects, self.run.cases.values())))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._pace.end()
        with self.own_faults():
            if self.refusal:
                session.exitstatus = self.refusal.exit_status
            elif self._slots is not None and (self.run.planned or self.run.cases):
                self._conclude(session)
            elif self.interrupted:
                self._save({})
            elif self._was_stopped and self._slots is None:
                session.exitstatus = session.exitstatus or HarnessError.exit_status

    def _conclude(self, session: pytest.Session) -> None:
        has_all_reports = self._reported >= sum(self._collected.values())
        for case, result in self._journal.withdraw_excuses():
            self._transcript.correct(case, result.machine)
        if self.interrupted:
            self.run.running.clear()  # the user stopped it, so the case is under no suspicion
        elif has_all_reports and not (self.run.halted or self._collection_failed):
            self._journal.finish()
        self._save({})
        self.conclusion = conclude(self.run)
        session.exitstatus = self._exit_status(session.exitstatus, self.conclusion)
        if show := self._transcript.show:
            for line in self._closing_lines(self.conclusion):
                show(line)

    def _closing_lines(self, conclusion: Conclusion) -> list[str]:
        return self._transcript.closing_lines(conclusion, self._job.catalogue, self._job.cases)

    def _exit_status(self, of_pytest: int, conclusion: Conclusion) -> int:
        code = pytest.ExitCode
        if of_pytest == code.INTERNAL_ERROR or (self._collection_failed and of_pytest == code.INTERRUPTED):
            return of_pytest
        return (of_pytest or code.TESTS_FAILED) if self._others_failed else conclusion.exit_status

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.conclusion and not self._transcript.show:
            with self.own_faults():
                terminalreporter.section("hip-regress")
                style = self._transcript.style
                style.colour, style.width = terminalreporter.hasmarkup, width_of(sys.stdout)
                style.verbose |= terminalreporter.verbosity > 0
                for line in self._closing_lines(self.conclusion):
                    terminalreporter.write_line(line)

    @contextlib.contextmanager
    def own_faults(self) -> Iterator[None]:
        """After the last test pytest catches nothing, and Python would exit 1, which is a verdict."""
        try:
            yield
        except BrokenPipeError:
            raise
        except Exception:
            traceback.print_exc()
            self.conclusion = None
            if self._session:
                self._session.exitstatus = HarnessError.exit_status

    def _lost(self, report: pytest.TestReport) -> Slot | None:
        """What an xdist node was running when it died."""
        if report.when in ("setup", "call", "teardown"):
            return None
        slot = (self._slots or {}).get(report.nodeid)
        return slot and slot._replace(machine=machine_of(report))

    def _record(self, message: Message) -> None:
        result, files = message.result, {}
        if message.evidence and self._journal.out:
            result = replace(result, evidence=_evidence_folder(message))
            sought = sought_in_case(self._job.catalogue.get(message.id), result, message.environment)
            written = evidence_files(message.evidence, message.environment)
            written |= rerun_files(message.evidence, sought)
            files = {f"{result.evidence}/{name}": text for name, text in written.items()}
        self._journal.add(message.id, message.title, result, message.position)
        notes = (f"{result.machine}: {note}" if result.machine else note for note in message.baseline_notes)
        self.run.baseline_notes = list(dict.fromkeys([*self.run.baseline_notes, *notes]))
        if message.halt:
            self._halt(message.halt)
        self._save(files)
        self._advance_pace(result.seconds)
        details = essentials(message.evidence) if message.evidence else []
        self._transcript.add(Slot(message.id, result.name, result.machine), message.siblings, details)

    def _save(self, evidence: dict[str, str]) -> None:
        try:
            self._journal.save(evidence)
        except HipRegressError as error:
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
