"""The plugin that pytest loads. It stays out of the way of test suites that have no reproducer."""

import contextlib
import os
import sys
from dataclasses import dataclass

import pytest

from hip_regress._catalogue.entry import entry_of
from hip_regress._errors import HipRegressError
from hip_regress._plugin import collection, machines
from hip_regress._plugin.fixtures import consumer, producer, resources, vram, worker, workers
from hip_regress._plugin.recorder import REFUSAL, Recorder
from hip_regress._plugin.runner import Runner
from hip_regress._reports.screen import width_of
from hip_regress._reports.terminal import Progress, header_lines
from hip_regress._results.journal import open_journal
from hip_regress._session.job import Job
from hip_regress._session.options import Options, declarations
from hip_regress._session.stack import Stack, open_stack
from hip_regress._text import printable
from hip_regress._wire.parent import die_with

__all__ = ["consumer", "producer", "resources", "vram", "worker", "workers"]

PREFIX = "hip-"
_FRONT, _COORDINATOR = "hip-regress-front", "hip-regress-coordinator"


@dataclass(eq=False)
class Front:
    """Passed to pytest as a plugin by `hip-regress run`, which has done some of the work already."""

    __name__ = _FRONT

    job: Job
    recorder: Recorder
    stack: Stack | None


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hip-regress")
    for flag, settings in declarations(PREFIX):
        group.addoption(flag, **settings)


def pytest_configure(config: pytest.Config) -> None:
    if not config.option.help:
        try:
            config.pluginmanager.register(_Coordinator(config), _COORDINATOR)
        except HipRegressError as error:
            raise pytest.UsageError(printable(str(error))) from None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if entry := entry_of(metafunc.function):
        collection.parametrize(metafunc, entry)


class _Coordinator:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._cleanup = contextlib.ExitStack()
        config.add_cleanup(self._cleanup.close)
        self._front: Front | None = config.pluginmanager.get_plugin(_FRONT)
        self._stack = self._front.stack if self._front else None
        self._received = getattr(config, "workerinput", {}).get(machines.KEY)
        self._recorder: Recorder | None = None
        if self._received:
            self._job = machines.receive_job(config, self._received, self._cleanup)
        elif self._front:
            self._job, self._recorder = self._front.job, self._front.recorder
        else:
            options = Options.read(config.option, PREFIX)
            journal = self._cleanup.enter_context(open_journal(options.out, options.resume))
            self._job = Job.plan(options, journal)
            self._recorder = Recorder(self._job, journal, Progress(journal, width=width_of(sys.stdout)))
        if self._recorder:
            config.pluginmanager.register(self._recorder)
            config.pluginmanager.register(machines.Machines(config, self._job))
        if config.option.noconftest:
            collection.load_conftests(config, self._job.cases)

    def pytest_report_header(self) -> list[str]:
        return [] if self._front else [printable(f"hip-regress: {line}") for line in self._job.resumption()]

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        job = self._job
        if job.options.id or any(map(collection.entry_of_item, items)):
            try:
                collection.keep_chosen(self._config, items, job.catalogue, job.options, job.done)
            except HipRegressError as error:
                self._refuse(items, error)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        has_work = any(map(collection.entry_of_item, session.items))
        if self._config.option.collectonly or not (has_work or self._job.earlier):
            return
        if self._received and self._received["controller"] == os.getppid():
            die_with(os.getppid())
        collection.plan(session.items, self._job.options)
        try:
            self._stack = self._stack or self._cleanup.enter_context(open_stack(self._job.options.stack))
            self._job.check_stack(self._stack.environment)
            self._config.pluginmanager.register(Runner(self._job, self._stack))
        except HipRegressError as error:
            self._refuse(session.items, error)

    def pytest_report_collectionfinish(self) -> list[str]:
        if self._front or self._stack is None:
            return []
        return header_lines(self._stack.environment)

    def _refuse(self, items: list[pytest.Item], error: HipRegressError) -> None:
        words = printable(f"{self._job.machine}: {error}" if self._job.machine else str(error))
        if self._recorder is None:
            # An exception here would end an xdist worker with a traceback.
            items.clear()
            report = pytest.CollectReport("", "failed", words, None, **{REFUSAL: error.exit_status})  # type: ignore[arg-type]
            self._config.hook.pytest_collectreport(report=report)
            return
        self._recorder.refusal = error
        pytest.exit(words, error.exit_status)
