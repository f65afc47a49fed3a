"""Checks that device memory comes back, or stays, from a probe's readings outside the workers."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from hip_regress._calls.api import Gpu
from hip_regress._calls.ledger import noted, tracked
from hip_regress._calls.symptoms import Failure, Leak, Wrong
from hip_regress._errors import HarnessError
from hip_regress._session.meter import MeasurementError, Meter
from hip_regress._units import GiB, MiB, format_bytes

_SMALLEST = 32 * MiB  # the runtime's own pools move by a few MiB
_STEP = 4 * MiB  # a multiple of every device's granule


@dataclass(frozen=True)
class Tuning:
    total: int
    free_deadline: float  # how long the driver may take to free memory
    quiet_window: float  # how long a reading must stand to count
    confirming: bool  # this run repeats an earlier one, at another size
    largest: int | None = None  # allocation that the device allows
    linger: float = 0  # how long a reading must stand before and after a check's block, at least


class Measurement(NamedTuple):
    size: int
    excess: int  # bytes in use beyond what correct behaviour leaves
    failed: bool = False
    others_accounted_for: bool = True  # False if another job is there, and what it took cannot be told


class Vram:
    """The `vram` fixture. Each check is a context manager around the steps that it measures."""

    def __init__(
        self,
        meter: Meter,
        tuning: Tuning,
        ready: Callable[[], str],
        note: Callable[[str], None],
        taken_by_others: Callable[[], int | None],
    ) -> None:
        self._meter = meter
        self._tuning = tuning
        self._ready = ready  # waits for the workers, and names their last step
        self._note = note
        self._taken_by_others = taken_by_others
        self._lag = 0.0  # the longest that the driver was seen to take
        self._calibrated = False
        self._measurements: list[Measurement] = []
        self._overheads: dict[str, int] = {}  # what each living worker took at warm-up
        self._departures = 0
        self._idle = self._before_arrival = self._settle(_SMALLEST // 2)

    def size(self, nominal: int = GiB) -> int:
        """The size to allocate: `nominal`, cut to fit the device, and halved when a result is confirmed."""
        fitted = min(
            nominal, (self._tuning.total - self._idle) // 2, (self._tuning.largest or 2 * nominal) // 2
        )
        if fitted < 2 * _SMALLEST <= nominal:
            raise noted(MeasurementError(f"only {format_bytes(2 * fitted)} of VRAM is free"))
        size = fitted // (2 if self._tuning.confirming else 1) // _STEP * _STEP
        self._note(f"uses {format_bytes(size)} where the case asks for {format_bytes(nominal)}")
        return size

    def releases(self, size: int) -> AbstractContextManager[None]:
        """The block must lower VRAM use by `size`, besides the overhead of workers that end in it."""
        return tracked("vram.releases()", partial(self._changes, size, by=-size))

    def returns(self, size: int) -> AbstractContextManager[None]:
        """The block must give back all that it takes, which is about `size`."""
        return tracked("vram.returns()", partial(self._changes, size, by=0))

    def keeps(self, size: int) -> AbstractContextManager[None]:
        """The block must not free a buffer of `size`. If it does, the failure is `Wrong("VRAM held")`."""
        return tracked("vram.keeps()", partial(self._changes, size, by=0, must_stay=True))

    @contextmanager
    def _changes(self, size: int, by: int, must_stay: bool = False) -> Iterator[None]:
        if size < _SMALLEST:
            raise HarnessError(
                f"{format_bytes(size)} is too little to see in VRAM use; "
                f"use vram.size() of at least {format_bytes(2 * _SMALLEST)}"
            )
        self._ready()
        tolerance = size // 8
        before = self._settle(tolerance // 2, self._tuning.linger) - sum(self._overheads.values())
        departures = self._departures
        yield
        step = self._ready()
        target = before + by + sum(self._overheads.values())
        floor = target - tolerance if must_stay else target + tolerance
        # A correct `keeps` waits to the end, so it goes by how late this driver was seen to free.
        patience = max(0.25, 5 * self._lag, self._deadline() / 50) if must_stay else self._deadline()
        reached = self._meter.wait_until(lambda used: used < floor, patience, tolerance // 2)
        excess = self._settle(tolerance // 2, self._tuning.linger) - target
        if reached is not None and target + excess >= floor:
            raise MeasurementError("VRAM use fell and rose again while the case stood still")
        self._note(f"VRAM use is {format_bytes(excess)} above what is correct, of {format_bytes(size)}")
        # A process takes with it more than it had at warm-up, if it made streams since.
        lower_limit = -size // 2 if self._departures > departures else -tolerance
        failed = excess < lower_limit if must_stay else excess > tolerance
        taken = self._taken_by_others() if failed and not must_stay else 0
        self._measurements.append(Measurement(size, excess, failed, others_accounted_for=taken is not None))
        if taken and excess - taken <= tolerance:
            raise MeasurementError(f"another job took {format_bytes(taken)} while the case ran")
        if failed and must_stay:
            got = f"{format_bytes(-excess)} freed by {step}"
            raise Failure(Wrong("VRAM held", expected="none freed yet", got=got))
        if failed:
            raise Failure(Leak("vram", amount=excess, after=step))
        if excess > tolerance or (excess < -tolerance and self._departures == departures):
            raise MeasurementError(f"VRAM use moved by {format_bytes(excess)} more than the case explains")

    def _expect_arrivals(self) -> None:
        self._before_arrival = self._settle(_SMALLEST // 2)

    def _admit(self, workers: dict[str, Gpu]) -> None:
        """Learns the overhead of workers that have just warmed up side by side."""
        if not self._calibrated:
            self._calibrate(next(iter(workers.values())))
        each = max(0, self._settle(_SMALLEST // 2) - self._before_arrival) // len(workers)
        self._overheads |= dict.fromkeys(workers, each)

    @contextmanager
    def _departure(self, name: str) -> Iterator[None]:
        """Waits for a process's overhead to go, lest its going pass for a later step's release."""
        before = self._meter.read()
        yield
        self._departures += 1
        gone = before - self._overheads.pop(name, 0) * 3 // 4
        self._lag = max(self._lag, self._meter.wait_until(lambda used: used <= gone, self._deadline()) or 0)

    def _calibrate(self, gpu: Gpu) -> None:
        size = min(256 * MiB, self._tuning.total // 8) // _STEP * _STEP
        # A first, unmeasured round shows how late the driver frees, and flushes what warm-up freed.
        for measured in (False, True):
            before = self._settle(size // 8)
            buffer = gpu.hipMalloc(size)
            held = self._await_rise(before, size)
            gpu.hipFree(buffer)
            lag = self._await_fall(held, size)
            if lag is None or (measured and abs(held - before - size) > size // 4):
                raise MeasurementError(
                    f"the {self._meter.name} probe moved by {format_bytes(held - before)} for "
                    f"{format_bytes(size)}" + (", and not back" if lag is None else "")
                )
            self._lag = max(self._lag, lag)
            if self._lag < self._tuning.quiet_window and abs(held - before - size) <= size // 4:
                break
        self._calibrated = True

    def _await_rise(self, before: int, size: int) -> int:
        if self._meter.wait_until(lambda used: used > before + size // 2, self._deadline()) is None:
            raise MeasurementError(
                f"the {self._meter.name} probe does not move when {format_bytes(size)} is allocated, "
                "so it cannot see a leak; try another --probe"
            )
        return self._meter.read()

    def _await_fall(self, held: int, size: int) -> float | None:
        return self._meter.wait_until(lambda used: used < held - size * 3 // 4, 4 * self._deadline())

    def _audit(self) -> None:
        """With all our processes gone, use must be as it was before them, or someone else moved it."""
        if not self._measurements:
            return
        tolerance = min(measurement.size for measurement in self._measurements) // 8
        self._meter.wait_until(lambda used: used <= self._idle + tolerance, self._deadline(), tolerance // 2)
        if abs(moved := self._settle(tolerance // 2) - self._idle) > tolerance:
            raise MeasurementError(
                f"VRAM use differed by {format_bytes(moved)} between before and after all our processes"
            )

    def _deadline(self) -> float:
        return max(self._tuning.free_deadline * (2 if self._tuning.confirming else 1), 3 * self._lag)

    def _settle(self, band: int, at_least: float = 0) -> int:
        window = max(self._tuning.quiet_window, 1.25 * self._lag, at_least)
        return self._meter.settle(band, window, self._deadline() + 2 * window)
