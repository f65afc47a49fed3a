"""A device and a runtime, ready to have workers started on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from time import monotonic

from hip_regress._devices.base import Device
from hip_regress._processes.launch import Templates
from hip_regress._processes.workspace import Workspace
from hip_regress._runtimes import Runtime
from hip_regress._words import DeviceKind


class NoiseMemory:
    """Once another job has disturbed a measurement, the next ones watch for longer."""

    _SECONDS = 120

    def __init__(self) -> None:
        self._until = 0.0

    def remember(self) -> None:
        self._until = monotonic() + self._SECONDS

    @property
    def is_fresh(self) -> bool:
        return monotonic() < self._until


@dataclass(frozen=True)
class Testbed:
    device: Device
    runtime: Runtime | None  # None on CUDA
    workspace: Workspace
    templates: Templates
    environment: Mapping[str, str]  # added to each worker's
    timeout_scale: float = 1.0
    patience: float = 1  # the share of its deadline that a call gets, where a hang need only be suspected
    noise: NoiseMemory = field(default_factory=NoiseMemory, init=False)

    @property
    def is_hardware(self) -> bool:
        return self.device.info.kind != DeviceKind.VIRTUAL
