"""hipMemMap does not wait for unrelated work.

An allocator grows while a stream is busy. If that stream's work is in turn waiting for the thread that maps,
a map that waits is a deadlock.
"""

from hip_regress import Bug, Fact, Hang, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipStreamNonBlocking


@reproducer("VMM-023")
@variants(flags={"blocking stream": 0, "non-blocking stream": control(hipStreamNonBlocking)})
def test_map_returns_at_once(worker: Worker, flags: int) -> None:
    size = worker.require_vmm()
    handle, address = worker.hipMemCreate(size), worker.hipMemAddressReserve(size)
    gate = worker.hold(worker.hipStreamCreateWithFlags(flags))
    with under_test(), worker.does_not_wait_for(gate):
        worker.hipMemMap(address, size, handle)
    worker.release(gate)
    worker.hipMemSetAccess(address, size)
    worker.stamp(address, size, 0xA1)
    worker.expect_stamps(address, size, 0xA1)
    worker.hipMemUnmap(address, size)


case_notes(
    test_map_returns_at_once,
    reports=["https://github.com/ROCm/rocm-systems/pull/6982"],
    known=[
        Bug(
            Hang("hipMemMap"),
            title="hipMemMap waits for unrelated work on blocking streams",
            trigger=When("hipMemMap", Fact.BLOCKING_STREAM_HELD),
            since="6.1",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/6982",
            cause="hipMemMap queues a VirtualMapCommand on the null stream and waits for it. The null stream "
            "first waits for every blocking stream.",
            where="hipMemMap in CLR's hip_vm.cpp",
        )
    ],
    workaround="Create streams with hipStreamNonBlocking, and keep long work off the null stream.",
)
