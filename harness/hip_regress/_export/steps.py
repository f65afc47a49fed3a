"""A program's steps as the bodies of C++ functions, and what the support code must know of them."""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from hip_regress._calls.program import Program
from hip_regress._calls.symptoms import Leak, Symptom, Wrong
from hip_regress._catalogue.entry import Entry
from hip_regress._export import checks, workers
from hip_regress._export.blockers import has_driver
from hip_regress._export.layout import MARK
from hip_regress._export.listing import Anyone, Listing, Statement, code_of, statements_in
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.repeats import folded
from hip_regress._export.schedule import assign_free_statements
from hip_regress._export.support import Support
from hip_regress._export.text import words_in
from hip_regress._export.translator import Translator

_KERNELS = {"write_stamps": "scatter", "expect_stamps": "gather"}  # of each helper that has one
_OF_BYTES = r"^expect_(bytes|stamps|on_host|data)"


def translate(program: Program, gpus: int, gates_open_at_exit: bool = False) -> Listing:
    program = folded(program)
    translator = Translator(program, gpus, workers.WRITERS | checks.WRITERS, gates_open_at_exit)
    listing = translator.listing
    listing.is_under_test = is_all = all(step.operation != "under_test" for step in program)
    translator.write(program.steps)
    body = listing.root.body
    starts = len(list(takewhile(lambda node: isinstance(node, Statement) and node.starts, body)))
    if not listing.processes or not (body[starts:] or listing.kernels):
        raise NoCppFormError("it asks nothing of a worker")
    if is_all:
        body.insert(starts, Statement(Anyone.NEXT, [checks.UNDER_TEST]))
    assign_free_statements(listing, "vram" in program.fixtures)
    seeing_all = [
        statement
        for statement in statements_in(listing.root)
        if statement.starts and "VISIBLE_DEVICES" not in code_of([statement])
    ]
    for start in seeing_all[:1] if gpus > 1 else ():
        reason = f'"this case needs {gpus:d} GPUs"'
        start.lines.append(f"if (int gpus = 0; hipGetDeviceCount(&gpus) || gpus < {gpus:d}) SKIP({reason});")
    return listing


def take_start(listing: Listing) -> list[str]:
    """Takes from the steps of a single process the lines that start it."""
    start = next(statement for statement in statements_in(listing.root) if statement.starts)
    lines, start.lines = start.lines, []
    return lines


def shorten_start(listing: Listing, support: Support) -> None:
    """One line needs no function of its own."""
    first, *others = support.definition("start_hip").body
    for statement in statements_in(listing.root) if not others else ():
        statement.lines = [first if line == "start_hip();" else line for line in statement.lines]


def driver_checks(entry: Entry) -> list[str]:
    lines = []
    if entry.driver:
        lacks = has_driver(entry.driver, negated=True)
        lines.append(f'if ({lacks}) SKIP("this case needs the {entry.driver} driver");')
    if entry.drm_before:
        reason = f"this case needs a driver with DRM before {entry.drm_before}"
        lines.append(f'if (!drm_is_before({entry.drm_before.minor})) SKIP("{reason}");')
    return lines


def mark_failure(listing: Listing, symptoms: Iterable[Symptom]) -> None:
    """Marks the line at which they show, if the step under test has only one such."""
    pattern = "|".join(map(_pattern_of, symptoms))
    found = [
        (statement, at)
        for statement in statements_in(listing.root)
        for at, line in enumerate(statement.lines)
        if pattern and statement.is_under_test and re.search(pattern, line)
    ]
    if len(found) == 1:
        statement, at = found[0]
        statement.lines[at] += MARK


def _pattern_of(symptom: Symptom) -> str:
    subject = getattr(symptom, symptom.identity[0]) or ""
    special = {
        Leak("vram"): r"^expect_vram\(",
        Leak("files"): "^expect_no_files",
        Wrong("VRAM held"): "^expect_vram_kept",
        Wrong("bytes"): f'{_OF_BYTES}[^"]*$',
    }
    if subject == "exit":
        return "^// The process exits"
    named = rf'^(CHECK\w*|TRY)\({re.escape(subject)}\(|^(EXPECT|expect_).*"{re.escape(subject)}"'
    return special.get(symptom.pattern(), named if subject else "^(CHECK|TRY|EXPECT|expect_)")


def facts_of(entry: Entry, program: Program, listing: Listing, is_forked: bool) -> dict[str, Any]:
    """What the paragraphs in support/ ask."""
    statements = statements_in(listing.root)
    code = code_of(statements)
    words = words_in(code)
    uses_rocr = any(word.startswith(("hsa_", "HSA_")) for word in words)
    own_kernels = [kernel for helper, kernel in _KERNELS.items() if helper in words]
    has_threads = bool(words & {"race", "start_threads"})
    note_call = "last_call = own_call =" if has_threads else "last_call ="
    return {
        "departs": "may_be_less" in code,
        "expects_errors": "CHECK_STATUS" in words,
        "free_seconds": '(atof(getenv("FREE_SECONDS") ?: "") ?: 15)',
        "gpus": entry.gpus,
        "has_endings": any(statement.ends for statement in statements),
        "has_kills": "die_of_sigkill" in words,
        "has_threads": has_threads,
        "is_forked": is_forked,
        "kernel": next(iter([*listing.kernels, *own_kernels]), ""),
        "lines_up": "line_up" in words,
        "measures_vram": "vram_used" in words,
        "needs_version": bool(words & {"hip_version", "fd_for_this_hip"}),
        "note_call": note_call,
        "processes": listing.processes,
        "reads_bytes": "expect_bytes" in words,
        "reads_on_host": "expect_on_host" in words,
        "retry_seconds": round(listing.retry_seconds),
        "shares_gates": len(listing.processes) > 1,
        "starts_threads": "start_threads" in words,
        "status_name": "name_of(status)" if uses_rocr else "hipGetErrorName(hipError_t(status))",
        "threads": listing.threads,
        "uses_rocr": uses_rocr,
        "warms_copies": "resources" in program.fixtures or bool(entry.vram),
        "warms_up": bool(program.fixtures or entry.vram),
        "watching": "watch(#call)" if "in_background" in words else f"{note_call} #call, alarm(hang_seconds)",
    }
