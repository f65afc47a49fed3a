"""`--device virtual`, read through its own ledger or the way that a real GPU is: by sysfs or an SMI tool."""

import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hip_regress._devices.amd.probes import AmdSmiProbe, RocmSmiProbe, pinned_rocm_smi
from hip_regress._devices.base import Device, DeviceInfo, Needs
from hip_regress._devices.virtual import observer
from hip_regress._devices.virtual.config import DKMS_VERSION, VirtualConfig
from hip_regress._devices.virtual.gpu import VirtualGpu
from hip_regress._drm import DrmVersion
from hip_regress._errors import HarnessError
from hip_regress._runtimes import debian_tool
from hip_regress._words import DeviceKind, Driver

_DEFAULT_MACHINE = VirtualConfig()


class VirtualDevice(Device):
    def __init__(self, config: VirtualConfig = _DEFAULT_MACHINE) -> None:
        observer.load()
        self._config = config
        self.info = DeviceInfo(
            kind=DeviceKind.VIRTUAL,
            name=f"virtual {config.description.name}",
            target=config.description.target,
            driver=config.driver,
            driver_version=f"virtual {DKMS_VERSION}" if config.driver == Driver.DKMS else "virtual",
            vram_total=config.vram,
            gpu_count=config.gpus,
            model=config.model,
            drm_version=DrmVersion(3, config.drm_minor),
        )
        self.call_deadline = 5.0
        self.free_deadline = 0.25 + config.free_delay
        self.frees_at_once = not config.free_delay

    def lease(self, needs: Needs, scratch: Path) -> VirtualGpu:
        config = replace(
            self._config,
            gpus=max(needs.gpus, self._config.gpus),
            driver=needs.driver or self._config.driver,
            drm_minor=needs.drm_before.previous.minor if needs.drm_before else self._config.drm_minor,
            vram=needs.vram or self._config.vram,
        )
        return VirtualGpu(scratch, config)


def pinned_smi(name: str) -> tuple[list[str], dict[str, str]]:
    """The command and the variables that run "rocm-smi" or "amd-smi" beside a virtual GPU."""
    if name == "rocm-smi":
        # Or it would leave a mutex in /dev/shm, and share it with every other GPU of that number.
        return pinned_rocm_smi(), {"RSMI_MUTEX_THREAD_ONLY": "1"}
    tool = debian_tool(name)
    # It takes its Python modules from ROCM_PATH, if they are there.
    environment = {**tool.environment(), "ROCM_PATH": str(tool.root / "usr")}
    return [sys.executable, str(tool.root / "usr/bin" / name)], environment


class ProbedVirtualDevice(VirtualDevice):
    def __init__(self, config: VirtualConfig, probe: str) -> None:
        super().__init__(config)
        self._kind = {kind.name: kind for kind in (AmdSmiProbe, RocmSmiProbe)}.get(probe)
        self._command, self._environment = pinned_smi(probe) if self._kind else ([], {})

    def lease(self, needs: Needs, scratch: Path) -> VirtualGpu:
        gpu = super().lease(needs, scratch)
        environment = {**self._environment, **gpu.environment}
        gpu.probes = [
            self._kind(self._command, gpu.pci_address(number), environment=environment, counter=own)
            if self._kind
            else _SysfsFromInside(gpu.pci_address(number), environment)
            for number, own in enumerate(gpu.probes)
        ]
        return gpu


@dataclass
class _SysfsFromInside:
    """Only a process under the virtual GPU's environment sees its /sys."""

    pci_address: str
    environment: Mapping[str, str]
    name: str = "sysfs"

    def used(self) -> int:
        command = ["cat", f"/sys/bus/pci/devices/{self.pci_address}/mem_info_vram_used"]
        try:
            return int(subprocess.check_output(command, env={**os.environ, **self.environment}, timeout=60))
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise HarnessError(f"cannot read the virtual GPU's sysfs: {error}; leave --probe out") from error
