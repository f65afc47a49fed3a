"""Device memory from amdgpu's own counters: the files that rocm-smi reads, without its start-up time."""

from dataclasses import dataclass
from pathlib import Path

from hip_regress._errors import HarnessError


@dataclass
class SysfsProbe:
    folder: Path  # of the PCI device
    gtt: bool = False  # an APU takes device memory from system memory too
    name: str = "sysfs"

    def used(self) -> int:
        if not self.gtt:
            return self._counter("vram")
        # Recent kernels hide the VRAM counters of an APU that has no carve-out, such as the MI300A.
        has_vram = (self.folder / "mem_info_vram_total").exists()
        return self._counter("gtt") + (self._counter("vram") if has_vram else 0)

    def _counter(self, pool: str) -> int:
        path = self.folder / f"mem_info_{pool}_used"
        try:
            return int(path.read_bytes())
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it holds no number"
            raise HarnessError(
                f"cannot read {path}: {reason}; the GPU may be resetting, or /sys may be masked "
                "in this container: see `hip-regress doctor`"
            ) from error
