"""The AMD GPUs that the kernel lists, and which of them this process may open."""

import errno
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from hip_regress._devices.amd.sysfs import entries, number, text
from hip_regress._devices.hardware import PhysicalGpu
from hip_regress._errors import HarnessError
from hip_regress._release import Release

KFD = "sys/devices/virtual/kfd/kfd"
_OR_VIRTUAL = "To run without it, use --device virtual."
_DOCKER = "start the container with --device /dev/kfd --device /dev/dri"
_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_APU_TARGETS = re.compile(r"gfx(90[29c]|1013|103[3567]|1103|115.)")


@dataclass(frozen=True)
class AmdGpu(PhysicalGpu):
    index: int  # as ROCR_VISIBLE_DEVICES counts
    node: int  # as the thunk counts: CPUs too, but no GPU that this process may not open
    unique_id: int
    folder: Path  # the card's, in sysfs
    render_node: Path
    apu: bool
    card_gpu_ids: tuple[int, ...]  # KFD's names for all the card's partitions


@dataclass(frozen=True)
class _Node:
    folder: Path
    gpu_id: int
    properties: dict[str, int]

    @property
    def render_node(self) -> str:
        return f"renderD{self.properties.get('drm_render_minor')}"


def has_amd_gpu(root: Path = Path("/")) -> bool:
    """Whether there is one, usable or not."""
    return bool(_nodes(root)) or any(_is_amd_gpu(device) for device in entries(root / "sys/bus/pci/devices"))


def usable_gpus(root: Path = Path("/")) -> list[AmdGpu]:
    """In ROCr's order. Raises HarnessError, with the cure, if there is none."""
    nodes = _nodes(root)
    if not has_amd_gpu(root):
        raise HarnessError("this machine has no AMD GPU; use --device virtual, or HIP_REGRESS_DEVICE=virtual")
    if not nodes and not (root / KFD).exists():
        raise _unusable("the amdgpu driver is not loaded", "run `sudo modprobe amdgpu`")
    _check_kfd(root / "dev/kfd")
    if not nodes:
        raise _unusable(
            "the driver shows no compute GPU to this process",
            f"{_DOCKER}, or look for the reason in `dmesg | grep kfd`",
        )
    opened = [node for node in nodes if _may_open(root / "dev/dri" / node.render_node)]
    if not opened:
        raise _unusable("none of its render nodes in /dev/dri is open to this process", _DOCKER)
    cards = {node.gpu_id: _card(root, node) for node in nodes}
    cpus = [folder for folder in _node_folders(root) if text(folder / "gpu_id") == "0"]
    counted = [
        folder for folder in _node_folders(root) if folder in (*cpus, *(node.folder for node in opened))
    ]
    return [
        _describe(root, node, index, counted.index(node.folder), cards) for index, node in enumerate(opened)
    ]


def as_overridden(gpu: AmdGpu, release: Release | None) -> AmdGpu:
    """With the target that HSA_OVERRIDE_GFX_VERSION gives it. From ROCm 6.2, a node's own variable wins."""
    setting = os.environ.get(_OVERRIDE, "")
    if release is None or release >= Release(6, 2):
        setting = os.environ.get(f"{_OVERRIDE}_{gpu.node}", setting)
    if numbers := re.fullmatch(r"\s*([0-9]+)\.([0-9]+)\.([0-9]+)", setting):
        return replace(gpu, target=_target(*map(int, numbers.groups())))
    return gpu


def _target(major: int, minor: int, step: int) -> str:
    return f"gfx{major}{minor:x}{step:x}"


def _node_folders(root: Path) -> list[Path]:
    folders = [folder for folder in entries(root / KFD / "topology/nodes") if folder.name.isdecimal()]
    return sorted(folders, key=lambda folder: int(folder.name))


def _nodes(root: Path) -> list[_Node]:
    """KFD's GPU nodes. Those that a device cgroup hides cannot be read, and ROCm passes over them too."""
    nodes = [_Node(folder, number(folder / "gpu_id"), _properties(folder)) for folder in _node_folders(root)]
    return [node for node in nodes if node.gpu_id and node.properties.get("simd_count")]


def _describe(
    root: Path, node: _Node, index: int, node_number: int, cards: dict[int, tuple[str, Path]]
) -> AmdGpu:
    address, folder = cards[node.gpu_id]
    version = node.properties.get("gfx_target_version", 0)
    if not version:
        raise _unusable("the driver is too old to name its target", "upgrade the kernel or amdgpu-dkms")
    target = _target(version // 10000, version // 100 % 100, version % 100)
    banks = [_properties(bank) for bank in entries(node.folder / "mem_banks")]
    memory = sum(bank.get("size_in_bytes", 0) for bank in banks if bank.get("heap_type") in (1, 2))
    vram = number(folder / "mem_info_vram_total")
    # KFD offers more memory than the card has when it allocates from GTT instead.
    beyond_vram = memory > vram and number(folder / "mem_info_gtt_total") > 0
    apu = beyond_vram or bool(_APU_TARGETS.fullmatch(target))
    return AmdGpu(
        name=text(folder / "product_name") or f"AMD GPU 0x{node.properties.get('device_id', 0):04x}",
        target=target,
        vram_total=memory or vram,
        pci_address=address,
        index=index,
        node=node_number,
        unique_id=node.properties.get("unique_id", 0),
        folder=folder,
        render_node=root / "dev/dri" / node.render_node,
        apu=apu,
        card_gpu_ids=tuple(gpu_id for gpu_id, card in cards.items() if card[0] == address),
    )


def _card(root: Path, node: _Node) -> tuple[str, Path]:
    """The PCI address and sysfs folder of the node's card.

    A partition poses as a function of its card, but no such PCI device exists and its render node has no
    counters. An SR-IOV function is a device with counters of its own.
    """
    location = node.properties.get("location_id", 0)
    slot = f"{node.properties.get('domain', 0):04x}:{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}"
    own, devices = f"{slot}.{location & 7}", root / "sys/bus/pci/devices"
    for folder in (root / "sys/class/drm" / node.render_node / "device", devices / own):
        if any(os.path.exists(folder / f"mem_info_{pool}_total") for pool in ("vram", "gtt")):
            return own, folder
    return f"{slot}.0", devices / f"{slot}.0"


def _check_kfd(path: Path) -> None:
    # Opening it would make this process one of the GPU's users until it exits.
    if not os.path.exists(path):
        raise _unusable("there is no /dev/kfd here", _DOCKER)
    if not os.access(path, os.R_OK | os.W_OK):
        raise _denied(path)


def _may_open(path: Path) -> bool:
    try:
        os.close(os.open(path, os.O_RDWR))
    except OSError as error:
        # The thunk skips a GPU that is absent or that a cgroup forbids. Any other failure stops all of ROCm.
        if error.errno in (errno.ENOENT, errno.EPERM):
            return False
        if error.errno == errno.EACCES:
            raise _denied(path) from error
        raise _unusable(f"{path} does not open ({error.strerror})", "see `dmesg | grep amdgpu`") from error
    return True


def _denied(path: Path) -> HarnessError:
    group = path.stat().st_gid
    if os.geteuid() == 0 or group in (os.getegid(), *os.getgroups()):
        cure = f"a device cgroup or the file's mode forbids it: ask the scheduler for a GPU, or {_DOCKER}"
    else:
        cure = (
            f"join the group that owns it (`sudo usermod -aG render,video $USER`, then log in again; "
            f"in Docker, --group-add {group})"
        )
    return _unusable(f"this user may not open {path}", cure)


def _unusable(problem: str, cure: str) -> HarnessError:
    return HarnessError(f"this machine has an AMD GPU, but {problem}; {cure}. {_OR_VIRTUAL}")


def _is_amd_gpu(device: Path) -> bool:
    # Class 03 is a display controller and 12 an accelerator. Radeon's chips predate ROCm.
    return (
        text(device / "vendor") == "0x1002"
        and text(device / "class").startswith(("0x03", "0x12"))
        and "DRIVER=radeon" not in text(device / "uevent").split()
    )


def _properties(folder: Path) -> dict[str, int]:
    pairs = re.findall(r"^(\w+) ([0-9]+)$", text(folder / "properties"), re.MULTILINE)
    return {name: int(value) for name, value in pairs}
