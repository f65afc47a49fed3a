"""Writes down what goes wrong in a process at the moment that it does, so that nothing later can undo it.

A `Failure` is written down as it is made, wherever that is and whoever then catches it. The one exception is
an error code, which a case may expect: that counts only if it ends the case or one of its threads.
"""

import inspect
import sys
import threading
import traceback
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from time import monotonic
from types import FrameType
from typing import Any, TypeVar

from hip_regress._calls.symptoms import Error, Failure, Symptom, Wrong
from hip_regress._errors import HarnessError, Reason, UnsupportedError

_MOST_ALIKE = 20  # a loop may catch the same failure without end
# These call pytest.fail when a test cannot be run or takes too long, which says nothing of the stack.
_NOT_CHECKS = ("_pytest.fixtures", "_pytest.python", "_pytest.skipping", "pytest_timeout")

Noted = TypeVar("Noted", bound=BaseException)
Block = AbstractContextManager[None]


class Ledger:
    """While it is entered, `write` gets every such exception, on the thread that met it."""

    def __init__(self, write: Callable[[BaseException], None]) -> None:
        self.write = write
        self._alike: Counter[Symptom] = Counter()
        self._unentered: set[weakref.finalize[Any, Any]] = set()
        self._unfinished: set[str] = set()
        self._file: str | None = None
        self._last_codes: dict[int, Failure] = {}  # the last error code of each thread, which may be caught
        self._in_futures: list[Failure] = []

    def __enter__(self) -> "Ledger":
        self._older_threads = set(threading.enumerate())
        self._outer_hook, threading.excepthook = threading.excepthook, self._thread_ended
        Failure.listeners.append(self._failure_made)
        _ledgers.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _ledgers.remove(self)
        Failure.listeners.remove(self._failure_made)
        threading.excepthook = self._outer_hook
        timers = (thread for thread in self._own_threads() if isinstance(thread, threading.Timer))
        _left_behind.update((*self._threads_at_work(), *timers))

    @contextmanager
    def watching(self, file: str) -> Iterator[None]:
        """A failed assertion gives no sign as it is made, so this traces exceptions in the case's file."""

        def on_call(frame: FrameType, event: str, _: object) -> Any:
            if not frame.f_code.co_filename.endswith(file):
                return None
            frame.f_trace_lines = False
            return on_event

        def on_event(frame: FrameType, event: str, raised: Any) -> Any:
            if event == "exception" and is_failed_assertion(error := raised[1].with_traceback(raised[2])):
                self._write_few(Wrong("assertion"), error)
            return on_event

        self._file = file
        if sys.gettrace():  # a debugger's or a coverage tool's, which must go on working
            yield
            return
        outer = threading.gettrace()
        threading.settrace(on_call)
        sys.settrace(on_call)
        try:
            yield
        finally:
            sys.settrace(None)
            threading.settrace(outer)

    def await_threads(self, seconds: float) -> None:
        """For threads that were started and not joined. One that never ends may be a fixture's."""
        give_up = monotonic() + seconds
        for thread in self._own_threads():
            if not thread.daemon:
                thread.join(max(0, give_up - monotonic()))
        if not all(thread.daemon for thread in self._threads_at_work()):
            self.write(HarnessError("a thread was still at work after the case had ended; join it"))

    def _own_threads(self) -> set[threading.Thread]:
        return set(threading.enumerate()) - self._older_threads

    def _threads_at_work(self) -> Iterator[threading.Thread]:
        """A thread is at work while it is in the case's own code."""
        tops = sys._current_frames()
        for thread in self._own_threads():
            top = tops.get(thread.ident or 0)
            files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(top)] if top else []
            if self._file and any(file.endswith(self._file) for file in files):
                yield thread

    def write_unfinished(self) -> None:
        """At the end of the steps: a check that has not come to its own end never will."""
        for never_entered in list(self._unentered):
            never_entered()
        for name in sorted(self._unfinished):
            cure = "catch it inside the block"
            self.write(HarnessError(f"an exception left the block of {name}, so nothing was checked; {cure}"))
        for failure in filter(_lies_in_a_future, (*self._in_futures, *self._last_codes.values())):
            cure = "call its result(), inside fails_with if the error is expected"
            self.write(HarnessError(f"nobody asked a future in which {failure.symptom}; {cure}"))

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
            self._write_few(symptom.pattern(), failure)
            return
        # To keep them all would pass for a leak in a loop of refused calls.
        earlier, self._last_codes[threading.get_ident()] = (
            self._last_codes.get(threading.get_ident()),
            failure,
        )
        if earlier and _lies_in_a_future(earlier):
            self._in_futures = [*filter(_lies_in_a_future, self._in_futures[-_MOST_ALIKE:]), earlier]

    def _write_few(self, pattern: Symptom, error: BaseException) -> None:
        if threading.current_thread() not in _left_behind:
            self._alike[pattern] += 1
            if self._alike[pattern] <= _MOST_ALIKE:
                self.write(error)

    def _thread_ended(self, ending: threading.ExceptHookArgs) -> None:
        error = ending.exc_value
        if error is None or isinstance(error, SystemExit) or ending.thread in self._older_threads:
            self._outer_hook(ending)
        else:
            self.write(in_our_terms(error))


def _lies_in_a_future(failure: Failure) -> bool:
    """A traceback begins where its exception was last caught."""
    last_caught = failure.__traceback__ and failure.__traceback__.tb_frame.f_globals.get("__name__")
    return last_caught == "concurrent.futures.thread"


_ledgers: list[Ledger] = []
_left_behind: weakref.WeakSet[threading.Thread] = weakref.WeakSet()  # their failures are no later case's


def tracked(name: str, make: Callable[[], Block], judges_at_end: bool = True) -> Block:
    """The block that `make` gives. It is an error never to enter it, or to skip the end where it judges."""
    return _ledgers[-1].track(name, make, judges_at_end) if _ledgers else make()


def noted(error: Noted) -> Noted:
    """For trouble of our own that a case must not be able to catch and forget."""
    if _ledgers and threading.current_thread() not in _left_behind:
        _ledgers[-1].write(error)
    return error


def in_our_terms(error: BaseException) -> BaseException:
    """What `assert`, `pytest.fail` and `pytest.skip` raise, as a failure or a lack of support."""
    if _is_pytests("Skipped", error):
        return UnsupportedError(str(error) or "skipped", Reason.SKIPPED)
    if is_failed_assertion(error):
        return Failure(failed_assertion(error)).with_traceback(error.__traceback__)
    return error


def is_failed_assertion(error: BaseException) -> bool:
    """Whether `assert` or a case's `pytest.fail` raised it."""
    if not _is_pytests("Failed", error):
        return isinstance(error, AssertionError)
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return next((name for name in reversed(modules) if name != "_pytest.outcomes"), None) not in _NOT_CHECKS


def _is_pytests(name: str, error: BaseException) -> bool:
    """By name, since a worker does not import pytest unless the case's function does."""
    return [ancestor.__name__ for ancestor in type(error).__mro__[:2]] == [name, "OutcomeException"]


def failed_assertion(error: BaseException) -> Wrong:
    return Wrong("assertion", got=str(error).partition("\n")[0] or "false")


def require_ran(returned: object, what: str) -> None:
    """Calling a generator or an `async` function runs none of its steps."""
    if inspect.iscoroutine(returned) or inspect.isgenerator(returned) or inspect.isasyncgen(returned):
        raise noted(HarnessError(f"{what} never ran; write it without `async` and `yield`"))
