"""How a process and its buffers show in /sys/class/kfd/kfd/proc and in /proc."""

import pytest

from hip_regress._units import MiB

PROC = "/sys/class/kfd/kfd/proc"
GTT = 2


def listed(reader):
    return {int(name) for name in reader(f"os.listdir('{PROC}')")}


def test_only_live_users_of_kfd_are_listed(gpu, client, start):
    other = start()
    assert listed(client) == {client.process.pid, other.process.pid}
    other.kill()
    assert client.read(f"{PROC}/{other.process.pid}/pasid") == "ENOENT"
    assert listed(client) == {client.process.pid}
    # As amd-smi does.
    ask = "render_fds.__setitem__(0, os.open('/dev/dri/renderD128', os.O_RDWR)) or query(0)[0]"
    assert client(f"fork(lambda: ({ask}, os.listdir('{PROC}')))") == [1, [str(client.process.pid)]]


@pytest.mark.parametrize("config", [{"gpus": 2}], indirect=True)
def test_a_process_is_charged_for_the_vram_that_it_allocated_until_it_frees_it(gpu, client, start):
    importer = start()

    def charged(process):
        cards = gpu.config.cards
        return [int(importer.read(f"{PROC}/{process.process.pid}/vram_{card.gpu_id}")) for card in cards]

    shared = client.allocate(100 * MiB)[0]
    client.allocate(1)
    client.allocate(MiB, flags=GTT)
    client.allocate(2 * MiB, gpu=1)
    assert charged(client) == [100 * MiB + 4096, 2 * MiB]
    imported = importer.import_handle(client.export_handle(shared))[0]
    client.free(shared)
    assert (charged(client), charged(importer)) == ([4096, 2 * MiB], [0, 0])
    assert gpu.probe.used() == 100 * MiB + 4096
    importer.free(imported)
    assert charged(importer) == [0, 0]


def test_a_queue_is_listed_while_it_lives(gpu, client):
    queue = client("CopyQueue().id")
    folder = f"{PROC}/{client.process.pid}/queues/{queue}"
    values = [int(client.read(f"{folder}/{name}")) for name in ("gpuid", "size", "type")]
    assert values == [gpu.config.cards[0].gpu_id, 4096, 1]
    client.kfd(0x03, "II", queue, 0)
    assert client.read(f"{folder}/type") == "ENOENT"


@pytest.mark.parametrize("config", [{"gpus": 2}], indirect=True)
def test_a_mapping_shows_as_the_render_node(client, start):
    offset = client.allocate(MiB, gpu=1)[1]
    address = client(f"cpu_map({offset}, {MiB}, render_fds[1])")
    client.cpu_unmap(address, 4096)
    other, process = start(), f"/proc/{client.process.pid}"
    relative = f"os.open('maps', os.O_RDONLY, dir_fd=os.open('{process}', os.O_RDONLY))"
    for reader, path in ((client, "'/proc/self/maps'"), (other, f"'{process}/smaps'"), (other, relative)):
        (line,) = reader(f"[line for line in read({path}).splitlines() if '/dev/dri' in line]")
        assert line.startswith(f"{address + 4096:x}-{address + MiB:x} rw-s {offset + 4096:08x} ")
        assert line[72:] == " /dev/dri/renderD129"
    assert client("'[stack]' in read('/proc/self/maps')")


def test_descriptors_show_as_the_devices_with_their_memory(gpu, client, start):
    for address, size, flags in ((1 << 30, 3 * MiB, 1), (2 << 30, MiB, GTT)):
        handle, offset = client.allocate(size, address, flags)
        client.gpu_map(handle)
        client.cpu_map(offset, size)
    other, process = start(), f"/proc/{client.process.pid}"
    kfd, render, second = client("kfd_fd, render_fds[0], os.open('/dev/dri/renderD128', os.O_RDWR)")
    links = [other(f"os.readlink('{process}/fd/{fd}')") for fd in (kfd, render)]
    assert links == ["/dev/kfd", "/dev/dri/renderD128"]

    def info(fd):
        lines = dict(line.split(":", 1) for line in other.read(f"{process}/fdinfo/{fd}").splitlines())
        return [lines.get(f"drm-{key}", "").strip() for key in ("pdev", "memory-vram", "memory-gtt")]

    assert info(render) == [gpu.pci_address(), "3072 KiB", "1024 KiB"]
    assert info(second) == [gpu.pci_address(), "0 KiB", "0 KiB"]
    assert info(kfd) == ["", "", ""]
