"""A destroyed graph gives back the addresses of memory that was freed outside it.

A graph leaves its allocation to the program, which frees it and destroys the graph. Each such graph keeps its
addresses and HIP's records of them, so a process that captures again and again grows. The case asks ROCr
whether the addresses are still reserved.
"""

from hip_regress import Bug, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, require, under_test, variants
from hip_regress import HSA_EXT_POINTER_TYPE_RESERVED_ADDR

SIZE = 2 * MiB


@reproducer("GRAPH-019", no_cuda_reference="it asks ROCr about the addresses")
@variants(freed_by=["hipFreeAsync", control("the graph itself")])
def test_addresses_return(worker: Worker, freed_by: str) -> None:
    granule = worker.require_vmm()
    kind, *_ = worker.hsa_amd_pointer_info(worker.hipMemAddressReserve(granule))
    require(kind == HSA_EXT_POINTER_TYPE_RESERVED_ADDR, "ROCr does not tell which addresses are reserved")
    stream = worker.hipStreamCreate()
    worker.hipStreamBeginCapture(stream)
    buffer = worker.hipMallocAsync(SIZE, stream)
    if freed_by == "the graph itself":
        worker.hipFreeAsync(buffer, stream)
    graph = worker.hipStreamEndCapture(stream)
    executable = worker.hipGraphInstantiateWithFlags(graph)
    worker.hipGraphLaunch(executable, stream)
    if freed_by == "hipFreeAsync":
        worker.hipFreeAsync(buffer, stream)
    # The thread that runs host functions also lets go of a finished launch, which would outlast the graph.
    worker.release(worker.hold(stream))
    worker.hipStreamSynchronize(stream)
    with under_test():
        worker.hipGraphExecDestroy(executable)
        worker.hipGraphDestroy(graph)
        kind, *_ = worker.hsa_amd_pointer_info(buffer)
        expect("the graph's addresses", kind, differs_from=HSA_EXT_POINTER_TYPE_RESERVED_ADDR)


case_notes(
    test_addresses_return,
    reports=["https://github.com/ROCm/rocm-systems/pull/3878"],
    known=[
        Bug(
            Wrong("the graph's addresses"),
            title="hipGraphDestroy leaks the addresses of memory that was freed outside the graph",
            trigger=When("hipGraphExecDestroy", Fact.FREED_OUTSIDE, after="hipGraphLaunch"),
            since="6.2",
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/3878",
            cause="VirtualMemAllocNode::submit in CLR's hip_graph_internal.hpp takes references to the "
            "reservation that only a free node gives back. ~GraphMemAllocNode frees the addresses only if it "
            "holds the last one.",
            where="GraphMemAllocNode::~GraphMemAllocNode in CLR's hip_graph_internal.hpp",
        )
    ],
    workaround="Free the memory in the graph that allocates it.",
)
