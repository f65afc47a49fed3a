"""Writes a GPU's folder: the machine's description, and the tree that the library shows as /dev and /sys."""

import os
from collections.abc import Mapping
from pathlib import Path

from hip_regress._devices.virtual.machine import DKMS_VERSION, Card, Machine

_VENDOR, _MI210 = 0x1002, 0x740F
_DOORBELLS_V2, _ASIC_REVISION_1, _DEBUG_FIRMWARE = 2 << 12, 1 << 22, 1 << 29
_CACHE_KIB = (16, 8192)  # by level
_DATA_CACHE_OF_A_GPU = 9
_PCIE = 2
_SYSTEM_HEAP, _VISIBLE_VRAM_HEAP = 0, 1

_GPU_PROPERTIES = {
    "simd_count": 416,
    "simd_id_base": 0x80001000,
    "max_waves_per_simd": 8,
    "lds_size_in_kb": 64,
    "wave_front_size": 64,
    "array_count": 8,
    "simd_arrays_per_engine": 1,
    "cu_per_simd_array": 14,
    "simd_per_cu": 4,
    "max_slots_scratch_cu": 32,
    "gfx_target_version": 90010,
    "vendor_id": _VENDOR,
    "device_id": _MI210,
    "domain": 0,
    "hive_id": 0,
    "num_sdma_engines": 2,
    "num_sdma_xgmi_engines": 0,
    "num_sdma_queues_per_engine": 8,
    "num_cp_queues": 24,
    "max_engine_clk_fcompute": 1700,
    "fw_version": 83,
    "capability": _DOORBELLS_V2 | _ASIC_REVISION_1 | _DEBUG_FIRMWARE,
    "sdma_fw_version": 8,
    "num_xcc": 1,
}


def write_folder(folder: Path, machine: Machine) -> None:
    ram = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    gtt = ram // 2
    for name in ("buffers", "handles", "metadata"):
        (folder / name).mkdir()
    (folder / "ledger").touch()
    # The blank line takes a disk block now, so that a full disk can still be reported.
    for name in ("faults", "log"):
        (folder / name).write_text("\n")
    (folder / "machine").write_text(
        f"vram {machine.vram}\ngtt {gtt}\nlegacy_ipc {int(machine.driver == 'amdgpu-dkms')}\n"
        f"free_delay_ns {round(machine.free_delay * 1e9)}\n"
        + "".join(f"gpu {card.gpu_id} {card.render_minor} {card.pci_address}\n" for card in machine.cards)
    )
    tree = _Tree(folder / "root")
    tree.files("dev", {"kfd": ""})
    tree.files("sys/module/amdgpu", {"initstate": "live"})
    if machine.driver == "amdgpu-dkms":
        tree.files("sys/module/amdgpu", {"version": DKMS_VERSION})
    _write_topology(tree, machine, ram)
    for card in machine.cards:
        _write_card(tree, card, machine.vram, gtt)


class _Tree:
    def __init__(self, root: Path) -> None:
        self._root = root

    def folder(self, path: str) -> Path:
        (self._root / path).mkdir(parents=True, exist_ok=True)
        return self._root / path

    def files(self, path: str, contents: Mapping[str, object]) -> None:
        folder = self.folder(path)
        for name, value in contents.items():
            (folder / name).write_text(f"{value}\n" if value != "" else "")

    def properties(self, path: str, values: Mapping[str, int], name: str = "properties") -> None:
        self.files(path, {name: "\n".join(f"{key} {value}" for key, value in values.items())})

    def link(self, path: str, target: str) -> None:
        parent, _, name = path.rpartition("/")
        (self.folder(parent) / name).symlink_to(os.path.relpath(f"/{target}", f"/{parent}"))


def _write_topology(tree: _Tree, machine: Machine, ram: int) -> None:
    kfd = "sys/devices/virtual/kfd/kfd"
    tree.link("sys/class/kfd/kfd", kfd)
    tree.folder(f"{kfd}/proc")
    tree.files(f"{kfd}/topology", {"generation_id": 1})
    platform = {"platform_oem": 0, "platform_id": 0, "platform_rev": 0}
    tree.properties(f"{kfd}/topology", platform, name="system_properties")

    def node(
        number: int, gpu_id: int, properties: Mapping[str, int], bank: Mapping[str, int], **links: list[int]
    ) -> None:
        path = f"{kfd}/topology/nodes/{number}"
        caches = _CACHE_KIB if gpu_id else ()
        counts = {"mem_banks_count": 1, "caches_count": len(caches)}
        counts |= {f"{kind}_count": len(targets) for kind, targets in links.items()}
        for index, size in enumerate(caches):
            owner = {"processor_id_low": properties["simd_id_base"], "type": _DATA_CACHE_OF_A_GPU}
            tree.properties(
                f"{path}/caches/{index}", owner | {"level": index + 1, "size": size, "cache_line_size": 64}
            )
        tree.files(path, {"gpu_id": gpu_id, "name": "aldebaran" if gpu_id else ""})
        tree.properties(path, counts | dict(properties))
        tree.properties(f"{path}/mem_banks/0", bank)
        for kind, targets in links.items():
            tree.folder(f"{path}/{kind}")
            for index, target in enumerate(targets):
                weight = 40 if kind == "p2p_links" else 20
                link = {"type": _PCIE, "node_from": number, "node_to": target, "weight": weight}
                rates = {"min_latency": 0, "max_latency": 0, "min_bandwidth": 312, "max_bandwidth": 32000}
                tree.properties(f"{path}/{kind}/{index}", link | rates | {"flags": 1})

    gpu_nodes = [card.index + 1 for card in machine.cards]
    cpu = {"cpu_cores_count": os.cpu_count() or 1, "simd_count": 0, "location_id": 0, "domain": 0}
    node(0, 0, cpu, {"heap_type": _SYSTEM_HEAP, "size_in_bytes": ram}, io_links=gpu_nodes, p2p_links=[])
    vram = {
        "heap_type": _VISIBLE_VRAM_HEAP,
        "size_in_bytes": machine.vram,
        "width": 4096,
        "mem_clk_max": 1600,
    }
    for number, card in zip(gpu_nodes, machine.cards, strict=True):
        own = {
            "location_id": card.pci_bus << 8,
            "drm_render_minor": card.render_minor,
            "unique_id": card.gpu_id,
        }
        peers = [peer for peer in gpu_nodes if peer != number]
        gpu = {"cpu_cores_count": 0} | _GPU_PROPERTIES | own
        node(number, card.gpu_id, gpu, vram, io_links=[0], p2p_links=peers)


def _write_card(tree: _Tree, card: Card, vram: int, gtt: int) -> None:
    device = f"sys/devices/pci0000:{card.pci_bus:02x}/{card.pci_address}"
    tree.files(
        device,
        {
            "vendor": hex(_VENDOR),
            "device": hex(_MI210),
            "subsystem_vendor": hex(_VENDOR),
            "subsystem_device": "0x0c34",
            "revision": "0x02",
            "unique_id": f"{card.gpu_id:016x}",
            "uevent": f"DRIVER=amdgpu\nPCI_ID={_VENDOR:04X}:{_MI210:04X}\nPCI_SLOT_NAME={card.pci_address}",
            "mem_info_vram_total": vram,
            "mem_info_vis_vram_total": vram,
            "mem_info_gtt_total": gtt,
            # The library fills these in whenever one is opened.
            "mem_info_vram_used": "",
            "mem_info_vis_vram_used": "",
            "mem_info_gtt_used": "",
        },
    )
    tree.link(f"{device}/subsystem", "sys/bus/pci")
    tree.link(f"{device}/driver", "sys/bus/pci/drivers/amdgpu")
    for listing in ("sys/bus/pci/devices", "sys/bus/pci/drivers/amdgpu"):
        tree.link(f"{listing}/{card.pci_address}", device)
    for name, minor in (
        (f"card{card.index}", card.index),
        (f"renderD{card.render_minor}", card.render_minor),
    ):
        tree.files("dev/dri", {name: ""})
        tree.link(f"{device}/drm/{name}/device", device)
        tree.link(f"sys/class/drm/{name}", f"{device}/drm/{name}")
        tree.link(f"sys/dev/char/226:{minor}", f"{device}/drm/{name}")
