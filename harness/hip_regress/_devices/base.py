"""What the harness needs from any device."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from hip_regress._drm import DrmVersion
from hip_regress._errors import DeviceError
from hip_regress._words import DeviceKind, Driver


class VramProbe(Protocol):
    name: str

    def used(self) -> int:
        """Bytes of device memory in use by all processes. Raises HarnessError rather than guess."""


class Queues(Protocol):
    """What a device that runs inside its processes can tell of them."""

    def threads(self, pid: int) -> set[int]:
        """The IDs of that process's threads which only serve queues."""

    def have_rested(self, pids: Collection[int], since_ns: int) -> bool:
        """Whether only `pids` have queues, and since then each was found idle or blocked, and did nothing."""

    def last_work_ns(self, pid: int) -> int:
        """When a queue of that process last began or finished a piece of work."""


@dataclass(frozen=True)
class Needs:
    """What one case asks of the machine."""

    gpus: int = 1
    # It reads device memory, so nothing else may use the card meanwhile.
    exclusive: bool = False
    # The virtual GPU takes these three on; hardware that differs makes the case unsupported (the driver)
    # or runs it as it is (vram).
    driver: Driver | None = None
    drm_before: DrmVersion | None = None
    vram: int | None = None
    card: str | None = None  # this one of a lease's `cards`, rather than any
    harm_allowed: bool = False  # so an APU lets it take as much of the host's RAM as it likes


@dataclass(frozen=True)
class DeviceInfo:
    kind: DeviceKind
    name: str
    target: str  # what kernels are compiled for: "gfx90a", "sm_90"
    driver: Driver
    driver_version: str
    vram_total: int
    gpu_count: int
    model: str | None = None  # the virtual GPU's, as --model names it
    drm_version: DrmVersion | None = None  # AMD's only


@dataclass(frozen=True)
class Overhead:
    """What the device itself, not the runtime, keeps in a worker."""

    descriptors: int = 0
    threads: int = 0


class Lease(ABC):
    """One case's hold on its GPUs. Workers see them as devices 0 and up."""

    environment: Mapping[str, str]  # added to each worker's
    probes: Sequence[VramProbe]  # one for each device; partitions of a card have the very same one
    addresses: Sequence[str]  # each device's PCI address
    driver: Driver
    cards: tuple[str, ...] = ()  # the PCI addresses of real ones
    largest_allocation: int | None = None
    queues: Queues | None = None  # a real GPU does not show them

    @property
    def probe(self) -> VramProbe:
        """That of device 0."""
        return self.probes[0]

    def faults(self) -> list[str]:
        """What the device itself failed to do. Any entry voids the case's verdict."""
        return []

    def check(self) -> None:
        """Raises DeviceError if there are faults."""
        faults = self.faults()
        # A fault of the host, such as a full disk, names its own cure.
        if lacks := [fault for fault in faults if "not implemented" in fault]:
            raise DeviceError(
                f"the virtual GPU lacks what was asked of it: {', and '.join(lacks[:3])}; "
                "use a real GPU (--device amd), or add that to the virtual GPU"
            )
        if faults:
            raise DeviceError(f"the virtual GPU failed: {', and '.join(faults[:3])}")

    def log(self) -> list[str]:
        """The driver's messages since the lease began."""
        return []

    def overhead(self, pid: int) -> Overhead:
        return Overhead()

    def holders(self) -> Sequence[tuple[int, int]]:
        """The processes that the driver lists on cards that others may share, each with its bytes."""
        return ()

    @abstractmethod
    def other_jobs(self, own_pids: frozenset[int]) -> list[str]:
        """Other processes known to use the cards, in words. Empty does not prove that there are none."""

    def other_jobs_on(self, device: int, own_pids: frozenset[int]) -> list[str]:
        """Likewise, for one device's card."""
        return self.other_jobs(own_pids)


class Device(ABC):
    info: DeviceInfo
    # Seconds that a call may go without progress, and that the driver may take to free memory.
    call_deadline: float
    free_deadline: float
    frees_at_once = False  # so that memory can come back only while one of its processes runs

    @abstractmethod
    def lease(self, needs: Needs, scratch: Path) -> AbstractContextManager[Lease]:
        """Wait for GPUs that meet `needs`, or raise UnsupportedError. `scratch` is the case's folder."""
