"""Lists the ROCm releases that --runtime installs on first use, and the system's ROCm."""

import argparse
import contextlib
import hashlib
import os
import platform
from pathlib import Path

from hip_regress import _runtimes
from hip_regress._cache import cache_root
from hip_regress._cli.shared import add_options
from hip_regress._compiler import Compiler
from hip_regress._devices.virtual import build
from hip_regress._errors import HipRegressError
from hip_regress._package import KERNELS, VIRTUAL_GPU_SOURCE
from hip_regress._reports.screen import say
from hip_regress._runtimes import hipcc, sdk
from hip_regress._runtimes.pinned import GLIBC, install

_REMARKS = {
    _runtimes.DEFAULT: " (the default without an AMD GPU)",
    _runtimes.PINNED[-1]: f" ({_runtimes.LATEST})",
}


def configure(parser: argparse.ArgumentParser) -> None:
    action = parser.add_mutually_exclusive_group()
    action.add_argument(
        "--install",
        nargs="*",
        metavar="VERSION",
        help="install these (default: the pinned ones) or hipcc now, for later use without a network",
    )
    action.add_argument(
        "--cache-key",
        action="store_true",
        help="print a key for a CI cache, which changes with the virtual GPU and the pinned packages",
    )
    add_options(parser, ["cases"])


def execute(arguments: argparse.Namespace) -> int:
    if arguments.cache_key:
        print(_cache_key())
        return 0
    runtimes = {}
    if arguments.install is not None:
        for version in arguments.install or _runtimes.PINNED:
            if version == hipcc.HIPCC:
                hipcc.prepare()
                install(GLIBC)  # The cache may be for a machine with an older one.
                continue
            runtimes[version] = _runtimes.resolve(version)
            runtimes[version].prepare()
            if sdk.is_pinned(runtimes[version]):
                sdk.tree_of(runtimes[version])
    for version in _runtimes.PINNED:
        state = (
            _runtimes.resolve(version).root if _runtimes.is_installed(version) else "installs on first use"
        )
        say(f"{version:<8}  {state}{_REMARKS.get(version, '')}")
    for runtime in runtimes.values():
        if str(runtime.release) not in _runtimes.PINNED:
            say(f"{runtime.release!s:<8}  {runtime.root}")
    say("7.9 on    AMD's own wheel, such as 10.0 or a nightly, installs on first use")
    with contextlib.suppress(HipRegressError):
        system = _runtimes.find_system()
        say(f"{system.release!s:<8}  {system.root} (the system's, and the default with an AMD GPU)")
    say(f"\ncache: {cache_root()}")
    return 0


def _cache_key() -> str:
    """Of all that the cache is made from. That includes its path, which installed runtimes embed."""
    installer = Path(_runtimes.__file__).parent
    files = [
        Path(build.__file__),
        *installer.glob("*.*"),
        *sdk.TEMPLATES.iterdir(),
        *(path for kind in ("cpp", "h") for path in installer.parent.glob(f"*/*.{kind}")),
        *VIRTUAL_GPU_SOURCE.rglob("*.*"),
        *KERNELS.glob("*.*"),
    ]
    toolchain = Compiler("the virtual GPU").run(["--version"]), platform.machine(), platform.libc_ver()
    digest = hashlib.sha256(os.fsencode(f"{cache_root()} {toolchain}"))
    for path in sorted(set(files)):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]
