"""The `workers` fixture: further processes for a case."""

import os
from collections.abc import Mapping, Sequence

from hip_regress._calls.ledger import noted
from hip_regress._errors import UnsupportedError
from hip_regress._processes.program import Program
from hip_regress._processes.worker import Worker
from hip_regress._session.session import Session
from hip_regress._wire import namespaces


class Workers:
    def __init__(self, session: Session) -> None:
        self._session = session

    def spawn(self, name: str, env: Mapping[str, str] | None = None, unshare: Sequence[str] = ()) -> Worker:
        """Starts a worker, with `env` added to its environment.

        It gets a namespace of its own for each of "pid" and "net" that is in `unshare`, as in a container.
        """
        if kinds := namespaces.checked(unshare):
            env = {**(env or {}), namespaces.VARIABLE: ",".join(kinds)}
        try:
            return self._session.spawn(name, env)
        except namespaces.RefusedError as refusal:
            cure = "run it outside a container, as a user who may use unshare(1)"
            reason = f"this machine cannot give {name} namespaces of its own: {refusal}; {cure}"
            raise noted(UnsupportedError(reason)) from None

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
