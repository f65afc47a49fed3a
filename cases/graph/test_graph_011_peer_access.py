"""A captured allocation is open to the GPUs that its pool is open to.

The manual says that a captured allocation takes its accessibility from hipMemPoolSetAccess. Here a second GPU
is given access to the pool, a graph allocates, and a kernel on that GPU writes to the buffer.
"""

from hip_regress import Bug, Crash, Error, Fact, KiB, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorIllegalAddress, hipMemAccessFlagsProtReadWrite

PEER = 1


@reproducer("GRAPH-011", gpus=2, harmful="it ends in a GPU memory fault")
@variants(is_captured={"captured": True, "not captured": control(False)})
def test_peer_reaches_graph_memory(worker: Worker, is_captured: bool) -> None:
    worker.hipMemPoolSetAccess(worker.hipDeviceGetDefaultMemPool(), hipMemAccessFlagsProtReadWrite, PEER)
    own = worker.hipStreamCreate()
    if is_captured:
        worker.hipStreamBeginCapture(own)
    buffer = worker.hipMallocAsync(2 * MiB, own)
    if is_captured:
        worker.hipGraphLaunch(worker.hipGraphInstantiateWithFlags(worker.hipStreamEndCapture(own)), own)
    worker.hipStreamSynchronize(own)
    worker.hipSetDevice(PEER)
    stamp, stream = worker.load_kernel("stamp"), worker.hipStreamCreate()
    with under_test():
        gate = worker.hold(stream)  # so that a fault always shows in the same call
        worker.launch(stamp, 1, KiB // 4, buffer, 1, 0xB2B2B2B2, stream=stream)
        with worker.waits_for(gate):
            worker.hipStreamSynchronize(stream)
        worker.expect_stamps(buffer, KiB, 0xB2)
    worker.hipFree(buffer)


case_notes(
    test_peer_reaches_graph_memory,
    reports=["https://github.com/ROCm/rocm-systems/pull/10778"],
    known=[
        Bug(
            Error("hipStreamSynchronize", hipErrorIllegalAddress),
            Crash("hipStreamSynchronize", "SIGABRT"),
            title="hipGraphLaunch gives peers no access to a captured allocation, though its pool does",
            trigger=When("hipGraphLaunch", Fact.ALLOCATES, earlier=When("hipMemPoolSetAccess", Fact.PEER)),
            after_effects=[Error(code=hipErrorIllegalAddress), Crash(signal="SIGABRT")],
            introduced_by="https://github.com/ROCm/rocm-systems/commit/2e0fd95d74",
            cause="Nothing reads the node's accessDescs, and VirtualMemAllocNode::submit gives access only "
            "to the GPU that runs it. Graph::ReserveAddress asks for every GPU's access, but before anything "
            "is mapped, and ignores the refusal.",
            where="VirtualMemAllocNode::submit in CLR's hip_graph_internal.hpp",
        )
    ],
    workaround="Allocate what a peer must reach outside the graph.",
)
