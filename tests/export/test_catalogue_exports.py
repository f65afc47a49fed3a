"""Our own cases as C++: all are short and compile, and the core ones fail and pass where their cases do."""

import re
from functools import cache

import pytest

from hip_regress._calls.symptoms import Error, Leak, Wrong
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.records import record_of
from hip_regress._export import cpp_steps, export_source, steps_in
from hip_regress._export.refusal import NotExportableError
from hip_regress._files import CPP_COMMENT, sealed
from hip_regress._release import Release
from hip_regress._verdicts.expectation import expectation

MEASURED = (Release(6, 0, 2), Release(6, 1, 0), Release(6, 3, 3))
CATALOGUE = Catalogue()
CORE = ["IPC-001", "IPC-002", "IPC-003", "IPC-004", "VMM-001", "VMM-002", "VMM-003", "POOL-001", "POOL-016"]
DEVICE_NAMES = "extern dim3 threadIdx, blockIdx, blockDim, gridDim; template <class T> T atomicAdd(T*, T);"
CORRECT, BUG, NO_VERDICT = 0, 1, 77
ONLY_PYTHON = ("IPC-017", "IPC-024", "IPC-025", "IPC-026", "IPC-027", "IPC-031")
MOST_LINES = 80
# The cases of one process that have a longer variant, by what takes the room, each with its own limit.
LONGER = {
    "a leak check": {
        "EVENT-015": 100,
        "VMM-046": 115,
        "GRAPH-009": 100,
        "GRAPH-022": 105,
        "EXT-003": 95,
        "HOST-003": 90,
        "USE-010": 135,
        "USE-011": 125,
    },
    "a second process, which looks for files after the exit": {"EVENT-002": 155, "POOL-031": 160},
    "telling another bug from its own": {"IPC-018": 100, "VMM-010": 100, "VMM-056": 100},
    "kernels": {
        "VMM-014": 90,
        "VMM-017": 105,
        "VMM-020": 100,
        "VMM-026": 110,
        "POOL-033": 105,
        "GRAPH-011": 100,
        "GRAPH-023": 100,
    },
    "30 or more lines of steps": {
        "VMM-033": 115,
        "VMM-041": 115,
        "VMM-045": 115,
        "GRAPH-004": 115,
        "USE-001": 165,
        "USE-004": 175,
        "USE-006": 205,
        "USE-013": 140,
        "USE-014": 145,
        "USE-015": 125,
        "USE-016": 90,
    },
    "threads": {"POOL-012": 90},
}
ALLOWED = {id: lines for cases in LONGER.values() for id, lines in cases.items()}


@pytest.fixture(scope="module")
def program_of(toolchain):
    return cache(lambda id: toolchain.build(id, export_source(CATALOGUE.get(id))))


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(slice(1), marks=pytest.mark.slow),
        pytest.param(slice(1, None), marks=pytest.mark.exhaustive),
    ],
    ids=["first", "others"],
)
def sources(request):
    return {
        (entry.id, variant.name): sealed(export_source(entry, variant.name), CPP_COMMENT)
        for entry in CATALOGUE
        for variant in entry.variants[request.param]
        if entry.id not in ONLY_PYTHON
    }


def test_a_case_of_one_process_is_short(sources):
    alone = {
        key: text for key, text in sources.items() if "void steps()" in text or "observer_process" in text
    }
    lengths = {key: text.count("\n") for key, text in alone.items()}
    assert len(lengths) > 100
    assert not {key: lines for key, lines in lengths.items() if lines > ALLOWED.get(key[0], MOST_LINES)}
    code = [line for text in sources.values() for line in text.splitlines() if not line.startswith("// http")]
    assert max(map(len, code)) <= 110


def test_every_variant_compiles_without_a_warning(toolchain, sources):
    """The headers take most of a compilation, so they are read once. Other tests build kernels."""
    headers = {line for text in sources.values() for line in re.findall("(?m)^#include .*", text)}
    parts = ["#define __HIP_PLATFORM_AMD__ 1", *sorted(headers), DEVICE_NAMES]
    for number, ((id, _), text) in enumerate(sources.items()):
        parts += [f"namespace case_{number} {{", f'#line 1 "{id}"', re.sub("<<<.*>>>", "", text), "}"]
        parts += [f"#undef {macro}" for macro in re.findall(r"(?m)^#define ([A-Z]\w+)", text)]
    # Only the real main() may end without a value.
    whole = "\n".join(parts).replace("}\n// hip-regress checksum", "return 0; }\n//")
    (toolchain.folder / "all.cpp").write_text(whole)
    toolchain.succeed("g++", *toolchain.flags, "-fsyntax-only", "all.cpp")


@pytest.mark.parametrize(
    ("id", "failure", "line"),
    [
        ("IPC-001", Leak("vram"), "expect_vram("),
        ("VMM-039", Wrong("hipMemMap"), "CHECK_STATUS(hipMemMap("),
        ("VMM-039", Wrong("bytes"), "expect_stamps("),
        ("VMM-012", Error("hipMemSetAccess", 1), None),  # It makes that call twice.
    ],
)
def test_the_steps_alone_mark_the_line_that_fails(id, failure, line):
    steps = cpp_steps(CATALOGUE.get(id), failure=failure)
    marked = [text.lstrip() for text in steps.splitlines() if text.endswith("// <-- fails here")]
    assert [text[: len(line)] for text in marked] == ([line] if line else [])
    assert steps.startswith("void ") and "main(" not in steps


def test_the_comment_names_the_bug_that_lasts_longest():
    assert "// In ROCm from 7.2: hipIpcOpenMemHandle uses freed memory" in export_source(
        CATALOGUE.get("IPC-028")
    )


def test_a_pass_that_may_be_luck_is_not_called_correct():
    race, control = (export_source(CATALOGUE.get("IPC-028"), variant) for variant in ("4", "1"))
    assert re.findall('"PASS.*"', race) == ['"PASS: the bug did not show this time"']
    assert re.findall('"PASS.*"', control) == ['"PASS: the behaviour is correct"']


def test_the_steps_can_be_cut_from_a_file():
    steps = steps_in(export_source(CATALOGUE.get("IPC-001")))
    assert re.findall(r"(?m)^\S.*", steps) == [
        "void producer_process() {",
        "}",
        "void consumer_process() {",
        "}",
    ]


def test_the_case_that_schedules_threads_says_why_it_has_no_export():
    with pytest.raises(NotExportableError, match=r"IPC-017.*call"):
        export_source(CATALOGUE.get("IPC-017"))


@pytest.mark.parametrize("release", MEASURED, ids=str)
@pytest.mark.parametrize("id", CORE)
def test_core_export_behaves_as_its_case(toolchain, program_of, id, release):
    entry = CATALOGUE.get(id)
    variant = next(variant for variant in entry.variants if not variant.is_control)
    stack = StackTraits("virtual", release, "legacy", "amdgpu-dkms", "gfx90a", "release")
    expected = expectation(CATALOGUE, entry, variant, stack)
    certain = any(known.certain for known in expected.known)
    # A race can be won by luck, so a bug gets three chances to show. A failure is never retried.
    for _ in range(3 if certain and entry.group == "POOL" else 1):
        done = toolchain.run(program_of(id), str(release))
        if done.returncode != CORRECT:
            break
    verdict = done.stdout + done.stderr
    if entry.group == "VMM" and release.minor == 0:
        assert (done.returncode, "no virtual memory management" in verdict) == (NO_VERDICT, True), verdict
    elif record_of(stack).of(entry, variant).blocked_by:
        assert (done.returncode, "NO VERDICT" in verdict) == (NO_VERDICT, True), verdict
    elif certain or (expected.known and done.returncode != CORRECT):
        symptoms = [symptom for known in expected.known for symptom in known.symptoms]
        assert done.returncode == BUG, verdict
        assert any(names(symptom, verdict) for symptom in symptoms), verdict
    else:
        assert (done.returncode, "PASS" in verdict) == (CORRECT, True), verdict


@pytest.mark.parametrize("id", ["EVENT-002", "POOL-031"])
def test_an_export_sees_the_files_that_the_runtime_leaves(toolchain, program_of, id):
    done = toolchain.run(program_of(id), "6.4.3")
    assert (done.returncode, "left behind: /dev/shm/" in done.stdout) == (BUG, True), (
        done.stdout + done.stderr
    )


def test_a_race_that_needs_gaps_between_its_calls_shows(toolchain):
    """It does in nearly every run on two cores, but in only two of five on one."""
    source = export_source(CATALOGUE.get("IPC-028"))
    assert "CHECK(hipIpcCloseMemHandle(pointer));\n      usleep(rand()" in source
    program = toolchain.build("gaps", source, "7.2.4")
    assert BUG in (toolchain.run(program, "7.2.4").returncode for _ in range(30))


@pytest.mark.parametrize(("release", "words"), [("6.0.2", "blocked by POOL-017"), ("6.3.3", "FAIL")])
def test_another_bug_leaves_no_verdict_only_in_its_own_releases(toolchain, program_of, release, words):
    done = toolchain.run(program_of("POOL-029"), release)
    assert (done.returncode, words in done.stdout) == (BUG if words == "FAIL" else NO_VERDICT, True), done


def names(symptom, verdict):
    # Of a race's calls, the program names the last that began.
    fields = [field for field in symptom.identity if field != "signal" and symptom.kind != "hang"]
    details = [str(getattr(symptom, field) or "").lower() for field in fields]
    return f"FAIL ({symptom.kind})" in verdict and all(detail in verdict.lower() for detail in details)
