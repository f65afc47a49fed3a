"""A verdict is about one release, so a process must not take ROCm's libraries from two."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hip_regress._errors import HarnessError
from hip_regress._runtimes import PINNED, Runtime
from hip_regress._runtimes.libraries import HIP, ROCM_LIBRARIES, ROCR, names_of

LOADER_FAILURE = 127  # the exit status of a program that lacks a library or a symbol
_LAUNCHERS = ("env", "nice", "nohup", "stdbuf", "taskset", "time", "timeout")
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


def check_pairing(runtime: Runtime, environment: Mapping[str, str], release_is_stated: bool) -> None:
    """The ROCr that this HIP finds must be of its release. Whoever states the release may mix what links."""
    linking = _link(runtime.library, environment)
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
    if wanted and found and int(found[1]) != wanted and not release_is_stated:
        raise HarnessError(
            f"HIP and ROCr are of different releases: {runtime.library} came with ROCr 1.{wanted}, but finds "
            f"{rocr}; {cure}, or say with --rocm-version which release to take the mixture for"
        )


def check_command(runtime: Runtime, command: Sequence[str], environment: Mapping[str, str]) -> None:
    """Checks the program that a command plainly starts. Another word may name one that is only built."""
    for word in command:
        if word.startswith("LD_"):
            return  # the command chooses its libraries itself
        program = shutil.which(word)
        if program and os.path.basename(program) not in _LAUNCHERS:
            _check_program(runtime, Path(program), environment)
            return


def explain_failure(runtime: Runtime, command: Sequence[str], environment: Mapping[str, str]) -> None:
    """After the loader has given up: checks every program that a command names, in a shell's line too."""
    words = re.findall(r"""[^\s;&|()<>'"]+""", " ".join(command))
    for program in filter(None, map(shutil.which, dict.fromkeys([*command, *words]))):
        _check_program(runtime, Path(program), environment)


def _check_program(runtime: Runtime, program: Path, environment: Mapping[str, str]) -> None:
    """A program that is linked to HIP must get the runtime's."""
    for name, path in _link(program, environment).files.items():
        if not name.startswith(f"{HIP}.so") or path == runtime.library:
            continue
        wanted = f"ROCm {runtime.release}" if runtime.release else str(runtime.root)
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


class _Linking(NamedTuple):
    files: dict[str, Path | None]  # by the name that is asked for
    lacks: list[str]  # ROCr's functions


def _link(file: Path, environment: Mapping[str, str]) -> _Linking:
    """What the dynamic loader would make of a file. Nothing, if it cannot say."""
    try:
        done = subprocess.run(
            ["ldd", "-r", file.absolute()],
            env={**environment, "LC_ALL": "C"},
            capture_output=True,
            timeout=60,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return _Linking({}, [])
    listing = os.fsdecode(done.stdout + done.stderr)
    found = re.findall(r"^\t(\S+) => (?:not found|(.*) \(0x[0-9a-f]+\))$", listing, re.MULTILINE)
    files = {name: Path(path).resolve() if path else None for name, path in found}
    return _Linking(files, re.findall(r"undefined symbol: (hsa_\w+)", listing))
