"""Runs a function in a forked child of the worker."""

import os
import pickle
import re
from collections.abc import Callable
from typing import Any, NoReturn

from hip_regress._errors import HarnessError
from hip_regress._wire import libc
from hip_regress._wire.call_log import ThreadLog
from hip_regress._wire.parent import die_with


def run_forked(
    function: Callable[[], Any], log: ThreadLog, portable: Callable[[BaseException], Exception]
) -> tuple[int | None, Any]:
    """Returns None and the function's result, or the status of a child that died. Raises what it raised.

    The child carries on the forking thread's `log`, which that thread does not need while it waits.
    """
    parent, gaps = os.getpid(), _not_inherited()
    reading, writing = os.pipe()
    with open(reading, "rb") as answers:
        try:
            if (child := os.fork()) == 0:
                # What the child allocates must not land there, or it would read that in place of crashing.
                for start, end in gaps:
                    libc.block_addresses(start, end - start)
                _answer(function, log, portable, parent, writing)
        finally:
            os.close(writing)
        answer = answers.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    log.claim()
    if status or not answer:
        return status, None
    succeeded, value = pickle.loads(answer)
    if not succeeded:
        raise value
    return None, value


def _not_inherited() -> list[tuple[int, int]]:
    """The ranges that are marked MADV_DONTFORK."""
    with open("/proc/self/smaps", "rb") as smaps:
        mappings = re.findall(
            rb"^([0-9a-f]+)-([0-9a-f]+) .*?^VmFlags:(.*?)$", smaps.read(), re.MULTILINE | re.DOTALL
        )
    return [(int(start, 16), int(end, 16)) for start, end, flags in mappings if b"dc" in flags.split()]


def _answer(
    function: Callable[[], Any],
    log: ThreadLog,
    portable: Callable[[BaseException], Exception],
    parent: int,
    pipe: int,
) -> NoReturn:
    status = 1
    try:
        die_with(parent)
        log.claim()
        with open(pipe, "wb") as answers:
            try:
                answers.write(_pickled(function()))
            except SystemExit:
                raise
            except BaseException as error:  # pytest.fail raises no Exception
                answers.write(pickle.dumps((False, portable(error))))
        status = 0
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
    finally:
        os._exit(status)  # the runtime's exit handlers are the parent's to run


def _pickled(result: object) -> bytes:
    try:
        return pickle.dumps((True, result))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise HarnessError(f"a forked child's result cannot be sent back: {error}") from error
