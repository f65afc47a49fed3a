"""The virtual GPU, read the way that a real one is: through sysfs, or by the real rocm-smi."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hip_regress._devices.base import Needs
from hip_regress._devices.virtual import Machine, VirtualDevice, VirtualGpu
from hip_regress._errors import HarnessError
from hip_regress._probes.choice import pinned_rocm_smi
from hip_regress._probes.rocm_smi import RocmSmiProbe


class ProbedVirtualDevice(VirtualDevice):
    def __init__(self, machine: Machine, probe: str) -> None:
        super().__init__(machine)
        self._rocm_smi = pinned_rocm_smi() if probe == "rocm-smi" else None

    def lease(self, needs: Needs, scratch: Path) -> VirtualGpu:
        gpu = super().lease(needs, scratch)
        address = gpu.pci_address(0)
        if self._rocm_smi:
            # Or it would leave a mutex in /dev/shm, and share it with every other GPU of that number.
            environment = {**gpu.environment, "RSMI_MUTEX_THREAD_ONLY": "1"}
            gpu.probe = RocmSmiProbe(self._rocm_smi, address, environment=environment, witness=gpu.probe)
        else:
            gpu.probe = _SysfsFromInside(address, gpu.environment)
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
