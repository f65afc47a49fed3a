"""Updating an executable graph on a full GPU does not crash.

llama.cpp gives nearly all of the VRAM to its KV cache, and updates a graph for every token. In the report it
crashed after an hour or two. An update may succeed or be refused.
"""

from hip_regress import Bug, Crash, Fact, GiB, KiB, MiB, When, Worker
from hip_regress import case_notes, control, fails_with, reproducer, rounds, under_test, variants
from hip_regress import hipErrorGraphExecUpdateFailure, hipErrorOutOfMemory, hipSuccess

KERNELS = 64


@reproducer("GRAPH-023", vram=4 * GiB, harmful="it fills the VRAM")
@variants(is_full={"full": True, "with room": control(False)})
def test_update_without_room(worker: Worker, is_full: bool) -> None:
    kernel, stream, buffer = worker.load_kernel("stamp"), worker.hipStreamCreate(), worker.hipMalloc(KiB)
    worker.hipStreamBeginCapture(stream)
    for _ in rounds(KERNELS):
        worker.launch(kernel, 1, 1, buffer, 1, 0xA1A1A1A1, stream=stream)
    graph = worker.hipStreamEndCapture(stream)
    executable = worker.hipGraphInstantiateWithFlags(graph)
    if is_full:
        worker.hipMalloc(worker.hipMemGetInfo()[0] - 256 * MiB)
        with fails_with(hipErrorOutOfMemory):
            for _ in rounds(1024):
                worker.hipMalloc(2 * MiB)
    with under_test(), fails_with(hipSuccess, hipErrorOutOfMemory, hipErrorGraphExecUpdateFailure):
        for _ in rounds(200):
            worker.hipGraphExecUpdate(executable, graph)


case_notes(
    test_update_without_room,
    reports=[
        "https://github.com/ROCm/rocm-systems/issues/10021",
        "https://github.com/ROCm/rocm-systems/pull/11434",
    ],
    known=[
        Bug(
            Crash("hipGraphExecUpdate", "SIGSEGV"),
            title="hipGraphExecUpdate crashes when the GPU's memory is full",
            trigger=When("hipGraphExecUpdate", earlier=When("hipMalloc", Fact.FAILS)),
            since="6.4",  # On 6.3.3 the allocation fails too, but the update returns success.
            cause="GraphKernelArgManager::AllocKernArg gives null when it gets no more device memory. "
            "VirtualGPU::submitKernelInternal, in rocvirtual.cpp, copies the arguments there unchecked.",
            where="VirtualGPU::submitKernelInternal in CLR's rocvirtual.cpp",
            reported_on=["6.4.4", "7.2.3", "7.14.0"],
            checked_to="10.0",
        )
    ],
    workaround="Leave some VRAM free, and instantiate the graph again before its updates use that up.",
)
