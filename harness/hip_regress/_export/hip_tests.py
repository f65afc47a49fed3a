"""Writes a program as a test for AMD's hip-tests, in the macros of their hip_test_common.hh.

The steps and the support code are those of the plain program, with each check rewritten.
"""

import re
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from hip_regress._calls.program import Program
from hip_regress._catalogue.bug import bugs_of
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.variants import Variant
from hip_regress._export.arithmetic import OPPOSITES
from hip_regress._export.header import notes_on
from hip_regress._export.layout import arguments_in, filled
from hip_regress._export.listing import Listing, code_of, statements_in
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
from hip_regress._export.text import comment, string_literal
from hip_regress._program.vocabulary import ENDINGS, RACES
from hip_regress._words import IPC_MODE_VARIABLE, IpcMode

_HANG_SECONDS = 60
_SECONDS_OF_A_READING = 20
# A folder of unit/ and a doxygen group, for the first pattern that a call of the test has.
_PLACES = (
    ("hipGraph|Capture", "graph", "GraphTest"),
    ("hipMem(Create|Map|Address|GetAllocation)", "virtualMemoryManagement", "VirtualMemoryManagementTest"),
    ("Pool|(Malloc|Free)Async", "memory", "StreamOTest"),
    ("hipEvent", "event", "EventTest"),
    ("hipIpc", "device", "DeviceTest"),
    ("", "memory", "MemoryTest"),
)


class _Macros(NamedTuple):
    check: str
    require: str


class _Where(Enum):
    """Catch2's own macros work only on the main thread of the test's process."""

    TEST = _Macros("HIP_CHECK", "REQUIRE")
    THREAD = _Macros("HIP_CHECK_THREAD", "REQUIRE_THREAD")
    ELSEWHERE = _Macros("HIPCHECK", "HIPASSERT")


def write_hip_test(entry: Entry, variant: Variant, program: Program) -> str:
    listing = translate(program, entry.gpus, gates_open_at_exit=True)
    mark_failure(listing, (symptom for bug in bugs_of(entry.known, variant) for symptom in bug.symptoms))
    code = code_of(statements_in(listing.root))
    is_forked = len(listing.processes) > 1 or any(step.operation in (*ENDINGS, "fork") for step in program)
    is_forked |= "enter_namespaces(" in code
    facts = facts_of(entry, program, listing, is_forked) | {"is_plain": False}
    readings = len(re.findall(r"\bexpect_(vram|given_back)", code)) + facts["warms_up"]
    facts["hang_seconds"] = _HANG_SECONDS + _SECONDS_OF_A_READING * readings
    support = Support(facts)
    call = _call_under_test(listing)
    shorten_start(listing, support)
    body, functions = _test(entry, listing, is_forked)
    body = list(_rewritten(body, _Where.TEST, is_forked))
    functions = [_rewritten_text(function, _Where.ELSEWHERE, is_forked) for function in functions]
    where = _Where.ELSEWHERE if is_forked or any(step.operation in RACES for step in program) else _Where.TEST
    helpers = Support(facts, lambda text: _rewritten_text(text, where, is_forked)).needed_by(
        "\n".join([*functions, *body])
    )
    runner = [definition.text for definition in helpers if definition.name == "run_processes"]
    paragraphs = [*(helper.text for helper in helpers if helper.name != "run_processes"), *functions, *runner]
    ours = "\n".join([*paragraphs, *body])
    name = f"Unit_{call}_{entry.id.replace('-', '')}" + "".join(
        re.findall(r"_|[A-Za-z0-9]", f"_{variant.name.title()}")
    ).rstrip("_")
    folder, group = next(place for pattern, *place in _PLACES if re.search(pattern, code))
    folder = "multiproc" if is_forked else f"unit/{folder}"
    # Many files are linked into one program, so nothing but the test may be seen from outside.
    kernels = [
        re.sub(r'extern "C"\s+__global__', "static __global__", text) for text in listing.kernels.values()
    ]
    parts = [
        f"/**\n * @addtogroup {call} {call}\n * @{{\n * @ingroup {group}\n */",
        "#include <hip_test_common.hh>",
        "\n".join(["#ifdef __linux__", *includes_for(ours)]),
        *dict.fromkeys(kernels),
        "namespace {",
        "\n".join(preamble_for(ours)),
        *map(filled, paragraphs),
        "}  // namespace",
        "\n".join(
            [
                *_description(entry, variant, name, folder, is_forked),
                f"HIP_TEST_CASE({name}) {{",
                *map(filled, body),
                "}",
            ]
        ),
        "#endif  // __linux__",
        f"/**\n * End doxygen group {group}.\n * @}}\n */",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _call_under_test(listing: Listing) -> str:
    """The call at which the bug shows, or else the last that is tested."""
    statements = statements_in(listing.root)
    tested = code_of(statement for statement in statements if statement.is_under_test)
    for code in (tested.partition("// <--")[0], code_of(statements)):
        calls = re.findall(r"\((hip\w+)\(", code)
        if calls := [call for call in calls if not call.endswith("Synchronize")] or calls:
            return str(calls[-1])
    return "hipInit"


def _test(entry: Entry, listing: Listing, is_forked: bool) -> tuple[list[str], list[str]]:
    """The body of the test case, and the functions of the processes that it forks."""
    lines = driver_checks(entry)
    if entry.harmful:
        reason = string_literal(f"set HIP_TEST_ALLOW_HARMFUL to run this: {entry.harmful}")
        lines.insert(0, f'if (!getenv("HIP_TEST_ALLOW_HARMFUL")) SKIP({reason});')
    if entry.ipc_mode:
        lines.append(f'setenv("{IPC_MODE_VARIABLE}", "{entry.ipc_mode is IpcMode.LEGACY:d}", 1);')
    if not is_forked:
        lines.append("Watchdog watchdog;")
        lines += take_start(listing)
        return [*(f"  {line}" for line in lines), "", *split(listing)[listing.processes[0]]], []
    lines += ["const int status = run_processes();", 'if (status == 77) SKIP("a process gave no verdict");']
    functions = [
        "\n".join([f"void {process.function}() {{", *body, "}"]) for process, body in split(listing).items()
    ]
    return [f"  {line}" for line in (*lines, "REQUIRE(status == 0);")], functions


def _description(entry: Entry, variant: Variant, name: str, folder: str, is_forked: bool) -> Iterator[str]:
    needs = [
        "Host specific (LINUX)",
        *["Multi-device"] * (entry.gpus > 1),
        *filter(None, [entry.needed_driver]),
    ]
    needs += ["A process of its own, in which HIP has not started, as ctest gives it"] * is_forked
    needs.append(f"This line in config/configs/{folder}.yaml: `{name}: *level_2`")
    sections = {
        "Test Description": [f"{entry.id}: {entry.title}.", *filter(None, notes_on(entry, variant))],
        "Test source": [f"{folder}/{name.removeprefix('Unit_')}.cc"],
        "Test requirements": needs,
    }
    yield "/**"
    for heading, points in sections.items():
        yield from (f" * {heading}", " * ------------------------")
        for point in points:
            for at, line in enumerate(comment(point.replace("*/", "* /").replace("/*", "/ *"), margin=6)):
                yield f" *  {' ' if at else '-'} {line.removeprefix('// ')}"
    yield " */"


def _rewritten_text(code: str, where: _Where, is_forked: bool) -> str:
    return "\n".join(_rewritten(code.split("\n"), where, is_forked))


def _rewritten(lines: Iterable[str], where: _Where, is_forked: bool) -> Iterator[str]:
    places = [where]  # one for each lambda that is open
    for line in lines:
        code, mark, remark = re.fullmatch(r"""((?:"(?:\\.|[^"\\])*"|.)*?)(?:(  // )(.*))?""", line).groups("")  # type: ignore[union-attr]
        statement = code.lstrip()
        indent = code.removesuffix(statement)
        if statement.startswith(("last_call = ", "under_test = ", "in_background = ")):
            continue
        if re.match(r"const auto \w+ = \[&\]", statement):
            is_thread = "-> int" not in statement
            inner = _Where.THREAD if is_thread and places[-1] is _Where.TEST else _Where.ELSEWHERE
            places.append(inner if is_thread or places[-1] is _Where.THREAD else places[-1])
        elif statement == "};" and len(places) > 1:
            places.pop()
        may_skip = not is_forked or places[-1] is _Where.TEST
        first, *others = _statements(statement, places[-1], may_skip)
        yield indent + first + mark + remark
        yield from (indent + other for other in others)


def _statements(statement: str, where: _Where, may_skip: bool) -> list[str]:
    check, require = where.value
    if found := re.fullmatch(r"(if \(.*\) )?SKIP\((\".*\")\);", statement):
        return [
            (found[1] or "") + (f"HIP_SKIP_TEST({found[2]});" if may_skip else f"skip_in_child({found[2]});")
        ]
    if found := re.fullmatch(r"if \((.*) ([<>]=?|[=!]=) (.*?)\) FAIL\(\".*\);", statement):
        return [f"{require}({found[1]} {OPPOSITES[found[2]]} {found[3]});"]
    if (statement.endswith(".join();") or statement.startswith("race(")) and where is _Where.TEST:
        return [statement, "HIP_CHECK_THREAD_FINALIZE();"]
    macro, arguments = _taken_apart(statement)
    if macro == "EXPECT":
        _, got, relation, bound = arguments
        # Either may be negative, and C++ would compare it with a size as unsigned.
        cast = "int64_t" if "int64_t(" in got + bound or bound.startswith("-") else ""
        sides = [f"{cast}({side})" if cast or " " in side else side for side in (got, bound)]
        sides = [re.sub(r"^int64_t\((int64_t\([^()]*\))\)$", r"\1", side) for side in sides]
        return [f"{require}({sides[0]} {relation} {sides[1]});"]
    if macro not in ("CHECK", "CHECK_STATUS"):
        return [statement]
    call, expected = (*arguments, "status == hipSuccess")[:2]
    is_hips = call.startswith(("hip", "launch("))
    # Their HIP_CHECK lets hipErrorPeerAccessAlreadyEnabled pass.
    if macro == "CHECK" and is_hips and "EnablePeerAccess(" not in call:
        return [f"{check}({call});"]
    if "||" in expected:
        return ["{", f"  const int status = {call};", f"  {require}(({expected}));", "}"]
    if is_hips and where is _Where.TEST and expected.startswith("status == hip"):
        return [f"HIP_CHECK_ERROR({call}, {expected.removeprefix('status == ')});"]
    return [f"{require}({call if is_hips else f'int({call})'}{expected.removeprefix('status')});"]


def _taken_apart(statement: str) -> tuple[str, list[str]]:
    """A macro's name and its arguments."""
    found = re.fullmatch(r"([A-Z_]+)\((.*)\);", statement)
    return (found[1], arguments_in(found[2])) if found else ("", [])
