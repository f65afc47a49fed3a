"""The fixtures that a reproducer is written with."""

import pytest

from hip_regress._errors import HarnessError
from hip_regress._processes.worker import Worker
from hip_regress._session.resources import Resources
from hip_regress._session.session import Session
from hip_regress._session.vram import Vram
from hip_regress._session.workers import Workers

SESSION = pytest.StashKey[Session]()
WORKER_FIXTURES = ("producer", "consumer", "worker")  # each starts a worker of its own name


def _session(request: pytest.FixtureRequest) -> Session:
    if SESSION not in request.node.stash:
        pytest.fail(
            f"the `{request.fixturename}` fixture is for reproducers; add @reproducer(ID)", pytrace=False
        )
    session: Session = request.node.stash[SESSION]
    return session


@pytest.fixture
def producer(request: pytest.FixtureRequest) -> Worker:
    """The worker process that allocates and exports."""
    return _session(request).spawn("producer")


@pytest.fixture
def consumer(request: pytest.FixtureRequest) -> Worker:
    """The worker process that imports."""
    return _session(request).spawn("consumer")


@pytest.fixture
def worker(request: pytest.FixtureRequest) -> Worker:
    """The worker process of a case that needs only one."""
    return _session(request).spawn("worker")


@pytest.fixture
def workers(request: pytest.FixtureRequest) -> Workers:
    """Starts further workers, and other programs."""
    return Workers(_session(request))


@pytest.fixture
def vram(request: pytest.FixtureRequest) -> Vram:
    """Checks device memory from outside the workers. The case holds its GPU alone."""
    checks = _session(request).vram
    if checks is None:
        raise HarnessError(
            "name `vram` among the case's arguments: the GPU must be reserved before it starts"
        )
    return checks


@pytest.fixture
def resources(request: pytest.FixtureRequest) -> Resources:
    """Checks a worker's descriptors, threads, memory and children, and the files that the runtime drops."""
    return _session(request).resources
