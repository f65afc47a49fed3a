"""A device and a runtime, ready to have workers started on them."""

from collections.abc import Mapping
from dataclasses import dataclass

from hip_regress._devices.base import Device
from hip_regress._processes.workspace import Workspace
from hip_regress._runtimes import Runtime


@dataclass(frozen=True)
class Rig:
    device: Device
    runtime: Runtime | None  # None on CUDA
    workspace: Workspace
    environment: Mapping[str, str]  # added to each worker's
    timeout_scale: float = 1.0

    @property
    def is_hardware(self) -> bool:
        return self.device.info.kind != "virtual"
