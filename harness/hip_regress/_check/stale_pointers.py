"""Tells a freed pointer from a new buffer that has its address, and from the end of the buffer before it."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from hip_regress._blame.inquiry import Inquiry
from hip_regress._diagnose.program import run_program
from hip_regress._reports.screen import say
from hip_regress._rules.lifetimes import double_free, use_after_free
from hip_regress._rules.ordering import unordered_free, use_before_allocation
from hip_regress._rules.rule import Breach
from hip_regress._session.stack import Stack

_HIDDEN = (use_after_free, double_free, unordered_free, use_before_allocation)


class Reruns:
    """Runs the command again with no address given twice, and with a gap after each buffer.

    That changes what a test may see of a pool, so nothing else of such a run counts, and it shows no output.
    """

    def __init__(self, words: Sequence[str], gpus: int | None) -> None:
        self._words, self._gpus = words, gpus
        self._has_run = False
        self.last_request = 0

    def misuse_of(self, inquiry: Inquiry, stack: Stack) -> list[Breach]:
        """What is hidden is the program's doing, so one stack is enough to look for it."""
        misuse = inquiry.misuse
        is_needed = not self._has_run or any(map(_may_be_an_end, misuse))
        if not (is_needed and inquiry.watch.breaches.may_hide_stale_pointers):
            return misuse
        say("hip-regress: an address could mean either of two buffers; running it again to tell them apart")
        with _silenced():
            again, watch = run_program(stack, self._words, "", print, [], self._gpus, avoids_reuse=True)
        watch.recording.close()
        self._has_run, self.last_request = True, watch.last_request
        if again.details["exit_status"] == inquiry.diagnosis.details["exit_status"]:
            has_ended_alike = watch.tests.outcomes() == inquiry.watch.tests.outcomes()
            misuse = [breach for breach in misuse if not (has_ended_alike and _may_be_an_end(breach))]
        found = (breach for breach in watch.breaches.found() if not breach.only_explains)
        return [*misuse, *(breach for breach in found if breach.rule in _HIDDEN)]


def _may_be_an_end(breach: Breach) -> bool:
    return breach.rule is use_after_free and "pointers" in breach.call.arguments


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    with open(os.devnull, "wb") as nowhere, contextlib.ExitStack() as cleanup:
        for stream in (1, 2):
            kept = os.dup(stream)
            cleanup.callback(os.close, kept)
            cleanup.callback(os.dup2, kept, stream)
            os.dup2(nowhere.fileno(), stream)
        yield
