"""Builds every variant's C++ export for a release. The programs are kept in the cache."""

import hashlib
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import COMMAND
from hip_regress import _runtimes
from hip_regress._cache import cached
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.variants import Variant
from hip_regress._export import NotExportableError, export_source

_HIPCC = ["hipcc", "--offload-arch=gfx90a", "-mcode-object-version=5", "-Xarch_host", "-O0"]  # 6.1 has no 6


@dataclass(frozen=True)
class Export:
    entry: Entry
    variant: Variant
    program: Path  # whose name says nothing of the case

    def __str__(self) -> str:
        return f"{self.entry.id} [{self.variant.name}]" if self.variant.name else self.entry.id


def exports(release: str) -> Iterator[Export]:
    """It leaves out those that call a function which the release lacks."""
    for entry in Catalogue():
        for variant in entry.variants:
            try:
                source = export_source(entry, variant.name)
            except NotExportableError:
                continue
            if program := _linked(source, release):
                yield Export(entry, variant, program)


def _linked(source: str, release: str) -> Path | None:
    hipcc, runtime = _runtimes.debian_tool("hipcc"), _runtimes.resolve(release)
    has_kernel = "<hip/hip_runtime.h>" in source
    key = hashlib.sha256((source + " ".join(_HIPCC) * has_kernel).encode()).hexdigest()[:16]

    def build(folder: Path, *command: object) -> subprocess.CompletedProcess[str]:
        environment = {**os.environ, **hipcc.environment()}
        words = list(map(str, command))
        return subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)

    def compile_in(folder: Path) -> None:
        (folder / "program.cpp").write_text(source)
        compiler = _HIPCC if has_kernel else ["g++"]
        flags = ["-std=c++17", "-pthread", "-isystem", hipcc.root / "usr/include"]
        done = build(folder, *compiler, *flags, "-c", "program.cpp")
        assert done.returncode == 0, done.stderr

    def link_in(folder: Path) -> None:
        code = cached(f"exports/{key}", compile_in) / "program.o"
        rocr = sorted(runtime.library.parent.glob("libhsa-runtime64.so*"))[:1]
        libraries = [runtime.library, *rocr, "-Wl,--allow-shlib-undefined"]
        if has_kernel:
            done = build(folder, *COMMAND, "exec", "--runtime", release, "--", "hipcc", code, "-o", "program")
        else:
            done = build(folder, "g++", "-pthread", code, *libraries, "-o", "program")
        assert done.returncode == 0 or "undefined" in done.stderr, done.stderr
        (folder / "linker.txt").write_text(done.stderr)

    program = cached(f"exports/{key}-{release}", link_in) / "program"
    return program if program.exists() else None
