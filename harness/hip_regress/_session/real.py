"""Runs the software itself in a case. Its program stops after each step (see cases/use/programs/ranks.py).

A failure counts against the stack only if a HIP call, the data or the memory shows it. Any other is an error.
"""

import re
from typing import NoReturn

from hip_regress._calls.call import Call
from hip_regress._calls.constants import Code
from hip_regress._calls.functions import function_named
from hip_regress._calls.symptoms import Error, Failure, Hang, Wrong
from hip_regress._errors import HarnessError, Reason, UnsupportedError
from hip_regress._package import CASES
from hip_regress._runtimes.libraries import HIP
from hip_regress._runtimes.mixing import among, check_loaded
from hip_regress._session.workers import Workers
from hip_regress._software.copies import SOFTWARE
from hip_regress._software.followed import Followed

PROGRAMS = CASES / "use/programs"
_STEP_SECONDS = 300  # RCCL's first start unpacks gigabytes of kernels
_LAST_LINES = 4
# Software tries what may have been done already, and goes on.
_ROUTINE = (Code.hipErrorPeerAccessAlreadyEnabled, Code.hipErrorHostMemoryAlreadyRegistered)


class Running:
    """The processes of one program. They have begun their first step."""

    def __init__(self, workers: Workers, software: str, program: str, *arguments: object) -> None:
        session = self._session = workers._session
        self._software, self._runtime = software, session.testbed.runtime
        self._copy = SOFTWARE[software].find(self._runtime, session.supervisor.environment)
        variables = {**self._copy.variables, "PYTHONDONTWRITEBYTECODE": "1"}
        self._followed = Followed(session.supervisor.scratch) if self._runtime else None
        if self._followed:
            session.supervisor.on_close(self._followed.close)
            variables |= self._followed.variables({**session.supervisor.environment, **variables})
        self._noted = 0  # calls that the timeline has
        self._has_stopped = False
        command = [self._copy.python, str(PROGRAMS / program), *map(str, arguments)]
        self._program = session.run(command, software, variables, _STEP_SECONDS)

    @property
    def calls(self) -> list[Call]:
        return self._followed.calls if self._followed else []

    def reach(self, step: str) -> None:
        """Lets every process go on, until all have finished that step."""
        self._go_on()
        self._await(step)

    def require_call(self, function: str) -> None:
        """The software may have found another way, of which the verdict would say nothing."""
        if self._followed and not any(call.function == function for call in self.calls):
            why = f"{self._software} did not use the feature on this machine: it never called {function}"
            raise UnsupportedError(why, Reason.SKIPPED)

    def finish(self) -> None:
        self._go_on()
        self._await(None)

    def _go_on(self) -> None:
        if self._has_stopped:
            self._program.send("go on")
        self._has_stopped = True

    def _await(self, step: str | None) -> None:
        supervisor, child = self._session.supervisor, self._program._child

        def is_reached() -> bool:
            return step in self._said("reached")

        def is_over() -> bool:
            has_crashed = self._followed and self._followed.crash
            return bool(is_reached() or has_crashed or child.status is not None)

        try:
            supervisor.wait(child, is_over, self._program._deadline)
        except Failure:
            self._take_calls()
            self._hung()
        supervisor.pump(0)
        calls = self._take_calls()
        self._session.last_step = f"the step {step!r}" if step else "its end"
        version = "".join(f"{text}, " for text in self._said("version")[:1])
        self._session.software = f"{self._software} {version}{self._copy.origin}"
        if not (is_reached() or (step is None and child.status == 0)):
            self._failed(calls)

    def _take_calls(self) -> list[Call]:
        """Those of the last step that have an effect."""
        if not (self._followed and self._runtime):
            return []
        self._followed.catch_up()
        for process, loaded in list(self._followed.libraries.items()):
            try:
                check_loaded(self._runtime, process, loaded)
            except HarnessError as error:
                own = [path for path in among(loaded, HIP) if path != str(self._runtime.library)]
                if not own:
                    raise
                cure = f"give --runtime {own[0]}, or leave --runtime out"
                why = f"{self._software} loads a ROCm of its own, so it says nothing of this one; {cure}"
                raise UnsupportedError(why, Reason.SKIPPED) from error
        fresh = self.calls[self._noted :]
        self._noted += len(fresh)
        calls = [call for call in fresh if function_named(call.function).verbs]
        for call in calls:
            self._session.supervisor.note(call.process, f"{call} -> {call.outcome}", call)
        return calls

    def _said(self, topic: str) -> list[str]:
        return re.findall(rf"^hip-regress: {topic}: (.*)\n", self._program.output, re.MULTILINE)

    def _failed(self, calls: list[Call]) -> NoReturn:
        for reason in (Reason.ABSENT, Reason.SKIPPED):
            if why := self._said(reason.value):
                raise UnsupportedError(why[0], reason)
        if wrong := self._said("wrong data"):
            got, _, expected = wrong[0].partition(", expected ")
            raise Failure(Wrong("bytes", expected=expected, got=got, process=self._software))
        if failed := [call for call in calls if call.has_failed and call.code not in _ROUTINE]:
            raise Failure(Error(failed[0].function, failed[0].code, process=failed[0].process))
        if self._followed and self._followed.crash and self._followed.crash.call:
            raise Failure(self._followed.crash)
        raise self._no_verdict("failed")

    def _hung(self) -> NoReturn:
        stuck = self._followed.unfinished() if self._followed else []
        if not stuck:
            raise self._no_verdict("stood still")
        for call in stuck:
            self._session.supervisor.note(call.process, f"{call} -> {call.outcome}", call)
        others = tuple(dict.fromkeys(call.function for call in stuck[1:]))
        raise Failure(Hang(stuck[0].function, other_calls=others, process=stuck[0].process))

    def _no_verdict(self, how: str) -> HarnessError:
        lines = [line.strip() for line in self._program.output.splitlines() if line.strip()]
        return HarnessError(
            f"{self._software} {how} outside any HIP call ({self._copy.origin}); check that it works on this "
            f"machine. It said: {' | '.join(lines[-_LAST_LINES:])}"
        )
