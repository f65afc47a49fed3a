"""Lists the ROCm releases that --runtime installs on first use, and the system's ROCm."""

import argparse
import contextlib

from hip_regress import _runtimes
from hip_regress._cache import cache_root
from hip_regress._cli.shared import add_options
from hip_regress._errors import HipRegressError
from hip_regress._reports.screen import say

_REMARKS = {
    _runtimes.DEFAULT: " (the default without an AMD GPU)",
    _runtimes.PINNED[-1]: f" ({_runtimes.LATEST})",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--install",
        nargs="*",
        metavar="VERSION",
        choices=(*_runtimes.PINNED, _runtimes.LATEST),
        help="install these (default: all) now, for later use without a network",
    )
    add_options(parser, ["cases"])


def execute(arguments: argparse.Namespace) -> int:
    if arguments.install is not None:
        for version in arguments.install or _runtimes.PINNED:
            _runtimes.resolve(version).prepare()
    for version in _runtimes.PINNED:
        state = (
            _runtimes.resolve(version).root if _runtimes.is_installed(version) else "installs on first use"
        )
        say(f"{version:<8}  {state}{_REMARKS.get(version, '')}")
    with contextlib.suppress(HipRegressError):
        system = _runtimes.find_system()
        say(f"{system.release!s:<8}  {system.root} (the system's, and the default with an AMD GPU)")
    say(f"\ncache: {cache_root()}")
    return 0
