"""Runs a user's command under a watch, and opens the inquiry into it, for `diagnose` and `check`."""

import contextlib
import shlex
import sys
from collections.abc import Iterator, Sequence

from hip_regress._blame.inquiry import Inquiry
from hip_regress._blame.naming import Lab
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._diagnose.own_rocm import stack_of_program
from hip_regress._diagnose.program import run_program
from hip_regress._errors import UsageError
from hip_regress._matching.ranking import triggers_of
from hip_regress._reports.screen import say
from hip_regress._session.options import STACK_OPTIONS, Options
from hip_regress._session.stack import Stack


@contextlib.contextmanager
def examined(
    stack: Stack, options: Options, words: Sequence[str], gpus: int | None, catalogue: Catalogue
) -> Iterator[Inquiry]:
    if gpus and stack.testbed.is_hardware:
        raise UsageError("--gpus sets up virtual GPUs; choose among real ones with --gpu")
    flags = options.on_this_machine().arguments(names=STACK_OPTIONS) + ([f"--gpus={gpus}"] if gpus else [])
    again = shlex.join(["hip-regress", "diagnose", *flags, "--", *words])
    diagnosis, watch = run_program(
        stack, words, again, lambda text: say(text, sys.stderr), triggers_of(catalogue), gpus
    )
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(watch.recording.close)
        own = stack_of_program(diagnosis, stack, options.stack, cleanup)
        lab = Lab(own, options.stack, catalogue, options.allow_harmful) if own else None
        if lab:
            cleanup.callback(lab.close)
        yield cleanup.enter_context(contextlib.closing(Inquiry(diagnosis, watch, lab)))
