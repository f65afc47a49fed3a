import os
import signal

import pytest

from hip_regress._units import MiB

ADDRESS = 1 << 32
MEMORY_EVENT, HARDWARE_EVENT = 8, 3
NOT_PRESENT, READ_ONLY = 1, 1 << 32


def after(client, event, action):
    return client(f"exception_after({event}, lambda: {action})")


def test_a_copy_crosses_adjacent_mappings_that_the_cpu_cannot_see(client):
    for address in (ADDRESS, ADDRESS + MiB):
        client.gem_map(client.gem_import(client.export_dmabuf(client.allocate(MiB)[0])), address, MiB)
    host = client.pinned()
    client.poke(host, "across")
    client.copy(ADDRESS + MiB - 3, host, 6)
    client.copy(host + 100, ADDRESS + MiB - 3, 6)
    assert client.peek(host + 100, 6) == "across"


def test_a_broadcast_copies_to_both_targets(gpu, client):
    host = client.pinned()
    client.poke(host, "both")
    broadcast = f"submit(1 | 1 << 27, 3, 0, *halves({host}, {host + 64}, {host + 128}))"
    client(f"CopyQueue().{broadcast}.copy({host + 192}, {host}, 4).finish()")
    assert [client.peek(host + offset, 5) for offset in (64, 128, 192)] == ["both\0"] * 3
    assert gpu.faults() == []


def test_a_write_stores_the_words_that_follow_it(client):
    host = client.pinned()
    client(f"CopyQueue().submit(2, *halves({host}), 1, 0x64636261, 0x68676665).finish()")
    assert client.peek(host, 9) == "abcdefgh\0"


@pytest.mark.parametrize("config", [{"gpus": 2}], indirect=True)
def test_a_peer_reaches_a_buffer_only_once_it_is_mapped_there(client):
    handle, offset = client.allocate(MiB, ADDRESS)
    client.poke(client.cpu_map(offset, MiB), "peer")
    client.gpu_map(handle, gpu=1)
    host = client.pinned(gpu=1)
    client.copy(host, ADDRESS, 4, gpu=1)
    assert client.peek(host, 4) == "peer"
    assert after(client, MEMORY_EVENT, f"CopyQueue(0).copy(pinned(), {ADDRESS}, 4)")[2] == ADDRESS


def test_an_unmapped_address_is_the_programs_fault_not_ours(gpu, client):
    fault = after(client, MEMORY_EVENT, f"CopyQueue().copy({ADDRESS + 8}, pinned(), 4)")
    assert (fault[0], fault[2]) == (NOT_PRESENT, ADDRESS)
    assert "page fault" in gpu.log()[0]
    assert gpu.faults() == []


def test_a_write_to_a_read_only_mapping_faults(client):
    client.gem_map(client.gem_import(client.export_dmabuf(client.allocate(MiB)[0])), ADDRESS, MiB, flags=2)
    assert after(client, MEMORY_EVENT, f"CopyQueue().copy({ADDRESS}, pinned(), 4)")[0] == READ_ONLY


def test_a_read_of_a_mapping_without_access_faults(client):
    client.gem_map(client.gem_import(client.export_dmabuf(client.allocate(MiB)[0])), ADDRESS, MiB, flags=0)
    assert after(client, MEMORY_EVENT, f"CopyQueue().copy(pinned(), {ADDRESS}, 4)")[2] == ADDRESS


def test_pinned_pages_that_the_program_unmapped_give_a_fault_not_a_crash(gpu, client):
    # A handler that the program installs later must not come first.
    client("__import__('faulthandler').enable()")
    queue = "(queue := CopyQueue(), gone := pinned(), cpu_unmap(gone, PAGE), queue.copy(gone, queue.ring, 4))"
    assert after(client, MEMORY_EVENT, queue)[0] == NOT_PRESENT
    assert gpu.faults() == []


def test_a_page_that_the_disk_cannot_supply_is_our_fault(gpu, client):
    client.gpu_map(client.allocate(MiB, ADDRESS)[0])
    # A page beyond the file's end raises the same SIGBUS as a full disk.
    os.truncate(next((gpu.folder / "buffers").iterdir()), 0)
    assert after(client, HARDWARE_EVENT, f"CopyQueue().copy({ADDRESS}, pinned(), 4)")
    assert "No space left" in gpu.faults()[0]


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("kfd(0x1E, 'Q', 0)", "AMDKFD_IOC_ALLOC_QUEUE_GWS"),
        ("kfd(0x7F, 'Q', 0)", "KFD ioctl 0x7f"),
        ("drm(0x44, 'Q', 0)", "DRM_IOCTL_AMDGPU_CS"),
        (f"exception_after({HARDWARE_EVENT}, lambda: CopyQueue().submit(17))", "SDMA opcode 17"),
    ],
)
def test_what_is_missing_is_reported_by_name(gpu, start, capfd, call, name):
    start()(call)
    assert [name in fault for fault in gpu.faults()] == [True]
    assert name in capfd.readouterr().err


def test_a_crash_in_our_code_is_told_from_the_programs(gpu, start):
    assert start().peek(8, 1) == f"exit status {-signal.SIGSEGV}"
    assert gpu.faults() == []
    assert start()("kfd(0x0C, 'QIIII', 8, 1, 1, 0, 0)") == f"exit status {-signal.SIGSEGV}"
    assert "crashed in the virtual GPU's own code" in gpu.faults()[0]


def test_the_programs_crash_handler_still_runs(start, capfd):
    client = start()
    client("__import__('faulthandler').enable()")
    # A child of vfork resets its handlers while it shares our memory.
    client("__import__('subprocess').call('true')")
    assert client.peek(8, 1) == f"exit status {-signal.SIGSEGV}"
    assert "Fatal Python error: Segmentation fault" in capfd.readouterr().err


def test_an_event_resets_itself_but_its_age_tells_a_late_waiter(client):
    event = client.create_event()
    assert client.wait_event(event, 1, age=1) is None
    client.set_event(event)
    assert client.wait_event(event, 0) is not None
    assert client.wait_event(event, 0) is None
    assert client.wait_event(event, 0, age=1)[0] == 2
    assert client.wait_event(event, 0, age=2) is None


def test_overhead_is_all_that_the_driver_adds_to_a_process(gpu, client):
    client("CopyQueue(), CopyQueue()")
    overhead = gpu.overhead(client.process.pid)
    assert len(os.listdir(f"/proc/{client.process.pid}/task")) == 1 + overhead.threads
    # The standard three, three sockets and two device files.
    assert len(os.listdir(f"/proc/{client.process.pid}/fd")) == 8 + overhead.descriptors


def test_other_jobs_are_the_other_live_users(gpu, start):
    ours, other, dead = start(), start(), start()
    dead.kill()
    assert gpu.other_jobs(frozenset({ours.process.pid})) == [f"process {other.process.pid}"]
