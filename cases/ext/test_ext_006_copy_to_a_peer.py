"""External memory can be copied to another GPU.

A frame that was decoded on the first GPU is imported there, and copied to a buffer on the second. HIP's
manual says that a copy between GPUs works whichever is current, with or without peer access. We found this in
the source, and we know of no public report.
"""

from hip_regress import Bug, Crash, Error, Fact, KiB, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorIllegalAddress, hipErrorInvalidValue

SIZE = 2 * MiB
COPIED = 4 * KiB  # ROCm 6 gives a large copy to the source's GPU, which hides the fault
OWNER, PEER = 0, 1


@reproducer(
    "EXT-006",
    gpus=2,
    harmful="it ends in a GPU memory fault",
    no_cuda_reference="CUDA cannot import a dma-buf on a discrete GPU",
)
@variants(
    copy={
        "by the other GPU": (PEER, PEER, 0),
        "of a buffer at an offset": (OWNER, PEER, SIZE),
        "within its own GPU": control((OWNER, OWNER, 0)),
    }
)
def test_copy_reaches_the_peer(producer: Worker, consumer: Worker, copy: tuple[int, int, int]) -> None:
    copier, receiver, offset = copy
    allocation = producer.hipMalloc(2 * SIZE)
    producer.write(allocation, 2 * SIZE, 0xA1)
    fd, _ = producer.hsa_amd_portable_export_dmabuf(allocation, 2 * SIZE)
    memory = consumer.hipImportExternalMemory(producer.send_descriptor(fd, to=consumer), 2 * SIZE)
    source = consumer.hipExternalMemoryGetMappedBuffer(memory, SIZE, offset)
    consumer.hipSetDevice(receiver)
    destination = consumer.hipMalloc(COPIED)
    consumer.hipSetDevice(copier)
    stream = consumer.hipStreamCreate()
    gate = consumer.hold(stream)  # so that a fault always shows in the same call
    with under_test():
        consumer.hipMemcpyAsync(destination, source, COPIED, stream=stream)
        with consumer.waits_for(gate):
            consumer.hipStreamSynchronize(stream)
        consumer.expect_bytes(destination, COPIED, 0xA1)


COPIES = ["hipMemcpy", "hipMemcpyAsync"]
MAPPED = "hipExternalMemoryGetMappedBuffer"

case_notes(
    test_copy_reaches_the_peer,
    known=[
        Bug(
            Error("hipMemcpyAsync", hipErrorInvalidValue),
            title="hipMemcpyAsync refuses to copy external memory to another GPU",
            trigger=When(COPIES, Fact.BETWEEN_GPUS, made_by=MAPPED),
            after_effects=[Error("hipMemcpy", hipErrorInvalidValue)],
            fixed_in="6.1",
            fix="https://github.com/ROCm/rocm-systems/commit/a0ebf06e6e",
            cause="Before the copy, CLR asks ROCr to let the peers in. ROCr has no record of the import, and "
            "refuses.",
            where="TwoMemoryArgsCommand::validatePeerMemory in CLR's command.cpp, and Runtime::AllowAccess "
            "in ROCr's runtime.cpp",
        ),
        Bug(
            Error("hipStreamSynchronize", hipErrorIllegalAddress),
            Crash("hipStreamSynchronize", "SIGABRT"),
            title="hipMemcpyAsync from external memory faults when another GPU does the copy",
            trigger=When(COPIES, Fact.BETWEEN_GPUS, Fact.OTHER_GPU, made_by=MAPPED),
            after_effects=[Error(code=hipErrorIllegalAddress), Crash(signal="SIGABRT")],
            variant="by the other GPU",
            since="6.2",  # 6.1.0 passes: it seems to give even a small copy to the source's GPU
            introduced_by="https://github.com/ROCm/rocm-systems/commit/a0ebf06e6e",
            cause="The import is mapped for one GPU. Before the copy, CLR asks ROCr to let the peers in, but "
            "Runtime::AllowAccess takes any entry without a region for an IPC import, and returns success "
            "without mapping it.",
            where="Runtime::AllowAccess in ROCr's runtime.cpp",
            checked_to="10.0",
        ),
        Bug(
            Error("hipMemcpyAsync", hipErrorInvalidValue),
            title="hipMemcpyAsync refuses to copy a buffer at an offset in external memory to another GPU",
            trigger=When(COPIES, Fact.BETWEEN_GPUS, made_by=MAPPED, earlier=When(MAPPED, nonzero="offset")),
            after_effects=[Error("hipMemcpy", hipErrorInvalidValue)],
            variant="of a buffer at an offset",
            since="7.2",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/324a5519b9",
            cause="CLR's validatePeerMemory asks ROCr to let the peers in at the buffer's own address. "
            "Runtime::AllowAccess knows an import only by its first byte, and refuses.",
            where="TwoMemoryArgsCommand::validatePeerMemory in CLR's command.cpp, and Runtime::AllowAccess "
            "in ROCr's runtime.cpp",
            checked_to="10.0",
        ),
    ],
    workaround="Map the import at offset 0, and copy on a stream of the GPU that imported it.",
)
