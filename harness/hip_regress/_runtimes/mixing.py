"""A verdict is about one release, so a process must not take ROCm's libraries from two."""

import filecmp
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from hip_regress._errors import HarnessError, UsageError
from hip_regress._runtimes.libraries import HIP, ROCM_LIBRARIES, ROCR, linking_of, names_of
from hip_regress._runtimes.pinned import PINNED
from hip_regress._runtimes.runtime import Runtime

# The number in ROCr's file name (libhsa-runtime64.so.1.N) that came with each version of HIP.
ROCR_OF_HIP = {(6, 0): 12, (6, 1): 13, (6, 2): 14, (6, 3): 14, (6, 4): 15, (7, 0): 18, (7, 1): 18, (7, 2): 18}


def own_files(runtime: Runtime, library: str) -> list[Path]:
    return (
        [runtime.library]
        if library == HIP
        else [*map(Path.resolve, names_of(library, runtime.library.parent))]
    )


def among(loaded: Iterable[str], library: str) -> list[str]:
    return [path for path in loaded if os.path.basename(path).startswith(f"{library}.so")]


def check_loaded(runtime: Runtime, who: str, loaded: list[str], needed: str = HIP) -> None:
    """Someone's own build of HIP takes the libraries that it lacks from another tree, so those may be any."""
    for library in ROCM_LIBRARIES:
        theirs = among(loaded, library)
        if not theirs and library != needed:
            continue
        own = own_files(runtime, library)
        if not own and library == needed:
            raise HarnessError(f"{runtime.library.parent} has no {library}; install it beside {HIP}")
        if own and (not theirs or any(Path(path) not in own for path in theirs)):
            raise HarnessError(
                f"{who} loaded {' and '.join(theirs) or f'no {library}'} in place of {own[0]}; "
                "look for another ROCm in LD_PRELOAD or LD_LIBRARY_PATH"
            )


def unfound(runtime: Runtime, environment: Mapping[str, str]) -> list[str]:
    """What the loader cannot find for a tree that has HIP but no ROCr, as a build of CLR alone has."""
    if own_files(runtime, ROCR):
        return []
    return [name for name, path in linking_of(runtime.library, environment).files.items() if path is None]


def check_complete(runtime: Runtime, environment: Mapping[str, str]) -> None:
    if names := unfound(runtime, environment):
        lends = f"; or, if that is one of {', '.join(PINNED)}, name it with --rocm-version to borrow them"
        raise UsageError(
            f"{runtime.root} has HIP, but not the {' and '.join(names)} that it needs; add the library "
            f"folder of the ROCm that it was built against to LD_LIBRARY_PATH{'' if runtime.base else lends}"
        )


def check_pairing(runtime: Runtime, environment: Mapping[str, str], release_is_stated: bool) -> None:
    """The ROCr that this HIP finds must be of its release. Whoever states the release may mix what links."""
    linking = linking_of(runtime.library, environment)
    rocr = next((path for name, path in linking.files.items() if name.startswith(ROCR)), None)
    if rocr is None:
        return
    cure = f"put the {ROCR} of ROCm {runtime.release or 'of the same release'} in {runtime.library.parent}"
    if linking.lacks:
        raise HarnessError(
            f"HIP and ROCr are of different releases: {runtime.library} needs a newer ROCr than "
            f"{rocr}; {cure}"
        )
    hip = re.search(r"\.so\.([0-9]+)\.([0-9]+)\.", runtime.library.name)
    found = re.search(r"\.so\.1\.([0-9]+)\.", rocr.name)
    wanted = hip and ROCR_OF_HIP.get((int(hip[1]), int(hip[2])))
    # From ROCm 7.9 on, one version of HIP comes with several of ROCr.
    is_later = runtime.release is not None and runtime.release.series >= (7, 9)
    if wanted and found and int(found[1]) != wanted and not (release_is_stated or is_later):
        raise HarnessError(
            f"HIP and ROCr are of different releases: {runtime.library} came with ROCr 1.{wanted}, but finds "
            f"{rocr}; {cure}, or say with --rocm-version which release to take the mixture for"
        )


def check_program(runtime: Runtime, program: Path, environment: Mapping[str, str]) -> None:
    """A program that is linked to HIP must get the runtime's."""
    for name, path in linking_of(program, environment).files.items():
        if not name.startswith(f"{HIP}.so") or path == runtime.library:
            continue
        wanted = _title(runtime)
        if path and (runtime.library.parent / name).exists():
            raise HarnessError(
                f"{program} would load {path} in place of the HIP of {wanted}; link it without an RPATH "
                f"(-Wl,--enable-new-dtags), clear LD_PRELOAD, or give --runtime {path.parent}"
            )
        major = name.removeprefix(f"{HIP}.so.")
        pinned = [release for release in PINNED if release.startswith(f"{major}.")][-1:]
        choices = " or ".join([*pinned, *([str(path.parent)] if path else [])]) or "PATH"
        raise HarnessError(
            f"{program} is built for HIP {major} ({name}), which {wanted} does not have; "
            f"give --runtime {choices}, or run hipcc under this same `exec` to build it again"
        )


def check_same_hip(runtime: Runtime, loaded: Iterable[Path]) -> None:
    """For a command that has ended. A copy of the runtime's library will do."""
    for path in sorted(loaded):
        if path != runtime.library and not (path.is_file() and filecmp.cmp(path, runtime.library, False)):
            raise HarnessError(
                f"the command loaded {path}, so its result is not that of {_title(runtime)}; build it again "
                f"under this same `exec`, or give --runtime {path.parent} if it brings its own ROCm"
            )


def _title(runtime: Runtime) -> str:
    return f"ROCm {runtime.release}" if runtime.release else str(runtime.root)
