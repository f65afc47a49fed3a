"""What real GPUs of either make have in common: they are shared, so cases take turns on them."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from hip_regress._devices import kernel_log, neighbours
from hip_regress._devices.base import Device, Lease, Needs, VramProbe
from hip_regress._devices.locks import CardLocks
from hip_regress._drm import is_before
from hip_regress._errors import UnsupportedError, UsageError
from hip_regress._words import Driver


@dataclass(frozen=True)
class PhysicalGpu:
    name: str
    target: str
    vram_total: int
    pci_address: str  # of the whole card, which its partitions share


G = TypeVar("G", bound=PhysicalGpu)


def select(visible: Sequence[G], numbers: Sequence[int]) -> list[G]:
    """`--gpu`, numbered as the runtime would. One run has one target, so it uses one model of GPU."""
    if any(not 0 <= number < len(visible) for number in numbers):
        choices = ", ".join(f"{number} ({gpu.name})" for number, gpu in enumerate(visible))
        wrong = next(number for number in numbers if not 0 <= number < len(visible))
        raise UsageError(f"--gpu {wrong}: there is no such GPU; choose from {choices}")
    chosen = [visible[number] for number in dict.fromkeys(numbers)] or visible
    alike = [gpu for gpu in chosen if (gpu.name, gpu.target) == (chosen[0].name, chosen[0].target)]
    if numbers and len(alike) < len(chosen):
        raise UsageError("--gpu names GPUs of different models; run each model on its own")
    return alike


@dataclass
class _HardwareLease(Lease):
    environment: Mapping[str, str]
    probes: Sequence[VramProbe]
    addresses: Sequence[str]
    driver: Driver
    kernel: kernel_log.KernelLog
    users: Callable[[], Sequence[neighbours.User]]
    users_of: Callable[[int], Sequence[neighbours.User]]
    root: Path
    cards: tuple[str, ...]
    largest_allocation: int | None

    def log(self) -> list[str]:
        return self.kernel.lines()

    def holders(self) -> Sequence[neighbours.User]:
        return self.users()

    def other_jobs(self, own_pids: frozenset[int]) -> list[str]:
        return neighbours.other_jobs(self.users, own_pids, self.root)

    def other_jobs_on(self, device: int, own_pids: frozenset[int]) -> list[str]:
        return neighbours.other_jobs(lambda: self.users_of(device), own_pids, self.root)


class HardwareDevice(Device, Generic[G]):
    # ROCr retries a dma-buf import for 10 s before it fails, and drivers wipe memory before they free it.
    call_deadline = 30.0
    free_deadline = 15.0
    _log_pattern: str
    _largest_unasked: int | None = None  # allocation, without --allow-harmful

    def __init__(self, gpus: Sequence[G], lock_dir: Path | None, root: Path) -> None:
        self.gpus = gpus
        self._root = root
        self._locks = CardLocks(lock_dir)

    @contextmanager
    def lease(self, needs: Needs, scratch: Path) -> Iterator[Lease]:
        if needs.driver not in (None, self.info.driver):
            raise UnsupportedError(f"needs the {needs.driver} driver; this machine has {self.info.driver}")
        if not is_before(self.info.drm_version, needs.drm_before):
            has = self.info.drm_version or "none that can be read"
            raise UnsupportedError(
                f"needs a driver with DRM before {needs.drm_before}; this machine has {has}"
            )
        if needs.gpus > len(self.gpus):
            raise UnsupportedError(f"needs {needs.gpus} GPUs; this run has {len(self.gpus)}")
        cards = Counter(gpu.pci_address for gpu in self.gpus if needs.card in (None, gpu.pci_address))
        with (
            self._locks.hold(cards, needs.gpus, needs.exclusive) as held,
            kernel_log.follow(self._root, self._log_pattern, held) as log,
        ):
            gpus = [gpu for gpu in self.gpus if gpu.pci_address in held][: needs.gpus]
            one_of_each = {gpu.pci_address: gpu for gpu in gpus}
            probes = {address: self._probe(gpu) for address, gpu in one_of_each.items()}
            yield _HardwareLease(
                self._environment(gpus),
                [probes[gpu.pci_address] for gpu in gpus],
                [gpu.pci_address for gpu in gpus],
                self.info.driver,
                log,
                lambda: self._users_of_all(one_of_each.values()),
                lambda device: self._users(gpus[device]),
                self._root,
                tuple(held),
                None if needs.harm_allowed else self._largest_unasked,
            )

    def _users_of_all(self, gpus: Iterable[G]) -> list[neighbours.User]:
        """A sandbox may list all its processes under one PID, so only other cards' entries are merged."""
        sizes: Counter[tuple[int, int]] = Counter()
        for gpu in gpus:
            listed: Counter[int] = Counter()
            for pid, size in self._users(gpu):
                listed[pid] += 1
                sizes[pid, listed[pid]] += size
        return [(pid, size) for (pid, _), size in sizes.items()]

    @abstractmethod
    def _environment(self, gpus: Sequence[G]) -> dict[str, str]:
        """Variables under which a worker sees exactly these GPUs, in this order."""

    @abstractmethod
    def _probe(self, gpu: G) -> VramProbe: ...

    @abstractmethod
    def _users(self, gpu: G) -> list[neighbours.User]:
        """The processes that hold memory on the GPU's card."""
