"""An existing program, supervised like a worker. Its output is its only sign of progress."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager

from hip_regress._calls.symptoms import Failure, Wrong
from hip_regress._errors import HarnessError
from hip_regress._processes.child import Child
from hip_regress._processes.supervisor import Supervisor


class Program:
    def __init__(
        self,
        supervisor: Supervisor,
        child: Child,
        deadline: float,
        departure: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.name = child.name
        self._supervisor = supervisor
        self._child = child
        self._deadline = deadline
        self._departure = departure
        self._awaited = False
        child.may_end = True

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def output(self) -> str:
        """Its standard output and error so far."""
        return str(self._child.output)

    def wait_for(self, text: str) -> None:
        """Waits until it has printed `text`."""
        self._supervisor.wait(self._child, lambda: text in self.output or self._has_ended(), self._deadline)
        if text not in self.output:
            self.wait()
        if text not in self.output:
            raise Failure(Wrong("output", expected=repr(text), got="its end", process=self.name))

    def send(self, line: str) -> None:
        """Writes a line to its standard input."""
        self._child.given.append(line)
        self._supervisor.note(self.name, f"is sent {line!r}")
        try:
            os.write(self._child.input_fd, line.encode() + b"\n")
        except OSError as error:
            if self._has_ended():
                self.wait()
            raise HarnessError(f"{self.name} does not read its standard input: {error.strerror}") from error

    def wait(self) -> None:
        """Waits for its end. A signal is a `Crash`; a status other than 0 is `Wrong("exit status")`."""
        self._awaited = True
        with self._departure():
            self._supervisor.wait(self._child, self._has_ended, self._deadline)
        self._supervisor.pump(0)
        status = self._child.status or 0
        self._supervisor.note(self.name, f"has ended with status {status}")
        if status < 0:
            raise self._child.death()
        if status:
            raise Failure(Wrong("exit status", expected="0", got=str(status), process=self.name))

    def kill(self) -> None:
        """Ends it with SIGKILL."""
        if self._has_ended():
            self.wait()
        self._awaited = True
        self._supervisor.note(self.name, "is killed")
        with self._departure():
            self._child.kill_group()
            self._supervisor.wait(self._child, self._has_ended)

    def _has_ended(self) -> bool:
        return self._child.status is not None
