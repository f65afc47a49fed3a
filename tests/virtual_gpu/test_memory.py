import os
import time

import pytest

from hip_regress._units import GiB, MiB

ADDRESS = 1 << 32
USERPTR = 4 | 1 << 31


def disk_use(gpu):
    return sum(file.stat().st_blocks * 512 for file in (gpu.folder / "buffers").iterdir())


def test_a_large_buffer_counts_in_full_and_costs_nothing(gpu, client):
    handle, _ = client.allocate(30 * GiB, ADDRESS)
    client.gpu_map(handle)
    assert gpu.probe.used() == 30 * GiB
    assert disk_use(gpu) == 0


def test_a_killed_process_gives_its_pages_back(gpu, client):
    _, offset = client.allocate(MiB)
    client.poke(client.cpu_map(offset, MiB), "bytes")
    assert disk_use(gpu) > 0
    client.kill()
    assert gpu.probe.used() == 0
    assert disk_use(gpu) == 0


def test_a_buffer_that_is_mapped_on_the_gpu_cannot_be_freed(gpu, client):
    handle, _ = client.allocate(MiB, ADDRESS)
    client.gpu_map(handle)
    assert client.free(handle) == "EBUSY"
    assert client.gpu_unmap(handle) is None
    assert client.gpu_unmap(handle) == "EINVAL"
    assert client.free(handle) is None
    assert client.free(handle) == "EINVAL"
    assert gpu.probe.used() == 0


def test_any_part_of_a_cpu_mapping_keeps_the_buffer(gpu, client):
    handle, offset = client.allocate(3 * MiB)
    address = client.cpu_map(offset, 3 * MiB)
    client.free(handle)
    client.cpu_unmap(address + MiB, MiB)
    client.cpu_unmap(address, MiB)
    assert gpu.probe.used() == 3 * MiB
    client.map_over(address + 2 * MiB, MiB)
    assert gpu.probe.used() == 0


def test_mapping_by_the_system_calls_number_reaches_the_driver(gpu, client):
    """Open MPI overwrites mmap and munmap with functions that do so."""
    mmap, munmap, shared, fixed_and_anonymous = 9, 11, 1, 0x32
    handle, offset = client.allocate(2 * MiB)
    render = client("render_fds[0]")
    address, usual = (
        client.system_call(mmap, 0, 2 * MiB, 3, shared, render, offset),
        client.cpu_map(offset, MiB),
    )
    client.poke(address, "text")
    assert client.peek(usual, 4) == "text"
    assert client.system_call(mmap, 0, 3 * MiB, 3, shared, render, offset) == "EINVAL"
    client.cpu_unmap(usual, MiB)
    client.free(handle)
    assert client.system_call(munmap, address, MiB) == 0
    assert gpu.probe.used() == 2 * MiB
    assert client.system_call(mmap, address + MiB, MiB, 3, fixed_and_anonymous, -1, 0) == address + MiB
    assert gpu.probe.used() == 0
    assert client.system_call(munmap, address + 1, MiB) == "EINVAL"


def test_a_cpu_mapping_must_fit_its_buffer(client):
    _, offset = client.allocate(MiB)
    assert client.cpu_map(offset, 2 * MiB) == "EINVAL"


def test_overlapping_mappings_are_refused_and_logged(gpu, client):
    client.gpu_map(client.allocate(2 * MiB, ADDRESS)[0])
    assert client.gpu_map(client.allocate(MiB, ADDRESS + MiB)[0]) == "EINVAL"
    assert client.gpu_map(client.allocate(MiB, ADDRESS + 2 * MiB)[0]) is None
    assert ["conflicts" in line for line in gpu.log()] == [True]
    assert gpu.faults() == []


def test_memory_without_an_address_cannot_be_mapped_through_kfd(client):
    assert client.gpu_map(client.allocate(MiB)[0]) == "EINVAL"


def test_pages_that_do_not_exist_cannot_be_pinned(client):
    assert client.allocate(4096, ADDRESS, USERPTR, pages=ADDRESS) == "EFAULT"


@pytest.mark.parametrize("config", [{"vram": 108 * MiB}], indirect=True)
def test_processes_share_the_vram_less_the_page_tables(start):
    first, second = start(), start()
    first.allocate(61 * MiB)
    assert second.available() == 38 * MiB
    assert second.allocate(40 * MiB) == "ENOMEM"
    assert second.allocate(39 * MiB) != "ENOMEM"
    first.kill()
    assert second.allocate(61 * MiB) != "ENOMEM"


@pytest.mark.parametrize("config", [{"free_delay": 1.0}], indirect=True)
def test_a_late_driver_counts_freed_memory_for_a_while(gpu, client):
    handle, _ = client.allocate(MiB)
    began = time.monotonic()
    client.free(handle)
    while gpu.probe.used() == MiB and time.monotonic() < began + 30:
        time.sleep(0.02)
    assert time.monotonic() - began >= 1.0
    assert gpu.probe.used() == 0


def test_buffers_need_no_descriptors(gpu, client):
    client.use_up_descriptors()
    client(f"[gpu_map(allocate(PAGE, {ADDRESS} + n * PAGE)[0]) for n in range(500)]")
    assert gpu.probe.used() == 500 * 4096
    assert client.export_dmabuf(client.allocate(MiB)[0]) == "EMFILE"
    assert gpu.faults() == []


@pytest.mark.parametrize("config", [{"gpus": 2}], indirect=True)
def test_sysfs_shows_each_gpus_live_memory(gpu, client):
    client.allocate(3 * MiB, gpu=1)
    client.allocate(MiB, flags=2)
    assert client.read("/sys/class/drm/card1/device/mem_info_vram_used") == str(3 * MiB)
    assert client.read("/sys/class/drm/card0/device/mem_info_vram_used") == "0"
    assert client.read(f"/sys/bus/pci/devices/{gpu.pci_address(0)}/mem_info_gtt_used") == str(MiB)
    assert client("os.path.realpath('/sys/class/drm/renderD129/device')").endswith(gpu.pci_address(1))


def test_a_forked_child_neither_uses_nor_keeps_its_parents_memory(gpu, client):
    handle, _ = client.allocate(MiB)
    assert client(f"fork(lambda: free({handle}))") == "EBADF"
    assert gpu.probe.used() == MiB
    client.kill()
    assert gpu.probe.used() == 0


def test_a_forked_child_can_open_the_gpu_afresh(gpu, client):
    client.allocate(MiB)
    client(f"fork(lambda: (connect(), allocate({2 * MiB})))")
    client.kill()
    assert gpu.probe.used() == 2 * MiB


def test_the_state_is_private_to_the_user(gpu):
    assert os.stat(gpu.folder).st_mode & 0o777 == 0o700
