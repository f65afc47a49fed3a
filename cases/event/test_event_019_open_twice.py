"""An event's handle can be opened again while it is open.

A server opens the event that comes with each request. A client that reuses one event sends the same handle
with two requests, and both are under way at once.

Our hunt found this, and we know of no public report.
"""

from hip_regress import Bug, Error, Fact, When, Worker, Workers
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue, hipEventDisableTiming, hipEventInterprocess


@reproducer("EVENT-019")
@variants(opener=["the same process", control("another process")])
def test_second_open(producer: Worker, consumer: Worker, workers: Workers, opener: str) -> None:
    second = consumer if opener == "the same process" else workers.spawn("other")
    event = producer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    handle = producer.hipIpcGetEventHandle(event)
    producer.hipEventRecord(event, producer.hipStreamCreate())
    first = consumer.hipIpcOpenEventHandle(handle)
    with under_test():
        second.hipEventSynchronize(second.hipIpcOpenEventHandle(handle))
        consumer.hipEventSynchronize(first)


case_notes(
    test_second_open,
    known=[
        Bug(
            Error("hipIpcOpenEventHandle", hipErrorInvalidValue),
            title="hipIpcOpenEventHandle fails on a handle that the process already has open",
            trigger=When("hipIpcOpenEventHandle", Fact.ALREADY_OPEN),
            since="7.14",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/20e6861335",
            ipc_mode="dmabuf",
            cause="Events are now ROCr's signals, in shared host memory. ROCr's Runtime::IPCAttach, in "
            "runtime.cpp, maps that for the GPU at its CPU address on every open. libdrm gives the same "
            "address the second time, and the driver refuses to map it again.",
            where="Runtime::IPCAttach in ROCr's runtime.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Open each handle once, and keep the event in a table by the handle's bytes.",
)
