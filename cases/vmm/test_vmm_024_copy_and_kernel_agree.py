"""Copies and kernels see the same mapped memory.

A program uploads its input to a mapping, runs a kernel on it, and downloads the result. On 6.1 every call
succeeds, and a copy even reads back what a copy wrote, but no copy reaches the memory that kernels use.
"""

from hip_regress import Bug, KiB, When, Worker, Wrong, case_notes, control, reproducer, under_test, variants

SIZE = 1 * KiB  # so small that the stamps cover all of it


@reproducer("VMM-024")
@variants(steps=["copy, then kernel", "kernel, then copy", control("kernel, then kernel")])
def test_reader_sees_the_writers_bytes(worker: Worker, steps: str) -> None:
    granule = worker.require_vmm()
    address = worker.map_handle(worker.hipMemCreate(granule), granule)
    write = worker.write if steps == "copy, then kernel" else worker.stamp
    check = worker.expect_bytes if steps == "kernel, then copy" else worker.expect_stamps
    with under_test():
        write(address, SIZE, 0xA1)
        check(address, SIZE, 0xA1)
    worker.hipMemUnmap(address, granule)


case_notes(
    test_reader_sees_the_writers_bytes,
    reports=["https://github.com/ROCm/clr/commit/f5ca620ba"],
    known=[
        Bug(
            Wrong("bytes"),
            title="hipMemMap gives copies and kernels different memory at the same address",
            trigger=When(["hipMemcpy", "hipMemcpyAsync"], made_by="hipMemMap"),
            since="6.1",
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/f5ca620ba",
            cause="CLR's Buffer::create makes a plain buffer as well as the VMM handle, and submitVirtualMap "
            "files that buffer under the mapped address. Copies go to the buffer, and kernels to the handle.",
            where="Buffer::create in CLR's rocmemory.cpp, and VirtualGPU::submitVirtualMap in CLR's "
            "rocvirtual.cpp",
        )
    ],
    workaround="Copy through a hipMalloc buffer, and let a kernel move the data to or from the mapping.",
)
