"""What a case's virtual GPUs are: their model, number and driver. The library reads these figures too."""

import math
from dataclasses import dataclass, replace

from hip_regress._errors import UnsupportedError, UsageError
from hip_regress._units import GiB, MiB, format_bytes
from hip_regress._words import AMD_DRIVERS, Driver


@dataclass(frozen=True)
class Model:
    name: str
    asic: str  # the driver's name for the chip
    gfx_target_version: int
    vram: int
    device_id: int
    subsystem_id: int
    pci_class: int
    pci_revision: int
    chip_revision: int
    external_revision: int
    pcie_generation: int
    # A die (AMD's XCC) has shader engines, and each of those has room for `units_per_engine` compute units.
    dies: int
    shader_engines: int
    units_per_engine: int
    compute_units: int
    engine_mhz: int
    memory_mhz: int
    memory_width: int
    cache_kib: tuple[int, ...]  # by level
    cache_line: int
    # The versions of the compute and copy blocks, one byte each for major, minor and revision.
    compute_version: int
    sdma_version: int
    firmware: int
    sdma_firmware: int
    sdma_engines: int
    lds_kib: int = 64
    xgmi_sdma_engines: int = 0
    # If peers are joined by xGMI: the SDMA engine that is wired to the link from each socket to each other.
    xgmi_wiring: tuple[tuple[int, ...], ...] = ()

    @property
    def target(self) -> str:
        version = self.gfx_target_version
        return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"


MODELS = {
    "mi210": Model(
        name="AMD Instinct MI210",
        asic="aldebaran",
        gfx_target_version=90010,
        vram=64 * GiB,
        device_id=0x740F,
        subsystem_id=0x0C34,
        pci_class=0x038000,
        pci_revision=2,
        chip_revision=1,
        external_revision=0x3D,
        pcie_generation=4,
        dies=1,
        shader_engines=8,
        units_per_engine=14,
        compute_units=104,
        engine_mhz=1700,
        memory_mhz=1600,
        memory_width=4096,
        cache_kib=(16, 8192),
        cache_line=64,
        compute_version=0x090402,
        sdma_version=0x040400,
        firmware=83,
        sdma_firmware=8,
        sdma_engines=2,
    ),
    "mi300x": Model(
        name="AMD Instinct MI300X",
        asic="ip discovery",
        gfx_target_version=90402,
        vram=192 * GiB,
        device_id=0x74A1,
        subsystem_id=0x74A1,
        pci_class=0x120000,
        pci_revision=0,
        chip_revision=1,
        external_revision=0x47,
        pcie_generation=5,
        dies=8,
        shader_engines=4,
        units_per_engine=10,
        compute_units=304,
        engine_mhz=2100,
        memory_mhz=1300,
        memory_width=8192,
        cache_kib=(32, 4096, 262144),
        cache_line=128,
        compute_version=0x090403,
        sdma_version=0x040402,
        firmware=177,
        sdma_firmware=22,
        sdma_engines=2,
        xgmi_sdma_engines=14,
        # They come on boards of eight. Fewer are the first sockets of one, as in a container.
        xgmi_wiring=(
            (0, 14, 12, 2, 4, 8, 10, 6),
            (14, 0, 2, 10, 8, 4, 6, 12),
            (10, 2, 0, 12, 14, 6, 4, 8),
            (2, 12, 10, 0, 6, 14, 8, 4),
            (4, 8, 14, 6, 0, 10, 12, 2),
            (8, 4, 6, 14, 12, 0, 2, 10),
            (10, 6, 4, 8, 12, 2, 0, 14),
            (6, 12, 8, 4, 2, 10, 14, 0),
        ),
    ),
}
# The driver runs this chip with the MI300X's code, and so wires its board in the same way.
MODELS["mi355x"] = replace(
    MODELS["mi300x"],
    name="AMD Instinct MI355X",
    gfx_target_version=90500,
    vram=288 * GiB,
    device_id=0x75A3,
    subsystem_id=0x75A3,
    chip_revision=0,
    external_revision=0x50,
    units_per_engine=9,
    compute_units=256,
    engine_mhz=2400,
    memory_mhz=2000,
    compute_version=0x090500,
    sdma_version=0x040404,
    firmware=38,
    sdma_firmware=12,
    lds_kib=160,
)
DEFAULT_MODEL = "mi210"


MAX_GPUS = 8
MIN_VRAM = 16 * MiB
DKMS_VERSION = "6.10.5"
# The version of the render node's interface is 3 and this. From 64 on, a mapping can signal a sync object.
DRM_MINOR = 64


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
class VirtualConfig:
    gpus: int = 1
    vram: int = 0  # 0 gives the model's
    driver: Driver = Driver.DKMS
    # Seconds for which freed memory still shows in the usage counters.
    free_delay: float = 0
    model: str = DEFAULT_MODEL
    drm_minor: int = DRM_MINOR

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise UsageError(f"the virtual GPU's model is one of {', '.join(MODELS)}, not {self.model}")
        object.__setattr__(self, "vram", self.vram or self.description.vram)
        if not 1 <= self.gpus <= MAX_GPUS:
            raise UnsupportedError(f"there can be 1 to {MAX_GPUS} virtual GPUs, not {self.gpus}")
        if self.driver not in AMD_DRIVERS:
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
