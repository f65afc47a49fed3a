"""All of a program's calls, on disk, for a replay."""

import pickle
import tempfile
from collections.abc import Iterator
from operator import attrgetter

from hip_regress._calls.call import Call

_BATCH = 1024
_values_of = attrgetter("function", "process", "thread", "arguments", "results", "code", "start_ns", "end_ns")


class Recording:
    """Its file has no name, so nothing of it outlives us."""

    def __init__(self) -> None:
        self.length = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._batches = 0
        self._unwritten: list[tuple[object, ...]] = []

    def add(self, call: Call) -> None:
        """Gives the call its serial number."""
        call.serial = self.length = self.length + 1
        self._unwritten.append(_values_of(call))
        if len(self._unwritten) == _BATCH:
            self._write()

    def __iter__(self) -> Iterator[Call]:
        self._write()
        self._file.seek(0)
        rows = (row for _ in range(self._batches) for row in pickle.load(self._file))
        for serial, row in enumerate(rows, 1):
            call = Call(*row)
            call.serial = serial
            yield call

    def close(self) -> None:
        self._file.close()

    def _write(self) -> None:
        self._file.seek(0, 2)
        pickle.dump(self._unwritten, self._file)
        self._batches, self._unwritten = self._batches + 1, []
