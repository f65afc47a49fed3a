"""A case can need an older DRM version: the virtual GPU takes it on, and hardware must have it."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from hip_regress import Bug, Hang, reproducer
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._drm import DrmVersion
from hip_regress._errors import UsageError
from hip_regress._release import Release
from hip_regress._verdicts.expectation import expectation
from hip_regress._verdicts.observation import Observation
from hip_regress._verdicts.verdict import judge

CATALOGUE = Catalogue()
HARDWARE = StackTraits("amd", Release(7, 14), "dmabuf", "mainline", "gfx942", "release")

READS_THE_VERSION = '''"""The worker's driver is the one that the case asked for."""

import fcntl
import struct

from hip_regress import expect, reproducer, under_test


def minor(gpu):
    with open("/dev/dri/renderD128", "rb") as node:
        return struct.unpack_from("2i", fcntl.ioctl(node, 0xC0406400, bytes(64)))[1]


@reproducer("SITE-001", drm_before="3.60")
def test_version(worker):
    with under_test():
        expect("minor version", worker.call(minor), equals=59)
'''


@pytest.mark.parametrize(
    ("device", "minor", "outcome"),
    [("virtual", 64, "passed"), ("amd", 59, "passed"), ("amd", 60, "unsupported")],
)
def test_case_gets_the_version_that_it_needs(tmp_path, device, minor, outcome):
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases/test_site_001.py").write_text(READS_THE_VERSION)
    command = [sys.executable, "-m", "hip_regress", "run", "SITE-001", "--cases", "cases", "--out", "out"]
    command += ["--device", device, "--runtime", "6.3.3", "--lock-dir", "."]
    plays_hardware = [*command[:3], "exec", "--runtime", "6.3.3", "--drm", f"3.{minor}", "--"]
    subprocess.run(plays_hardware * (device == "amd") + command, cwd=tmp_path, timeout=200, check=False)
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert results["environment"]["drm_version"] == f"3.{minor}"
    assert [result["outcome"] for result in results["results"]] == [outcome]


@pytest.mark.parametrize(
    ("id", "device", "drm", "outcome", "note"),
    [
        ("VMM-042", "amd", DrmVersion(3, 63), "known-bug", ""),
        ("VMM-042", "virtual", DrmVersion(3, 64), "known-bug", ""),
        ("VMM-001", "amd", DrmVersion(3, 63), "unsupported", "blocked by VMM-042"),
        ("VMM-001", "amd", DrmVersion(3, 64), "regression", ""),
        ("VMM-001", "amd", None, "regression", ""),
        ("VMM-001", "virtual", DrmVersion(3, 64), "regression", ""),
    ],
)
def test_the_hang_is_excused_only_on_an_older_driver(id, device, drm, outcome, note):
    entry = CATALOGUE.get(id)
    expected = expectation(CATALOGUE, entry, entry.variants[0], replace(HARDWARE, device=device, drm=drm))
    verdict = judge(Observation(Hang("hipMemSetAccess"), under_test=True), expected)
    assert verdict.outcome == outcome
    assert note in verdict.note


@pytest.mark.parametrize("text", [3.64, "64", "3.64.0", "3.0"])
def test_a_malformed_version_is_refused(text):
    with pytest.raises(UsageError, match="drm_before"):
        Bug(Hang("hipFree"), drm_before=text)
    with pytest.raises(UsageError, match="drm_before"):
        reproducer("SITE-001", drm_before=text)
