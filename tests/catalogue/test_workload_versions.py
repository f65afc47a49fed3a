"""A workload at one version of its software."""

import json

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import choose, editions_named
from hip_regress._errors import UsageError

CASES = """
    @reproducer("ACME-001")
    @variants(generation=["bad", "good"])
    def test_nap(worker, generation):
        worker.hipDeviceSynchronize()
        with under_test():
            expect("generation", generation, equals="good")

    case_notes(test_nap, known=[Bug(Wrong("generation"), variant="bad")])
    workload(
        "napper-nap", replay=test_nap, software="Napper", package="napper",
        versions={"1.0": "bad", "1.9": "good", "1.10": "bad", "2.0": "good"}, newest="2.1",
    )
"""


@pytest.fixture(scope="module")
def cases(write_cases):
    return write_cases(CASES)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def write(version):
        folder = tmp_path / "lib/python3.12/site-packages/napper-0.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text(f"Name: napper\nVersion: {version}\n")
        monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path))

    return write


def judged(cases, text):
    (edition,) = editions_named(Catalogue([cases]), text)
    return edition.name, edition.version_from, [variant.name for variant in edition.variants]


@pytest.mark.parametrize(
    ("version", "variant"),
    [
        ("1.0", "bad"),
        ("1.9.3", "good"),
        ("1.10", "bad"),
        ("2.0rc1", "good"),
        ("1.9+rocm7", "good"),
        ("3", "good"),
    ],
)
def test_a_version_chooses_its_variant(cases, version, variant):
    assert judged(cases, f"Napper@{version}") == (f"napper-nap@{version}", "named", [variant])


@pytest.mark.parametrize(("version", "variants"), [("1.11", ["bad"]), ("0.1.dev5+gabc", []), ("odd", [])])
def test_the_plain_name_means_what_is_installed_or_else_the_newest(cases, install, version, variants):
    assert judged(cases, "napper-nap") == ("napper-nap", "newest", ["good"])
    install(version)
    assert judged(cases, "napper-nap") == ("napper-nap", "installed", variants)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("napper-nap@0.9", "known from Napper 1.0 on"),
        ("napper-nap@", "write it as in napper-nap@2.1"),
        ("napper-nap@new", "'new' is not a version"),
        ("rccl-p2p@2.27", "one replay for every version of RCCL; drop @2.27"),
        ("naper-nap@1.0", "did you mean napper-nap"),
    ],
)
def test_a_bad_version_is_named(cases, text, complaint):
    with pytest.raises(UsageError, match=complaint):
        choose(Catalogue([cases]), [text], [], [])


@pytest.mark.parametrize(
    ("declared", "complaint"),
    [
        ('versions={"1": "x"}', "both `versions` and `newest`"),
        ('versions={"2": "x", "1": "x"}, newest="2"', "must rise"),
        ('versions={1.0: "x"}, newest="2"', "malformed version"),
        ('versions={"1": "x"}, newest="2"', "has no variant 'x'"),
    ],
)
def test_a_mistake_in_the_versions_is_named(write_cases, declared, complaint):
    source = '@reproducer("MY-001")\ndef test_it(worker): ...\nworkload("my", replay=test_it, software="X", '
    with pytest.raises(UsageError, match=complaint):
        list(Catalogue([write_cases(f"{source}{declared})")]))


def test_requiring_the_id_requires_every_version(cases):
    catalogue = Catalogue([cases])
    assert choose(catalogue, [], ["napper@2.0"], []).spared == {("ACME-001", "bad")}
    assert not choose(catalogue, [], ["napper@2.0", "ACME-001"], []).spared


@pytest.mark.parametrize(("required", "status"), [("napper-nap", 0), ("napper-nap@1.10", 1)])
def test_only_the_required_version_decides_a_run_and_its_gate(hip_regress, ask, cases, required, status):
    done = hip_regress("run", "napper-nap@1.10", "napper-nap", "--require", required, "--cases", cases)
    stored = json.loads((done.out / "results.json").read_text())["workloads"]
    assert {found["name"]: found["verdict"] for found in stored} == {
        "napper-nap@1.10": "broken",
        "napper-nap": "works",
    }
    assert "the replay passes for Napper >=1.9,<1.10 or >=2.0" in done.stdout
    assert "works    for Napper 2.1, the newest that we know" in done.stdout
    assert done.status == ask("gate", done.out, done.out)[0] == status


def test_an_installed_version_that_is_too_old_gets_no_verdict(hip_regress, cases, install):
    install("0.5")
    done = hip_regress("run", "napper-nap", "--require", "napper-nap", "--cases", cases)
    assert done.status == 3 and "it is known from Napper 1.0 on" in done.stdout
