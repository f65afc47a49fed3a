"""Opens the stack that the user asked for, and finds out by trying what it really is."""

import contextlib
import os
import platform
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from typing import Any

from hip_regress import _runtimes
from hip_regress._calls.handles import NULL
from hip_regress._calls.symptoms import Failure
from hip_regress._catalogue.bug import StackTraits
from hip_regress._devices.base import Needs
from hip_regress._devices.choice import DeviceOptions, choose_kind, open_device
from hip_regress._errors import HarnessError, UsageError, describe_fault
from hip_regress._package import own_version
from hip_regress._processes import crash_stack
from hip_regress._processes.launch import Templates
from hip_regress._processes.mappings import libraries_of
from hip_regress._processes.worker import Worker
from hip_regress._processes.workspace import Workspace
from hip_regress._release import Release
from hip_regress._runtimes.libraries import build_of
from hip_regress._runtimes.mixing import check_complete, check_pairing
from hip_regress._runtimes.targets import check_knows, pinned_for
from hip_regress._session.session import Session
from hip_regress._session.testbed import Testbed
from hip_regress._units import MiB
from hip_regress._variables import gpu_variables
from hip_regress._words import IPC_MODE_VARIABLE, DeviceKind, IpcMode


@dataclass(frozen=True)
class StackOptions:
    device: DeviceOptions = field(default_factory=DeviceOptions)
    runtime: str | None = None
    rocm_version: str | None = None
    ipc_mode: str | None = None
    timeout_scale: float = 1.0
    rocm_log: bool = False


@dataclass(frozen=True)
class Stack:
    testbed: Testbed
    traits: StackTraits
    environment: dict[str, Any]  # as results.json records it


def find_runtime(kind: DeviceKind, options: StackOptions) -> _runtimes.Runtime | None:
    if kind == DeviceKind.CUDA:
        if options.runtime or options.ipc_mode or options.rocm_version:
            raise UsageError(
                "--runtime, --rocm-version and --ipc-mode are ROCm's; drop them with --device cuda"
            )
        return None
    if options.runtime is None and kind == DeviceKind.AMD:
        return _runtimes.find_system(options.rocm_version)
    target = options.device.config.description.target
    default = _runtimes.DEFAULT if _runtimes.DEFAULT in pinned_for(target) else _runtimes.LATEST
    runtime = _runtimes.resolve(options.runtime or default, options.rocm_version)
    if runtime.release:
        check_knows(runtime.release, target)
    return runtime


def runtime_environment(runtime: _runtimes.Runtime | None, options: StackOptions) -> dict[str, str]:
    environment = runtime.environment() if runtime else {}
    if options.ipc_mode:
        environment[IPC_MODE_VARIABLE] = "1" if options.ipc_mode == IpcMode.LEGACY else "0"
    if options.rocm_log:
        environment |= {"AMD_LOG_LEVEL": "4", "HSAKMT_DEBUG_LEVEL": "7"}
    return environment


@contextlib.contextmanager
def open_testbed(options: StackOptions) -> Iterator[Testbed]:
    runtime = find_runtime(choose_kind(options.device), options)
    with Workspace() as workspace:
        with workspace.owning():  # it may build the virtual GPU
            device = open_device(options.device, runtime)
            environment = runtime_environment(runtime, options) | crash_stack.environment()
        # A real GPU's libraries may do anything as they load, which a fork might not survive.
        loads_early = device.info.kind == DeviceKind.VIRTUAL
        with contextlib.closing(Templates(workspace.path, runtime is None, loads_early)) as templates:
            yield Testbed(device, runtime, workspace, templates, environment, options.timeout_scale)


@contextlib.contextmanager
def open_stack(options: StackOptions) -> Iterator[Stack]:
    with open_testbed(options) as testbed:
        release = testbed.runtime.release if testbed.runtime else None
        if testbed.runtime and release is None:
            raise UsageError(f"cannot tell which ROCm release {testbed.runtime.root} is; give --rocm-version")
        if testbed.runtime:
            variables = {**os.environ, **testbed.environment}
            check_complete(testbed.runtime, variables)
            check_pairing(testbed.runtime, variables, bool(options.rocm_version))
        environment = _survey(testbed)
        if options.ipc_mode not in (None, environment["ipc_mode"]):
            raise UsageError(
                f"ROCm {release} ignores --ipc-mode {options.ipc_mode}; "
                "drop the option or choose another --runtime"
            )
        yield Stack(testbed, StackTraits.of(environment), environment)


def gpu_trouble(testbed: Testbed, card: str) -> str | None:
    """Why a fresh process cannot use the GPU, if it cannot."""
    try:
        with _lone_worker(testbed, "health check", card) as (_, worker):
            buffer = worker.hipMalloc(MiB)
            worker.hipMemset(buffer, 0x5A, MiB)
            worker.hipStreamSynchronize(NULL)
            worker.expect_bytes(buffer, MiB, 0x5A)
    except HarnessError as error:
        return str(error)
    return None


@contextlib.contextmanager
def _lone_worker(testbed: Testbed, name: str, card: str | None = None) -> Iterator[tuple[Session, Worker]]:
    with Session(testbed, Needs(card=card)) as session:
        try:
            yield session, session.spawn(name)
        except HarnessError:
            session.lease.check()  # What the device lacks is the cause of whatever followed.
            raise
        except (Failure, OSError) as error:
            session.lease.check()
            output = str(session.supervisor.children[0].output) if session.supervisor.children else ""
            cause = error.symptom if isinstance(error, Failure) else describe_fault(error)
            details = "".join(f"; {line}" for line in output.splitlines()[:2] if line)
            raise HarnessError(
                f"the GPU cannot be used: {cause}{details}; try `hip-regress doctor`"
            ) from error


def _survey(testbed: Testbed) -> dict[str, Any]:
    with _lone_worker(testbed, "survey") as (session, worker):
        version = worker.hipRuntimeGetVersion()
        # A runtime may start in spite of a refusal, but then every case would meet that too.
        session.lease.check()
        build = build_of(libraries_of(worker.pid))
        release = testbed.runtime and testbed.runtime.release
        ipc_mode = ipc_mode_of(session, worker, release) if release else None
        libraries, probe = session.libraries, session.lease.probe.name
    info, runtime = testbed.device.info, testbed.runtime
    hip_version = f"{version // 10**7}.{version // 10**5 % 100}.{version % 10**5}"
    return {
        "device": str(info.kind),
        "gpu": info.name,
        "model": info.model,
        "target": info.target,
        "driver": str(info.driver),
        "driver_version": info.driver_version,
        "drm_version": info.drm_version and str(info.drm_version),
        "kernel": platform.release(),
        "rocm_version": str(runtime.release) if runtime else None,
        "hip_version": hip_version if runtime else None,
        "cuda_version": None if runtime else f"{version // 1000}.{version % 1000 // 10}",
        "ipc_mode": ipc_mode and ipc_mode.value,
        "build": build,
        "runtime_origin": runtime.origin if runtime else None,
        "borrows_from": str(runtime.base.release) if runtime and runtime.base else None,
        "library": libraries[0] if libraries else None,
        "library_hashes": runtime.hashes() if runtime else {},
        "probe": probe,
        "variables": gpu_variables({**os.environ, **testbed.environment}),
        "injected": injected(),
        "hip_regress": own_version(),
    }


_HANDLE = struct.Struct("8I")  # hsa_amd_ipc_memory_t
_PID_WORD = 2
_UNTOUCHED = b"\xff" * _HANDLE.size


def ipc_mode_of(session: Session, worker: Worker, release: Release) -> IpcMode | None:
    """None where it cannot be told. The worker may not survive this."""
    return _observed(session, worker) or implied_ipc_mode(release, session.supervisor.environment)


def _observed(session: Session, worker: Worker) -> IpcMode | None:
    """ROCr clears the handle, and in dma-buf mode puts its PID there before any step that can fail.

    The handle lies in a file, so that it can be read after a crash or a hang too.
    """
    buffer = worker.hipMalloc(2 * MiB)
    file = session.supervisor.scratch / "trial-handle"
    file.write_bytes(_UNTOUCHED)
    try:
        worker._host("export_into", os.fspath(file), buffer, 2 * MiB)
        returned = True
    except Failure:
        returned = False
    handle = file.read_bytes()
    if _HANDLE.unpack(handle)[_PID_WORD] == worker.pid:
        return IpcMode.DMABUF
    return IpcMode.LEGACY if returned and handle != _UNTOUCHED else None


def implied_ipc_mode(release: Release, environment: Mapping[str, str]) -> IpcMode | None:
    """From 7.2 on the default depends on the build, and AMD's development builds have gone both ways."""
    if release < Release(6, 3):
        return IpcMode.LEGACY
    default = IpcMode.LEGACY if release < Release(7, 2) else None
    return {"0": IpcMode.DMABUF, "1": IpcMode.LEGACY}.get(environment.get(IPC_MODE_VARIABLE, ""), default)


def injected() -> list[str]:
    """`hip-regress exec` preloads the virtual GPU, which `--device amd` then takes for hardware."""
    preloads = os.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    folders = [folder for folder in os.environ.get("PYTHONPATH", "").split(":") if folder]
    hooks = [name for name in ("sitecustomize", "usercustomize") if PathFinder.find_spec(name, folders)]
    virtual = ["the virtual GPU"] if "HIP_REGRESS_VIRTUAL_GPU" in os.environ else []
    return [*virtual, *map(os.path.basename, preloads), *hooks]
