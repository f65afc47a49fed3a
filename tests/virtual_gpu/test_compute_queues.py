"""PM4 queues, and the errors of AQL queues."""

import pytest

from tests.virtual_gpu import packets
from tests.virtual_gpu.packets import EXECUTABLE, S_ENDPGM

MEMORY_EVENT = 8
# Stores HW_ID's engine and unit at s[0:1] + 4 * s2.
NOTES_ITS_UNIT = [
    0xB8833A04,  # s_getreg_b32 s3, hwreg(HW_REG_HW_ID, 8, 8)
    0x8E028202,  # s_lshl_b32 s2, s2, 2
    *(0xC04000C0, 0x00000002),  # s_store_dword s3, s[0:1], s2
    S_ENDPGM,
]


def run(client, words):
    client(f"Pm4Queue().submit(*{words}).finish()")


def code(client, words):
    address = client.pinned(flags=EXECUTABLE)
    client.store(address, *words)
    return address


def test_writes_wrap_the_ring_and_so_does_the_read_pointer(client):
    target = client.pinned()
    client("(queue := Pm4Queue())")
    for value in (1, 2, 3):
        client("queue.submit(0xFFFF1002).finish()")
        client(f"queue.submit(*{packets.write_data(target, *[value] * 400)}).finish()")
        assert client.load(target, 401) == [value] * 400 + [0]
    assert client("queue.done.value") == 3 * 405 - 1024


def test_a_buffer_goes_on_where_it_waited_and_a_release_interrupts(gpu, client):
    data, event = client.pinned(), client.create_event()
    inside = [
        *packets.write_data(data, 1),
        *packets.wait_until(data + 4, 7),
        *packets.write_data(data + 8, 3),
    ]
    words = [*packets.jump(code(client, inside), len(inside)), *packets.release(data + 12, 4, event)]
    client(f"Pm4Queue().submit(*{words})")
    run(client, packets.wait_until(data, 1))
    assert client.load(data, 4) == [1, 0, 0, 0]
    client.store(data, 9, 7)
    assert client.wait_event(event, 20_000) is not None
    assert (client.load(data, 4), gpu.faults()) == ([9, 7, 3, 4], [])


def test_a_dispatch_takes_its_registers_and_keeps_to_the_queues_compute_units(client):
    out = client.pinned()
    words = packets.pm4_dispatch(code(client, NOTES_ITS_UNIT), 4, packets.halves(out))
    run(client, words)
    assert [place >> 5 for place in client.load(out, 4)] == [0, 1, 2, 3]
    client(f"Pm4Queue().mask_units(0b100100).submit(*{words}).finish()")
    assert [place >> 5 for place in client.load(out, 4)] == [2, 5, 2, 5]


def test_code_on_a_page_that_is_not_executable_faults(gpu, client):
    address = client.pinned()
    client.store(address, S_ENDPGM)
    action = f"lambda: Pm4Queue().submit(*{packets.pm4_dispatch(address)})"
    assert (client(f"exception_after({MEMORY_EVENT}, {action})")[2], gpu.faults()) == (address, [])


@pytest.mark.parametrize(
    ("packet", "exception", "logged"),
    [
        (packets.aql_dispatch(256, dimensions=4), 16, "no dimensions"),
        (packets.aql_dispatch(256, lds=65537), 17, "LDS"),
        (packets.aql_dispatch(0), 18, "null kernel"),
        ([0xFFFF, *[0] * 15], 20, "type 255"),
        (packets.aql_dispatch(256, workgroup=1025), 21, "workgroup"),
    ],
)
def test_a_malformed_packet_is_the_programs_error_and_stops_its_queue_alone(
    gpu, client, packet, exception, logged
):
    client.enable_runtime()
    assert client(f"(queue := AqlQueue()).submit(*{packet}).exception(), queue.done.value") == [exception, 0]
    assert logged in gpu.log()[0]
    client("AqlQueue().submit(3, *[0] * 15).finish()")
    assert gpu.faults() == []
