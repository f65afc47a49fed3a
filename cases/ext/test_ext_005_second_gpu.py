"""A buffer in external memory belongs to the GPU that imported it.

A program imports memory on the second GPU. HIP must name that GPU as the buffer's device. hipFree must also
wait for that GPU, as its manual promises, since the next step destroys the import under any work that is
left. We found this in the source, and we know of no public report.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, hipErrorOutOfMemory, reproducer, under_test, variants

SIZE = 2 * MiB


@reproducer("EXT-005", gpus=2, no_cuda_reference="CUDA cannot import a dma-buf on a discrete GPU")
@variants(
    setting={
        "asked for its device": (1, True),
        "freed while in use": (1, False),
        "first GPU": control((0, True)),
    }
)
def test_buffer_is_the_importing_gpus(producer: Worker, consumer: Worker, setting: tuple[int, bool]) -> None:
    device, asks = setting
    producer.hipSetDevice(device)
    fd, _ = producer.hsa_amd_portable_export_dmabuf(producer.hipMalloc(SIZE), SIZE)
    consumer.hipSetDevice(device)
    memory = consumer.hipImportExternalMemory(producer.send_descriptor(fd, to=consumer), SIZE)
    buffer = consumer.hipExternalMemoryGetMappedBuffer(memory, SIZE)
    stream = consumer.hipStreamCreate()
    with under_test():
        if asks:
            expect("the pointer's device", consumer.hipPointerGetAttributes(buffer), equals=device)
        gate = consumer.hold(stream)
        consumer.hipMemsetAsync(buffer, 0xA1, SIZE, stream)
        with consumer.waits_for(gate):
            consumer.hipFree(buffer)
    consumer.hipDestroyExternalMemory(memory)


case_notes(
    test_buffer_is_the_importing_gpus,
    known=[
        Bug(
            Wrong("the pointer's device"),
            Wrong("hipFree"),
            title="hipExternalMemoryGetMappedBuffer assigns every buffer to device 0",
            trigger=When(
                ["hipPointerGetAttributes", "hipPointerGetAttribute", "hipFree"],
                Fact.SECOND_GPU,
                made_by="hipExternalMemoryGetMappedBuffer",
            ),
            # The query imports the memory again for the first GPU, from a descriptor that may be closed.
            after_effects=[Error("hipPointerGetAttributes", hipErrorOutOfMemory)],
            introduced_by="https://github.com/ROCm/rocm-systems/commit/d74f646173",
            cause="hipExternalMemoryGetMappedBuffer leaves the buffer's deviceId at 0. "
            "hipPointerGetAttributes reports that number, and ihipFree waits for that GPU's streams alone.",
            where="hipExternalMemoryGetMappedBuffer in CLR's hip_memory.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Remember the device yourself, and call hipDeviceSynchronize on it before hipFree.",
)
