"""Under PyTorch's stream-ordered allocator, one graph's output outlives the replay of another.

With `backend:cudaMallocAsync`, a tensor that is made during a capture is an allocation of the graph's own. An
output is not freed inside the graph, so PyTorch has each launch free the one before, by
hipGraphInstantiateFlagAutoFreeOnLaunch. Most programs replay several graphs, and read their outputs later.

The calls were read in a fork of PyTorch's main branch.
"""

from hip_regress import Bug, Error, KiB, MiB, Worker, case_notes, reproducer, under_test, workload
from hip_regress import hipErrorInvalidValue, hipGraphInstantiateFlagAutoFreeOnLaunch, hipStreamNonBlocking

TENSOR = 2 * MiB


@reproducer("USE-016")
def test_two_graphs(worker: Worker) -> None:
    stream, given = worker.hipStreamCreateWithFlags(hipStreamNonBlocking), worker.hipMalloc(KiB)
    graphs = []
    with under_test():
        for _ in range(2):
            worker.hipStreamBeginCapture(stream)
            output = worker.hipMallocAsync(TENSOR, stream)
            worker.hipMemcpyAsync(output, given, KiB, stream=stream)
            template = worker.hipStreamEndCapture(stream)
            graph = worker.hipGraphInstantiateWithFlags(template, hipGraphInstantiateFlagAutoFreeOnLaunch)
            worker.hipGraphDestroy(template)
            graphs.append((graph, output))

        for first_byte in (0xA0, 0xB0):
            for number, (graph, _) in enumerate(graphs):
                worker.write(given, KiB, first_byte + number)
                worker.hipGraphLaunch(graph, stream)
                worker.hipStreamSynchronize(stream)
            for number, (_, output) in enumerate(graphs):
                worker.expect_bytes(output, KiB, first_byte + number)


case_notes(
    test_two_graphs,
    known=[
        Bug(
            Error("hipMemcpy", hipErrorInvalidValue),
            since="6.2",  # Before that, the freed output can still be read.
            due_to="GRAPH-005",
            cause="The launch of the second graph frees the first one's output.",
        )
    ],
)

workload(
    "pytorch-async-graphs",
    replay=test_two_graphs,
    software="PyTorch",
    commit="2d54362c1",
    source="https://github.com/BakeLab/pytorch/blob/2d54362c1/aten/src/ATen/cuda/CUDAGraph.cpp",
    turn_off="leave backend:cudaMallocAsync out of PYTORCH_HIP_ALLOC_CONF, which is the default",
)
