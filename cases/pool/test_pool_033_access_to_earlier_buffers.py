"""A peer's access to a pool covers the buffers that were allocated before it was given.

The pool's GPU has peer access to a second GPU, but not the other way round. The program then gives that
second GPU access to the pool, and a kernel there writes to a buffer that already exists.
Our hunt found this, and we know of no public report.
"""

from hip_regress import NULL, Bug, Crash, Error, KiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorIllegalAddress, hipMemAccessFlagsProtReadWrite

PEER = 1


@reproducer("POOL-033", gpus=2, harmful="it ends in a GPU memory fault")
@variants(is_enabled={"peer access the other way": True, "no peer access": control(False)})
def test_peer_reaches_an_earlier_buffer(worker: Worker, is_enabled: bool) -> None:
    if is_enabled:
        worker.hipDeviceEnablePeerAccess(PEER)
    pool = worker.hipMemPoolCreate()
    buffer = worker.hipMallocFromPoolAsync(4 * KiB, pool, NULL)
    worker.stamp(buffer, KiB, 0xA1)
    worker.hipDeviceSynchronize()
    with under_test():
        worker.hipMemPoolSetAccess(pool, hipMemAccessFlagsProtReadWrite, PEER)
        worker.hipSetDevice(PEER)
        stamp, stream = worker.load_kernel("stamp"), worker.hipStreamCreate()
        gate = worker.hold(stream)  # so that a fault always shows in the same call
        worker.launch(stamp, 1, KiB // 4, buffer, 1, 0xB2B2B2B2, stream=stream)
        with worker.waits_for(gate):
            worker.hipStreamSynchronize(stream)
        worker.expect_stamps(buffer, KiB, 0xB2)


case_notes(
    test_peer_reaches_an_earlier_buffer,
    known=[
        Bug(
            Error("hipStreamSynchronize", hipErrorIllegalAddress),
            Crash("hipStreamSynchronize", "SIGABRT"),
            title="hipMemPoolSetAccess skips existing buffers if peer access is enabled the other way",
            trigger=When(
                "hipMemPoolSetAccess",
                after="hipMallocAsync",
                earlier=["hipDeviceEnablePeerAccess", "hipIpcOpenMemHandle"],
            ),
            after_effects=[Error(code=hipErrorIllegalAddress), Crash(signal="SIGABRT")],
            cause="Heap::SetAccess skips a buffer whose view on the peer is marked as open to peers. "
            "Device::createMemory marks every new view so, once some GPU has peer access to that peer. "
            "Opening an IPC handle on that peer can have the same effect.",
            where="Heap::SetAccess in CLR's hip_mempool_impl.cpp",
        )
    ],
    workaround="Call hipMemPoolSetAccess before you allocate from the pool.",
)
