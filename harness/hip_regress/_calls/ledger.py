"""Writes down what goes wrong in a process at the moment that it does, so that nothing later can undo it.

A `Failure` is written down as it is made, wherever that is and whoever then catches it. The one exception is
an error code, which a case may expect: that counts only if it ends the case or one of its threads.
"""

import inspect
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from time import monotonic
from typing import Any, TypeVar

from hip_regress._calls.symptoms import Error, Failure, Symptom, Wrong
from hip_regress._errors import HarnessError, Reason, UnsupportedError

_MOST_ALIKE = 20  # a loop may catch the same failure without end

Noted = TypeVar("Noted", bound=BaseException)
Block = AbstractContextManager[None]


class Ledger:
    """While it is entered, `write` gets every such exception, on the thread that met it."""

    def __init__(self, write: Callable[[BaseException], None]) -> None:
        self.write = write
        self._alike: Counter[Symptom] = Counter()
        self._unentered: set[weakref.finalize[Any, Any]] = set()
        self._unfinished: set[str] = set()

    def __enter__(self) -> "Ledger":
        self._older_threads = set(threading.enumerate())
        self._outer_hook, threading.excepthook = threading.excepthook, self._thread_ended
        Failure.witnesses.append(self._failure_made)
        _ledgers.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _ledgers.remove(self)
        Failure.witnesses.remove(self._failure_made)
        threading.excepthook = self._outer_hook

    def await_threads(self, seconds: float) -> None:
        """For threads that were started and not joined. One that never ends may be a fixture's."""
        give_up = monotonic() + seconds
        for thread in set(threading.enumerate()) - self._older_threads:
            if not thread.daemon:
                thread.join(max(0, give_up - monotonic()))

    def write_unfinished(self) -> None:
        """At the end of the steps: a check that has not come to its own end never will."""
        for never_entered in list(self._unentered):
            never_entered()
        for name in sorted(self._unfinished):
            cure = "catch it inside the block"
            self.write(HarnessError(f"an exception left the block of {name}, so nothing was checked; {cure}"))

    def track(self, name: str, make: Callable[[], Block], judges_at_end: bool) -> Block:
        @contextmanager
        def run() -> Iterator[None]:
            never_entered.detach()
            self._unentered.discard(never_entered)
            from_the_block = None
            try:
                with make():
                    try:
                        yield
                    except BaseException as error:
                        from_the_block = id(error)
                        raise
            except BaseException as error:
                if id(error) != from_the_block and isinstance(error, HarnessError):
                    self.write(error)
                elif id(error) == from_the_block and judges_at_end:
                    self._unfinished.add(name)
                raise

        check = run()
        mistake = HarnessError(f"{name} was never entered, so it did nothing; put `with` before it")
        # One that is thrown away is known to be a mistake at once, ahead of what then goes wrong without it.
        never_entered = weakref.finalize(check, self.write, mistake)
        self._unentered.add(never_entered)
        return check

    def _failure_made(self, failure: Failure) -> None:
        symptom = failure.symptom
        if not isinstance(symptom, Error) or symptom.expected:
            self._alike[symptom.pattern()] += 1
            if self._alike[symptom.pattern()] <= _MOST_ALIKE:
                self.write(failure)

    def _thread_ended(self, ending: threading.ExceptHookArgs) -> None:
        error = ending.exc_value
        if error is None or isinstance(error, SystemExit) or ending.thread in self._older_threads:
            self._outer_hook(ending)
        else:
            self.write(in_our_terms(error))


_ledgers: list[Ledger] = []


def tracked(name: str, make: Callable[[], Block], judges_at_end: bool = True) -> Block:
    """The block that `make` gives. It is an error never to enter it, or to skip the end where it judges."""
    return _ledgers[-1].track(name, make, judges_at_end) if _ledgers else make()


def noted(error: Noted) -> Noted:
    """For trouble of our own that a case must not be able to catch and forget."""
    if _ledgers:
        _ledgers[-1].write(error)
    return error


def in_our_terms(error: BaseException) -> BaseException:
    """What `assert`, `pytest.fail` and `pytest.skip` raise, as a failure or a lack of support."""
    # By name, since a worker does not import pytest unless the case's function does.
    ancestry = [each.__name__ for each in type(error).__mro__[:2]]
    if ancestry == ["Skipped", "OutcomeException"]:
        return UnsupportedError(str(error) or "skipped", Reason.SKIPPED)
    if ancestry == ["Failed", "OutcomeException"] or isinstance(error, AssertionError):
        return Failure(failed_assertion(error)).with_traceback(error.__traceback__)
    return error


def failed_assertion(error: BaseException) -> Wrong:
    return Wrong("assertion", got=str(error).partition("\n")[0] or "false")


def require_ran(returned: object, what: str) -> None:
    """Calling a generator or an `async` function runs none of its steps."""
    if inspect.iscoroutine(returned) or inspect.isgenerator(returned) or inspect.isasyncgen(returned):
        raise noted(HarnessError(f"{what} never ran; write it without `async` and `yield`"))
