"""Builds exported programs, against HIP's own headers, and runs them on the virtual GPU."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from hip_regress import _runtimes, reproducer
from hip_regress._cache import cached
from hip_regress._catalogue.entry import entry_of
from hip_regress._export import export_source
from hip_regress._runtimes.download import Package, fetch


class DebianPackage(Package):
    @property
    def file_name(self):
        return f"{self.name}_{self.version}_{self.build}.{self.extension}"


# conda-forge's runtimes have no headers, and Debian 12's are too old. These are Debian testing's.
HEADERS = DebianPackage(
    "libamdhip64-dev",
    "6.4.3-5",
    "amd64",
    "pool/main/r/rocm-hipamd",
    "deb",
    225668,
    "f2a3a542d41883f87a45e2d0554c1c84ccf350c836b9e8b35473dadbc34ced5e",
)
# Debian 12's clang-15, lld-15, clang-tools-15 and rocm-device-libs, called as hipcc calls them.
HIP_CLANG = [
    "clang++-15",
    "-x",
    "hip",
    "--offload-arch=gfx90a",
    "-O1",
    "-Xarch_host",
    "-O0",
    "--hip-version=6.4.0",
]
HIP_CLANG += ["--hip-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode"]
# The headers use one builtin that came with clang 16. This is what they used before.
HIP_CLANG += ["-D__builtin_amdgcn_ballot_w64(lane)=__builtin_amdgcn_uicmp(lane, 0, 33)"]
STRICT = ["-std=c++17", "-pthread", "-Wall", "-Wextra", "-Werror"]


def succeed(*command):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300, check=False)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def unpack_headers(folder):
    mirrors = succeed("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    assert mirrors, "apt knows no Debian mirror to fetch HIP's headers from; run `apt-get update`"
    succeed("dpkg-deb", "--extract", fetch(HEADERS, mirrors[0].rstrip("/"), lambda _: None), folder)


@dataclass
class Toolchain:
    root: Path  # holds include/hip
    folder: Path

    def _compile(self, name, source, *options):
        file = self.folder / f"{name}.cpp"
        file.write_text(source)
        has_kernel = "<hip/hip_runtime.h>" in source
        compiler = [*HIP_CLANG, f"--rocm-path={self.root}"] if has_kernel else ["g++"]
        succeed(*compiler, *STRICT, "-isystem", self.root / "include", file, *options)

    def check(self, name, source):
        self._compile(name, source, "-fsyntax-only")

    def build(self, name, source):
        """Linked to the oldest runtime, so that it loads on all."""
        library = _runtimes.resolve("6.0.2").library
        program = self.folder / name
        self._compile(name, source, "-c", "-o", f"{program}.o")
        succeed("g++", "-pthread", f"{program}.o", library, "-Wl,--allow-shlib-undefined", "-o", program)
        return program

    @staticmethod
    def command(program, release, *options):
        runner = [sys.executable, "-m", "hip_regress", "exec", "--runtime", release, *options]
        return [*runner, "--", "env", "HANG_SECONDS=4", "FREE_SECONDS=0.5", program]

    def run(self, program, release="6.3.3", *options, arguments=()):
        command = [*self.command(program, release, *options), *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)


@pytest.fixture(scope="session")
def toolchain(tmp_path_factory):
    root = cached(f"headers/{HEADERS.sha256[:16]}", unpack_headers) / "usr"
    return Toolchain(root, tmp_path_factory.mktemp("programs"))


@pytest.fixture
def exported():
    """The C++ for a function, as if it were a user's reproducer."""
    return lambda case, **facts: export_source(entry_of(reproducer("ACME-001", **facts)(case)))
