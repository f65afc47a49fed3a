"""Compiles a kernel for the device, once per source, target and runtime."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from hip_regress import _runtimes
from hip_regress._cache import cached
from hip_regress._errors import HarnessError
from hip_regress._paths import KERNELS
from hip_regress._session.rig import Rig
from hip_regress._wire.leftovers import OWNER_VARIABLE

_COMPILE = Path(__file__).resolve().parent.parent / "_worker" / "compile_kernel.py"


def kernel_image(rig: Rig, name: str, source: Path | None) -> bytes:
    path = Path(source or KERNELS / f"{name}.cu")
    try:
        text = path.read_bytes()
    except OSError as error:
        raise HarnessError(f"cannot read the kernel {path}: {error.strerror}") from error
    target = rig.device.info.target
    # A newer compiler's code objects may not load on an older runtime.
    release = rig.runtime.release if rig.runtime else rig.device.info.driver_version
    key = hashlib.sha256(f"{target} {release} ".encode() + text).hexdigest()[:24]
    folder = cached(f"kernels/{key}", lambda folder: _compile(rig, path, folder / "image"))
    return (folder / "image").read_bytes()


def _compile(rig: Rig, source: Path, output: Path) -> None:
    complaint = ""
    for environment in _compilers(rig):
        try:
            child = subprocess.run(
                [sys.executable, _COMPILE, source, rig.device.info.target, output],
                env={**os.environ, **environment, OWNER_VARIABLE: str(rig.workspace.path)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=120 * rig.timeout_scale,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise HarnessError(f"compiling {source} timed out; try a larger --timeout-scale") from error
        if child.returncode == 0 and output.exists():
            return
        complaint = child.stderr.decode(errors="replace").strip()[-2000:]
    raise HarnessError(f"cannot compile {source} for {rig.device.info.target}: {complaint}")


def _compilers(rig: Rig) -> Iterator[dict[str, str]]:
    """hiprtc ends the process in conda-forge's 6.0.2 and 6.1.0. What 6.3.3 compiles loads on both."""
    runtime = rig.runtime
    if runtime is None:
        yield {}
        return
    if runtime.origin != "conda-forge":
        yield runtime.environment()
    if not rig.is_hardware or (runtime.root / "conda-meta").is_dir():
        yield _runtimes.resolve(_runtimes.DEFAULT).environment()
