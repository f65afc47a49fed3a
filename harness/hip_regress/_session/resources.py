"""Checks that a worker gives back what it takes from the host, judged from outside it through psutil."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from time import monotonic

import psutil

from hip_regress._calls.ledger import tracked
from hip_regress._calls.symptoms import Failure, Leak
from hip_regress._devices.base import Lease
from hip_regress._errors import HarnessError
from hip_regress._processes.supervisor import Supervisor
from hip_regress._processes.threads import read_threads
from hip_regress._processes.worker import Worker
from hip_regress._units import KiB, MiB, format_bytes
from hip_regress._wire import leftovers

_CHECKED = ("descriptors", "threads", "memory", "children")
_MEMORIES = ("memory", "shared memory")  # the second only if named: some runtimes keep IPC state there
_TOLERANCE = 16 * MiB  # a runtime keeps some memory from its first use of a stream or a call
_LEAST_TOLERANCE = MiB  # Python itself takes memory in steps of this size
_BALLAST = 3 * _TOLERANCE


def _shared_memory(pid: int) -> int:
    """psutil's `shared` also counts mapped files, such as the libraries."""
    found = re.search(rb"^RssShmem:\s*(\d+)", Path(f"/proc/{pid}/status").read_bytes(), re.MULTILINE)
    return int(found[1]) * KiB if found else 0


class Resources:
    """The `resources` fixture."""

    def __init__(
        self, supervisor: Supervisor, lease: Lease, deadline: float, ready: Callable[[], str]
    ) -> None:
        self._supervisor = supervisor
        self._lease = lease
        self._deadline = deadline
        self._ready = ready  # waits for the workers, and names their last step
        self._calibrated: set[str] = set()

    def returns(
        self, worker: Worker, *resources: str, tolerance: int = _TOLERANCE
    ) -> AbstractContextManager[None]:
        """The block must leave the worker's "descriptors", "threads", "memory" and "children" as they were.

        Name some of them to check only those. "memory" is private memory; name "shared memory" to check the
        shared pages that the worker has mapped. Either may grow by `tolerance` bytes, the others not at all.
        """
        return tracked("resources.returns()", partial(self._returning, worker, resources, tolerance))

    @contextmanager
    def _returning(self, worker: Worker, resources: tuple[str, ...], tolerance: int) -> Iterator[None]:
        if tolerance < _LEAST_TOLERANCE:
            raise HarnessError(
                f"memory is too unsteady for a tolerance under {format_bytes(_LEAST_TOLERANCE)}; "
                "make the leak larger with worker.repeat()"
            )
        choices = dict.fromkeys(_CHECKED + _MEMORIES)
        if unknown := set(resources) - set(choices):
            raise HarnessError(f"cannot check {', '.join(unknown)}; choose from {', '.join(choices)}")
        self._ready()
        for memory in _MEMORIES if "shared memory" in resources else ("memory",):
            self._calibrate(worker, memory)
        before = self._read_at_rest(worker)
        yield
        step = self._ready()
        slack = {name: tolerance if name in _MEMORIES else 0 for name in resources or _CHECKED}
        if growth := self._await_level(worker, before, slack):
            leaks = [
                Leak(name, amount=amount, after=step, process=worker.name) for name, amount in growth.items()
            ]
            first, *_ = map(Failure, leaks)  # the others count from being made
            raise first

    def expect_no_files(self) -> None:
        """None of the files that the runtime made for this case, in /dev/shm or /tmp, may still exist."""
        step = self._ready()
        if files := leftovers.dropped_files(str(self._supervisor.scratch)):
            self._supervisor.note("", f"still there: {', '.join(files)}")
            raise Failure(Leak("files", amount=len(files), after=step))

    def _await_level(self, worker: Worker, level: dict[str, int], slack: dict[str, int]) -> dict[str, int]:
        """What is still above `level` at the deadline."""
        give_up = monotonic() + self._deadline
        while True:
            late = monotonic() > give_up
            now = self._read(worker)
            growth = {
                name: now[name] - level[name] for name in slack if now[name] > level[name] + slack[name]
            }
            if late or not growth:
                return growth
            self._supervisor.pump(0.01)

    def _calibrate(self, worker: Worker, memory: str) -> None:
        if memory in self._calibrated:
            return
        before = self._read_at_rest(worker)
        worker._host("take_ballast", _BALLAST, memory == "shared memory")
        held = self._read(worker)
        worker._host("drop_ballast")
        for name, least in (("descriptors", 1), ("threads", 1), (memory, 2 * _TOLERANCE)):
            if held[name] - before[name] < least:
                raise HarnessError(f"psutil does not see a worker take {name}, so it cannot see a leak")
        self._calibrated.add(memory)

    def _read_at_rest(self, worker: Worker) -> dict[str, int]:
        """A thread that is about to end, as one of ROCr's is after start-up, would hide a leaked one."""
        give_up = monotonic() + self._supervisor.deadline / 4
        while monotonic() < give_up and any(
            thread.state == "R" for thread in read_threads(worker.pid).values()
        ):
            self._supervisor.pump(0.005)
        return self._read(worker)

    def _read(self, worker: Worker) -> dict[str, int]:
        if not worker._child.may_end:
            worker._host("trim_heap")
        try:
            process = psutil.Process(worker.pid)
            memory = process.memory_info()
            overhead = self._lease.overhead(worker.pid)
            return {
                "descriptors": process.num_fds() - overhead.descriptors,
                "threads": process.num_threads() - overhead.threads,
                "memory": memory.rss - memory.shared,  # mapped device memory and libraries are shared
                "shared memory": _shared_memory(worker.pid),
                "children": len(process.children(recursive=True)),
            }
        except (psutil.Error, OSError) as error:
            self._supervisor.check_alive()
            raise HarnessError(
                f"cannot measure {worker.name}, which must outlive the check: {error}"
            ) from error
