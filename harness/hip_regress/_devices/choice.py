"""From the command line's options to a device. Nothing falls back quietly."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from hip_regress._devices.amd.probes import PROBES
from hip_regress._devices.amd.topology import has_amd_gpu, usable_gpus
from hip_regress._devices.base import Device, DeviceKind, Driver
from hip_regress._devices.virtual import VirtualConfig, VirtualDevice
from hip_regress._devices.virtual.device import ProbedVirtualDevice
from hip_regress._errors import UsageError
from hip_regress._runtimes import Runtime

_KINDS: tuple[DeviceKind, ...] = get_args(DeviceKind)
DEVICES = ("auto", *_KINDS)


@dataclass(frozen=True)
class DeviceOptions:
    device: str = "auto"
    gpus: tuple[int, ...] = ()  # none means all that are usable
    probe: str = "auto"
    lock_dir: Path | None = None
    # The virtual GPU's.
    model: str | None = None
    driver: Driver | None = None

    @property
    def config(self) -> VirtualConfig:
        return VirtualConfig(
            driver=self.driver or VirtualConfig.driver, model=self.model or VirtualConfig.model
        )


def choose_kind(options: DeviceOptions, root: Path = Path("/")) -> DeviceKind:
    """Call it before looking for ROCm: a missing GPU is the better thing to report."""
    for flag, value, choices in (("--device", options.device, DEVICES), ("--probe", options.probe, PROBES)):
        if value not in choices:
            raise UsageError(f"{flag} {value!r} is not one of {', '.join(choices)}")
    if options.device == "auto":
        kind: DeviceKind = "amd" if has_amd_gpu(root) else "virtual"
    else:
        kind = _KINDS[_KINDS.index(options.device)]
    for flag, given in (("--model", options.model), ("--driver", options.driver)):
        if given and kind != "virtual":
            raise UsageError(
                f"{flag} {given} sets up the virtual GPU, but this run is on a real one; "
                f"give --device virtual, or leave out {flag} and HIP_REGRESS_{flag[2:].upper()}"
            )
    if kind == "amd":
        usable_gpus(root)
    elif kind == "cuda" and options.probe != "auto":
        raise UsageError(f"--probe {options.probe} cannot read an NVIDIA GPU; leave it out to use NVML")
    elif kind == "virtual" and any(options.gpus):
        raise UsageError("--gpu picks among real GPUs, but each case gets its own virtual GPU; leave it out")
    return kind


def open_device(options: DeviceOptions, runtime: Runtime | None) -> Device:
    kind = choose_kind(options)
    if kind == "amd":
        from hip_regress._devices.amd.device import AmdDevice

        return AmdDevice(options.gpus, options.probe, options.lock_dir, runtime)
    if kind == "cuda":
        from hip_regress._devices.cuda import CudaDevice

        return CudaDevice(options.gpus, options.lock_dir)
    config = options.config
    return VirtualDevice(config) if options.probe == "auto" else ProbedVirtualDevice(config, options.probe)
