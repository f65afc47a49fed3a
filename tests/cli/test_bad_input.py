import pytest

CASE = "\n@reproducer({})\ndef test_{}(worker): ...\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "IPC-999"], "hip-regress list"),
        (["run", "--require", "VMN"], "did you mean VMM"),
        (["run", "IPC-002", "--runtime", "6.9.9"], "6.3.3"),
        (["run", "IPC-002", "--runtime", "/no/such/tree"], "/no/such/tree"),
        (["run", "IPC-002", "--out", "/proc/nowhere"], "cannot write to --out"),
        (["run", "IPC-002", "--runtime", "6.1.0", "--ipc-mode", "dmabuf"], "ignores --ipc-mode dmabuf"),
        (["run", "--repeat", "0"], "1 or more"),
        (["run", "--timeout-scale", "nan"], "above 0"),
        (["run", "--cases", "/no/such/folder"], "is not a folder"),
        (["list", "--cases", "~nobody-at-all/cases"], "is not a folder"),
        (["exec"], "name the program"),
        (["exec", "--", "no-such-program"], "cannot run no-such-program"),
    ],
)
def test_bad_usage_exits_2_with_the_cure(hip_regress, arguments, words):
    finished = hip_regress(*arguments)
    assert words in finished.refusal()
    assert finished.status == 2


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (CASE.format('"ACME-001"', "a") + CASE.format('"ACME-001"', "b"), "duplicate ID ACME-001"),
        (CASE.format('"IPC-001"', "a"), "the prefix of IPC-001 is ours"),
        (CASE.format('"IPC-777"', "a"), "use your own"),
        (CASE.format('"acme 1"', "a"), "is not an ID"),
        (CASE.format('"ACME-001", known=[Bug(Leak(), since="six")]', "a"), "malformed version range"),
        (CASE.format('"ACME-001", known=[Bug(Leak(), since=6.1)]', "a"), "in quotes"),
        (CASE.format('"ACME-001", known=[Bug(Leak(), since="6.2", fixed_in="6.1")]', "a"), "range is empty"),
        (CASE.format('"ACME-001", known=[Bug(Leak(), variant="x")]', "a"), "no variant 'x'"),
        (CASE.format('"ACME-001", known=[Bug(Leak("VRAM"))]', "a"), "choose from vram"),
        ("def (", "SyntaxError"),
        ("import pytest; pytest.importorskip('no_such_module')", "no_such_module"),
    ],
)
def test_malformed_case_is_refused_naming_its_file(hip_regress, write_cases, source, words):
    message = hip_regress("list", "--cases", write_cases(source)).refusal()
    assert words in message
    assert "test_private.py" in message


def test_another_runtime_than_the_one_asked_for_is_refused(hip_regress):
    from hip_regress._runtimes import resolve

    other = resolve("6.0.2").library
    finished = hip_regress("run", "IPC-002", "--runtime", "6.1.0", env={"LD_PRELOAD": other})
    assert str(other) in finished.refusal()


def test_case_that_pytest_never_calls_has_no_verdict(hip_regress):
    assert hip_regress("run", "IPC-002", "--", "--setup-only").outcomes == {"IPC-002": "error"}


def test_exec_passes_on_the_status_and_sets_rocm_path(hip_regress):
    finished = hip_regress("exec", "--runtime", "6.1.0", "--", "sh", "-c", "ls $ROCM_PATH/lib; exit 5")
    assert finished.status == 5
    assert "libamdhip64.so.6.1." in finished.stdout
