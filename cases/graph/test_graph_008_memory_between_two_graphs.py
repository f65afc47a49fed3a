"""Memory that one graph allocates stays until the graph that frees it is launched.

A forward pass allocates in one graph, and a backward pass frees in another, as the manual allows. Both are
captured first. Between their launches the program trims the idle graph memory, or destroys the first
executable graph. Either call unmaps the buffer, so that a copy from it is refused.

We found this in the source, and know of no public report.
"""

from hip_regress import Bug, Crash, Error, Fact, Graph, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorIllegalAddress, hipErrorInvalidValue

SIZE = 2 * MiB


@reproducer("GRAPH-008")
@variants(between=["a trim", "a destroy", control("a trim, before the free is captured")])
def test_memory_lasts_until_its_free(worker: Worker, between: str) -> None:
    stream = worker.hipStreamCreate()
    worker.hipStreamBeginCapture(stream)
    buffer = worker.hipMallocAsync(SIZE, stream)
    worker.hipMemsetAsync(buffer, 0xA1, SIZE, stream)
    allocating = worker.hipStreamEndCapture(stream)

    def capture_the_free() -> Graph:
        worker.hipStreamBeginCapture(stream)
        worker.hipFreeAsync(buffer, stream)
        return worker.hipStreamEndCapture(stream)

    freeing = capture_the_free() if between in ("a trim", "a destroy") else None
    executable = worker.hipGraphInstantiateWithFlags(allocating)
    worker.hipGraphLaunch(executable, stream)
    # The thread that runs host functions also lets go of finished work, which would outlast the destroy.
    worker.hipStreamSynchronize(stream)
    worker.release(worker.hold(stream))
    worker.hipStreamSynchronize(stream)
    with under_test():
        if between == "a destroy":
            worker.hipGraphExecDestroy(executable)
        else:
            worker.hipDeviceGraphMemTrim()
        worker.expect_bytes(buffer, SIZE, 0xA1)
    if freeing is None:
        freeing = capture_the_free()
    worker.hipGraphLaunch(worker.hipGraphInstantiateWithFlags(freeing), stream)
    worker.hipStreamSynchronize(stream)


case_notes(
    test_memory_lasts_until_its_free,
    known=[
        Bug(
            Error("hipMemcpy", hipErrorInvalidValue),
            title="hipDeviceGraphMemTrim and hipGraphExecDestroy unmap memory that another graph is to free",
            trigger=When(
                ["hipDeviceGraphMemTrim", "hipGraphExecDestroy"],
                Fact.STILL_MAPPED,
                earlier=When(
                    "hipGraphInstantiateWithFlags",
                    Fact.ALLOCATES,
                    earlier=When(["hipFreeAsync", "hipGraphAddMemFreeNode"], Fact.GRAPH_MEMORY),
                ),
                unseen="where the free is in another graph than the allocation",
            ),
            after_effects=[Error(code=hipErrorIllegalAddress), Crash("hipGraphLaunch", "SIGSEGV")],
            since="7.14",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/803d1e2f23",
            cause="A free node in any graph takes the pointer out of the allocating graph's "
            "memAllocNodePtrs_. VirtualMemAllocNode::submit concludes that its own graph frees the memory, "
            "and counts the mapping as a cache, which ReleaseCachedMapping may drop whenever that graph is "
            "idle.",
            where="VirtualMemAllocNode::submit in CLR's hip_graph_internal.hpp",
        )
    ],
    workaround="Launch the graph that frees before you trim, or destroy the one that allocates.",
)
