import errno
import os

import pytest

from hip_regress._devices.amd.device import AmdDevice
from hip_regress._units import GiB


class FakeMachine:
    """The parts of /sys and /dev that amdgpu makes, under a folder."""

    def __init__(self, root):
        self.root = root
        self.nodes = 0
        self.refusals = {}
        self.write("dev/kfd", "")
        self.write("sys/module/amdgpu/version", "6.10.5")
        self.kfd = "sys/devices/virtual/kfd/kfd"
        self.write(f"{self.kfd}/topology/nodes/0/gpu_id", 0)
        self.write(f"{self.kfd}/topology/nodes/0/properties", "cpu_cores_count 64\nsimd_count 0")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{content}\n")

    def card(self, bus, *, partitions=1, gfx=90402, vram=192 * GiB, memory=None, function=0):
        """Its VRAM counter reads `bus`, and its GTT counter 1000."""
        pci = f"sys/bus/pci/devices/0000:{bus:02x}:00.{function}"
        files = {
            "vendor": "0x1002",
            "class": "0x120000",
            "mem_info_gtt_used": 1000,
            "mem_info_gtt_total": GiB,
        }
        if vram:
            files |= {"mem_info_vram_total": vram, "mem_info_vram_used": bus + function}
        for name, content in files.items():
            self.write(f"{pci}/{name}", content)
        for partition in range(partitions):
            self.nodes += 1
            node, minor = f"{self.kfd}/topology/nodes/{self.nodes}", 127 + self.nodes
            properties = {
                "simd_count": 152,
                "gfx_target_version": gfx,
                "device_id": 0x74A1,
                "location_id": bus << 8 | function | partition,
                "domain": 0,
                "drm_render_minor": minor,
                "unique_id": 0xABC0 << 48 | bus,
            }
            self.write(f"{node}/gpu_id", 1000 + self.nodes)
            self.write(
                f"{node}/properties", "\n".join(f"{name} {value}" for name, value in properties.items())
            )
            size = (memory or vram) // partitions
            self.write(f"{node}/mem_banks/0/properties", f"heap_type 1\nsize_in_bytes {size}")
            self.write(f"dev/dri/renderD{minor}", "")
            platform = f"sys/devices/platform/amdgpu_xcp_{self.nodes}"
            self.write(f"{platform}/uevent", "")
            self.write(f"sys/class/drm/renderD{minor}/dev", f"226:{minor}")
            (self.root / f"sys/class/drm/renderD{minor}/device").symlink_to(
                self.root / (platform if partition else pci)
            )

    def open(self, *numbers, **options):
        return AmdDevice(numbers, lock_dir=self.root / "locks", root=self.root, **options)


@pytest.fixture(autouse=True)
def all_gpus_visible(monkeypatch):
    for prefix in ("HIP", "ROCR", "CUDA"):
        monkeypatch.delenv(f"{prefix}_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """`machine.refusals` maps a device node's name to its errno: file modes would not stop root."""
    machine = FakeMachine(tmp_path)
    real_open, real_access = os.open, os.access

    def refusing_open(path, *arguments, **options):
        if code := machine.refusals.get(os.path.basename(path)):
            raise OSError(code, errno.errorcode[code])
        return real_open(path, *arguments, **options)

    def refusing_access(path, *arguments, **options):
        return os.path.basename(path) not in machine.refusals and real_access(path, *arguments, **options)

    monkeypatch.setattr(os, "open", refusing_open)
    monkeypatch.setattr(os, "access", refusing_access)
    return machine
