"""A kernel can use a mapping as soon as access is set.

Each round maps a fresh allocation, writes to it with one kernel, and at once checks it with another. In the
report, on gfx1201 with the kernel's own amdgpu driver, stores were lost and reads gave zeros for up to 2 ms.
"""

from collections.abc import Iterator

from hip_regress import Bug, Gpu, MiB, When, Worker, Wrong, case_notes, reproducer, under_test

SIZE = 16 * MiB
THREADS = 256
STRIDE = SIZE // 4 // THREADS  # in words
STAMP = 0xA1B2C3D4


@reproducer("VMM-020")
def test_fresh_mapping_keeps_stores(worker: Worker) -> None:
    worker.require_vmm()
    stamp, count_unstamped = worker.load_kernel("stamp"), worker.load_kernel("count_unstamped")
    lost = worker.hipMalloc(4)
    worker.write(lost, 4, 0)

    # Inside the worker, no round trip comes between the map and the launch. Addresses are never reused.
    def thread(gpu: Gpu, rounds: Iterator[int]) -> None:
        for _ in rounds:
            handle = gpu.hipMemCreate(SIZE)
            address = gpu.map_handle(handle, SIZE)
            gpu.launch(stamp, 1, THREADS, address, STRIDE, STAMP)
            gpu.launch(count_unstamped, 1, THREADS, address, STRIDE, STAMP, lost)
            gpu.expect_bytes(lost, 4, 0, "words lost")
            gpu.hipMemUnmap(address, SIZE)
            gpu.hipMemRelease(handle)

    with under_test():
        worker.race(thread, rounds=100)


case_notes(
    test_fresh_mapping_keeps_stores,
    reports=["https://github.com/ROCm/rocm-systems/issues/11693", "https://github.com/ROCm/clr/pull/288"],
    known=[
        Bug(
            Wrong("words lost"),
            title="hipMemSetAccess returns before the GPU sees the mapping, so a kernel's writes are lost",
            trigger=When(
                "hipModuleLaunchKernel",
                earlier="hipMemSetAccess",
                unseen="on memory that was mapped a moment before",
            ),
            since="6.4",  # not tied to a release: this is the first for the report's GPU
            cause="The report places it below user space: the map returns before the GPU sees the new page "
            "table.",
            reported_on=["7.2.1"],
            target="gfx1201",
            intermittent=True,
            depends_on_driver=True,
        )
    ],
    workaround="Wait 2 ms on the host between setting access and the first kernel.",
)
