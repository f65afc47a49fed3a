"""Runs each reproducer item through `VariantRunner`. pytest only calls the function, with its fixtures."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import TracebackType

import pytest
from _pytest.runner import runtestprotocol
from _pytest.skipping import evaluate_xfail_marks

from hip_regress._errors import HarnessError, Reason, UnsupportedError
from hip_regress._plugin import MAKE_FIXTURE
from hip_regress._plugin.collection import PLANNED
from hip_regress._plugin.message import Message, Start, opening_report, reports_for
from hip_regress._results.model import Slot
from hip_regress._results.sources import sources_of, sources_under_pytest
from hip_regress._session.job import Job
from hip_regress._session.session import Session
from hip_regress._session.stack import Stack
from hip_regress._session.variant import (
    Body,
    VariantRunner,
    fixture,
    location_of,
    unknown_fixture,
)

_XFAIL = (
    "xfail would excuse any failure; name the one that you expect instead, "
    'as in @reproducer(ID, known=[Bug(Leak("vram"))])'
)


@dataclass
class _Current:
    """The item that is running."""

    item: pytest.Item
    following: pytest.Item | None
    may_debug: bool  # --pdb stops once, though a failure may be repeated or confirmed
    session: Session | None = None
    has_run: bool = False
    has_raised: bool = False
    stop: str | None = None  # why pytest.exit was called


class Runner:
    def __init__(self, job: Job, stack: Stack) -> None:
        self._job = job
        self._stack = stack
        options = job.options
        self._variants = VariantRunner(
            stack, job.catalogue, job.baseline, options.repeat, options.allow_harmful
        )
        self._unsent_notes = job.baseline.notes(job.catalogue, stack.environment)
        self._current: _Current | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if PLANNED not in item.stash:
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        planned = item.stash[PLANNED]
        slot = Slot(planned.entry.id, planned.variant.name, self._job.machine)
        item.ihook.pytest_runtest_logreport(report=opening_report(item, Start(slot, self._stack.environment)))
        self._current = _Current(item, nextitem, item.config.getoption("usepdb", False))
        try:
            message = self._run(self._current)
        finally:
            self._current = None
        for report in reports_for(item, message, self._job.policy):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        if message.halt:
            item.session.shouldstop = message.halt
        return True

    def _run(self, current: _Current) -> Message:
        planned = current.item.stash[PLANNED]
        entry = planned.entry
        fixtures = getattr(current.item, "fixturenames", ())
        body = Body(partial(_call, current), fixtures, entry.path, planned.refusal)
        finished = self._variants.run(entry, planned.variant, body)
        if not current.has_run:
            # Fixtures that earlier tests share with this one must still be torn down.
            runtestprotocol(current.item, log=False, nextitem=current.following)
        if finished.evidence:
            options = replace(self._job.options, device=self._stack.traits.device)
            needs_pytest = not (self._job.covers_catalogue or entry.is_ours)
            arguments = _arguments_for(current.item) if needs_pytest else []
            finished.evidence["command"] = options.command_for(entry.id, arguments)
            kernels, catalogue = map(Path, finished.evidence.pop("kernels", ())), self._job.catalogue
            if needs_pytest:
                file, root = current.item.path, current.item.config.rootpath
                finished.evidence["sources"] = sources_under_pytest(file, root, catalogue, kernels)
            elif not entry.is_ours:
                finished.evidence["sources"] = sources_of(entry, catalogue, kernels)
        notes, self._unsent_notes = self._unsent_notes, []
        return Message(
            entry.id,
            entry.title,
            replace(finished.result, machine=self._job.machine),
            planned.position,
            planned.siblings,
            self._stack.environment,
            finished.evidence,
            finished.halt or current.stop,
            [*notes, finished.stale_entry] if finished.stale_entry else notes,
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        if self._current and self._current.session is None:
            pytest.skip()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        if self._current and not item.config.getoption("runxfail") and evaluate_xfail_marks(item):
            raise HarnessError(_XFAIL)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        current = self._current
        if current and current.session and call.excinfo:
            raised = call.excinfo.value
            if isinstance(raised, KeyboardInterrupt):  # pytest catches it under --pdb
                raise raised
            error = _translated(raised)
            current.has_raised = True
            path = item.stash[PLANNED].entry.path
            current.session.fail(error, location_of(raised, path))
            if current.may_debug and not isinstance(error, UnsupportedError):
                current.may_debug = False
                _end_in(path, call.excinfo.tb)
            else:
                call.excinfo = _as_skip()  # this report is never shown, and rendering a traceback is slow
        return (yield)

    def _defer_exit(self) -> Generator[None, object, object]:
        """pytest.exit ends the run, but only after this case has its result."""
        try:
            return (yield)
        except pytest.exit.Exception as error:
            if self._current is None:
                raise
            self._current.stop = f"pytest.exit was called: {error.msg}"
            if self._current.has_raised:  # as when the user quits the debugger
                return []
            raise HarnessError(self._current.stop) from error

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_setup")
    def pytest_exit_in_setup(self) -> Generator[None, object, object]:
        return (yield from self._defer_exit())

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_call")
    def pytest_exit_in_call(self) -> Generator[None, object, object]:
        return (yield from self._defer_exit())

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_teardown")
    def pytest_exit_in_teardown(self) -> Generator[None, object, object]:
        return (yield from self._defer_exit())

    @pytest.hookimpl(wrapper=True, specname="pytest_exception_interact")
    def pytest_exit_in_debugger(self) -> Generator[None, object, object]:
        return (yield from self._defer_exit())


def _call(current: _Current, session: Session) -> None:
    item = current.item
    current.session, current.has_run, current.has_raised = session, True, False
    item.stash[MAKE_FIXTURE] = lambda name: fixture(session, name)
    try:
        reports = runtestprotocol(item, log=False, nextitem=current.following)
    finally:
        del item.stash[MAKE_FIXTURE]
    if not current.has_raised and not any(report.when == "call" for report in reports):
        raise HarnessError("pytest did not call the case; drop --setup-only or --setup-plan")


def _arguments_for(item: pytest.Item) -> list[str]:
    """With which pytest finds its file, its settings and its conftest.py files again, from any folder."""
    config = item.config
    return [
        str(item.path),
        f"--config-file={config.inipath}" if config.inipath else f"--rootdir={config.rootpath}",
    ]


def _translated(error: BaseException) -> BaseException:
    """pytest's own exceptions, in the terms of a session."""
    if isinstance(error, pytest.skip.Exception):
        return UnsupportedError(error.msg or "skipped", Reason.SKIPPED)
    if isinstance(error, pytest.xfail.Exception):
        return HarnessError(_XFAIL)
    if isinstance(error, pytest.FixtureLookupError):
        return unknown_fixture(error.argname)
    return error


def _end_in(path: Path, start: TracebackType) -> None:
    """Drops our own frames from a traceback's end, so that the debugger opens on the case's line."""
    link: TracebackType | None = start
    last = None
    while link:
        if Path(link.tb_frame.f_code.co_filename).name == path.name:
            last = link
        link = link.tb_next
    if last:
        last.tb_next = None


def _as_skip() -> pytest.ExceptionInfo[BaseException]:
    try:
        pytest.skip()
    except pytest.skip.Exception:
        return pytest.ExceptionInfo.from_current()
