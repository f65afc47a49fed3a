"""The HIP calls of the software's processes, gathered on a thread of their own."""

import threading
from collections.abc import Mapping
from pathlib import Path

from hip_regress._calls.call import Call
from hip_regress._calls.symptoms import Crash
from hip_regress._follow.board import Topic
from hip_regress._follow.following import Following
from hip_regress._processes.child import signal_name
from hip_regress._processes.mappings import libraries_of

_LOOK_SECONDS = 0.02


class Followed:
    """A followed process waits for an answer at some calls, whatever the case is doing then."""

    def __init__(self, folder: Path) -> None:
        self.calls: list[Call] = []
        self.libraries: dict[str, list[str]] = {}  # by process
        self.crash: Crash | None = None  # the first
        self._following = Following(folder)
        self._reading = threading.Lock()
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        return self._following.board.environment(environment.get("LD_AUDIT", ""))

    def unfinished(self) -> list[Call]:
        return [caller.call for caller in self._following.callers() if caller.call.is_waiting]

    def catch_up(self) -> None:
        with self._reading:
            for entry in self._following.read():
                if isinstance(entry, Call):
                    self.calls.append(entry)
                elif entry.event == Topic.FIRST_CALL:
                    self.libraries[self._following.admit(entry.pid)] = libraries_of(entry.pid)
                elif entry.event == Topic.CRASH and self.crash is None:
                    process = self._following.name_of(entry.pid)
                    inside = (call.function for call in self.unfinished() if call.process == process)
                    self.crash = Crash(next(inside, None), signal_name(entry.code), process=process)

    def close(self) -> None:
        self._is_over.set()
        self._thread.join()
        self._following.board.close()

    def _serve(self) -> None:
        board = self._following.board
        while not self._is_over.is_set():
            ticket = board.wait(_LOOK_SECONDS)
            self.catch_up()
            board.answer(ticket)
