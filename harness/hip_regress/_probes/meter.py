"""Readings of one VRAM probe over time."""

import contextlib
import threading
from collections.abc import Callable
from time import monotonic, monotonic_ns

from hip_regress._errors import HarnessError
from hip_regress._probes.vram import VramProbe
from hip_regress._units import format_bytes

_PAUSE = 0.005
_MAX_HISTORY = 2000


class MeasurementError(HarnessError):
    """The readings cannot be trusted this time. Measuring again may help."""


class Meter:
    def __init__(self, probe: VramProbe, pause: Callable[[float], object]) -> None:
        self.name = probe.name
        self.history: list[tuple[int, int]] = []  # time in ns, bytes
        self._probe = probe
        self._pause = pause
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._sampler = threading.Thread(target=self._sample, name="vram-sampler", daemon=True)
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

    def wait_until(self, holds: Callable[[int], bool], deadline: float) -> float | None:
        """The seconds that it took for a reading to satisfy `holds`, or None if none did in time."""
        start = monotonic()
        while True:
            waited = monotonic() - start
            if holds(self.read()):
                return waited
            if waited > deadline:
                return None
            self._pause(_PAUSE)

    def settle(self, band: int, window: float, deadline: float) -> int:
        """The reading, once it has stayed within `band` for `window` seconds."""
        start = since = monotonic()
        level = lowest = highest = self.read()
        while True:
            self._pause(_PAUSE)
            now, used = monotonic(), self.read()
            lowest, highest = min(lowest, used), max(highest, used)
            if abs(used - level) <= band:
                if now - since >= window:
                    return used
            elif now - start > deadline:
                raise MeasurementError(
                    f"VRAM use kept moving, by {format_bytes(highest - lowest)}, while the case stood still"
                )
            else:
                level, since = used, now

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
