"""Closing an imported buffer waits for the work that is queued.

A consumer queues work on a non-blocking stream, and closes its mapping. The runtime cannot tell which kernels
use the buffer, so it must wait for them all, or the GPU touches an address that is no longer mapped.

So that a failure causes no such fault here, the case finishes its write, and then keeps the stream busy.
"""

from hip_regress import NULL, Bug, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipStreamNonBlocking

SIZE = 2 * MiB


@reproducer("IPC-019")
@variants(kind=["non-blocking stream", control("null stream")])
def test_close_waits_for_queued_work(producer: Worker, consumer: Worker, kind: str) -> None:
    buffer = producer.hipMalloc(SIZE)
    producer.write(buffer, SIZE, 0xA1)
    mapping = consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(buffer))
    stream = NULL if kind == "null stream" else consumer.hipStreamCreateWithFlags(hipStreamNonBlocking)
    consumer.hipMemsetAsync(mapping, 0xB2, SIZE, stream)
    consumer.hipStreamSynchronize(stream)
    gate = consumer.hold(stream)
    with under_test(), consumer.waits_for(gate):
        consumer.hipIpcCloseMemHandle(mapping)
    producer.expect_bytes(buffer, SIZE, 0xB2)


case_notes(
    test_close_waits_for_queued_work,
    reports=["https://github.com/ROCm/clr/commit/eade174b8"],
    known=[
        Bug(
            Wrong("hipIpcCloseMemHandle"),
            title="hipIpcCloseMemHandle does not wait for the work of non-blocking streams",
            trigger=When("hipIpcCloseMemHandle", Fact.NON_BLOCKING_STREAM_HELD),
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/eade174b8",
            cause="hipIpcCloseMemHandle waits for the null stream alone, and then detaches the buffer.",
            where="hipIpcCloseMemHandle in CLR's hip_memory.cpp",
        )
    ],
    workaround="Synchronise every stream that uses the buffer before you close it.",
)
