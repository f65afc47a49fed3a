"""The device behind `--device virtual`."""

from dataclasses import replace
from pathlib import Path

from hip_regress._devices.base import Device, DeviceInfo, Needs
from hip_regress._devices.virtual import observer
from hip_regress._devices.virtual.gpu import VirtualGpu
from hip_regress._devices.virtual.machine import DKMS_VERSION, Machine

_DEFAULT_MACHINE = Machine()


class VirtualDevice(Device):
    def __init__(self, machine: Machine = _DEFAULT_MACHINE) -> None:
        observer.load()
        self._machine = machine
        self.info = DeviceInfo(
            kind="virtual",
            name=f"virtual {machine.description.name}",
            target=machine.description.target,
            driver=machine.driver,
            driver_version=f"virtual {DKMS_VERSION}" if machine.driver == "amdgpu-dkms" else "virtual",
            vram_total=machine.vram,
            gpu_count=machine.gpus,
            model=machine.model,
        )
        self.call_deadline = 5.0
        self.free_deadline = 0.25 + machine.free_delay

    def lease(self, needs: Needs, scratch: Path) -> VirtualGpu:
        machine = replace(
            self._machine,
            gpus=max(needs.gpus, self._machine.gpus),
            driver=needs.driver or self._machine.driver,
            vram=needs.vram or self._machine.vram,
        )
        return VirtualGpu(scratch, machine)
