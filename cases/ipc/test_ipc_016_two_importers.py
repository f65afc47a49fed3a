"""A buffer with two importers stays until the last of them closes it.

MPI libraries cache the handles that they open. The owner's hipFree then frees nothing, which looks like a
leak: the memory comes back only when every importer has closed its mapping.
"""

from hip_regress import GiB, KiB, Leak, Vram, Worker, Workers, case_notes, reproducer, under_test

SAMPLE = 4 * KiB


@reproducer("IPC-016")
def test_last_close_frees(producer: Worker, consumer: Worker, workers: Workers, vram: Vram) -> None:
    other = workers.spawn("other consumer")
    size = vram.size(1 * GiB)
    buffer = producer.hipMalloc(size)
    producer.write(buffer, SAMPLE, 0xA1)
    handle = producer.hipIpcGetMemHandle(buffer)
    first, last = consumer.hipIpcOpenMemHandle(handle), other.hipIpcOpenMemHandle(handle)
    with under_test():
        with vram.keeps(size):
            consumer.hipIpcCloseMemHandle(first)
            other.expect_bytes(last, SAMPLE, 0xA1)
            producer.hipFree(buffer)
        with vram.releases(size):
            other.hipIpcCloseMemHandle(last)


case_notes(
    test_last_close_frees,
    reports=["https://github.com/open-mpi/ompi/issues/13170"],
    blocked_by={"IPC-011": Leak("vram"), "IPC-001": Leak("vram")},
    workaround="Close cached mappings when their owner frees the buffer, or bound the cache.",
)
