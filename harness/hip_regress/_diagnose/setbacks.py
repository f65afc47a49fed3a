"""Tells the failed calls that a program has handled from those that it has failed of, by what it did next."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from hip_regress._calls.call import Call
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import family_of, function_named
from hip_regress._diagnose.trace import STICKY, is_answer

_MOST_KEPT = 1024
_WORK = {Verb.CREATES, Verb.MAPS, Verb.GRANTS, Verb.EXPORTS, Verb.IMPORTS, Verb.QUEUES, Verb.LAUNCHES}

_Thread = tuple[str, int, str | None]  # with its process, and the test that it runs


@cache
def is_work(function: str) -> bool:
    """A program that only cleans up makes no such call."""
    verbs = function_named(function).verbs
    return not verbs.isdisjoint(_WORK) and Verb.RELEASES not in verbs


def thread_of(call: Call) -> _Thread:
    return call.process, call.thread, call.origin.test


@dataclass(eq=False)
class Setback:
    """The last time that a function has given a code to one thread in one test, and what followed there."""

    call: Call
    went_on: bool = False  # to other work
    was_retried: bool = False  # with success


class Setbacks:
    def __init__(self) -> None:
        self._by_thread: dict[_Thread, dict[tuple[str, int | None], Setback]] = {}
        self._all: list[Setback] = []

    def add(self, call: Call) -> None:
        if call.code == 0:
            if self._all and (earlier := self._by_thread.get(thread_of(call))):
                works, family = is_work(call.function), family_of(call.function)
                for (failed, _), setback in earlier.items():
                    setback.went_on |= works
                    setback.was_retried |= failed == family
        elif call.has_failed and not is_answer(call):
            self._note(call)

    def judge(
        self, failed_processes: Collection[str], has_command_failed: bool, is_explained: bool
    ) -> tuple[list[Call], list[Call]]:
        """The calls that were not handled, and those that were. Each list is in the order of time.

        `is_explained` if a crash, a hang or the user has ended the program.
        """
        fatal = [
            setback
            for setback in self._all
            if setback.call.code in STICKY
            or (setback.call.process in failed_processes and not setback.went_on)
        ]
        if not fatal and not is_explained:
            # A worker may report its failure to a parent, and a program may check for errors only at its end.
            suspects = [
                setback
                for setback in self._all
                if (has_command_failed or setback.call.process in failed_processes)
                and not (setback.went_on and setback.was_retried)
            ]
            fatal = [setback for setback in suspects if not setback.went_on] or suspects[-1:]
        handled = [setback for setback in self._all if setback not in fatal]
        return [setback.call for setback in fatal], [setback.call for setback in handled]

    def _note(self, call: Call) -> None:
        known = self._by_thread.get(thread_of(call), {}).get(_key(call))
        if known and call.code in STICKY:
            return
        if known:
            self._forget(known)
        elif len(self._all) >= _MOST_KEPT:
            self._forget(next((old for old in self._all if old.went_on), self._all[_MOST_KEPT // 2]))
        self._all.append(Setback(call))
        self._by_thread.setdefault(thread_of(call), {})[_key(call)] = self._all[-1]

    def _forget(self, setback: Setback) -> None:
        self._all.remove(setback)
        thread = thread_of(setback.call)
        del self._by_thread[thread][_key(setback.call)]
        if not self._by_thread[thread]:
            del self._by_thread[thread]


def _key(call: Call) -> tuple[str, int | None]:
    return "" if call.code in STICKY else family_of(call.function), call.code
