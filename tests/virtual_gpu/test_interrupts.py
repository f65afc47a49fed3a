"""Interrupts from the GPU, and the calls to the host that a kernel makes with them."""

import sys
from pathlib import Path

import pytest

SHADER = Path(__file__).parent / "shader"
SDMA_TRAP = 6


def test_an_interrupt_with_part_of_an_id_sets_the_event_whose_mailbox_is_marked(client):
    handle, offset = client("allocate(8 * 4096, 1 << 40, GTT | WRITABLE)")
    mailboxes = client.cpu_map(offset, 8 * 4096)
    first = client(f"kfd(0x08, 'Q6I', {handle}, 0, SIGNAL_EVENT, 1, 0, 0, 0)[5]")
    *_, namesake = client("[create_event() for _ in range(256)]")
    assert namesake % 256 == first

    def set_by(payload):
        client(f"CopyQueue().submit({SDMA_TRAP}, {payload}).finish()")
        return [event for event in (first, namesake) if client.wait_event(event, 0)]

    client.poke(mailboxes + 8 * namesake, "mail")
    assert set_by(first) == [namesake]
    assert set_by(first) == []
    client.poke(mailboxes + 8 * first, "mail")
    assert set_by(first) == [first]


@pytest.mark.parametrize("runtime", ["6.3.3", "7.2.4"])
@pytest.mark.parametrize(("model", "target"), [("mi210", "gfx90a"), ("mi300x", "gfx942")])
def test_a_kernel_prints_allocates_and_asserts(hip_regress, runtime, model, target):
    program = (sys.executable, SHADER / "launch.py", target, "greet", "allocate", "meet", "insist")
    source = (SHADER / "kernels" / "hostcall.cu").read_text()
    done = hip_regress("exec", "--runtime", runtime, "--model", model, "--", *program, input=source)
    greetings = [f"from {group}.{item} {item / 4:.2f}" for group in (0, 1) for item in (1, 65)]
    kept = ["kept 0", "kept 2", "kept 2000", "kept 2002"]
    assert sorted(done.stdout.splitlines()[:10]) == [*greetings, *kept, "met 0", "met 1"], done.stderr
    assert "hostcall.cu:7: insist: Device-side assertion `in range' failed." in done.stderr
    assert "HSA_STATUS_ERROR_EXCEPTION" in done.stderr
    assert done.status != 0
