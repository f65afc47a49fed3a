"""All that pytest loads in every project: the options and the fixtures.

The rest of the package is imported only when a --hip-* option is given, or a reproducer is met.
"""

import sys
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from hip_regress._plugin import FRONT, KEY, MAKE_FIXTURE
from hip_regress._session.options import PYTEST_PREFIX, Options, declarations

if TYPE_CHECKING:
    from hip_regress._plugin.coordinator import Coordinator


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hip-regress")
    for flag, settings in declarations(PYTEST_PREFIX):
        group.addoption(flag, **settings)


def pytest_configure(config: pytest.Config) -> None:
    if not config.option.help:
        trigger = _Trigger(config)
        config.pluginmanager.register(trigger)
        if _is_asked_for(config):
            trigger.start()


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """The replays that `check` and `diagnose` leave in a project fail by design, and are not its tests."""
    out = collection_path.parent.parent
    is_replay = collection_path.match("cases/test_diag_[0-9]*.py") and any(
        (out / name).exists() for name in ("check.json", "diagnosis.json")
    )
    if not is_replay or _is_asked_for(config):
        return None
    named = {(config.invocation_params.dir / word).resolve() for word in config.args}
    return None if collection_path.parent.resolve() in named else True


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _has_met_reproducers():
        from hip_regress._plugin.collection import parametrize

        parametrize(metafunc)


def _is_asked_for(config: pytest.Config) -> bool:
    if hasattr(config, "workerinput"):
        return KEY in config.workerinput
    # Other machines are sent the cases before anything is collected.
    has_machines = config.getoption("tx", None) and not config.getoption("numprocesses", None)
    has_options = Options.read(config.option, PYTEST_PREFIX) != Options()
    return bool(
        has_options or has_machines or config.option.markers or config.pluginmanager.has_plugin(FRONT)
    )


def _has_met_reproducers() -> bool:
    return "hip_regress._catalogue.entry" in sys.modules


class _Trigger:
    """Starts the coordinator when it is first needed."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._modules: list[pytest.Module] = []
        self._coordinator: Coordinator | None = None

    def start(self) -> "Coordinator":
        if self._coordinator is None:
            from hip_regress._plugin.coordinator import coordinate

            self._coordinator = coordinate(self._config, self._modules)
        return self._coordinator

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Module) and report.passed:
            self._modules.append(collector)
        if _has_met_reproducers():
            self.start()
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Under -n this process collects nothing, and hears of reproducers from its nodes."""
        if hasattr(report, KEY):
            self.start().hear(report)


def _fixture(name: str, summary: str) -> object:
    def make(request: pytest.FixtureRequest) -> object:
        if MAKE_FIXTURE not in request.node.stash:
            pytest.fail(f"the `{name}` fixture is for reproducers; add @reproducer(ID)", pytrace=False)
        return request.node.stash[MAKE_FIXTURE](name)

    make.__doc__ = summary
    return pytest.fixture(make, name=name)


producer = _fixture("producer", "The worker process that allocates and exports.")
consumer = _fixture("consumer", "The worker process that imports.")
worker = _fixture("worker", "The worker process of a case that needs only one.")
workers = _fixture("workers", "Starts further workers, and other programs.")
vram = _fixture("vram", "Checks device memory from outside the workers. The case holds its GPU alone.")
resources = _fixture(
    "resources", "Checks a worker's descriptors, threads, memory and children, and the runtime's files."
)
