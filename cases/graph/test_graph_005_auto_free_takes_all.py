"""A graph that frees its own allocations at launch leaves other graphs' memory alone.

One graph allocates a buffer and leaves it to the program. A second graph only fills an unrelated buffer, but
has hipGraphInstantiateFlagAutoFreeOnLaunch, which PyTorch gives to its graphs. Launching it frees the first
graph's buffer, so that a copy from there is refused and a kernel faults.

Our hunt found this, and we know of no public report.
"""

from hip_regress import Bug, Crash, Error, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorIllegalAddress, hipErrorInvalidValue, hipGraphInstantiateFlagAutoFreeOnLaunch

SIZE = 2 * MiB


@reproducer("GRAPH-005")
@variants(flags={"auto-free": hipGraphInstantiateFlagAutoFreeOnLaunch, "no flag": control(0)})
def test_launch_leaves_other_graphs_memory(worker: Worker, flags: int) -> None:
    stream, unrelated = worker.hipStreamCreate(), worker.hipMalloc(MiB)
    first = worker.hipGraphCreate()
    _, buffer = worker.hipGraphAddMemAllocNode(first, [], SIZE)
    worker.hipGraphLaunch(worker.hipGraphInstantiateWithFlags(first), stream)
    worker.hipStreamSynchronize(stream)
    worker.write(buffer, SIZE, 0xA1)

    worker.hipStreamBeginCapture(stream)
    worker.hipMemsetAsync(unrelated, 0xB2, MiB, stream)
    second = worker.hipGraphInstantiateWithFlags(worker.hipStreamEndCapture(stream), flags)
    with under_test():
        worker.hipGraphLaunch(second, stream)
        worker.hipStreamSynchronize(stream)
        worker.hipDeviceGraphMemTrim()  # before 6.2, a freed block can be read until this
        worker.expect_bytes(buffer, SIZE, 0xA1)
    worker.hipFree(buffer)


case_notes(
    test_launch_leaves_other_graphs_memory,
    known=[
        Bug(
            Error("hipMemcpy", hipErrorInvalidValue),
            title="hipGraphLaunch with AutoFreeOnLaunch frees the allocations of other graphs",
            trigger=When(
                "hipGraphLaunch",
                Fact.GRAPH_MEMORY_LIVE,
                made_with={"flags": hipGraphInstantiateFlagAutoFreeOnLaunch},
            ),
            # Whichever call next uses the other graph's memory fails.
            after_effects=[
                Error(code=hipErrorInvalidValue),
                Error(code=hipErrorIllegalAddress),
                Crash("hipMemcpyAsync", "SIGSEGV"),
                Wrong("the pointer's device"),
            ],
            cause="For this flag, GraphExec::Run calls Graph::FreeAllMemory, which frees every busy block of "
            "the graph's pool. All the graphs of a device share that pool, from Device::GetGraphMemoryPool.",
            where="Graph::FreeAllMemory in CLR's hip_graph_internal.hpp",
            checked_to="10.0",
        )
    ],
    workaround="Allocate what must outlive a graph's launch outside the graph. Or launch no graph with this "
    "flag while such memory is in use.",
)
