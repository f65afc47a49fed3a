"""Reads VRAM use over time, and tells a reading that stands still from noise."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from time import monotonic, monotonic_ns

from hip_regress._devices.base import VramProbe
from hip_regress._errors import HarnessError
from hip_regress._processes.deadlock import OBSERVER_THREAD
from hip_regress._units import format_bytes

_PAUSE = 0.005
_MAX_HISTORY = 2000


class MeasurementError(HarnessError):
    """The readings cannot be trusted this time. Measuring again may help."""


class Cards:
    """The probes of several devices, read as one. Devices that are partitions of a card share a reading."""

    def __init__(self, probes: Sequence[VramProbe]) -> None:
        self._probes = list({id(probe): probe for probe in probes}.values())
        self.name = probes[0].name
        self.of_device = [list(map(id, self._probes)).index(id(probe)) for probe in probes]
        self.latest = [0] * len(self._probes)  # each card's part of the last reading

    def used(self) -> int:
        self.latest = [probe.used() for probe in self._probes]
        return sum(self.latest)


class Meter:
    def __init__(self, probe: VramProbe, pause: Callable[[float], object]) -> None:
        self.name = probe.name
        self.history: list[tuple[int, int]] = []  # time in ns, bytes
        self._probe = probe
        self._pause = pause
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._sampler = threading.Thread(target=self._sample, name=OBSERVER_THREAD, daemon=True)
        self._sampler.start()

    def read(self) -> int:
        with self._lock:
            used = self._probe.used()
            if [level for _, level in self.history[-2:]] == [used, used]:
                self.history.pop()  # a flat stretch needs only its ends
            if len(self.history) == _MAX_HISTORY:
                del self.history[1::2]
            self.history.append((monotonic_ns(), used))
        return used

    def wait_until(
        self,
        holds: Callable[[int], bool],
        deadline: float,
        band: float = math.inf,
        is_final: Callable[[], bool] = bool,
    ) -> float | None:
        """The seconds that it took for a reading to satisfy `holds`, or None if none did in time.

        Once `is_final`, readings can change no more, so the next one is the last.
        """
        is_last = False
        for waited, used in self._watch(band):
            if holds(used):
                return waited
            if is_last or waited > deadline:
                break
            is_last = is_final()
        return None

    def settle(self, band: int, window: float, deadline: float) -> int:
        """The reading, once it has stayed within `band` for `window` seconds."""
        level, since = None, 0.0
        for waited, used in self._watch(band):
            if level is None or used < level - band:
                level, since = used, waited
            elif waited - since >= window:
                return used
            if since > deadline:
                break
        raise MeasurementError("VRAM use kept falling while the case stood still")

    def _watch(self, band: float) -> Iterator[tuple[float, int]]:
        """Readings while the case stands still. Memory may be freed late, but a rise is someone else's."""
        start, lowest = monotonic(), math.inf
        while True:
            waited, used = monotonic() - start, self.read()
            if used > lowest + band:
                raise MeasurementError(
                    f"VRAM use rose by {format_bytes(used - lowest)} while the case stood still"
                )
            lowest = min(lowest, used)
            yield waited, used
            self._pause(_PAUSE)

    def close(self) -> None:
        self._stop.set()
        self._sampler.join()

    def _sample(self) -> None:
        """For the evidence only. A slow probe is read seldom, so that sampling costs about 2% of a core."""
        interval = 0.1
        with contextlib.suppress(HarnessError, OSError):
            while not self._stop.wait(interval):
                start = monotonic()
                self.read()
                interval = max(0.1, 50 * (monotonic() - start))
