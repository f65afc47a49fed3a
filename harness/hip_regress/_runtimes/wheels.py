"""Installs AMD's own build of a release, the wheel rocm-sdk-core, from a package index."""

import contextlib
import hashlib
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from hip_regress._errors import HarnessError, UsageError
from hip_regress._progress import counting, notice
from hip_regress._release import Release
from hip_regress._runtimes.archives import cached_tree, unpack
from hip_regress._runtimes.pin import local_path, named_mirror
from hip_regress._units import MiB

ORIGIN = "index"
INDEX_VARIABLE = "HIP_REGRESS_ROCM_INDEX"
_PROJECT = "rocm-sdk-core"
# AMD moved its indexes in 2026. Those of the releases before 7.14 are by GPU family, and each has this wheel.
_RELEASES = (
    "https://stable.repo.amd.com/rocm/whl-next/",
    "https://repo.amd.com/rocm/whl-multi-arch/",
    "https://repo.amd.com/rocm/whl/gfx94X-dcgpu/",
)
_PRERELEASES = {
    "a": ("https://nightly.repo.amd.com/rocm/whl-next/", "https://rocm.nightlies.amd.com/whl-multi-arch/"),
    "bkc": ("https://bkc.repo.amd.com/rocm/whl-next/",),
    "rc": ("https://rc.repo.amd.com/rocm/whl-next/", "https://rocm.prereleases.amd.com/whl-multi-arch/"),
    ".dev": ("https://dev.repo.amd.com/rocm/whl-next/", "https://rocm.devreleases.amd.com/whl-multi-arch/"),
}
# pip's other settings could add an index, on which a stranger may own the wheel's name.
_KEPT_SETTINGS = (
    "PIP_CERT",
    "PIP_CLIENT_CERT",
    "PIP_PROXY",
    "PIP_TRUSTED_HOST",
    "PIP_TIMEOUT",
    "PIP_RETRIES",
)


def has_wheel(release: Release) -> bool:
    return release.series >= (7, 9) and not release.was_skipped and release.suffix != ".x"


def install(release: Release) -> Path:
    """The folder that holds the wheel's packages."""
    if release.is_prerelease and not release.suffix:
        raise UsageError(
            f"AMD renamed ROCm {release} before its release; give {release.finished}, or a nightly"
        )
    version = wheel_version(release)
    named = named_mirror(INDEX_VARIABLE, "AMD's package index")
    # Two indexes may have different files under one version. A new password makes no new index.
    source = f"-{hashlib.sha256(os.fsencode(_without_login(named))).hexdigest()[:8]}" if named else ""
    return cached_tree(f"wheels/{version}{source}", partial(_fill, version, named))


def wheel_version(release: Release) -> str:
    suffix = re.sub(r"^~(?:rc|pre)", "rc", release.suffix).replace(".bkc", "+bkc")
    suffix = re.sub(r"^~([0-9]{8})(?!g)", r"a\1", suffix).replace("-", "+")
    if suffix.startswith("~"):
        raise UsageError(f"{release} is the version of a deb or rpm package; give the wheel's, with .dev0+")
    return f"{release.major}.{release.minor}.{release.patch}{suffix}"


def amds_indexes(version: str) -> tuple[str, ...]:
    stage = re.search(r"\+(bkc)", version) or re.match(r"[0-9.]+?[0-9](a|rc|\.dev)", version)
    return _PRERELEASES[stage[1]] if stage else _RELEASES


def _fill(version: str, named: str | None, folder: Path) -> None:
    if importlib.util.find_spec("pip") is None:
        raise HarnessError(f"installing ROCm {version} needs pip; run: pip install 'hip-regress[virtual]'")
    indexes = (named,) if named else amds_indexes(version)
    places = ", ".join(map(_without_login, indexes))
    notice(f"installing {_PROJECT} {version} from {places} (once)")
    with tempfile.TemporaryDirectory(dir=folder.parent) as downloads:
        # With ==, pip would take a later build that adds a local part to this version.
        options = ("--no-deps", "--only-binary=:all:", "--pre", "--no-cache-dir", "--no-input", "--quiet")
        command = [sys.executable, "-I", "-m", "pip", "download", *options, f"--dest={downloads}"]
        done = _download([*command, f"{_PROJECT}==={version}"], indexes, downloads)
        wheels = [*Path(downloads).glob("*.whl")]
        if done.returncode or not wheels:
            raise HarnessError(
                f"cannot download {_PROJECT} {version} from {places}: {_complaint(done.stderr)}; check the "
                f"version and the network, name another index in {INDEX_VARIABLE}, or give --runtime FILE.whl"
            )
        unpack(wheels[0], folder)


def _download(
    command: list[str], indexes: tuple[str, ...], folder: str
) -> subprocess.CompletedProcess[bytes]:
    """pip does not tell the wheel's size, so there is a count but no estimate."""
    with (
        subprocess.Popen(
            command,
            env=_environment(indexes) | {"TMPDIR": folder},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as pip,
        counting("MiB", None) as progress,
        contextlib.ExitStack() as cleanup,
    ):
        cleanup.callback(pip.kill)
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                complaints = pip.communicate(timeout=1)[1]
                return subprocess.CompletedProcess(command, pip.returncode, stderr=complaints)
            with contextlib.suppress(OSError):  # pip moves the file when it has it all.
                progress.reach(
                    max((path.stat().st_size for path in Path(folder).rglob("*.whl")), default=0) / MiB
                )


def _environment(indexes: tuple[str, ...]) -> dict[str, str]:
    """The indexes go by variables, since other users can read a password in a command line."""
    kept = {name: value for name, value in os.environ.items() if name in _KEPT_SETTINGS or name[:4] != "PIP_"}
    first, *others = indexes
    if local_path(first):
        places = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": f"{first} {first}/{_PROJECT}"}
    else:
        places = {"PIP_INDEX_URL": first, "PIP_EXTRA_INDEX_URL": " ".join(others)}
    return kept | places | {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def _complaint(output: bytes) -> str:
    """pip's last warning often has the cause, such as a refused connection."""
    lines = output.decode(errors="replace").splitlines()
    warnings = [line for line in lines if line.startswith("WARNING: ") and "is ignored: it is" not in line]
    errors = [line for line in lines if line.startswith("ERROR: ")]
    said = [line.partition(": ")[2][:400] for line in (*warnings[-1:], *errors[:1])]
    return _without_login("; ".join(said or lines[-1:]) or "pip gave no reason")


def _without_login(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
