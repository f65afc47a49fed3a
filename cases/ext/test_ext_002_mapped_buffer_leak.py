"""External memory comes back when its buffer is freed and it is destroyed.

A video decoder imports each surface, maps it, frees the mapping and destroys the import. Here the exporter
has gone by then, so nobody holds the memory, and its VRAM must be free.
"""

from hip_regress import Bug, Leak, Vram, When, Worker, case_notes, control, reproducer, under_test, variants


@reproducer("EXT-002", no_cuda_reference="CUDA cannot import a dma-buf on a discrete GPU")
@variants(use=["mapped", control("never mapped")])
def test_destroy_releases_memory(producer: Worker, consumer: Worker, vram: Vram, use: str) -> None:
    size = vram.size()
    exported, _ = producer.hsa_amd_portable_export_dmabuf(producer.hipMalloc(size), size)
    fd = producer.send_descriptor(exported, to=consumer)
    memory = consumer.hipImportExternalMemory(fd, size)
    producer.exit()
    with under_test(), vram.releases(size):
        if use == "mapped":
            consumer.hipFree(consumer.hipExternalMemoryGetMappedBuffer(memory, size))
        consumer.hipDestroyExternalMemory(memory)
        consumer.close(fd)  # HIP leaves the descriptor to its caller


case_notes(
    test_destroy_releases_memory,
    reports=["https://github.com/ROCm/rocm-systems/pull/3528"],
    known=[
        Bug(
            Leak("vram"),
            title="hipExternalMemoryGetMappedBuffer keeps a reference, so the import's VRAM leaks",
            trigger=When("hipDestroyExternalMemory", after="hipExternalMemoryGetMappedBuffer"),
            since="7.2",  # with the fix for EXT-001
            fixed_in="7.12",
            fix="https://github.com/ROCm/rocm-systems/pull/3528",
            cause="hipExternalMemoryGetMappedBuffer makes a view of the import and retains it once more, "
            "but hipFree releases it only once. The view lives on, and keeps the import.",
            where="hipExternalMemoryGetMappedBuffer in CLR's hip_memory.cpp",
        )
    ],
    workaround="Import and map each allocation once, and reuse the mapping.",
)
