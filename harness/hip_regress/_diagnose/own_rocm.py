"""A process is judged by the ROCm that it has really loaded. PyTorch's wheels bring their own."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hip_regress._catalogue.bug import StackTraits
from hip_regress._devices.choice import choose_kind
from hip_regress._diagnose.diagnosis import Diagnosis, Loaded
from hip_regress._errors import HipRegressError, UsageError
from hip_regress._release import Release
from hip_regress._runtimes import release_of_library
from hip_regress._runtimes.libraries import HIP, ROCR, build_of
from hip_regress._runtimes.runtime import sha256_of
from hip_regress._session.stack import Stack, StackOptions, find_runtime, open_stack
from hip_regress._variables import gpu_variables, settings_of
from hip_regress._words import IPC_MODE_VARIABLE


def facts_of(libraries: Sequence[str], stated: Release | None = None) -> dict[str, Any]:
    """The part of a stack's environment that a process's libraries tell. `stated` serves if they do not."""
    files = {name: _copies(libraries, name)[0] for name in (HIP, ROCR) if _copies(libraries, name)}
    release = (release_of_library(Path(files[HIP])) if HIP in files else None) or stated
    hashes = {}
    for name, path in files.items():
        with contextlib.suppress(OSError):  # It may have been replaced, or lie in another container.
            hashes[name] = sha256_of(Path(path))
    return {
        "rocm_version": release and str(release),
        "build": build_of(libraries),
        "library": files.get(HIP),
        "library_hashes": hashes,
    }


def stack_of_program(
    diagnosis: Diagnosis, given: Stack, options: StackOptions, cleanup: contextlib.ExitStack
) -> Stack | None:
    """The stack on which to run cases, if it can be had. The diagnosis is corrected to describe it."""
    own = {name: _with_its_own_first(loaded, given) for name, loaded in diagnosis.loaded.items()}
    environments = {
        name: _environment_of(loaded, given) for name, loaded in own.items() if _differs(loaded, given)
    }
    culprits = [sighting.symptom.process or "" for sighting in diagnosis.sightings]
    diagnosis.sightings = [
        replace(sighting, traits=_traits(environments[name])) if name in environments else sighting
        for name, sighting in zip(culprits, diagnosis.sightings, strict=True)
    ]
    for library, name in {environment["library"]: name for name, environment in environments.items()}.items():
        if library != given.environment["library"]:
            release = environments[name]["rocm_version"]
            rocm = f"ROCm {release}" if release else "ROCm, of a release that it does not tell"
            diagnosis.lines.append(f"{name} has loaded its own {rocm}, and is judged by that: {library}")
    subject = next(iter(culprits or environments), "")
    kinds = {name: _kind(environment) for name, environment in environments.items()}
    diagnosis.elsewhere = {name for name in own if kinds.get(name) != kinds.get(subject)}
    if subject not in environments:
        return given
    diagnosis.environment = environments[subject]
    return _opened(diagnosis, own[subject], replace(options, ipc_mode=None), cleanup)


def stack_of_process(
    diagnosis: Diagnosis, options: StackOptions, cleanup: contextlib.ExitStack
) -> Stack | None:
    """Likewise for `--pid`, where the options say only which device it is."""
    seen, kind = diagnosis.environment, choose_kind(options.device)
    if seen["device"] != kind:
        raise UsageError(f"the process runs on {seen['device']}, not {kind}; correct --device")
    named = find_runtime(kind, options) if options.runtime else None
    if named and str(named.library) == seen["library"]:
        seen["rocm_version"] = seen["rocm_version"] or (named.release and str(named.release))
    elif seen["library_hashes"].get(HIP) and os.stat(seen["library"]).st_uid not in (0, os.geteuid()):
        diagnosis.lines.append(
            f"No case is run, since {seen['library']} is another user's code. "
            "If you trust it, name it with --runtime."
        )
        return None
    (loaded,) = diagnosis.loaded.values()
    return _opened(diagnosis, loaded, options, cleanup)


def _opened(
    diagnosis: Diagnosis, loaded: Loaded, options: StackOptions, cleanup: contextlib.ExitStack
) -> Stack | None:
    seen = diagnosis.environment
    try:
        if not seen["rocm_version"]:
            raise UsageError("its release is not known; give --runtime with its path, and --rocm-version")
        cleanup.enter_context(_set_as_in(loaded.variables))
        own = replace(options, runtime=seen["library"], rocm_version=seen["rocm_version"])
        stack = cleanup.enter_context(open_stack(own))
        if stack.environment["library_hashes"] != seen["library_hashes"]:
            raise UsageError("it has a HIP and a ROCr that do not lie together")
    except HipRegressError as error:
        diagnosis.lines.append(f"No case can be run on that ROCm: {error}.")
        return None
    diagnosis.sightings = [
        sighting
        if sighting.symptom.process in diagnosis.elsewhere
        else replace(sighting, traits=stack.traits)
        for sighting in diagnosis.sightings
    ]
    diagnosis.environment = stack.environment
    return stack


@contextlib.contextmanager
def _set_as_in(variables: Mapping[str, str]) -> Iterator[None]:
    """Gives the workers that are started in the block that process's settings, in place of ours."""
    ours, theirs = _settings(gpu_variables(os.environ)), _settings(variables)

    def exchange(old: Mapping[str, str], new: Mapping[str, str]) -> None:
        for name in old:
            os.environ.pop(name, None)
        os.environ.update(new)

    exchange(ours, theirs)
    try:
        yield
    finally:
        exchange(theirs, ours)


def _settings(variables: Mapping[str, str]) -> dict[str, str]:
    """Those that change what ROCm does. None that names a file is taken over, since that may be code."""
    names = {*settings_of({"variables": dict(variables)}), IPC_MODE_VARIABLE}
    return {name: value for name, value in variables.items() if name in names and "/" not in value}


def _with_its_own_first(loaded: Loaded, given: Stack) -> Loaded:
    """A process may have two copies of ROCm, and then ours is there only because we offered it."""
    ours = os.path.dirname(given.environment["library"])
    return loaded._replace(libraries=sorted(loaded.libraries, key=lambda path: os.path.dirname(path) == ours))


def _differs(loaded: Loaded, given: Stack) -> bool:
    hip, rocr = (_copies(loaded.libraries, name) for name in (HIP, ROCR))
    if not hip:
        return False
    with contextlib.suppress(OSError):
        if rocr and sha256_of(Path(rocr[0])) != given.environment["library_hashes"].get(ROCR):
            return True
    # A process that has only crashed, without a call, has not told its variables.
    offered = given.environment["variables"]
    is_set_otherwise = _settings(loaded.variables or offered) != _settings(offered)
    return hip[0] != given.environment["library"] or is_set_otherwise


def _environment_of(loaded: Loaded, given: Stack) -> dict[str, Any]:
    """What only a trial tells is left open."""
    is_given_hip = _copies(loaded.libraries, HIP)[0] == given.environment["library"]
    untried = dict.fromkeys(("hip_version", "ipc_mode", "borrows_from", "runtime_origin"))
    facts = facts_of(loaded.libraries, given.traits.release if is_given_hip else None)
    return given.environment | untried | facts | {"variables": loaded.variables}


def _kind(environment: dict[str, Any]) -> object:
    return environment["library_hashes"], _settings(environment["variables"])


def _traits(environment: dict[str, Any]) -> StackTraits | None:
    return StackTraits.of(environment) if environment["rocm_version"] else None


def _copies(libraries: Sequence[str], library: str) -> list[str]:
    """A wheel may add a hash to a library's name."""
    return [path for path in libraries if os.path.basename(path).startswith(library)]
