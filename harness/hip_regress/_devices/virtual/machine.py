"""What a virtual machine has in it."""

import math
from dataclasses import dataclass

from hip_regress._devices.base import Driver
from hip_regress._devices.virtual.models import DEFAULT_MODEL, MODELS, Model
from hip_regress._errors import UnsupportedError, UsageError
from hip_regress._units import MiB, format_bytes

MAX_GPUS = 8
MIN_VRAM = 16 * MiB
DRIVERS: tuple[Driver, ...] = ("amdgpu-dkms", "mainline")
DKMS_VERSION = "6.10.5"


@dataclass(frozen=True)
class Card:
    index: int

    @property
    def gpu_id(self) -> int:
        return 40_000 + self.index

    @property
    def render_minor(self) -> int:
        return 128 + self.index

    @property
    def pci_bus(self) -> int:
        return 0xE3 + self.index

    @property
    def pci_address(self) -> str:
        return f"0000:{self.pci_bus:02x}:00.0"


@dataclass(frozen=True)
class Machine:
    gpus: int = 1
    vram: int = 0  # 0 gives the model's
    driver: Driver = "amdgpu-dkms"
    # Seconds for which freed memory still shows in the usage counters.
    free_delay: float = 0
    model: str = DEFAULT_MODEL

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise UsageError(f"the virtual GPU's model is {' or '.join(MODELS)}, not {self.model}")
        object.__setattr__(self, "vram", self.vram or self.description.vram)
        if not 1 <= self.gpus <= MAX_GPUS:
            raise UnsupportedError(f"a virtual machine has 1 to {MAX_GPUS} GPUs, not {self.gpus}")
        if self.driver not in DRIVERS:
            raise UnsupportedError(f"the virtual GPU's driver is amdgpu-dkms or mainline, not {self.driver}")
        if self.vram < MIN_VRAM:
            raise UsageError(
                f"a virtual GPU needs at least {format_bytes(MIN_VRAM)} of VRAM, not {self.vram} B"
            )
        if not 0 <= self.free_delay < math.inf:
            raise UsageError(f"a virtual GPU's free delay is zero or more seconds, not {self.free_delay}")

    @property
    def description(self) -> Model:
        return MODELS[self.model]

    @property
    def cards(self) -> list[Card]:
        return [Card(index) for index in range(self.gpus)]
