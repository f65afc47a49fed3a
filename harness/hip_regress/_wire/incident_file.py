"""What a worker's ledger has written, in a file that the supervisor can read however the worker ends."""

import os
import pickle
from contextlib import suppress
from time import monotonic_ns


class IncidentFile:
    """One worker's. The worker writes, and the supervisor reads."""

    def __init__(self, scratch: str | os.PathLike[str], pid: int) -> None:
        self._path = os.path.join(scratch, f"incidents-{pid}")
        self._read_up_to = 0

    def open_for_writing(self) -> None:
        """Now, since a case may use up every descriptor."""
        self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def write(self, error: BaseException) -> None:
        os.write(self._descriptor, pickle.dumps((monotonic_ns(), error)))

    def read_new(self) -> list[tuple[int, BaseException]]:
        """Each with the time at which it was written."""
        found = []
        # The last entry may be half written.
        with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError), open(self._path, "rb") as file:
            file.seek(self._read_up_to)
            while True:
                found.append(pickle.load(file))
                self._read_up_to = file.tell()
        return found
