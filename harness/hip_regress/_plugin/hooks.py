"""The plugin that pytest loads. It stays out of the way of test suites that have no reproducer."""

import contextlib
import os
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import entry_of
from hip_regress._catalogue.select import select
from hip_regress._errors import HipRegressError
from hip_regress._plugin import collection
from hip_regress._plugin.fixtures import consumer, producer, resources, vram, worker, workers
from hip_regress._plugin.options import Options, declarations
from hip_regress._plugin.recorder import Recorder
from hip_regress._plugin.runner import Runner
from hip_regress._reports.terminal import describe_stack
from hip_regress._results import folder
from hip_regress._results.gate import Policy
from hip_regress._session.stack import Stack, open_stack
from hip_regress._wire.parent import die_with

__all__ = ["consumer", "producer", "resources", "vram", "worker", "workers"]

PREFIX = "hip-"
_FRONT, _COORDINATOR = "hip-regress-front", "hip-regress-coordinator"


@dataclass(eq=False)
class Front:
    """Passed to pytest as a plugin by `hip-regress run`, which has done some of the work already."""

    __name__ = _FRONT

    catalogue: Catalogue
    recorder: Recorder
    stack: Stack | None


def policy_of(catalogue: Catalogue, options: Options) -> Policy:
    required = (
        frozenset(entry.id for entry in select(catalogue, options.require)) if options.require else None
    )
    return Policy(options.fail_on_known, options.strict, required or frozenset())


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hip-regress")
    for flag, settings in declarations(PREFIX):
        group.addoption(flag, **settings)


def pytest_configure(config: pytest.Config) -> None:
    if not config.option.help:
        with _as_usage_error():
            config.pluginmanager.register(_Coordinator(config), _COORDINATOR)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if entry := entry_of(metafunc.function):
        collection.parametrize(metafunc, entry)


@contextlib.contextmanager
def _as_usage_error() -> Generator[None]:
    try:
        yield
    except HipRegressError as error:
        raise pytest.UsageError(str(error)) from None


class _Coordinator:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._options = options = Options.read(config.option, PREFIX)
        self._cleanup = contextlib.ExitStack()
        config.add_cleanup(self._cleanup.close)
        front: Front | None = config.pluginmanager.get_plugin(_FRONT)
        self._stack: Stack | HipRegressError | None = front.stack if front else None
        self._catalogue = front.catalogue if front else Catalogue(options.cases)
        self._remote = getattr(config, "workerinput", None)
        if self._remote is not None:
            if self._remote.get("hip_regress_controller") == os.getppid():
                die_with(os.getppid())
        elif front:
            config.pluginmanager.register(front.recorder)
        else:
            if options.out:
                folder.check_unused(options.out)
            config.pluginmanager.register(Recorder(self._catalogue, self._policy(), options.out))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["hip_regress_controller"] = os.getpid()

    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        if not self._options.id and not any(map(collection.entry_of_item, items)):
            return
        try:
            collection.keep_chosen(self._config, items, self._catalogue, self._options)
        except HipRegressError as error:
            if self._remote is None:
                raise pytest.UsageError(str(error)) from None
            # An exception here would end an xdist worker with a traceback.
            items.clear()
            self._config.hook.pytest_collectreport(
                report=pytest.CollectReport("", "failed", str(error), None)
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not any(map(collection.entry_of_item, session.items)) or self._config.option.collectonly:
            return
        collection.plan(session.items, self._options)
        runner = Runner(self._options, self._catalogue, self._policy(), self._open_stack)
        self._config.pluginmanager.register(runner)
        if self._remote is None:
            try:
                self._open_stack()
            except HipRegressError as error:
                pytest.exit(str(error), error.exit_status)

    def pytest_report_collectionfinish(self) -> list[str]:
        return (
            [f"hip-regress: {describe_stack(self._stack.environment)}"]
            if isinstance(self._stack, Stack)
            else []
        )

    def _policy(self) -> Policy:
        return policy_of(self._catalogue, self._options)

    def _open_stack(self) -> Stack:
        if self._stack is None:
            try:
                self._stack = self._cleanup.enter_context(open_stack(self._options.stack))
            except HipRegressError as error:
                self._stack = error
        if isinstance(self._stack, HipRegressError):
            raise self._stack
        return self._stack
