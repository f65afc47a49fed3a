"""Buffers that overlap in one external memory do not disturb each other.

Two parts of a program each map what they need of one import: both map all of it, or one maps a window in its
middle. The whole buffer must stay usable. CUDA's manual allows such ranges, and HIP accepts them.
We found this in the source, and we know of no public report.
"""

from hip_regress import Bug, Crash, Fact, Leak, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants

PART = 2 * MiB
SIZE = 3 * PART


@reproducer("EXT-004", no_cuda_reference="CUDA cannot import a dma-buf on a discrete GPU")
@variants(other_buffer=["the same range, freed", "a window inside", control("none")])
def test_whole_buffer_stays_usable(producer: Worker, consumer: Worker, other_buffer: str) -> None:
    allocation = producer.hipMalloc(SIZE)
    producer.write(allocation, SIZE, 0xA1)
    producer.write(allocation + 2 * PART, PART, 0xB2)
    fd, _ = producer.hsa_amd_portable_export_dmabuf(allocation, SIZE)
    memory = consumer.hipImportExternalMemory(producer.send_descriptor(fd, to=consumer), SIZE)
    whole = consumer.hipExternalMemoryGetMappedBuffer(memory, SIZE)
    with under_test():
        if other_buffer == "the same range, freed":
            consumer.hipFree(consumer.hipExternalMemoryGetMappedBuffer(memory, SIZE))
        elif other_buffer == "a window inside":
            consumer.hipExternalMemoryGetMappedBuffer(memory, PART, offset=PART)
        consumer.expect_bytes(whole + 2 * PART, PART, 0xB2)


TRIGGER = When("hipExternalMemoryGetMappedBuffer", Fact.OVERLAPPING)

case_notes(
    test_whole_buffer_stays_usable,
    known=[
        Bug(
            Crash("hipMemcpy", "SIGSEGV"),
            title="hipExternalMemoryGetMappedBuffer of one range twice gives buffers that one hipFree breaks",
            trigger=TRIGGER,
            after_effects=[Leak("vram")],  # the second hipFree succeeds, and frees nothing
            variant="the same range, freed",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/d74f646173",
            cause="hipExternalMemoryGetMappedBuffer files each buffer in MemObjMap, which holds one entry "
            "for an address. The first hipFree removes it. A copy then takes the other buffer for host "
            "memory, and reads it with the CPU.",
            where="hipExternalMemoryGetMappedBuffer in CLR's hip_memory.cpp",
            checked_to="10.0",
        ),
        Bug(
            Crash("hipMemcpy", "SIGSEGV"),
            title="hipExternalMemoryGetMappedBuffer of a window breaks copies from the buffer around it",
            trigger=TRIGGER,
            variant="a window inside",
            since="7.2",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/324a5519b9",
            cause="hipExternalMemoryGetMappedBuffer files the window in MemObjMap, whose lookup tries only "
            "the nearest entry below an address. The window thus hides the rest of the whole buffer, which a "
            "copy takes for host memory.",
            where="hipExternalMemoryGetMappedBuffer in CLR's hip_memory.cpp",
            checked_to="10.0",
        ),
    ],
    blocked_by={"EXT-001": Wrong("bytes")},
    workaround="Map the whole import once, at offset 0, and add each buffer's offset to that pointer.",
)
