"""Which HIP libraries the processes of a user's command have loaded, as loaded_hip.cpp writes them down."""

import os
from pathlib import Path


class LoadedHip:
    def __init__(self, scratch: Path) -> None:
        """It must be made before the command starts."""
        self._ledger = scratch / "loaded-hip"
        self._ledger.touch()

    def libraries(self) -> set[Path]:
        return {Path(os.fsdecode(path)) for path in self._ledger.read_bytes().split(b"\0") if path}
