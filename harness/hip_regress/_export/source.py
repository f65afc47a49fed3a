"""Assembles the plain C++ program: a comment, the few lines that the steps need, the steps, and the rest."""

from typing import Any

from hip_regress._calls.program import Program
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import bugs_of
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.variants import Variant
from hip_regress._export.blockers import blockers_of, excuse, is_at_exit
from hip_regress._export.checks import UNDER_TEST
from hip_regress._export.header import header, least_header, may_pass_by_luck
from hip_regress._export.inlining import with_fewer_helpers
from hip_regress._export.layout import filled
from hip_regress._export.listing import Listing, Statement, code_of, statements_in
from hip_regress._export.schedule import split
from hip_regress._export.steps import (
    driver_checks,
    facts_of,
    mark_failure,
    shorten_start,
    take_start,
    translate,
)
from hip_regress._export.support import Support, includes_for, preamble_for
from hip_regress._export.text import string_literal

_MOST_LINES = 80  # of a file, with its seal, unless the case needs more
_LEAST_NOTES = 2  # lines, for which helpers make room if they can


def write_source(entry: Entry, variant: Variant, program: Program, file: str | None = None) -> str:
    listing = translate(program, entry.gpus)
    mark_failure(listing, (symptom for bug in bugs_of(entry.known, variant) for symptom in bug.symptoms))
    is_forked = len(listing.processes) > 1
    facts: dict[str, Any] = facts_of(entry, program, listing, is_forked) | {"is_plain": True, "blockers": []}
    support = Support(facts)
    facts["blockers"] = _excuses(entry, program, listing, support)
    facts["needs_version"] |= bool(facts["blockers"])
    facts["harmful"] = entry.harmful and string_literal(f"give --allow-harmful to run this: {entry.harmful}")
    is_luck = may_pass_by_luck(entry, variant)
    facts["passed"] = "PASS: the bug did not show this time" if is_luck else "PASS: the behaviour is correct"
    facts["start"] = driver_checks(entry)
    if is_forked:
        shorten_start(listing, support)
    else:
        for line in take_start(listing):
            facts["start"] += support.definition("start_hip").body if line == "start_hip();" else [line]
        facts["ending"] = _take_ending(listing)
    steps = _functions(listing)
    rooms = {}  # for notes, beside each form of the code
    for form in [steps] if is_forked else with_fewer_helpers(steps, support):
        code = _code(form, listing, support, bool(facts["kernel"]))
        rooms[code] = _MOST_LINES - 1 - code.count("\n") - len(least_header(entry, variant, code, file))
        if rooms[code] >= _LEAST_NOTES:
            break
    code = max(rooms, key=lambda code: max(-1, rooms[code]))  # If none fits, the first is the plainest.
    return "\n".join([*header(entry, variant, code, rooms[code], file), code])


def _code(steps: str, listing: Listing, support: Support, has_kernel: bool) -> str:
    above, below = support.around(steps)
    ours = "\n".join([*above, steps, below])
    includes = ["#include <hip/hip_runtime.h>", *includes_for(ours)]
    if not has_kernel:
        includes.insert(0, "#define __HIP_PLATFORM_AMD__ 1  // g++ needs this, and hipcc does not.")
    kernels = dict.fromkeys(listing.kernels.values())
    top = filled("\n".join([*preamble_for(ours), *above]))
    return "\n\n".join(["\n".join(includes), top, *kernels, filled(steps), filled(below)]) + "\n"


def write_steps(entry: Entry, program: Program, failure: Symptom | None) -> str:
    listing = translate(program, entry.gpus)
    mark_failure(listing, [failure] if failure else [])
    if len(listing.processes) == 1:
        start = next(statement for statement in statements_in(listing.root) if statement.starts)
        start.lines = [line for line in start.lines if line != "start_hip();"]
    return filled(_functions(listing))


def _functions(listing: Listing) -> str:
    bodies = split(listing)
    return "\n\n".join(
        "\n".join([f"void {process.function if len(bodies) > 1 else 'steps'}() {{", *body, "}"])
        for process, body in bodies.items()
    )


def _take_ending(listing: Listing) -> str:
    """A single process ends in main(), which must print the verdict first."""
    last = statements_in(listing.root)[-1]
    if last.ends == "kill":
        last.lines = ["// The process ends here, and gives the runtime no time to shut down."]
    return last.ends


def _excuses(entry: Entry, program: Program, listing: Listing, support: Support) -> list[str]:
    """A bug that can only crash the exit that follows the steps is excused by their last line instead."""
    statements = statements_in(listing.root)
    tested = statements[
        next(at for at, statement in enumerate(statements) if UNDER_TEST in statement.lines) :
    ]
    code = code_of(tested)
    code += "".join(helper.code for helper in support.needed_by(code) if helper.name != "start_hip")
    found = list(blockers_of(Catalogue(), entry, program, code))
    at_exit = dict.fromkeys(blocker.entry.id for blocker in found if is_at_exit(blocker))
    if at_exit and not any(statement.ends == "exit" for statement in tested):
        found = [blocker for blocker in found if not is_at_exit(blocker)]
        ended = [statement.process for statement in statements if statement.ends]
        living = [statement.process for statement in statements if statement.process not in ended]
        line = f"under_test = false;  // Another bug, {' or '.join(at_exit)}, can crash the exit."
        listing.root.body += [Statement(process, [line]) for process in living[-1:]]
    return list(dict.fromkeys(map(excuse, found)))
