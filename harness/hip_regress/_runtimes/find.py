"""From what the user asked for, or from the machine, to a runtime and its ROCm release."""

import importlib.util
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hip_regress._errors import HarnessError, UsageError
from hip_regress._release import Release
from hip_regress._runtimes.identify import LIBRARY_FOLDERS, release_of, root_of
from hip_regress._runtimes.libraries import HIP, ROCR, names_of
from hip_regress._runtimes.mixing import unfound
from hip_regress._runtimes.pinned import DEFAULT, LATEST, PINNED, install, origin_of
from hip_regress._runtimes.runtime import Runtime

_CHOICES = f"give one of {', '.join(PINNED)}, {LATEST}, or the path of a ROCm tree such as /opt/rocm"


def resolve(spec: str, rocm_version: str | None = None) -> Runtime:
    """`--runtime`: a pinned release, installed on first use, or the path of any ROCm tree."""
    stated = stated_release(rocm_version)
    # A folder named `latest` had this spelling first.
    if spec.strip() == LATEST and not (os.path.exists(spec) and _at(Path(spec), "path", stated)):
        return _pinned(PINNED[-1], stated)
    if re.fullmatch(r"[0-9]+(\.[0-9]+)*", spec.strip()):
        return _pinned(spec.strip(), stated)
    path = Path(os.path.expanduser(spec))
    if not spec or not os.path.exists(path):
        raise UsageError(f"--runtime {spec!r} is neither a release nor a path that exists; {_CHOICES}")
    runtime = _at(path, "path", stated)
    if runtime is None:
        raise UsageError(f"--runtime: there is no readable {HIP}.so in {path} or its lib folder; {_CHOICES}")
    return _completed(runtime)


def versions_of(specs: Sequence[str], rocm_version: str | None) -> dict[str, str | None]:
    """Each compared runtime's --rocm-version: it is for the trees that state no release, else all trees."""
    stated_release(rocm_version)
    runtimes = {spec: resolve(spec) for spec in specs}
    trees = [spec for spec, runtime in runtimes.items() if runtime.origin == "path"]
    meant = [spec for spec in trees if runtimes[spec].release is None] or trees or specs
    return {spec: rocm_version if spec in meant else None for spec in specs}


def _completed(runtime: Runtime) -> Runtime:
    """A build of CLR that finds no ROCr on this machine borrows from its own release, if that is pinned."""
    if str(runtime.release) in PINNED and any(name.startswith(ROCR) for name in unfound(runtime, os.environ)):
        return replace(runtime, base=_pinned(str(runtime.release), None))
    return runtime


def find_system(rocm_version: str | None = None, *, system_root: Path = Path("/")) -> Runtime:
    """The machine's own ROCm, whose release must be known."""
    stated = stated_release(rocm_version)
    if chosen := os.environ.get("ROCM_PATH"):
        runtime = _at(Path(chosen), "ROCM_PATH", stated)
        if runtime is None:
            raise UsageError(f"ROCM_PATH is {chosen}, which holds no {HIP}.so; correct it or unset it")
    else:
        runtime = next(filter(None, (_at(*place, stated) for place in _usual_places(system_root))), None)
    if runtime is None:
        raise HarnessError(
            "found no ROCm in ROCM_PATH, /opt/rocm*, the distribution's packages or AMD's Python wheels; "
            f"install it, name one with --runtime PATH or --runtime {DEFAULT}, or use --device virtual"
        )
    if runtime.release is None:
        raise UsageError(
            f"cannot tell which ROCm release {runtime.library} belongs to; "
            "state it, for example with --rocm-version 6.2.4"
        )
    return runtime


def _pinned(version: str, stated: Release | None) -> Runtime:
    matches = [pinned for pinned in PINNED if f"{pinned}.".startswith(f"{version}.")]
    if len(matches) != 1:
        hint = f" (for the folder, write ./{version})" if os.path.isdir(version) else ""
        raise UsageError(f"--runtime {version} is not a release that can be installed{hint}; {_CHOICES}")
    release = Release.parse(matches[0])
    if stated not in (None, release):
        raise UsageError(f"--rocm-version {stated} contradicts --runtime {release}; leave it out")
    prefix = install(matches[0])
    runtime = _at(prefix, origin_of(matches[0]), release)
    if runtime is None:
        raise HarnessError(f"the cached runtime has lost its {HIP}.so; delete {prefix} and run again")
    return runtime


def stated_release(rocm_version: str | None) -> Release | None:
    try:
        return None if rocm_version is None else Release.parse(rocm_version)
    except ValueError as error:
        raise UsageError(f"--rocm-version: {error}") from None


def _usual_places(system_root: Path) -> Iterator[tuple[Path, str]]:
    opt = system_root / "opt"
    yield opt / "rocm", "system"
    yield opt / "rocm/core", "system"
    versioned = [*opt.glob("rocm-*"), *opt.glob("rocm/core-*")]
    for root in sorted(versioned, key=lambda path: [*map(int, re.findall("[0-9]+", path.name))])[::-1]:
        yield root, "system"
    yield system_root / "usr", "distribution"
    wheel = importlib.util.find_spec("_rocm_sdk_core")
    for location in (wheel and wheel.submodule_search_locations) or ():
        yield Path(location), "wheel"


def _at(path: Path, origin: str, stated: Release | None) -> Runtime | None:
    """The runtime of a tree, given its root, its library folder or the library itself."""
    path = Path(os.path.realpath(path))
    if os.path.isfile(path):
        found = [path] if path.name.startswith(f"{HIP}.so") else []
    else:
        folders = [*(path / name for name in LIBRARY_FOLDERS), path]
        found = [name for folder in folders if os.access(folder, os.R_OK) for name in names_of(HIP, folder)]
    if not found:
        return None
    root, library = root_of(found[0].parent), found[0].resolve()
    return Runtime(root, library, stated or release_of(root, library), origin)
