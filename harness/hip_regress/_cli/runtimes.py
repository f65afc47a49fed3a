"""Lists the ROCm releases that --runtime installs on first use, the system's ROCm, and what the cache holds.

The cache is $HIP_REGRESS_CACHE, or else hip-regress in $XDG_CACHE_HOME or ~/.cache.
"""

import argparse
import contextlib
import hashlib
import os
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hip_regress import _runtimes
from hip_regress._cache import cache_root, marker_of, unused_cache
from hip_regress._cli.parser import Parser
from hip_regress._cli.shared import add_json, add_unused_cases
from hip_regress._compiler import Compiler
from hip_regress._devices.virtual import build
from hip_regress._errors import HipRegressError, UsageError
from hip_regress._package import KERNELS, VIRTUAL_GPU_SOURCE
from hip_regress._progress import counting
from hip_regress._reports.screen import say
from hip_regress._runtimes import hipcc, sdk
from hip_regress._runtimes.cache_contents import PARTS, Item, items, remove, size_of
from hip_regress._runtimes.pinned import GLIBC, install, installed_at
from hip_regress._spelling import closest, not_among
from hip_regress._units import format_bytes

EXAMPLES = {
    "See what is installed, and the room that it takes": "hip-regress runtimes",
    "Prepare for work without a network": "hip-regress runtimes --install 6.4.3 7.2.4 hipcc",
    "Remove the compiled kernels, and one release": "hip-regress runtimes --clear kernels 6.0.2",
    "Empty the cache": "hip-regress runtimes --clear",
}
EXIT_STATUSES = {0: "it was done", 3: "an install failed, or the cache is in use and was not cleared"}
_REMARKS = {_runtimes.DEFAULT: "the default without an AMD GPU", _runtimes.PINNED[-1]: _runtimes.LATEST}


def configure(parser: Parser) -> None:
    action = parser.add_mutually_exclusive_group()
    action.add_argument(
        "--install",
        nargs="*",
        metavar=f"VERSION|{hipcc.HIPCC}",
        help="install these now, for later use without a network (default: the pinned releases)",
    )
    action.add_argument(
        "--clear",
        nargs="*",
        metavar="PART|VERSION",
        help=f"remove these from the cache (default: all that we put there), unless a run is using it; "
        f"the parts are {', '.join(PARTS)}",
    )
    action.add_argument(
        "--cache-key",
        action="store_true",
        help="print a key for a CI cache, which changes with the virtual GPU and the pinned packages",
    )
    add_unused_cases(parser)
    add_json(parser, "the releases and the cache, as JSON")


def execute(arguments: argparse.Namespace) -> int:
    document: dict[str, Any]
    if arguments.cache_key:
        document = {"cache_key": (text := _cache_key())}
    elif arguments.clear is not None:
        document = {"freed": _clear(arguments.clear), "cache": str(cache_root())}
        text = f"freed {format_bytes(document['freed'])} in {cache_root()}"
    else:
        document = _survey([] if arguments.install is None else _install(arguments.install))
        text = "\n".join(_lines(document))
    if arguments.json:
        arguments.answer(document)
    else:
        say(text)
    return 0


def _install(names: list[str]) -> list[_runtimes.Runtime]:
    for name in names:
        if name != hipcc.HIPCC and closest(name, [hipcc.HIPCC]) and not os.path.exists(name):
            raise UsageError(f"--install: {not_among(name, [*_runtimes.PINNED, hipcc.HIPCC])}")
    runtimes = []
    with counting("installs", len(names or _runtimes.PINNED)) as progress:
        for name in names or _runtimes.PINNED:
            if name == hipcc.HIPCC:
                hipcc.prepare()
                install(GLIBC)  # The cache may be for a machine with an older one.
            else:
                runtimes.append(runtime := _runtimes.resolve(name))
                runtime.prepare()
                if sdk.is_pinned(runtime):
                    sdk.tree_of(runtime)
            progress.advance()
    return runtimes


def _clear(names: list[str]) -> int:
    """Gives the bytes that were freed."""
    releases = [*_runtimes.PINNED, *(item.release for item in items() if item.release)]
    wanted: set[str | None] = set() if names else {*PARTS}
    for name in names:
        start = f"{_runtimes.PINNED[-1] if name == _runtimes.LATEST else name}."
        if not (meant := [known for known in (*PARTS, *releases) if f"{known}.".startswith(start)]):
            raise UsageError(f"--clear: {not_among(name, dict.fromkeys([*PARTS, *releases]))}")
        wanted.update(meant)
    if not any(items()):
        return 0
    with unused_cache():
        chosen = [item for item in items() if {item.part, item.release} & wanted]
        freed = size_of(chosen)
        with counting("entries", len(chosen)) as progress:
            for item in chosen:
                remove(item)
                progress.advance()
    return freed


def _survey(named: list[_runtimes.Runtime]) -> dict[str, Any]:
    """It installs nothing, not even what is damaged."""
    groups: dict[tuple[str, str | None], list[Item]] = {}
    for item in items():
        groups.setdefault((item.part, item.release), []).append(item)
    sizes = {key: size_of(group) for key, group in groups.items()}
    whole = (item for group in groups.values() for item in group if marker_of(item.path).exists())
    paths: dict[str, Path | None] = {version: installed_at(version) for version in _runtimes.PINNED}
    paths |= {item.release: item.path for item in whole if item.release and item.release not in paths}
    paths |= {str(runtime.release): runtime.root for runtime in named if not sdk.is_pinned(runtime)}
    system = None
    with contextlib.suppress(HipRegressError):
        found = _runtimes.find_system()
        system = {"release": str(found.release), "path": str(found.root)}
    parts = {part: sum(size for key, size in sizes.items() if key[0] == part) for part in PARTS}
    return {
        "runtimes": [
            {"release": release, "path": path and str(path), "bytes": sizes.get(("runtimes", release), 0)}
            for release, path in paths.items()
        ],
        "system": system,
        "cache": {"path": str(cache_root()), "bytes": sum(parts.values()), "parts": parts},
    }


def _lines(survey: dict[str, Any]) -> Iterator[str]:
    for runtime in survey["runtimes"]:
        notes = [_REMARKS.get(runtime["release"]), runtime["bytes"] and format_bytes(runtime["bytes"])]
        said = f" ({'; '.join(filter(None, notes))})" if any(notes) else ""
        yield f"{runtime['release']:<8}  {runtime['path'] or 'installs on first use'}{said}"
    yield "7.9 on    AMD's own wheel, such as 10.0 or a nightly, installs on first use"
    if system := survey["system"]:
        yield f"{system['release']:<8}  {system['path']} (the system's, and the default with an AMD GPU)"
    cache = survey["cache"]
    yield f"\ncache: {cache['path']}"
    for part, size in cache["parts"].items():
        yield f"  {part:<10}{format_bytes(size):>10}  {PARTS[part]}"
    yield f"  {'in all':<10}{format_bytes(cache['bytes']):>10}  --clear frees it, or the parts that you name"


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
