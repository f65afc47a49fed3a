"""Device memory from amdgpu's own counters: the files that rocm-smi reads, without its start-up time."""

from dataclasses import dataclass
from pathlib import Path

from hip_regress._errors import HarnessError


@dataclass
class SysfsProbe:
    folder: Path  # of the PCI device
    gtt: bool = False  # an APU takes device memory from system memory too
    name: str = "sysfs"

    @property
    def has_vram(self) -> bool:
        """An MI300A has none. Older kernels give its total as 0, and recent ones hide its VRAM counters."""
        total = self.folder / "mem_info_vram_total"
        return not self.gtt or (total.exists() and self._counter("vram_total") > 0)

    def used(self) -> int:
        return sum(self._counter(name) for name in ["vram_used"] * self.has_vram + ["gtt_used"] * self.gtt)

    def _counter(self, name: str) -> int:
        path = self.folder / f"mem_info_{name}"
        try:
            return int(path.read_bytes())
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it holds no number"
            raise HarnessError(
                f"cannot read {path}: {reason}; the GPU may be resetting, or /sys may be masked "
                "in this container: see `hip-regress doctor`"
            ) from error
