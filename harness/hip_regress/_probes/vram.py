"""The interface of every device-memory probe."""

from typing import Protocol


class VramProbe(Protocol):
    name: str

    def used(self) -> int:
        """Bytes of device memory in use by all processes. Raises HarnessError rather than guess."""
