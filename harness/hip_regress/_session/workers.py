"""The `workers` fixture: further processes for a case."""

import os
from collections.abc import Mapping, Sequence

from hip_regress._processes.program import Program
from hip_regress._processes.worker import Worker
from hip_regress._session.session import Session


class Workers:
    def __init__(self, session: Session) -> None:
        self._session = session

    def spawn(self, name: str, env: Mapping[str, str] | None = None) -> Worker:
        """Starts a worker, with `env` added to its environment."""
        return self._session.spawn(name, env)

    def run(
        self,
        command: Sequence[str | os.PathLike[str]],
        name: str = "program",
        env: Mapping[str, str] | None = None,
        deadline: float = 30,
    ) -> Program:
        """Starts a program on the case's device and runtime. `deadline` seconds of silence are a hang."""
        if isinstance(command, str | os.PathLike) or not command:
            raise TypeError(f"give the command as a list, such as [{command!r}]")
        return self._session.run(command, name, env or {}, deadline)
