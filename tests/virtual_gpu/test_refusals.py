"""What is not implemented is refused by name, down to a single bit."""

import pytest

from tests.virtual_gpu import packets
from tests.virtual_gpu.packets import EXECUTABLE, S_ENDPGM, halves

HARDWARE_EVENT = 3


def aql(*words):
    return [*words, *[0] * (16 - len(words))]


def sound_packets(data, kernel):
    """Each with its queue, and a word and a bit in it that mean something on some GPU, or nothing yet."""
    address = halves(data)
    jump = packets.jump(data, 0)
    return {
        "copy, encrypted": ("CopyQueue", [1, 3, 0, *address, *halves(data + 64)], 0, 18),
        "copy, swapping bytes": ("CopyQueue", [1, 3, 0, *address, *halves(data + 64)], 2, 16),
        "rectangle, swapping bytes": (
            "CopyQueue",
            [0x401, *address, 0, 0, 0, *address, 0, 0, 0, 0, 0],
            12,
            24,
        ),
        "write, swapping bytes": ("CopyQueue", [2, *address, 0, 0], 3, 24),
        "fence, to a physical address": ("CopyQueue", [5, *address, 0], 0, 23),
        "fence, misaligned": ("CopyQueue", [5, *address, 0], 1, 1),
        "trap": ("CopyQueue", [6, 0], 1, 28),
        "poll": ("CopyQueue", [8, *address, 0, 0, 0], 0, 27),
        "atomic, in a loop": ("CopyQueue", [10 | 47 << 25, *address, 0, 0, 0, 0, 0], 0, 16),
        "fill, swapping bytes": ("CopyQueue", [11, *address, 0, 0], 0, 16),
        "timestamp": ("CopyQueue", [0x20D, *address], 0, 24),
        "NOP": ("CopyQueue", [0], 0, 30),
        "predicate": ("Pm4Queue", packets.write_data(data, 0), 0, 0),
        "write from another engine": ("Pm4Queue", packets.write_data(data, 0), 1, 30),
        "wait that writes": ("Pm4Queue", packets.wait_until(data, 0), 1, 6),
        "release to GDS": ("Pm4Queue", packets.release(data, 0), 2, 31),
        "chained buffer": ("Pm4Queue", jump, 3, 20),
        "indexed registers": ("Pm4Queue", packets.set_registers(0x40, 0), 1, 28),
        "barrier": ("AqlQueue", aql(3), 0, 13),
        "barrier-value": ("AqlQueue", aql(2 << 16), 8, 2),
        "PM4 in AQL": ("AqlQueue", aql(1 << 16, *jump, 10), 6, 0),
        "dispatch": ("AqlQueue", packets.aql_dispatch(kernel), 2, 16),
    }


@pytest.fixture
def kernel(client):
    address = client.pinned(flags=EXECUTABLE)
    client.store(address, *packets.descriptor())
    client.store(address + 256, S_ENDPGM)
    return address


def refusal(gpu, client, queue, words):
    assert client(f"exception_after({HARDWARE_EVENT}, lambda: {queue}().submit(*{words}))")
    (fault,) = gpu.faults()
    return fault


@pytest.mark.parametrize("name", sound_packets(0, 0))
def test_a_packet_runs_but_not_with_one_more_bit(gpu, client, kernel, name):
    queue, words, word, bit = sound_packets(client.pinned(), kernel)[name]
    client(f"{queue}().submit(*{words}).finish()")
    assert gpu.faults() == []
    words[word] |= 1 << bit
    assert f"bit {bit} of word {word} of " in refusal(gpu, client, queue, words)


@pytest.mark.parametrize(
    ("word", "bit", "place"),
    [
        (6, 0, "word 6 of the kernel's descriptor"),
        (14, 7, "word 14 of the kernel's descriptor"),
        (12, 20, "word 0 of COMPUTE_PGM_RSRC"),  # privileged
        (13, 30, "word 1 of COMPUTE_PGM_RSRC"),  # traps on a division by zero
        (11, 6, "word 2 of COMPUTE_PGM_RSRC"),
    ],
)
def test_a_bit_of_a_descriptor(gpu, client, kernel, word, bit, place):
    client.store(kernel + 4 * word, 1 << bit)
    assert f"bit {bit} of {place}" in refusal(gpu, client, "AqlQueue", packets.aql_dispatch(kernel))


def test_a_compute_register(gpu, client, kernel):
    start_x = packets.set_registers(0x04, 1)
    fault = refusal(gpu, client, "Pm4Queue", start_x + packets.pm4_dispatch(kernel + 256))
    assert "bit 0 of word 4 of the compute registers" in fault


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("allocate(4096, flags=VRAM | 1 << 27)", "bit 27 of the flags of AMDKFD_IOC_ALLOC_MEMORY_OF_GPU"),
        ("allocate(4096, flags=VRAM | GTT)", "several kinds"),
        ("gem_map(0, 1 << 32, 4096, flags=7)", "bit 0 of the flags of DRM_IOCTL_AMDGPU_GEM_VA"),
        ("Queue(0, 4, percentage=100 | 1 << 8)", "bit 8 of a queue's percentage"),
        ("kfd(0x25, 'QII', 0, 5, 0)", "bit 2 of the mode of AMDKFD_IOC_RUNTIME_ENABLE"),
        (
            "kfd(0x04, 'QQ4I', 0, 0, gpu_ids[0], 0, 0, 1)",
            "bit 0 of the flags of AMDKFD_IOC_SET_MEMORY_POLICY",
        ),
        ("kfd(0x23, 'QIIQ', 0, gpu_ids[0], 0, 256)", "byte 17 of KFD ioctl 0x23"),
        ("query(0x15, 0x1234, 1)", "register 0x1234"),
    ],
)
def test_an_argument_of_an_ioctl(gpu, client, call, named):
    assert client(call) == "EIO"
    assert [named in fault for fault in gpu.faults()] == [True]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("Queue(0, 4, priority=16)", "EINVAL"),
        ("kfd(0x07, 'Q4I', 0, Pm4Queue().id, 0, 101, 0)", "EINVAL"),
        ("kfd(0x1A, 'IIQ', Pm4Queue().id, 31, 8)", "EINVAL"),
        ("kfd(0x04, 'QQ4I', 0, 0, gpu_ids[0], 2, 0, 0)", "EINVAL"),
        ("kfd(0x13, 'QQII', 0, 0, 1, 0)", "EINVAL"),
        ("drm(0x2D, 'IIi', 1, 1, 0)", "EINVAL"),
        ("enable_runtime(), enable_runtime()", "EBUSY"),
        ("Pm4Queue(), enable_runtime()", "EEXIST"),
        ("Pm4Queue(), kfd(0x21, 'i', 0)", "EBUSY"),
    ],
)
def test_what_the_real_driver_refuses_too_is_no_fault_of_ours(gpu, client, call, error):
    assert (client(call), gpu.faults()) == (error, [])
