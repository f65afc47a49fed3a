"""From the command line's options to a device. Nothing falls back quietly."""

from dataclasses import dataclass
from pathlib import Path

from hip_regress._devices.amd.probes import PROBES
from hip_regress._devices.amd.topology import has_amd_gpu, usable_gpus
from hip_regress._devices.base import Device
from hip_regress._devices.virtual import VirtualConfig, VirtualDevice
from hip_regress._devices.virtual.device import ProbedVirtualDevice
from hip_regress._errors import UsageError
from hip_regress._runtimes import Runtime
from hip_regress._words import DeviceKind, Driver

DEVICES = ("auto", *DeviceKind)


@dataclass(frozen=True)
class DeviceOptions:
    device: str = "auto"
    gpus: tuple[int, ...] = ()  # none means all that are usable
    probe: str = "auto"
    lock_dir: Path | None = None
    # The virtual GPU's.
    model: str | None = None
    driver: str | None = None

    @property
    def config(self) -> VirtualConfig:
        return VirtualConfig(
            driver=Driver(self.driver or VirtualConfig.driver), model=self.model or VirtualConfig.model
        )


def choose_kind(options: DeviceOptions, root: Path = Path("/")) -> DeviceKind:
    """Call it before looking for ROCm: a missing GPU is the better thing to report."""
    for flag, value, choices in (("--device", options.device, DEVICES), ("--probe", options.probe, PROBES)):
        if value not in choices:
            raise UsageError(f"{flag} {value!r} is not one of {', '.join(choices)}")
    if options.device == "auto":
        kind = DeviceKind.AMD if has_amd_gpu(root) else DeviceKind.VIRTUAL
    else:
        kind = DeviceKind(options.device)
    for flag, given in (("--model", options.model), ("--driver", options.driver)):
        if given and kind is not DeviceKind.VIRTUAL:
            raise UsageError(
                f"{flag} {given} sets up the virtual GPU, but this run is on a real one; "
                f"give --device virtual, or leave out {flag} and HIP_REGRESS_{flag[2:].upper()}"
            )
    if kind is DeviceKind.AMD:
        usable_gpus(root)
    elif kind is DeviceKind.CUDA and options.probe != "auto":
        raise UsageError(f"--probe {options.probe} cannot read an NVIDIA GPU; leave it out to use NVML")
    elif kind is DeviceKind.VIRTUAL and any(options.gpus):
        raise UsageError("--gpu picks among real GPUs, but each case gets its own virtual GPU; leave it out")
    return kind


def open_device(options: DeviceOptions, runtime: Runtime | None) -> Device:
    kind = choose_kind(options)
    if kind is DeviceKind.AMD:
        from hip_regress._devices.amd.device import AmdDevice

        return AmdDevice(options.gpus, options.probe, options.lock_dir, runtime)
    if kind is DeviceKind.CUDA:
        from hip_regress._devices.cuda import CudaDevice

        return CudaDevice(options.gpus, options.lock_dir)
    config = options.config
    return VirtualDevice(config) if options.probe == "auto" else ProbedVirtualDevice(config, options.probe)
