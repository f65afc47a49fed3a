"""Versions as AMD gives them, and the verdicts on builds that are not a finished release."""

import pytest

from hip_regress._calls.symptoms import Leak
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.search import Query
from hip_regress._release import Release
from hip_regress._verdicts.expectation import expectation
from hip_regress._verdicts.observation import Observation
from hip_regress._verdicts.verdict import judge

IN_ORDER = [
    *("7.2.4", "7.13.0", "7.14.0.dev0+efed3c3", "7.14.0a20260520", "7.14.0a20260520+bkc.20260601"),
    *("7.14.0~20260521", "7.14.0rc0", "7.14.0~pre1", "7.14.0~rc2", "7.14.0rc10", "7.14.0", "7.14.1"),
    *("7.15.0a20260712", "10.0.0a20260730", "10.0.0"),
]


@pytest.mark.parametrize("text", [*IN_ORDER, "7.10.0~dev20251124", "7.10.0~20251124gefed3c3", "6.4.x"])
def test_a_version_is_shown_as_it_was_given(text):
    assert str(Release.parse(text)) == text


def test_versions_sort_as_they_were_made():
    assert list(map(str, sorted(map(Release.parse, reversed(IN_ORDER))))) == IN_ORDER
    assert Release.parse("7.14.0~20260520") == Release.parse("7.14.0a20260520")


@pytest.mark.parametrize("text", ["7", "7.14.0a", "7.14.0-nightly", "7.14.0.1", "7.14.0a20260520/x", "7.x.1"])
def test_what_is_no_version_is_refused(text):
    with pytest.raises(ValueError, match="not a ROCm release"):
        Release.parse(text)


@pytest.mark.parametrize(
    ("build", "change", "has_it"),
    [
        ("7.14.0a20260520", "7.13", True),
        ("7.14.0a20260520", "7.14", None),
        ("7.14.0a20260520", "7.14.1", False),
        ("7.14.0a20260520", "7.14.0a20260622", False),
        ("7.14.0a20260623", "7.14.0a20260622", True),
        ("7.14.0rc1", "7.14", None),
        ("7.14.0", "7.14", True),
        ("7.15.0", "7.14", True),
        ("7.15.0", "10.0", None),
        ("7.15.0a20260712", "10.1", False),
        ("10.0.0", "7.15", True),
        ("7.9.0", "7.0.2", True),
        ("7.9.0", "7.2", None),
        ("7.11.0", "7.2", True),
        ("7.2.4", "7.9", False),
        ("6.4.x", "6.4", True),
        ("6.4.x", "6.4.2", None),
    ],
)
def test_a_build_has_a_change_or_lacks_it_or_may_have_it(build, change, has_it):
    assert Release.parse(build).includes(Release.parse(change)) is has_it


@pytest.mark.parametrize(
    ("version", "of_a_leak", "of_a_pass"),
    [
        ("7.13.0", "regression", "passed"),
        ("7.14.0a20260520", "known-bug", "not-reproduced"),
        ("7.14.0", "known-bug", "fixed"),
        ("7.15.0a20260712", "known-bug", "not-reproduced"),
        ("10.0.0rc1", "known-bug", "not-reproduced"),
        ("10.0.0", "regression", "passed"),
        ("10.1.0a20260811", "regression", "passed"),
    ],
)
def test_a_prerelease_gets_no_false_verdict(tmp_path, version, of_a_leak, of_a_pass):
    (tmp_path / "test_acme.py").write_text(
        "from hip_regress import *\n"
        "@reproducer('ACME-001', known=[Bug(Leak(), since='7.14', fixed_in='10.0', seen_hardware='7.14')])\n"
        "def test_it(spawn):\n"
        "    '''Memory returns.'''\n"
    )
    catalogue = Catalogue([tmp_path])
    entry, stack = catalogue.get("ACME-001"), StackTraits("amd", Release.parse(version), "dmabuf", "mainline")
    expected = expectation(catalogue, entry, entry.variants[0], stack)
    assert judge(Observation(symptom=Leak("vram"), under_test=True), expected).outcome == of_a_leak
    assert judge(Observation(), expected).outcome == of_a_pass
    assert Query.parse(None, None, version, None).fits(entry) == (of_a_leak == "known-bug")
