"""PyTorch's graphs can be replayed in turn, and their memory comes back.

While a stream is captured, the default allocator takes the graph's blocks with hipMalloc, in relaxed mode.
PyTorch instantiates the graph with hipGraphInstantiateFlagAutoFreeOnLaunch, destroys the template, and
launches on any stream. It waits for the device after destroying a graph, and `empty_cache()` frees its
blocks.

The calls were read in a fork of PyTorch's main branch. USE-016 has graphs under the other allocator.
"""

from hip_regress import NULL, KiB, MiB, Vram, Worker, reproducer, under_test, workload
from hip_regress import hipGraphInstantiateFlagAutoFreeOnLaunch, hipStreamNonBlocking
from hip_regress import hipStreamCaptureModeGlobal, hipStreamCaptureModeRelaxed


@reproducer("USE-014")
def test_capture_and_replay(worker: Worker, vram: Vram) -> None:
    size, stream = vram.size(128 * MiB), worker.hipStreamCreateWithFlags(hipStreamNonBlocking)
    given, gather = worker.hipMalloc(KiB), worker.load_kernel("gather_stamps")
    graphs = []
    with under_test():
        for _ in range(2):
            worker.hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal)
            worker.hipThreadExchangeStreamCaptureMode(hipStreamCaptureModeRelaxed)
            block = worker.hipMalloc(size // 2)
            worker.hipThreadExchangeStreamCaptureMode(hipStreamCaptureModeGlobal)
            # A kernel copies the input into the block, and a copy takes it on to the output.
            worker.launch(gather, 1, KiB // 4, given, 1, block, stream=stream)
            worker.hipMemcpyAsync(block + MiB, block, KiB, stream=stream)
            template = worker.hipStreamEndCapture(stream)
            graph = worker.hipGraphInstantiateWithFlags(template, hipGraphInstantiateFlagAutoFreeOnLaunch)
            worker.hipGraphDestroy(template)
            graphs.append((graph, block))

        for first_byte in (0xA0, 0xB0):
            for number, (graph, _) in enumerate(graphs):
                worker.write(given, KiB, first_byte + number)
                worker.hipGraphLaunch(graph, NULL)
            for number, (_, block) in enumerate(graphs):
                worker.expect_bytes(block + MiB, KiB, first_byte + number)

        with vram.releases(size):
            for graph, block in graphs:
                worker.hipGraphExecDestroy(graph)
                worker.hipDeviceSynchronize()
                worker.hipFree(block)


workload(
    "pytorch-graphs",
    replay=test_capture_and_replay,
    software="PyTorch",
    commit="2d54362c1",
    source="https://github.com/BakeLab/pytorch/blob/2d54362c1/aten/src/ATen/cuda/CUDAGraph.cpp",
    leaks="when graphs with that much memory are dropped",
    turn_off="run without torch.cuda.graph; in vLLM, pass --enforce-eager",
)
