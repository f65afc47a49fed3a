"""Finds the use of a freed pointer whose address a new buffer has taken over."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from hip_regress._diagnose.program import run_program
from hip_regress._rules.lifetimes import double_free, use_after_free
from hip_regress._rules.rule import Breach
from hip_regress._session.stack import Stack


def stale_uses(stack: Stack, words: Sequence[str], gpus: int | None) -> tuple[list[Breach], int | None]:
    """Runs the command again, and gives it no address twice. It returns the signal that ended it, if any.

    That changes what a test may see of a pool, so nothing else of this run counts, and it shows no output.
    """
    with _silenced():
        _, watch = run_program(stack, words, "", print, [], gpus, avoids_reuse=True)
    watch.recording.close()
    found = (breach for breach in watch.breaches.found() if not breach.only_explains)
    return [breach for breach in found if breach.rule in (use_after_free, double_free)], watch.asked_to_end_by


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    with open(os.devnull, "wb") as nowhere, contextlib.ExitStack() as cleanup:
        for stream in (1, 2):
            kept = os.dup(stream)
            cleanup.callback(os.close, kept)
            cleanup.callback(os.dup2, kept, stream)
            os.dup2(nowhere.fileno(), stream)
        yield
