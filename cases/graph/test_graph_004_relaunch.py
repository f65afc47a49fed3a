"""A captured allocation has the same address at every launch, and takes no more memory.

PyTorch's graphs rely on the address. The report says that it is not kept where HIP builds graph memory
without VMM, as it does when ROCr offers none. Here a graph allocates a buffer, fills it, copies it out and
frees it. After one launch its idle memory is trimmed. Further launches must then give back what they take,
and leave alone a buffer that the program has allocated since. The leak from 7.2.1 is our own finding.
"""

from hip_regress import Bug, Fact, Leak, MiB, Vram, When, Workers, Wrong
from hip_regress import case_notes, reproducer, under_test, variants

WITHOUT_VMM = {"HIP_VMEM_MANAGE_SUPPORT": "0", "DEBUG_HIP_MEM_POOL_VMHEAP": "0"}  # 7.x needs both


@reproducer("GRAPH-004")
@variants(launch=["repeated", "beside a new buffer", "beside one, without VMM"])
def test_relaunch(workers: Workers, vram: Vram, launch: str) -> None:
    worker = workers.spawn("worker", env=WITHOUT_VMM if "without VMM" in launch else {})
    size, stream, result = vram.size(256 * MiB), worker.hipStreamCreate(), worker.hipMalloc(MiB)
    worker.hipStreamBeginCapture(stream)
    buffer = worker.hipMallocAsync(size, stream)
    worker.hipMemsetAsync(buffer, 0xA1, MiB, stream)
    worker.hipMemcpyAsync(result, buffer, MiB, stream=stream)
    worker.hipFreeAsync(buffer, stream)
    executable = worker.hipGraphInstantiateWithFlags(worker.hipStreamEndCapture(stream))

    def run_graph() -> None:
        worker.write(result, MiB, 0)
        worker.hipGraphLaunch(executable, stream)
        worker.hipStreamSynchronize(stream)
        worker.expect_bytes(result, MiB, 0xA1)

    run_graph()
    # The thread that runs host functions also lets go of finished work, which would outlast the trim.
    worker.release(worker.hold(stream))
    worker.hipStreamSynchronize(stream)
    worker.hipDeviceGraphMemTrim()
    if launch == "repeated":
        with under_test(), vram.returns(size):
            run_graph()
            run_graph()
            worker.hipDeviceGraphMemTrim()
    else:
        own = worker.hipMalloc(size)
        worker.write(own, MiB, 0xB2)
        with under_test():
            run_graph()
            worker.expect_bytes(own, MiB, 0xB2, what="the program's own buffer")


STALE = Wrong("the program's own buffer")
CAUSE = (
    "Without VMM, GraphMemAllocNode::Execute allocates anew if its block is gone. It only logs that the "
    "address differs, and the other nodes keep the old one."
)
TRIGGER = When("hipGraphLaunch", Fact.ALLOCATES, after="hipGraphLaunch", earlier="hipDeviceGraphMemTrim")

case_notes(
    test_relaunch,
    reports=["https://github.com/ROCm/clr/issues/280"],
    known=[
        Bug(
            STALE,
            title="hipGraphLaunch writes to another buffer once its allocation's address has been reused",
            trigger=TRIGGER,
            variant="beside a new buffer",
            fixed_in="6.2",
            cause=f"{CAUSE} VMM is off by default.",
            where="GraphMemAllocNode::Execute in CLR's hip_graph_internal.hpp",
        ),
        Bug(
            STALE,
            title="hipGraphLaunch writes to another buffer once its allocation's address has been reused",
            trigger=TRIGGER,
            variant="beside one, without VMM",
            cause=CAUSE,
            where="GraphMemAllocNode::Execute in CLR's hip_graph_internal.hpp",
            reported_on=["7.0"],
            checked_to="10.0",
        ),
        Bug(
            Leak("vram"),
            title="hipGraphLaunch leaks the graph's allocation at each launch",
            trigger=When("hipGraphLaunch", Fact.ALLOCATES),
            variant="repeated",
            since="7.2.1",
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/3698",
            cause="VirtualMemAllocNode::submit retains the memory for its command to release, and commands "
            "no longer release memory. Each launch so loses the whole allocation.",
            where="VirtualMemAllocNode::submit in CLR's hip_graph_internal.hpp",
        ),
    ],
    workaround="Allocate the graph's buffers before the capture.",
)
