"""A device and a runtime, ready to have workers started on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from time import monotonic

from hip_regress._devices.base import Device
from hip_regress._processes.workspace import Workspace
from hip_regress._runtimes import Runtime
from hip_regress._session.successor import Successor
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
    environment: Mapping[str, str]  # added to each worker's
    timeout_scale: float = 1.0
    awaits_retries: bool = True  # ROCr's own, which a worker's deadline then allows for
    noise: NoiseMemory = field(default_factory=NoiseMemory, init=False)
    successors: list[Successor] = field(default_factory=list, init=False)  # for sessions yet to open

    @property
    def is_hardware(self) -> bool:
        return self.device.info.kind != DeviceKind.VIRTUAL

    def new_successor(self) -> Successor:
        return Successor(self.device, self.workspace.new_scratch())

    def close(self) -> None:
        while self.successors:
            self.successors.pop().dismiss()
