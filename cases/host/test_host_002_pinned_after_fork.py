"""A forked child can read its parent's pinned memory.

Training frameworks such as Megatron-LM fill pinned buffers and then fork. In the report, the child could read
some of those buffers, and crashed on others. The size decides which.
"""

from hip_regress import Bug, Crash, Fact, Gpu, KiB, MiB, Pointer, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants


def read(gpu: Gpu, buffer: Pointer, size: int) -> None:
    gpu.host_expect(buffer, size, 0xA1)


@reproducer("HOST-002")
@variants(memory=["small", "large", control("pageable")])
def test_child_reads_pinned_memory(worker: Worker, memory: str) -> None:
    size = 4 * MiB if memory == "large" else 64 * KiB
    worker.hipInit()
    buffer = worker.host_buffer(size) if memory == "pageable" else worker.hipHostMalloc(size)
    worker.host_fill(buffer, size, 0xA1)
    with under_test():
        worker.fork(read, buffer, size)


case_notes(
    test_child_reads_pinned_memory,
    reports=["https://github.com/ROCm/rocm-systems/pull/356"],
    known=[
        Bug(
            Crash("read", "SIGSEGV"),
            title="hipHostMalloc keeps small buffers from a forked child, which crashes when it reads them",
            trigger=When("read", Fact.FORKED, made_by="hipHostMalloc", size_below=2 * MiB),
            variant="small",
            fixed_in="7.2",  # or in 7.1: the fix was merged about when that branched
            fix="https://github.com/ROCm/rocm-systems/pull/356",
            cause="libhsakmt marks pinned memory MADV_DONTFORK. From 2 MiB it ORs MADV_HUGEPAGE into that "
            "advice, which is no bit mask, and so spares large buffers by accident.",
            where="fmm_allocate_host_gpu in libhsakmt's fmm.c",
        )
    ],
    workaround="Allocate at least 2 MiB at a time, or fork before allocating.",
)
