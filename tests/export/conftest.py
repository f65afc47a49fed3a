"""Builds exported programs, against HIP's own headers, and runs them on the virtual GPU."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from hip_regress import _runtimes, reproducer
from hip_regress._catalogue.entry import entry_of
from hip_regress._export import export_hip_test, export_source

STRICT = ["-std=c++17", "-pthread", "-Wall", "-Wextra", "-Werror"]
EXEC = [sys.executable, "-m", "hip_regress", "exec"]


@dataclass
class Toolchain:
    """Debian's hipcc 7.2.4 and its headers. g++ is quicker, so it builds what has no kernel."""

    include: Path
    environment: dict[str, str]  # under which hipcc is the machine's own
    folder: Path

    def succeed(self, *command):
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr[-4000:]

    @property
    def flags(self):
        return [*STRICT, "-isystem", self.include]

    def _compiler(self, name, source):
        (self.folder / f"{name}.cpp").write_text(source)
        has_kernel = "__global__" in source
        return ["hipcc" if has_kernel else "g++", *self.flags, f"{name}.cpp"]

    def check(self, name, source):
        self.succeed(*self._compiler(name, source), "-fsyntax-only", "-Wno-unused-command-line-argument")

    def build(self, name, source, release="6.0.2"):
        """Linked to the oldest runtime, it loads on all of ROCm 6."""
        command = [*self._compiler(name, source), "-o", name]
        if command[0] == "hipcc":
            self.succeed(*EXEC, "--runtime", release, "--", *command)
        else:
            self.succeed(*command, _runtimes.resolve(release).library, "-Wl,--allow-shlib-undefined")
        return self.folder / name

    @staticmethod
    def command(program, release, *options):
        return [
            *EXEC,
            "--runtime",
            release,
            *options,
            "--",
            "env",
            "HANG_SECONDS=3",
            "FREE_SECONDS=0.5",
            program,
        ]

    def run(self, program, release="6.3.3", *options, arguments=()):
        command = [*self.command(program, release, *options), *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)


@pytest.fixture(scope="session")
def toolchain(tmp_path_factory):
    hipcc = _runtimes.debian_tool("hipcc")
    environment = {**os.environ, **hipcc.environment()}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    return Toolchain(hipcc.root / "usr/include", environment, tmp_path_factory.mktemp("programs"))


@pytest.fixture
def hip_test():
    return lambda case, **facts: export_hip_test(entry_of(reproducer("ACME-001", **facts)(case)))


@pytest.fixture
def exported():
    """The C++ for a function, as if it were a user's reproducer."""
    return lambda case, **facts: export_source(entry_of(reproducer("ACME-001", **facts)(case)))
