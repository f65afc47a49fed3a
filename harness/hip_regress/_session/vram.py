"""Checks that device memory comes back, or stays, from a probe's readings outside the workers."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from hip_regress._calls.api import Gpu
from hip_regress._calls.ledger import noted, tracked
from hip_regress._calls.symptoms import Failure, Leak, Wrong
from hip_regress._errors import HarnessError
from hip_regress._session.meter import Cards, MeasurementError, Meter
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
        cards: Cards,
        meter: Meter,
        tuning: Tuning,
        ready: Callable[[], str],
        note: Callable[[str], None],
        taken_by_others: Callable[[], int | None],
        watch_for_rest: Callable[[], Callable[[], bool]],
    ) -> None:
        self._watch_for_rest = watch_for_rest
        self._cards = cards
        self._meter = meter  # reads `cards`
        self._tuning = tuning
        self._ready = ready  # waits for the workers, and names their last step
        self._note = note
        self._taken_by_others = taken_by_others
        self._lag = 0.0  # the longest that the driver was seen to take
        self._calibrated = False
        self._trial_size = min(256 * MiB, tuning.total // 8) // _STEP * _STEP
        self._measurements: list[Measurement] = []
        self._overheads: dict[str, list[int]] = {}  # what each living worker took of each card at warm-up
        self._departures = 0
        self._idle = self._settle(_SMALLEST // 2)
        self._idle_cards = self._before_arrival = cards.latest

    def size(self, nominal: int = GiB) -> int:
        """The size to allocate: `nominal`, cut to fit the device, and halved when a result is confirmed."""
        fitted = min(
            nominal,
            (self._tuning.total - max(self._idle_cards)) // 2,
            (self._tuning.largest or 2 * nominal) // 2,
        )
        if fitted < 2 * _SMALLEST <= nominal:
            raise noted(MeasurementError(f"only {format_bytes(2 * fitted)} of VRAM is free"))
        size = fitted // (2 if self._tuning.confirming else 1) // _STEP * _STEP
        self._note(f"uses {format_bytes(size)} where the case asks for {format_bytes(nominal)}")
        return size

    def releases(self, size: int, device: int | Sequence[int] | None = None) -> AbstractContextManager[None]:
        """The block must lower VRAM use by `size`, besides the overhead of workers that end in it.

        `device` is the GPU that must have it back, or a list with one GPU for each buffer of `size`. GPUs
        are numbered as by a worker that sees them all. The default is those on which the case holds that
        much. Use may rise on no other GPU.
        """
        return tracked("vram.releases()", partial(self._changes, size, device, by=-size))

    def returns(self, size: int) -> AbstractContextManager[None]:
        """The block must give back all that it takes on any GPU, which is about `size`."""
        return tracked("vram.returns()", partial(self._changes, size, range(len(self._cards.of_device))))

    def keeps(self, size: int, device: int | Sequence[int] | None = None) -> AbstractContextManager[None]:
        """The block must not free a buffer of `size`. If it does, the failure is `Wrong("VRAM held")`.

        `device` says where the buffer is, as for `releases`.
        """
        return tracked("vram.keeps()", partial(self._changes, size, device, must_stay=True))

    @contextmanager
    def _changes(
        self, size: int, device: int | Sequence[int] | None, by: int = 0, must_stay: bool = False
    ) -> Iterator[None]:
        if size < _SMALLEST:
            raise HarnessError(
                f"{format_bytes(size)} is too little to see in VRAM use; "
                f"use vram.size() of at least {format_bytes(2 * _SMALLEST)}"
            )
        self._ready()
        tolerance = size // 8
        self._settle(tolerance // 2, self._tuning.linger)
        before = self._held()
        named = self._holding(size - tolerance) if device is None else self._cards_of(device)
        departures = self._departures
        yield
        step = self._ready()

        def excesses() -> list[int]:
            return [held - before[card] - by * named.count(card) for card, held in enumerate(self._held())]

        def has_fallen(_: int = 0) -> bool:
            now = excesses()
            return any(now[card] < -tolerance for card in named) if must_stay else max(now) < tolerance

        # A correct `keeps` waits to the end, so it goes by how late this driver was seen to free.
        patience = max(0.25, 5 * self._lag, self._deadline() / 50) if must_stay else self._deadline()
        reached = self._meter.wait_until(has_fallen, patience, tolerance // 2, self._watch_for_rest())
        self._settle(tolerance // 2, self._tuning.linger)
        if reached is not None and not has_fallen():
            raise MeasurementError("VRAM use fell and rose again while the case stood still")
        excess, departed = excesses(), self._departures > departures
        # A process takes with it more than it had at warm-up, if it made streams since.
        lower_limit = -size // 2 if departed else -tolerance
        if must_stay:
            wrong = {card for card in named if excess[card] < lower_limit}
        else:
            wrong = {card for card, amount in enumerate(excess) if amount > tolerance}
        if device is None and set() < wrong < set(named):
            raise HarnessError(self._ambiguity(size, named))
        self._judge(size, sum(excess[card] for card in wrong or set(named)), wrong, must_stay, step)
        for amount in (excess[card] for card in named):
            if amount > tolerance or (amount < -tolerance and not departed):
                raise MeasurementError(
                    f"VRAM use moved by {format_bytes(amount)} more than the case explains"
                )

    def _judge(self, size: int, excess: int, wrong: set[int], must_stay: bool, step: str) -> None:
        """`wrong` are the cards on which the check failed, by `excess` in all."""
        self._note(f"VRAM use is {format_bytes(excess)} above what is correct, of {format_bytes(size)}")
        taken = self._taken_by_others() if wrong and not must_stay else 0
        self._measurements.append(Measurement(size, excess, bool(wrong), taken is not None))
        if taken and excess - taken <= size // 8:
            raise MeasurementError(f"another job took {format_bytes(taken)} while the case ran")
        if wrong and must_stay:
            got = f"{format_bytes(-excess)} freed by {step}"
            raise Failure(Wrong("VRAM held", expected="none freed yet", got=got))
        if wrong:
            gpus = self._devices_of(wrong) if len(self._idle_cards) > 1 else ()
            raise Failure(Leak("vram", amount=excess, after=step, gpus=gpus))

    def _held(self) -> list[int]:
        """What the case held on each card at the last reading."""
        by_card = zip(self._cards.latest, self._idle_cards, *self._overheads.values(), strict=True)
        return [used - sum(not_the_cases) for used, *not_the_cases in by_card]

    def _holding(self, size: int) -> list[int]:
        return [card for card, held in enumerate(self._held()) if held >= size] or [0]

    def _cards_of(self, device: int | Sequence[int]) -> list[int]:
        devices, known = [device] if isinstance(device, int) else list(device), self._cards.of_device
        if not devices or not set(devices) <= set(range(len(known))):
            raise HarnessError(
                f"device={device!r} names no GPU of this case, which has {len(known)}; "
                "count from 0, and ask for more with `gpus` in @reproducer"
            )
        return [known[number] for number in devices]

    def _devices_of(self, cards: Collection[int]) -> tuple[int, ...]:
        return tuple(number for number, card in enumerate(self._cards.of_device) if card in cards)

    def _ambiguity(self, size: int, named: list[int]) -> str:
        devices = list(self._devices_of(named))
        return (
            f"the case holds {format_bytes(size)} on several GPUs, and only some of them got it back; "
            f"tell the check which are meant, as in device={devices[0]} or device={devices}"
        )

    def _expect_arrivals(self) -> None:
        self._settle(_SMALLEST // 2)
        self._before_arrival = self._cards.latest

    def _admit(self, workers: dict[str, Gpu]) -> None:
        """Learns the overhead of workers that have just warmed up side by side."""
        for gpu in workers.values():
            if not self._calibrated:
                self._calibrate_each(gpu, gpu.hipGetDeviceCount() if len(self._idle_cards) > 1 else 1)
        self._settle(_SMALLEST // 2)
        grown = zip(self._cards.latest, self._before_arrival, strict=True)
        share = [max(0, now - before) // len(workers) for now, before in grown]
        self._overheads |= dict.fromkeys(workers, share)

    @contextmanager
    def _departure(self, name: str) -> Iterator[None]:
        """Waits for a process's overhead to go, lest its going pass for a later step's release."""
        before = self._meter.read()
        yield
        self._departures += 1
        gone = before - sum(self._overheads.pop(name, ())) * 3 // 4
        self._lag = max(self._lag, self._meter.wait_until(lambda used: used <= gone, self._deadline()) or 0)

    def _calibrate_each(self, gpu: Gpu, count: int) -> None:
        """A worker may see only some of the cards, and then the next one has to try the others."""
        self._calibrate(gpu)
        # A rise shows that another card's probe works. Whether that card frees is for the case to find.
        for device in range(1, count):
            before = self._settle(self._trial_size // 8)
            gpu.hipSetDevice(device)
            buffer = gpu.hipMalloc(self._trial_size)
            held = self._await_rise(before, self._trial_size)
            gpu.hipFree(buffer)
            gpu.hipSetDevice(0)
            self._await_fall(held, self._trial_size)
        self._calibrated = count >= len(self._idle_cards)

    def _calibrate(self, gpu: Gpu) -> None:
        size = self._trial_size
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
