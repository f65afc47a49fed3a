"""`--device amd`."""

import fcntl
import os
import struct
from collections.abc import Sequence
from pathlib import Path

import psutil

from hip_regress._devices.amd.probes import amd_probe
from hip_regress._devices.amd.sysfs import entries, number, text
from hip_regress._devices.amd.topology import KFD, AmdGpu, as_overridden, usable_gpus
from hip_regress._devices.amd.visibility import environment_for, visible_gpus
from hip_regress._devices.base import DeviceInfo, VramProbe
from hip_regress._devices.hardware import HardwareDevice, select
from hip_regress._devices.neighbours import User
from hip_regress._drm import DrmVersion
from hip_regress._runtimes import Runtime
from hip_regress._units import GiB
from hip_regress._words import DeviceKind, Driver

_DRM_IOCTL_VERSION = 0xC0406400


class AmdDevice(HardwareDevice[AmdGpu]):
    _log_pattern = r"amdgpu|kfd|KFD|\[drm|\[TTM\]"

    def __init__(
        self,
        numbers: Sequence[int] = (),
        probe: str = "auto",
        lock_dir: Path | None = None,
        runtime: Runtime | None = None,
        root: Path = Path("/"),
    ) -> None:
        release, rocm_root = (runtime.release, runtime.root) if runtime else (None, None)
        gpus = select([as_overridden(gpu, release) for gpu in visible_gpus(usable_gpus(root))], numbers)
        cards = {gpu.pci_address: gpu for gpu in gpus}
        self._probes = {
            address: amd_probe(probe, address, gpu.folder, gpu.apu, rocm_root)
            for address, gpu in cards.items()
        }
        super().__init__(gpus, lock_dir, root)
        first = gpus[0]
        if first.apu:  # its memory is the host's
            self._largest_unasked = min(4 * GiB, psutil.virtual_memory().available // 4)
        # Under `hip-regress exec` the virtual GPU plays the machine's. Results must not pass for hardware's.
        name = f"virtual {first.name}" if "HIP_REGRESS_VIRTUAL_GPU" in os.environ else first.name
        self.info = DeviceInfo(
            DeviceKind.AMD,
            name,
            first.target,
            *_driver(root),
            first.vram_total,
            len(gpus),
            drm_version=_drm_version(first.render_node),
        )

    def _environment(self, gpus: Sequence[AmdGpu]) -> dict[str, str]:
        return environment_for(gpus)

    def _probe(self, gpu: AmdGpu) -> VramProbe:
        return self._probes[gpu.pci_address]

    def _users(self, gpu: AmdGpu) -> list[User]:
        # KFD lists a process under every GPU that it could use, so only its memory shows that it does.
        sizes = {
            int(process.name): sum(number(process / f"vram_{gpu_id}") for gpu_id in gpu.card_gpu_ids)
            for process in entries(self._root / KFD / "proc")
            if process.name.isdecimal()
        }
        return sorted((pid, size) for pid, size in sizes.items() if size)


def _driver(root: Path) -> tuple[Driver, str]:
    """Only AMD's out-of-tree module declares a version; the kernel's own goes by the kernel's."""
    version = text(root / "sys/module/amdgpu/version")
    return (Driver.DKMS, version) if version else (Driver.MAINLINE, os.uname().release)


def _drm_version(render_node: Path) -> DrmVersion | None:
    """No file in sysfs has it. With no room for the driver's names, the answer holds only the numbers."""
    try:
        with render_node.open("rb", buffering=0) as node:
            return DrmVersion(*struct.unpack_from("2i", fcntl.ioctl(node, _DRM_IOCTL_VERSION, bytes(64))))
    except OSError:
        return None
