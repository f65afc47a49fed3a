"""From what the user asked for, or from the machine, to a runtime and its ROCm release."""

import importlib.util
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hip_regress._errors import HarnessError, UsageError
from hip_regress._release import Release
from hip_regress._runtimes import archives, sdk, wheels
from hip_regress._runtimes.identify import LIBRARY_FOLDERS, release_of, root_of
from hip_regress._runtimes.libraries import HIP, ROCR, names_of
from hip_regress._runtimes.mixing import unfound
from hip_regress._runtimes.pinned import DEFAULT, LATEST, PINNED, install, origin_of
from hip_regress._runtimes.runtime import Runtime
from hip_regress._spelling import did_you_mean

_CHOICES = (
    f"give one of {', '.join(PINNED)}, {LATEST}, a release from 7.9 on, or the path of a ROCm tree such as "
    "/opt/rocm, of a venv, or of AMD's wheel or tarball"
)
# Where a venv, a site-packages folder or an unpacked wheel has AMD's runtime.
_WHEEL_PLACES = ("_rocm_sdk_core*", "lib*/python*/*-packages/_rocm_sdk_core*")


def resolve(spec: str, rocm_version: str | None = None) -> Runtime:
    """`--runtime`: a release, which is installed on first use, or the path of a ROCm tree or an archive."""
    stated, path, word = stated_release(rocm_version), Path(os.path.expanduser(spec)), spec.strip()
    # A tree is often named after its nightly.
    is_tree = bool(spec) and os.path.isdir(path) and _within(path, stated) is not None
    if re.fullmatch(r"[0-9]+(\.[0-9]+)*", word) or (_is_version(word) and not is_tree):
        return _release(word, stated, is_tree)
    if word == LATEST:
        return _pinned(PINNED[-1], stated)
    if not spec or not os.path.exists(path):
        raise UsageError(f"--runtime {spec!r} is neither a release nor a path that exists; {_cure(spec)}")
    is_archive = os.path.isfile(path) and path.name.endswith(archives.SUFFIXES)
    runtime = _in_archive(path, stated) if is_archive else _within(path, stated)
    if runtime is None:
        raise UsageError(f"--runtime: there is no readable {HIP}.so in {path} or its lib folder; {_CHOICES}")
    return _completed(runtime)


def _cure(spec: str) -> str:
    """A path that does not exist is seldom a release, whatever its name."""
    return _CHOICES if "/" in spec else did_you_mean(spec, [*reversed(PINNED), LATEST]) + _CHOICES


def _is_version(text: str) -> bool:
    try:
        Release.parse(text)
    except ValueError:
        return False
    return True


def _release(version: str, stated: Release | None, is_also_tree: bool) -> Runtime:
    """A pinned one, or else AMD's own wheel."""
    matches = [pinned for pinned in PINNED if f"{pinned}.".startswith(f"{version}.")]
    if len(matches) == 1:
        return _pinned(matches[0], stated)
    if is_also_tree:
        raise UsageError(f"--runtime {version} is not a pinned release; for the folder, write ./{version}")
    if not (_is_version(version) and wheels.has_wheel(release := Release.parse(version))):
        hint = f" (for the folder, write ./{version})" if os.path.isdir(version) else ""
        raise UsageError(
            f"--runtime {version} is not a release that can be installed{hint}; {_cure(version)}"
        )
    _check_agrees(stated, release)
    folder = wheels.install(release)
    runtime = _within(folder, release)
    if runtime is None:
        raise HarnessError(
            f"the wheel of ROCm {release} has no {HIP}.so; delete {folder.parent} and try another index"
        )
    return replace(runtime, origin=wheels.ORIGIN)


def _within(path: Path, stated: Release | None) -> Runtime | None:
    """The runtime at the path, or the one that it holds as /opt/rocm or a venv does."""
    if runtime := _at(path, "path", stated) or _at(path / "core", "path", stated):
        return runtime
    places = [*(place for pattern in _WHEEL_PLACES for place in path.glob(pattern)), *path.glob("core-*")]
    found = {runtime.root: runtime for place in places if (runtime := _at(place, "path", stated))}
    if len(found) > 1:
        raise UsageError(f"{path} holds several runtimes; name one of {', '.join(map(str, sorted(found)))}")
    return next(iter(found.values()), None)


def _in_archive(archive: Path, stated: Release | None) -> Runtime | None:
    # AMD makes a release's tarball by renaming its last candidate's, so the name knows best.
    if named := re.match(r"therock-dist-.*?-([0-9]+\.[0-9]+\.[0-9]+.*)", archive.name):
        stated = stated or Release.at_start_of(named[1])
    folder = archives.unpacked(archive)
    tops = [*folder.iterdir()]
    return _within(folder, stated) or (_within(tops[0], stated) if len(tops) == 1 else None)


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


def _check_agrees(stated: Release | None, release: Release) -> None:
    if stated not in (None, release):
        raise UsageError(f"--rocm-version {stated} contradicts --runtime {release}; leave it out")


def _pinned(version: str, stated: Release | None) -> Runtime:
    _check_agrees(stated, release := Release.parse(version))
    prefix = install(version)
    runtime = _at(prefix, origin_of(version), release)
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
    behind_sdk = path / sdk.RUNTIME_LINK
    path = Path(os.path.realpath(behind_sdk if os.path.islink(behind_sdk) else path))
    if os.path.isfile(path):
        found = [path] if path.name.startswith(f"{HIP}.so") else []
    else:
        folders = [*(path / name for name in LIBRARY_FOLDERS), path]
        found = [name for folder in folders if os.access(folder, os.R_OK) for name in names_of(HIP, folder)]
    if not found:
        return None
    root, library = root_of(found[0].parent), found[0].resolve()
    return Runtime(root, library, stated or release_of(root, library), origin)
