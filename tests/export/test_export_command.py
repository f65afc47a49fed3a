"""hip-regress export."""

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.main import main
from hip_regress._export.blockers import excuse
from hip_regress._verdicts.expectation import blockers


def test_writes_the_first_variant_to_standard_output(capfd):
    assert main(["export", "pool-1"]) == 0
    source = capfd.readouterr().out
    assert source.startswith("// POOL-001: ")
    assert "hipFreeAsync(first, nullptr)" in source


def test_writes_a_named_variant_to_a_file(tmp_path):
    assert main(["export", "POOL-001", "--variant", "own stream", "-o", str(tmp_path / "a.cpp")]) == 0
    assert "hipFreeAsync(first, stream)" in (tmp_path / "a.cpp").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["POOL-001", "--variant", "other"], "choose from 'null stream', 'own stream'"),
        (["IPC-002", "--variant", "other"], "it has no variants"),
        (["POOL-001", "--variant", "own strem"], "did you mean 'own stream'?"),
        (["IPC-002", "--control"], "IPC-002 has no control; leave --control out"),
        (["IPC"], "names several reproducers"),
        (["IPC-002", "-o", "."], "cannot write ."),
    ],
)
def test_bad_usage_names_the_cure(capfd, words, message):
    assert main(["export", *words]) == 2
    assert message in capfd.readouterr().err


def test_refusal_leaves_the_output_file_alone(tmp_path, capfd):
    (tmp_path / "test_acme.py").write_text(
        "from hip_regress import reproducer\n"
        "@reproducer('ACME-001')\n"
        "def test_python(worker):\n"
        "    worker.call(print)\n"
    )
    (tmp_path / "a.cpp").write_text("kept")
    assert main(["export", "acme-1", "--cases", str(tmp_path), "-o", str(tmp_path / "a.cpp")]) == 2
    assert "ACME-001 cannot be exported: it uses .call" in capfd.readouterr().err
    assert (tmp_path / "a.cpp").read_text() == "kept"


def test_a_blocker_of_rocm_10_is_told_by_the_version_of_its_hip(write_cases):
    theirs = write_cases("""
        REFUSED = Error("hipMalloc", 2)

        @reproducer("ACME-001", known=[Bug(REFUSED, since="10.0", fixed_in="10.2", blocks=REFUSED)])
        def test_refused(worker):
            worker.hipMalloc(MiB)
    """)
    catalogue = Catalogue([theirs])
    (line,) = [
        excuse(one) for one in blockers(catalogue, catalogue.get("IPC-002")) if one.entry.id == "ACME-001"
    ]
    assert "hip_version >= 71500000 && hip_version < 71700000" in line


def test_writes_the_control_that_goes_with_a_variant(capfd, write_cases):
    theirs = write_cases("""
        from hip_regress import control, variants

        @reproducer("ACME-001")
        @variants(size=[11, 22], byte=[1, control(2)])
        def test_fill(worker, size, byte):
            worker.hipMemset(worker.hipMalloc(MiB), byte, size)
    """)
    assert main(["export", "ACME-001", "--cases", str(theirs), "--variant", "22, 1", "--control"]) == 0
    source = capfd.readouterr().out
    assert "hipMemset(pointer, 2, 22)" in source and "This is the control" in source


def test_writes_a_test_for_hip_tests(capfd):
    assert main(["export", "VMM-005", "--hip-tests"]) == 0
    assert "HIP_TEST_CASE(Unit_hipMemRetainAllocationHandle_VMM005) {" in capfd.readouterr().out
