"""Writes a GPU's folder: its configuration, and the tree that the library shows as /dev and /sys."""

import os
import struct
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from hip_regress._devices.virtual.config import DKMS_VERSION, Card, Model, VirtualConfig
from hip_regress._words import Driver

_VENDOR = 0x1002
_DOORBELLS_V2, _SRAM_ECC, _DEBUG_FIRMWARE = 2 << 12, 1 << 26, 1 << 29
_CHIP_REVISION_SHIFT = 22
_DATA_CACHE_OF_A_GPU = 9
_FIRST_SIMD = 0x80001000
_PCIE, _XGMI = 2, 11
_HIVE = 0x4849_5645_0000_0001
_SYSTEM_HEAP, _VISIBLE_VRAM_HEAP = 0, 1
_PCI_DEVICES = "sys/bus/pci/devices"
_MEMORY_AND_BUS_MASTER = 6

_Properties = dict[str, int]


def write_folder(folder: Path, config: VirtualConfig) -> None:
    ram = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    gtt = ram // 2
    for name in ("buffers", "handles", "metadata"):
        (folder / name).mkdir()
    (folder / "ledger").touch()
    # The blank line takes a disk block now, so that a full disk can still be reported.
    for name in ("faults", "log"):
        (folder / name).write_text("\n")
    figures = {name: value for name, value in asdict(config.description).items() if isinstance(value, int)}
    figures |= {"vram": config.vram, "gtt": gtt, "legacy_ipc": int(config.driver == Driver.DKMS)}
    figures |= {"drm_minor": config.drm_minor, "free_delay_ns": round(config.free_delay * 1e9)}
    (folder / "config").write_text(
        "".join(f"{name} {value}\n" for name, value in figures.items())
        + "".join(f"gpu {card.gpu_id} {card.render_minor} {card.pci_address}\n" for card in config.cards)
    )
    tree = _Tree(folder / "root")
    tree.files("dev", {"kfd": ""})
    tree.files("sys/module/amdgpu", {"initstate": "live"})
    if config.driver == Driver.DKMS:
        tree.files("sys/module/amdgpu", {"version": DKMS_VERSION})
    _write_topology(tree, config, ram)
    for card in config.cards:
        _write_card(tree, card, config.description, config.vram, gtt)
    _list_other_devices(tree, config)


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


def _write_topology(tree: _Tree, config: VirtualConfig, ram: int) -> None:
    kfd = "sys/devices/virtual/kfd/kfd"
    tree.link("sys/class/kfd/kfd", kfd)
    tree.folder(f"{kfd}/proc")
    tree.files(f"{kfd}/topology", {"generation_id": 1})
    platform = {"platform_oem": 0, "platform_id": 0, "platform_rev": 0}
    tree.properties(f"{kfd}/topology", platform, name="system_properties")

    model = config.description

    def node(
        card: Card | None, properties: _Properties, bank: _Properties, **links: list[_Properties]
    ) -> None:
        path = f"{kfd}/topology/nodes/{_node_number(card)}"
        caches = model.cache_kib if card else ()
        counts = {"mem_banks_count": 1, "caches_count": len(caches)}
        counts |= {f"{kind}_count": len(link) for kind, link in links.items()}
        for index, size in enumerate(caches):
            cache = {"processor_id_low": _FIRST_SIMD, "type": _DATA_CACHE_OF_A_GPU, "level": index + 1}
            tree.properties(
                f"{path}/caches/{index}", cache | {"size": size, "cache_line_size": model.cache_line}
            )
        tree.files(path, {"gpu_id": card.gpu_id if card else 0, "name": model.asic if card else ""})
        tree.properties(path, counts | properties)
        tree.properties(f"{path}/mem_banks/0", bank)
        for kind, neighbours in links.items():
            tree.folder(f"{path}/{kind}")
            for index, link in enumerate(neighbours):
                tree.properties(f"{path}/{kind}/{index}", link)

    cpu = {"cpu_cores_count": os.cpu_count() or 1, "simd_count": 0, "location_id": 0, "domain": 0}
    to_gpus = [_link(model, None, card) for card in config.cards]
    node(None, cpu, {"heap_type": _SYSTEM_HEAP, "size_in_bytes": ram}, io_links=to_gpus, p2p_links=[])
    vram = {"heap_type": _VISIBLE_VRAM_HEAP, "size_in_bytes": config.vram}
    vram |= {"width": model.memory_width, "mem_clk_max": model.memory_mhz}
    for card in config.cards:
        peers = [_link(model, card, peer) for peer in config.cards if peer != card]
        direct, indirect = (peers, []) if model.xgmi_wiring else ([], peers)
        direct.insert(0, _link(model, card, None))
        node(card, _gpu_properties(model, card), vram, io_links=direct, p2p_links=indirect)


def _node_number(card: Card | None) -> int:
    """None is the CPU."""
    return card.index + 1 if card else 0


def _link(model: Model, source: Card | None, target: Card | None) -> _Properties:
    kind, weight, least, most = _PCIE, 20, 312, 2000 << model.pcie_generation
    engines = (1 << model.sdma_engines) - 1
    if source and target and model.xgmi_wiring:
        kind, weight, least, most = _XGMI, 15, 64000, 64000
        engines = 1 << model.xgmi_wiring[source.index][target.index]
    elif source and target:  # by way of the CPU
        weight, engines = 40, 0
    return {
        "type": kind,
        "node_from": _node_number(source),
        "node_to": _node_number(target),
        "weight": weight,
        "min_latency": 0,
        "max_latency": 0,
        "min_bandwidth": least,
        "max_bandwidth": most,
        "recommended_sdma_engine_id_mask": engines,
        "flags": 1,
    }


def _gpu_properties(model: Model, card: Card) -> _Properties:
    return {
        "cpu_cores_count": 0,
        "simd_count": model.compute_units * 4,
        "simd_id_base": _FIRST_SIMD,
        "max_waves_per_simd": 8,
        "lds_size_in_kb": model.lds_kib,
        "wave_front_size": 64,
        "array_count": model.dies * model.shader_engines,
        "simd_arrays_per_engine": 1,
        "cu_per_simd_array": model.units_per_engine,
        "simd_per_cu": 4,
        "max_slots_scratch_cu": 32,
        "gfx_target_version": model.gfx_target_version,
        "vendor_id": _VENDOR,
        "device_id": model.device_id,
        "location_id": card.pci_bus << 8,
        "domain": 0,
        "drm_render_minor": card.render_minor,
        "hive_id": _HIVE if model.xgmi_wiring else 0,
        "num_sdma_engines": model.sdma_engines,
        "num_sdma_xgmi_engines": model.xgmi_sdma_engines,
        "num_sdma_queues_per_engine": 8,
        "num_cp_queues": 24,
        "max_engine_clk_fcompute": model.engine_mhz,
        "fw_version": model.firmware,
        "capability": _DOORBELLS_V2
        | model.chip_revision << _CHIP_REVISION_SHIFT
        | _SRAM_ECC
        | _DEBUG_FIRMWARE,
        "sdma_fw_version": model.sdma_firmware,
        "unique_id": card.gpu_id,
        "num_xcc": model.dies,
    }


def _write_pci_device(tree: _Tree, card: Card, model: Model) -> str:
    """What the kernel shows of any PCI device. Each card is alone on a root bus."""
    bus = f"0000:{card.pci_bus:02x}"
    device = f"sys/devices/pci{bus}/{card.pci_address}"
    cpus = os.cpu_count() or 1
    speed = f"{2**model.pcie_generation}.0 GT/s PCIe"
    tree.files(
        device,
        {
            "vendor": hex(_VENDOR),
            "device": hex(model.device_id),
            "subsystem_vendor": hex(_VENDOR),
            "subsystem_device": f"{model.subsystem_id:#06x}",
            "class": f"{model.pci_class:#08x}",
            "revision": f"{model.pci_revision:#04x}",
            "max_link_width": 16,
            "max_link_speed": speed,
            "current_link_width": 16,
            "current_link_speed": speed,
            "numa_node": -1,
            "local_cpulist": f"0-{cpus - 1}",
            "local_cpus": ((1 << cpus) - 1).to_bytes(-(-cpus // 32) * 4, "big").hex(",", 4),
            "uevent": f"DRIVER=amdgpu\nPCI_ID={_VENDOR:04X}:{model.device_id:04X}\n"
            f"PCI_SLOT_NAME={card.pci_address}",
        },
    )
    # The header of the configuration space, which is all that a user other than root may read.
    header = _VENDOR, model.device_id, _MEMORY_AND_BUS_MASTER, model.pci_class << 8 | model.pci_revision
    subsystem = _VENDOR, model.subsystem_id
    (tree.folder(device) / "config").write_bytes(struct.pack("<HHII32xHH16x", *header, *subsystem))
    tree.folder(f"sys/devices/pci{bus}/pci_bus/{bus}")
    tree.link(f"sys/class/pci_bus/{bus}", f"sys/devices/pci{bus}/pci_bus/{bus}")
    tree.link(f"{device}/subsystem", "sys/bus/pci")
    tree.link(f"{device}/driver", "sys/bus/pci/drivers/amdgpu")
    for listing in (_PCI_DEVICES, "sys/bus/pci/drivers/amdgpu"):
        tree.link(f"{listing}/{card.pci_address}", device)
    return device


def _list_other_devices(tree: _Tree, config: VirtualConfig) -> None:
    """The host's PCI devices stay in the list, but for its own AMD GPUs."""
    hidden = {card.pci_address for card in config.cards}
    hidden.update(gpu.name for gpu in Path("/sys/bus/pci/drivers/amdgpu").glob("*:*"))
    listing = tree.folder(_PCI_DEVICES)
    for device in Path("/", _PCI_DEVICES).glob("*:*"):
        if device.name not in hidden:
            (listing / device.name).symlink_to(device)


def _write_card(tree: _Tree, card: Card, model: Model, vram: int, gtt: int) -> None:
    device = _write_pci_device(tree, card, model)
    tree.files(
        device,
        {
            "product_name": model.name,
            "unique_id": f"{card.gpu_id:016x}",
            "mem_info_vram_total": vram,
            "mem_info_vis_vram_total": vram,
            "mem_info_gtt_total": gtt,
            # The library fills these in whenever one is opened.
            "mem_info_vram_used": "",
            "mem_info_vis_vram_used": "",
            "mem_info_gtt_used": "",
        },
    )
    if model.dies > 1:  # all in one partition
        tree.files(device, {"current_compute_partition": "SPX", "current_memory_partition": "NPS1"})
    if model.xgmi_wiring:
        tree.files(device, {"xgmi_physical_id": card.index})
    firmware = {"mec_fw_version": model.firmware, "sdma_fw_version": model.sdma_firmware}
    tree.files(f"{device}/fw_version", {name: f"{version:#010x}" for name, version in firmware.items()})
    for name, minor in (
        (f"card{card.index}", card.index),
        (f"renderD{card.render_minor}", card.render_minor),
    ):
        tree.files("dev/dri", {name: ""})
        tree.link(f"{device}/drm/{name}/device", device)
        tree.link(f"sys/class/drm/{name}", f"{device}/drm/{name}")
        tree.link(f"sys/dev/char/226:{minor}", f"{device}/drm/{name}")
