"""What is made ready for a session while the one before it still runs."""

import contextlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from hip_regress._devices.base import Device, Lease, Needs
from hip_regress._processes.launch import Standby


class Successor:
    """A session's folder and its standbys, and the virtual GPU that they were started for."""

    def __init__(self, device: Device, scratch: Path) -> None:
        self.standby = Standby(scratch)
        self._device = device
        self._early: tuple[Needs, Lease] | None = None
        self._cleanup = contextlib.ExitStack()

    def lease_early(self, needs: Needs) -> Mapping[str, str]:
        """Only for a virtual GPU, which takes nothing from anyone. Returns its workers' variables."""
        lease = self._cleanup.enter_context(self._device.lease(needs, self.standby.scratch))
        self._early = _machine(needs), lease
        return lease.environment

    def lease(self, needs: Needs) -> AbstractContextManager[Lease]:
        if self._early and self._early[0] == _machine(needs):
            return contextlib.nullcontext(self._early[1])
        return self._device.lease(needs, self.standby.scratch)

    def dismiss(self) -> None:
        with self._cleanup:
            self.standby.dismiss()


def _machine(needs: Needs) -> Needs:
    """The needs, without those that concern only a shared GPU."""
    return replace(needs, exclusive=False, harm_allowed=False)
