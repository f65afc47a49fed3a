"""A kernel can reach registered host memory at its host address.

That is so on CUDA, and SGLang's host cache relied on it. On an MI355X its first kernel ended in a GPU memory
fault. HIP's manual says that kernels must use the pointer from hipHostGetDevicePointer, so this is a
deliberate difference. The case compares the two pointers first, and so stops short of the fault.
"""

from hip_regress import Bug, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants

SIZE = 8 * MiB


@reproducer("HOST-007")
@variants(pinned_by=["hipHostRegister", control("hipHostMalloc")])
def test_kernel_uses_the_host_address(worker: Worker, pinned_by: str) -> None:
    if pinned_by == "hipHostRegister":
        cache = worker.host_buffer(SIZE)
        worker.hipHostRegister(cache, SIZE)
    else:
        cache = worker.hipHostMalloc(SIZE)
    worker.host_fill(cache, SIZE, 0xA1)
    with under_test():
        expect("the device's address", worker.hipHostGetDevicePointer(cache), equals=cache)
        worker.expect_stamps(cache, SIZE, 0xA1)


case_notes(
    test_kernel_uses_the_host_address,
    reports=[
        "https://github.com/sgl-project/sglang/pull/33968",
        "https://github.com/sgl-project/sglang/pull/35233",
        "https://github.com/ROCm/hip/issues/2189",
    ],
    known=[
        Bug(
            Wrong("the device's address"),
            title="hipHostRegister maps memory for the GPU at another address than the host's",
            trigger=When("hipHostGetDevicePointer", made_by="hipHostRegister"),
            cause="CLR registers the memory with ROCr's hsa_amd_memory_lock_to_pool, which may map it at "
            "another address for the GPU. hipDeviceAttributeCanUseHostPointerForRegisteredMem says so.",
            where="Device::hostLock in CLR's rocdevice.cpp",
            reported_on=["7.2.0"],
            checked_to="10.0",
            deliberate=True,
        )
    ],
    workaround="Give kernels the pointer from hipHostGetDevicePointer, or allocate with hipHostMalloc.",
)
