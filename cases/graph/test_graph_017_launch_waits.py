"""Launching a graph that allocates and frees does not wait for its stream.

A server queues the next replay of a graph while the stream is still busy. If the graph frees memory, the
launch waits on the host for all earlier work. That is a deadlock if the work in turn waits for this thread.

AMD's changelog for 7.14 lists the change as an optimization. HIP's manual does not say whether a launch
waits. From 7.14 it still does if the graph's own last launch is among that work.
"""

from hip_regress import Bug, Fact, Hang, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants

SIZE = 2 * MiB
BEHIND_ITSELF = "behind its last launch"


@reproducer("GRAPH-017")
@variants(launch=["behind other work", BEHIND_ITSELF, control("without a free")])
def test_launch_does_not_wait(worker: Worker, launch: str) -> None:
    stream, scratch = worker.hipStreamCreate(), worker.hipMalloc(SIZE)
    worker.hipStreamBeginCapture(stream)
    if launch != "without a free":
        scratch = worker.hipMallocAsync(SIZE, stream)
    worker.hipMemsetAsync(scratch, 0xA1, SIZE, stream)
    if launch != "without a free":
        worker.hipFreeAsync(scratch, stream)
    executable = worker.hipGraphInstantiateWithFlags(worker.hipStreamEndCapture(stream))
    worker.hipGraphLaunch(executable, stream)
    worker.hipStreamSynchronize(stream)
    gate = worker.hold(stream)
    with under_test(), worker.does_not_wait_for(gate):
        worker.hipGraphLaunch(executable, stream)
        if launch != "behind other work":
            worker.hipGraphLaunch(executable, stream)
    worker.release(gate)
    worker.hipStreamSynchronize(stream)


HANG = Hang("hipGraphLaunch")
HELD_UP = When("hipGraphLaunch", Fact.ALLOCATES, Fact.OWN_STREAM_HELD)
AGAIN = When("hipGraphLaunch", Fact.ALLOCATES, Fact.OWN_STREAM_HELD, earlier=HELD_UP)
REUSE = (
    "The allocation node asks for its earlier block by address. Heap::FindMemory in CLR's "
    "hip_mempool_impl.cpp then waits for the event of that block's last free."
)

case_notes(
    test_launch_does_not_wait,
    reports=["https://github.com/ROCm/rocm-systems/pull/5325"],
    known=[
        Bug(
            HANG,
            title="hipGraphLaunch of a graph that frees memory waits for the stream's earlier work",
            trigger=HELD_UP,
            since="6.2",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/5325",
            cause="A free node unmaps its memory at each launch. VirtualGPU::submitVirtualMap in CLR's "
            "rocvirtual.cpp first waits for the queue, on the thread that launches. The fix keeps the "
            "mapping.",
            where="VirtualGPU::submitVirtualMap in CLR's rocvirtual.cpp",
            unpromised=True,
        ),
        Bug(
            HANG,
            title="hipGraphLaunch of a graph that allocates and frees waits for its own last launch",
            trigger=AGAIN,
            variant=BEHIND_ITSELF,
            fixed_in="6.2",
            cause=REUSE,
            where="Heap::FindMemory in CLR's hip_mempool_impl.cpp",
            unpromised=True,
        ),
        Bug(
            HANG,
            title="hipGraphLaunch of a graph that allocates and frees waits for its own last launch",
            trigger=AGAIN,
            variant=BEHIND_ITSELF,
            since="7.14",
            cause=REUSE,
            where="Heap::FindMemory in CLR's hip_mempool_impl.cpp",
            unpromised=True,
        ),
    ],
    workaround="Allocate the graph's buffers before the capture.",
)
