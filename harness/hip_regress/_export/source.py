"""Assembles the C++ file: header comment, support code, one function a process, and main()."""

import signal

from hip_regress._calls.program import Program
from hip_regress._calls.symptoms import Crash, Error, Symptom
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.variants import Variant
from hip_regress._export import checks, workers
from hip_regress._export.header import Features, header
from hip_regress._export.listing import Listing, Statement, statements_in
from hip_regress._export.refusal import NoCppFormError
from hip_regress._export.schedule import split
from hip_regress._export.support import includes_for, support_for
from hip_regress._export.text import WIDTH, string_literal, words_in
from hip_regress._export.translator import Translator
from hip_regress._release import Release
from hip_regress._runtimes.mixing import ROCR_OF_HIP
from hip_regress._verdicts.expectation import blockers


def write_source(entry: Entry, variant: Variant, program: Program) -> str:
    listing = _translate(program, entry.gpus)
    functions = [
        "\n".join([f"void {process.function}() {{", *body, "}"])
        if body
        else f"void {process.function}() {{}}"
        for process, body in split(listing).items()
    ]
    case = [
        *(kernel.strip() for kernel in listing.kernels),
        *functions,
        _main(entry, program.fixtures, listing, "".join(functions)),
    ]
    support = support_for("\n".join(case[len(listing.kernels) :]))
    features = Features(
        has_kernel=bool(listing.kernels),
        uses_rocr=any(word.startswith(("hsa_", "HSA_")) for word in words_in("\n".join(functions))),
        waits_for_frees="free_seconds" in "".join(support),
    )
    paragraphs = [
        "\n".join(header(entry, variant, features)),
        _preamble(features, "\n".join([*support, *case])),
        _constants(listing, "".join(functions), entry.gpus),
        _rule(f"Support code. The case itself begins at {listing.processes[0].function}(), below."),
        *support,
        _rule("The case. Its processes take turns." if len(functions) > 1 else "The case."),
        *case,
    ]
    return "\n\n".join(paragraphs) + "\n"


def _translate(program: Program, gpus: int) -> Listing:
    translator = Translator(program, workers.WRITERS | checks.WRITERS)
    translator.write(program.steps)
    listing = translator.listing
    if listing.is_empty or not listing.processes:
        raise NoCppFormError("it asks nothing of a worker")
    if gpus > 1:
        check = f"require_gpus({gpus:d});"
        if first := next((process for process in listing.processes if process.starts_at_once), None):
            listing.root.body.insert(0, Statement(first, [check]))
        else:
            next(
                statement for statement in statements_in(listing.root) if "start_hip();" in statement.lines
            ).lines.append(check)
    return listing


def _rule(title: str) -> str:
    return f"// ==== {title} ".ljust(WIDTH, "=")


def _preamble(features: Features, code: str) -> str:
    lines = ["#ifndef __HIP_PLATFORM_AMD__", "#define __HIP_PLATFORM_AMD__", "#endif"]
    lines.append(f"#include <hip/hip_runtime{'' if features.has_kernel else '_api'}.h>")
    if features.uses_rocr:
        lines += ["#include <hsa/hsa.h>", "#include <hsa/hsa_ext_amd.h>"]
    lines += ["", *includes_for(code)]
    if "hipCtx" in code:
        lines += ["", '#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // hipCtx*']
    return "\n".join(lines)


def _constants(listing: Listing, steps: str, gpus: int) -> str:
    releases = ", ".join(f"{{{major}, {minor}, {rocr}}}" for (major, minor), rocr in ROCR_OF_HIP.items())
    names = ", ".join(string_literal(process.name) for process in listing.processes)
    return (
        f"enum Process {{ {', '.join(process.constant for process in listing.processes)}, kProcessCount }};\n"
        f"const char* const kProcessNames[] = {{{names}}};\n"
        f"[[maybe_unused]] constexpr int kGpuCount = {gpus:d};\n"
        f"constexpr int kMaxThreads = {listing.threads};\n"
        f"constexpr bool kHasStepUnderTest = {str('step_under_test_begins' in steps).lower()};\n"
        "// HIP's major and minor version, and the minor version of the ROCr that came with it.\n"
        f"constexpr int kReleases[][3] = {{\n    {releases}}};\n"
        f"constexpr double kRuntimeRetrySeconds = {listing.retry_seconds:g};  // HIP's own wait in a call"
    )


def _main(entry: Entry, fixtures: frozenset[str], listing: Listing, code: str) -> str:
    lines = ["int main(int argc, char** argv) {" if entry.harmful else "int main() {"]
    if entry.harmful:
        warning = string_literal(f"give --allow-harmful to run this: {entry.harmful}")
        lines += ['  require(argc == 2 && !strcmp(argv[1], "--allow-harmful"),', f"          {warning});"]
    if entry.driver:
        lines.append(
            f'  require(kernel_driver() == "{entry.driver}", "this case needs the {entry.driver} driver");'
        )
    if entry.drm_before:
        why = f"this case needs a driver with DRM before {entry.drm_before}"
        lines.append(f'  require(drm_is_before({entry.drm_before.minor}), "{why}");')
    if "vram" not in fixtures and ("resources" in fixtures or entry.vram):
        lines.append("  hooks.start = initialize_and_warm_up;")
    lines.append(f"  const Verdict verdict = {'run_measuring_vram' if 'vram' in fixtures else 'run'}({{")
    for process in listing.processes:
        start = "kStartsAtOnce" if process.starts_at_once else "kStartsLater"
        lines.append(f"      {{{process.function}, {start}}},")
    lines.append("  });")
    if rows := _blocker_rows(entry, Catalogue(), code):
        return "\n".join([*lines, "  return report(unless_blocked(verdict, {", *rows, "  }));", "}"])
    return "\n".join([*lines, "  return report(verdict);", "}"])


def _hip_number(release: Release) -> int:
    """The program can ask only for HIP's version. ROCm 10.0 has HIP 7.15, 10.1 has 7.16, and so on."""
    return 715 + release.minor if release.major == 10 else 100 * release.major + release.minor


def _blocker_rows(entry: Entry, catalogue: Catalogue, steps: str) -> list[str]:
    """A bug that is tied to a target, a build, a size or DRM excuses nothing: the program does not look."""
    rows = []
    for other, bug, symptom, after, least_size, _ in blockers(catalogue, entry):
        subject = getattr(symptom, symptom.identity[0]) or ""
        can_come = other.id in entry.blocked_by or any(call in steps for call in after or [subject])
        if bug.target or bug.build or bug.drm_before or least_size or not can_come:
            continue
        texts = ", ".join(map(string_literal, (other.id, symptom.kind, subject)))
        code = _code_of(symptom)
        # HIP's version does not tell patch releases apart.
        since = _hip_number(bug.since) + bool(bug.since.patch) if bug.since else 0
        fixed_in = _hip_number(bug.fixed_in) if bug.fixed_in else 9999
        ties = [string_literal(tie) if tie else "nullptr" for tie in (bug.driver, bug.ipc_mode)]
        tail = f", {', '.join(ties)}" if bug.driver or bug.ipc_mode else ""
        rows.append(f"      {{{texts}, {code:d}, /*since=*/{since}, /*fixed_in=*/{fixed_in}{tail}}},")
    return list(dict.fromkeys(rows))


def _code_of(symptom: Symptom) -> int:
    """As the program's verdict has it: an error's code, or the signal of a crash. 0 is any."""
    if isinstance(symptom, Crash) and symptom.signal:
        return signal.Signals.__members__.get(symptom.signal, -1)
    return symptom.code or 0 if isinstance(symptom, Error) else 0
