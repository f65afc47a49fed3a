"""The fixtures that a reproducer is written with."""

from collections.abc import Callable

import pytest

MAKE_FIXTURE = pytest.StashKey[Callable[[str], object]]()  # an item has it while it runs as a reproducer


def _declare(name: str, summary: str) -> object:
    def make(request: pytest.FixtureRequest) -> object:
        if MAKE_FIXTURE not in request.node.stash:
            pytest.fail(f"the `{name}` fixture is for reproducers; add @reproducer(ID)", pytrace=False)
        return request.node.stash[MAKE_FIXTURE](name)

    make.__doc__ = summary
    return pytest.fixture(make, name=name)


producer = _declare("producer", "The worker process that allocates and exports.")
consumer = _declare("consumer", "The worker process that imports.")
worker = _declare("worker", "The worker process of a case that needs only one.")
workers = _declare("workers", "Starts further workers, and other programs.")
vram = _declare("vram", "Checks device memory from outside the workers. The case holds its GPU alone.")
resources = _declare(
    "resources", "Checks a worker's descriptors, threads, memory and children, and the runtime's files."
)
