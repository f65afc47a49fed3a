"""Updating an executable graph again and again takes no more device memory.

llama.cpp keeps one executable graph, and updates it for every token. A server that ran for hours filled the
GPU that way, and then met GRAPH-023.
"""

from hip_regress import Bug, Gpu, KiB, Leak, MiB, Vram, When, Worker
from hip_regress import case_notes, control, reproducer, rounds, under_test, variants

KERNELS = 64
ARGUMENT_BYTES = 512  # roughly what a kernel's arguments take, with the hidden ones


@reproducer("GRAPH-022")
@variants(refresh=["update", control("instantiate again")])
def test_updates_take_no_memory(worker: Worker, vram: Vram, refresh: str) -> None:
    kernel, stream, buffer = worker.load_kernel("stamp"), worker.hipStreamCreate(), worker.hipMalloc(KiB)
    worker.hipStreamBeginCapture(stream)
    for _ in rounds(KERNELS):
        worker.launch(kernel, 1, 1, buffer, 1, 0xA1A1A1A1, stream=stream)
    graph = worker.hipStreamEndCapture(stream)
    executable = worker.hipGraphInstantiateWithFlags(graph)

    def step(gpu: Gpu) -> None:
        if refresh == "update":
            gpu.hipGraphExecUpdate(executable, graph)
        else:
            gpu.hipGraphExecDestroy(gpu.hipGraphInstantiateWithFlags(graph))

    worker.repeat(step, times=10)
    size = vram.size(64 * MiB)
    with under_test(), vram.returns(size):
        worker.repeat(step, times=size // (KERNELS * ARGUMENT_BYTES) if refresh == "update" else 100)


case_notes(
    test_updates_take_no_memory,
    reports=[
        "https://github.com/ROCm/rocm-systems/issues/10713",
        "https://github.com/ROCm/rocm-systems/pull/11434",
    ],
    known=[
        Bug(
            Leak("vram"),
            title="hipGraphExecUpdate takes more VRAM for kernel arguments at each update",
            trigger=When("hipGraphExecUpdate", after="hipGraphExecUpdate"),
            since="6.2",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/4499ded668",
            cause="Each update takes new room for every kernel's arguments from GraphKernelArgManager::"
            "AllocKernArg, in hip_graph_internal.cpp, which gives none back until the executable graph is "
            "destroyed. That room is device memory if the CPU can reach all of it.",
            where="GraphKernelArgManager::AllocKernArg in CLR's hip_graph_internal.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Destroy the executable graph and instantiate it again every few thousand updates.",
)
