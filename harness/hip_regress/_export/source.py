"""Assembles the C++ file: header comment, support code, one function a process, and main()."""

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.expectation import blockers
from hip_regress._catalogue.variants import Variant
from hip_regress._export.header import header
from hip_regress._export.recording import fixtures_of, record
from hip_regress._export.schedule import split
from hip_regress._export.script import Script
from hip_regress._export.support import includes_for, support_for
from hip_regress._export.text import WIDTH, string_literal
from hip_regress._symptoms import Error


def write_source(entry: Entry, variant: Variant) -> str:
    script = record(entry, variant)
    functions = [
        "\n".join([f"void {process.function}() {{", *body, "}"])
        if body
        else f"void {process.function}() {{}}"
        for process, body in split(script).items()
    ]
    case = [
        *(kernel.strip() for kernel in script.kernels),
        *functions,
        _main(entry, variant, script, "".join(functions)),
    ]
    support = support_for("\n".join(case[len(script.kernels) :]))
    paragraphs = [
        "\n".join(header(entry, variant, bool(script.kernels), "free_seconds" in "".join(support))),
        _preamble(script, "\n".join([*support, *case])),
        _constants(script),
        _rule(f"Support code. The case itself begins at {script.processes[0].function}(), below."),
        *support,
        _rule("The case. Its processes take turns." if len(functions) > 1 else "The case."),
        *case,
    ]
    return "\n\n".join(paragraphs) + "\n"


def _rule(title: str) -> str:
    return f"// ==== {title} ".ljust(WIDTH, "=")


def _preamble(script: Script, code: str) -> str:
    lines = ["#ifndef __HIP_PLATFORM_AMD__", "#define __HIP_PLATFORM_AMD__", "#endif"]
    lines += [f"#include <hip/hip_runtime{'' if script.kernels else '_api'}.h>", "", *includes_for(code)]
    if "hipCtx" in code:
        lines += ["", '#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // hipCtx*']
    return "\n".join(lines)


def _constants(script: Script) -> str:
    names = ", ".join(string_literal(process.name) for process in script.processes)
    return (
        f"enum Process {{ {', '.join(process.constant for process in script.processes)}, kProcessCount }};\n"
        f"const char* const kProcessNames[] = {{{names}}};\n"
        f"constexpr int kMaxThreads = {script.threads};\n"
        f"constexpr double kRuntimeRetrySeconds = {script.retry_seconds:g};  // HIP's own wait in a call"
    )


def _main(entry: Entry, variant: Variant, script: Script, code: str) -> str:
    fixtures = fixtures_of(entry, variant)
    lines = ["int main(int argc, char** argv) {" if entry.harmful else "int main() {"]
    if entry.harmful:
        warning = string_literal(f"give --allow-harmful to run this: {entry.harmful}")
        lines += ['  require(argc == 2 && !strcmp(argv[1], "--allow-harmful"),', f"          {warning});"]
    if "vram" not in fixtures and ("resources" in fixtures or entry.vram):
        lines.append("  hooks.start = initialize_and_warm_up;")
    lines.append(f"  const Verdict verdict = {'run_measuring_vram' if 'vram' in fixtures else 'run'}({{")
    for process in script.processes:
        start = "kStartsAtOnce" if process.starts_at_once else "kStartsLater"
        lines.append(f"      {{{process.function}, {start}}},")
    lines.append("  });")
    if rows := _blocker_rows(entry, Catalogue(), code):
        return "\n".join([*lines, "  return report(unless_blocked(verdict, {", *rows, "  }));", "}"])
    return "\n".join([*lines, "  return report(verdict);", "}"])


def _blocker_rows(entry: Entry, catalogue: Catalogue, steps: str) -> list[str]:
    """The program knows its HIP version alone, so a bug that is tied to anything else excuses nothing."""
    rows = []
    for other, bug, symptom, after, least_size in blockers(catalogue, entry):
        subject = getattr(symptom, symptom.identity[0]) or ""
        is_tied = bug.driver or bug.ipc_mode or bug.target or bug.build or after or least_size
        if is_tied or not (other.id in entry.blocked_by or subject in steps):
            continue
        texts = ", ".join(map(string_literal, (other.id, symptom.kind, subject)))
        code = symptom.code or 0 if isinstance(symptom, Error) else 0
        # HIP's version does not tell patch releases apart.
        since = 100 * bug.since.major + bug.since.minor + bool(bug.since.patch) if bug.since else 0
        fixed_in = 100 * bug.fixed_in.major + bug.fixed_in.minor if bug.fixed_in else 9999
        rows.append(f"      {{{texts}, {code:d}, /*since=*/{since}, /*fixed_in=*/{fixed_in}}},")
    return list(dict.fromkeys(rows))
