"""Releasing an imported handle gives its memory back.

A consumer imports and maps a producer's allocation, and the producer exits. Once the consumer has closed the
descriptor, unmapped and released, nobody holds the memory.
"""

from hip_regress import Bug, Leak, MiB, Vram, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipMemHandleTypePosixFileDescriptor


@reproducer("VMM-016")
@variants(consumer_takes=["an import", control("only the descriptor")])
def test_release_frees_imported_memory(
    producer: Worker, consumer: Worker, vram: Vram, consumer_takes: str
) -> None:
    producer.require_vmm()
    size = vram.size(256 * MiB)
    handle = producer.hipMemCreate(size, handle_type=hipMemHandleTypePosixFileDescriptor)
    fd = producer.send_descriptor(producer.hipMemExportToShareableHandle(handle), to=consumer)
    if consumer_takes == "an import":
        imported = consumer.hipMemImportFromShareableHandle(fd)
        address = consumer.map_handle(imported, size)
    producer.exit()
    with under_test(), vram.releases(size):
        consumer.close(fd)
        if consumer_takes == "an import":
            consumer.hipMemUnmap(address, size)
            consumer.hipMemRelease(imported)
            consumer.hipMemAddressFree(address, size)


case_notes(
    test_release_frees_imported_memory,
    reports=["https://github.com/ROCm/clr/pull/193"],
    known=[
        Bug(
            Leak("vram"),
            title="hipMemRelease of an imported handle leaks its VRAM",
            trigger=When("hipMemRelease", made_by="hipMemImportFromShareableHandle"),
            since="6.2",
            fixed_in="7.2",  # or in 7.1: the fix dates from the weeks in which that branched
            cause="hipMemImportFromShareableHandle leaves the allocation out of MemObjMap, where "
            "Device::svmFree looks for it, so hipMemRelease never releases ROCr's handle.",
            where="hipMemImportFromShareableHandle in CLR's hip_vm.cpp",
        )
    ],
    workaround="Import each allocation once and keep it. The memory comes back when the importer exits.",
)
