"""An imported event works on a GPU other than the first.

Both processes see two GPUs and work on the second, as a rank of a larger job does. The consumer's stream
waits for the producer's event, or records it.

We found this by reading ROCm's source, and know of no report.
"""

from hip_regress import Bug, Crash, Error, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorIllegalAddress, hipEventDisableTiming, hipEventInterprocess


@reproducer("EVENT-013", gpus=2, harmful="it ends in a GPU memory fault where the bug is present")
@variants(use=["wait", "record", control("wait on the first GPU")])
def test_import_reaches_its_gpu(producer: Worker, consumer: Worker, use: str) -> None:
    for process in producer, consumer:
        process.hipSetDevice(0 if use == "wait on the first GPU" else 1)
    event = producer.hipEventCreateWithFlags(hipEventInterprocess | hipEventDisableTiming)
    imported = consumer.hipIpcOpenEventHandle(producer.hipIpcGetEventHandle(event))
    stream = consumer.hipStreamCreate()
    gate = consumer.hold(stream)  # so that a fault always shows in the same call
    with under_test():
        if use == "record":
            consumer.hipEventRecord(imported, stream)
        else:
            busy = producer.hipStreamCreate()
            batch = producer.hold(busy)
            producer.hipEventRecord(event, busy)
            consumer.hipStreamWaitEvent(stream, imported)
            producer.release(batch)
        with consumer.waits_for(gate):
            consumer.hipStreamSynchronize(stream)


case_notes(
    test_import_reaches_its_gpu,
    known=[
        Bug(
            Error("hipStreamSynchronize", hipErrorIllegalAddress),
            Crash("hipStreamSynchronize", "SIGABRT"),
            title="hipIpcOpenEventHandle maps an event for the first GPU alone, so another GPU faults on it",
            trigger=When(
                ["hipStreamWaitEvent", "hipEventRecord"],
                made_by="hipIpcOpenEventHandle",
                earlier=When("hipSetDevice", nonzero="device"),
            ),
            after_effects=[Error(code=hipErrorIllegalAddress), Crash(signal="SIGABRT")],
            since="7.14",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/20e6861335",
            cause="The event is now a ROCr signal in host memory. Runtime::IPCAttach, in runtime.cpp, maps "
            "imported host memory for one GPU alone, the one that the dma-buf names. That is the first.",
            where="Runtime::IPCAttach in ROCr's runtime.cpp",
            ipc_mode="dmabuf",
            checked_to="10.0",
        )
    ],
    workaround="Set HSA_ENABLE_IPC_MODE_LEGACY=1, if the driver is AMD's own.",
)
