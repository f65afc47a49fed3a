"""What the driver says of each model, and the copy engines that it has."""

from pathlib import Path

import pytest

XGMI_QUEUE, QUEUE_ON_ENGINE = 3, 4
ENGINE, DEVICE, BIOS = 0x02, 0x16, 0x1B
MI210, MI300X, MI355X = {"model": "mi210"}, {"model": "mi300x"}, {"model": "mi355x"}


def properties(client, path):
    text = client.read(f"/sys/class/kfd/kfd/topology/nodes/{path}/properties")
    return {key: int(value) for key, value in map(str.split, text.splitlines())}


@pytest.mark.parametrize(
    ("config", "device", "units", "compute_version"),
    [(MI210, 0x740F, 104, 0x090402), (MI300X, 0x74A1, 304, 0x090403), (MI355X, 0x75A3, 256, 0x090500)],
    indirect=["config"],
)
def test_the_ioctls_and_the_topology_describe_the_same_gpu(client, device, units, compute_version):
    node, info = properties(client, 1), client.query(DEVICE)
    assert (node["device_id"], node["simd_count"] // node["simd_per_cu"]) == (device, units)
    assert (info[0], info[12]) == (device, units)
    assert client.query(ENGINE, 1)[6:8] == [0xF, compute_version]


@pytest.mark.parametrize(
    ("config", "pci_class"), [(MI210 | {"gpus": 2}, 0x0380), (MI300X, 0x1200)], indirect=["config"]
)
def test_the_cards_are_listed_among_the_hosts_pci_devices(gpu, client, pci_class):
    others = {
        device.name
        for device in Path("/sys/bus/pci/devices").glob("*")
        if (device / "driver").resolve().name != "amdgpu"
    }
    assert set(client("os.listdir('/sys/bus/pci/devices/')")) == others | set(gpu.addresses)
    # RCCL finds a card by this path.
    address = gpu.addresses[-1]
    card = client(f"os.path.realpath('/sys/class/pci_bus/{address[:7]}/../../{address}')")
    assert card == f"/sys/devices/pci{address[:7]}/{address}"
    assert client.read(f"{card}/class") == f"0x{pci_class:04x}00"
    header = client(f"struct.unpack('<HH6xH52x', open('{card}/config', 'rb').read())")
    assert header == [0x1002, properties(client, 1)["device_id"], pci_class]
    assert int(client.read(f"{card}/fw_version/mec_fw_version"), 16) == properties(client, 1)["fw_version"]


def test_there_is_no_graphics_ring_and_no_bios(client):
    assert client.query(ENGINE, 0)[6] == 0
    assert (client.query(ENGINE, 1, 1), client.query(ENGINE, 99)) == ("EINVAL", "EINVAL")
    assert (client.query(BIOS, 3), client.query(BIOS, 2)) == ([0] * 16, "EINVAL")


@pytest.mark.parametrize("config", [MI300X | {"gpus": 8}], indirect=True)
def test_each_xgmi_link_has_a_copy_engine_of_its_own(client):
    for node in range(1, 9):
        links = [properties(client, f"{node}/io_links/{index}") for index in range(1, 8)]
        assert {(link["type"], link["node_to"]) for link in links} == {
            (11, n) for n in range(1, 9) if n != node
        }
        assert {link["recommended_sdma_engine_id_mask"] for link in links} == {
            1 << n for n in range(2, 16, 2)
        }


@pytest.mark.parametrize(
    ("config", "kind", "engine", "listed_as"),
    [
        (MI300X, XGMI_QUEUE, 0, "4"),
        (MI300X, QUEUE_ON_ENGINE, 1, "1"),
        (MI300X, QUEUE_ON_ENGINE, 15, "4"),
    ],
    indirect=["config"],
)
def test_every_kind_of_copy_queue_copies(client, kind, engine, listed_as):
    page = client.pinned()
    client.poke(page, "text")
    assert client.copy(page + 8, page, 4, kind=kind, engine=engine) is None
    assert client.peek(page + 8, 4) == "text"
    assert client.read(f"/sys/class/kfd/kfd/proc/{client.process.pid}/queues/0/type") == listed_as


@pytest.mark.parametrize(
    ("config", "kind", "engine", "error"),
    [
        (MI300X, QUEUE_ON_ENGINE, 16, "EINVAL"),
        (MI210, QUEUE_ON_ENGINE, 2, "EINVAL"),
        (MI210, XGMI_QUEUE, 0, "ENOMEM"),
    ],
    indirect=["config"],
)
def test_a_queue_on_an_engine_that_is_not_there_is_refused(client, kind, engine, error):
    assert client.CopyQueue(kind=kind, engine=engine) == error
