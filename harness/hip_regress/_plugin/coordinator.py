"""Puts a pytest process to work on reproducers.

A process that collects gets a `Collection`, and then a stack and a `Runner`. The one that the user started
gets the `ResultKeeper`. Without xdist they are the same process.
"""

import argparse
import contextlib
import os
from collections.abc import Generator
from dataclasses import dataclass

import pytest

from hip_regress._errors import HipRegressError
from hip_regress._plugin import FRONT, KEY, machines
from hip_regress._plugin.collection import Collection, register_markers
from hip_regress._plugin.conftests import Conftests
from hip_regress._plugin.message import Agenda, Refusal, notice_in, report_of
from hip_regress._plugin.result_keeper import ResultKeeper
from hip_regress._plugin.runner import Runner
from hip_regress._reports.repeats import notice_repeats
from hip_regress._reports.terminal import header_lines
from hip_regress._reports.transcript import Transcript
from hip_regress._results.journal import open_journal
from hip_regress._session.job import Job
from hip_regress._session.options import PYTEST_PREFIX, Options, declarations
from hip_regress._session.stack import Stack, open_stack
from hip_regress._text import printable
from hip_regress._wire.parent import die_with


@dataclass(eq=False)
class Front:
    """Passed to pytest as a plugin by `hip-regress run`, which has done some of the work already."""

    __name__ = FRONT

    job: Job
    result_keeper: ResultKeeper
    stack: Stack | None


def coordinate(config: pytest.Config, modules: list[pytest.Module]) -> "Coordinator":
    """`modules` are those that pytest has collected, and the caller adds the rest as they come."""
    try:
        coordinator = Coordinator(config, modules)
    except HipRegressError as error:
        raise pytest.UsageError(printable(str(error))) from None
    config.pluginmanager.register(coordinator, "hip-regress-coordinator")
    return coordinator


def _mention_repeats(config: pytest.Config) -> None:
    """Only those on the command line, which may well override the project's `addopts`."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    notice_repeats(parser)
    for flag, settings in declarations(PYTEST_PREFIX):
        parser.add_argument(flag, **settings)
    parser.parse_known_args([str(word) for word in config.invocation_params.args])


class Coordinator:
    def __init__(self, config: pytest.Config, modules: list[pytest.Module]) -> None:
        self._config = config
        self._cleanup = contextlib.ExitStack()
        self._front: Front | None = config.pluginmanager.get_plugin(FRONT)
        self._stack = self._front.stack if self._front else None
        self._result_keeper: ResultKeeper | None = None
        self._controller: int | None = None  # its process ID, in an xdist node
        self._has_chosen = False  # collection came to its end, and the items are settled
        config.add_cleanup(self._close)
        self._job = self._take_job()
        self._collection = Collection(config, self._job, modules)
        config.pluginmanager.register(self._collection)
        register_markers(config)
        if self._result_keeper:
            config.pluginmanager.register(self._result_keeper)
            config.pluginmanager.register(machines.Machines(config, self._job))
        if self._job.covers_catalogue:
            config.pluginmanager.register(Conftests(config, self._job.cases))

    def _take_job(self) -> Job:
        config = self._config
        if self._front:
            self._result_keeper = self._front.result_keeper
            return self._front.job
        if not hasattr(config, "workerinput"):
            _mention_repeats(config)
            options = Options.read(config.option, PYTEST_PREFIX)
            journal = self._cleanup.enter_context(open_journal(options.out, options.resume))
            job = Job.plan(options, journal)
            self._result_keeper = ResultKeeper(
                job, journal, Transcript(journal), config.pluginmanager.get_plugin("session")
            )
            return job
        if received := config.workerinput.get(KEY):
            self._controller = received["controller"]
            return machines.receive_job(config, received, self._cleanup)
        self._controller = os.getppid()  # of `pytest -n N`, with none of our options
        return Job(Options(), ())

    def hear(self, report: pytest.CollectReport) -> None:
        if self._result_keeper:
            self._result_keeper.hear(notice_in(report))

    def pytest_report_header(self) -> list[str]:
        return [] if self._front else [printable(f"hip-regress: {line}") for line in self._job.resumption()]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, object, object]:
        try:
            self._collection.choose(session, items)
        except HipRegressError as error:
            self._refuse(items, error)
            return (yield)
        result = yield
        self._collection.restore_dropped(items)
        self._has_chosen = True
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        option = self._config.option
        if not self._has_chosen or option.collectonly or option.showfixtures or option.show_fixtures_per_test:
            return
        agenda = self._collection.agenda(session.items)
        try:
            if agenda.slots or self._job.earlier:
                self._prepare_to_run()
        except HipRegressError as error:
            self._refuse(session.items, error)
        else:
            self._tell(agenda)

    def pytest_report_collectionfinish(self) -> list[str]:
        if self._front or self._stack is None:
            return []
        return header_lines(self._stack.environment)

    def _prepare_to_run(self) -> None:
        if self._controller == os.getppid():
            die_with(os.getppid())
        self._stack = self._stack or self._cleanup.enter_context(open_stack(self._job.options.stack))
        self._job.check_stack(self._stack.environment)
        self._config.pluginmanager.register(Runner(self._job, self._stack))

    def _tell(self, notice: Agenda | Refusal) -> None:
        if self._result_keeper:
            self._result_keeper.hear(notice)
        elif notice != Agenda():  # a controller that has no reproducers stays as it is
            self._config.hook.pytest_collectreport(report=report_of(notice))

    def _refuse(self, items: list[pytest.Item], error: HipRegressError) -> None:
        words = printable(f"{self._job.machine}: {error}" if self._job.machine else str(error))
        items.clear()
        self._tell(Refusal(words, error.exit_status))
        if self._result_keeper:  # an exception would end an xdist node with a traceback
            pytest.exit(words, error.exit_status)

    def _close(self) -> None:
        with self._result_keeper.own_faults() if self._result_keeper else contextlib.nullcontext():
            self._cleanup.close()
