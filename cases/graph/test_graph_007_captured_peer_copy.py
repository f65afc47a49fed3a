"""A copy between GPUs on a capturing stream becomes part of the graph.

The manual says that work on a capturing stream is put in the graph, and not run. A copy that runs at once,
and reports success, is missing from every launch. The graph then goes on using the data that was there at the
capture.

We found this by reading ROCm's source, and know of no report.
"""

from hip_regress import Bug, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, require, under_test, variants


@reproducer("GRAPH-007", gpus=2)
@variants(call=["hipMemcpyPeerAsync", control("hipMemcpyAsync")])
def test_launch_repeats_the_copy(worker: Worker, call: str) -> None:
    require(worker.hipDeviceCanAccessPeer(0, 1), "GPU 0 cannot reach GPU 1's memory")
    worker.hipSetDevice(1)
    destination = worker.hipMalloc(MiB)
    worker.hipSetDevice(0)
    worker.hipDeviceEnablePeerAccess(1)
    source, stream = worker.hipMalloc(MiB), worker.hipStreamCreate()
    worker.write(source, MiB, 0xA1)
    with under_test():
        worker.hipStreamBeginCapture(stream)
        if call == "hipMemcpyPeerAsync":
            worker.hipMemcpyPeerAsync(destination, 1, source, 0, MiB, stream)
        else:
            worker.hipMemcpyAsync(destination, source, MiB, stream=stream)
        executable = worker.hipGraphInstantiateWithFlags(worker.hipStreamEndCapture(stream))
        worker.hipStreamSynchronize(stream)
        worker.write(source, MiB, 0xB2)
        worker.hipGraphLaunch(executable, stream)
        worker.hipStreamSynchronize(stream)
        worker.expect_bytes(destination, MiB, 0xB2)


case_notes(
    test_launch_repeats_the_copy,
    known=[
        Bug(
            Wrong("bytes"),
            title="hipMemcpyPeerAsync runs at once on a capturing stream, and is missing from the graph",
            # Of the calls that are like it, only this one names the source's device.
            trigger=[
                When("hipMemcpyPeerAsync", given={"source_device": 0}, earlier="hipStreamBeginCapture"),
                When("hipMemcpyPeerAsync", nonzero="source_device", earlier="hipStreamBeginCapture"),
            ],
            cause="hipMemcpyPeerAsync, in hip_peer.cpp, never asks whether its stream is being captured.",
            where="hipMemcpyPeerAsync in CLR's hip_peer.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Enable peer access, and copy with hipMemcpyAsync.",
)
