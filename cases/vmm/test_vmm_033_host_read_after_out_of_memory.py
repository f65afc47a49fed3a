"""The CPU reads current data after an allocation has failed.

PyTorch recovers from running out of memory by releasing what it has cached, and maps new memory at the same
addresses. In the report, kernels and copies then saw the new data, and the CPU's own reads saw stale data.
"""

from hip_regress import Bug, Fact, GiB, KiB, Pointer, When, Worker, Wrong
from hip_regress import case_notes, control, fails_with, reproducer, require, under_test, variants
from hip_regress import hipDeviceAttributeIsLargeBar, hipErrorOutOfMemory, hipMemLocationTypeHost

FIRST_WITH_HOST_ACCESS = 70200000  # see VMM-027
SIZE = 1 * KiB  # so small that the stamps cover all of it


def use_new_memory(worker: Worker, address: Pointer, granule: int, byte: int) -> None:
    handle = worker.hipMemCreate(granule)
    worker.hipMemMap(address, granule, handle)
    worker.hipMemSetAccess(address, granule)
    worker.hipMemSetAccess(address, granule, location=hipMemLocationTypeHost)
    worker.stamp(address, SIZE, byte)
    worker.expect_bytes(address, SIZE, byte)
    worker.host_expect(address, SIZE, byte, "bytes on the CPU")
    worker.hipMemUnmap(address, granule)
    worker.hipMemRelease(handle)


@reproducer(
    "VMM-033",
    vram=4 * GiB,
    harmful="it asks for more VRAM than is free",
    no_cuda_reference="CUDA gives the host no access to device allocations",
)
@variants(memory=["runs out", control("suffices")])
def test_host_reads_the_new_memory(worker: Worker, memory: str) -> None:
    granule = worker.require_vmm()
    require(worker.hipRuntimeGetVersion() >= FIRST_WITH_HOST_ACCESS, "host access to VMM needs HIP 7.2")
    require(worker.hipDeviceGetAttribute(hipDeviceAttributeIsLargeBar), "the CPU cannot reach all VRAM")
    address = worker.hipMemAddressReserve(granule)
    use_new_memory(worker, address, granule, 0xA1)
    if memory == "runs out":
        free, total = worker.hipMemGetInfo()
        half = worker.hipMemCreate(free // 2 // granule * granule)
        with fails_with(hipErrorOutOfMemory):
            worker.hipMemCreate(total // 4 // granule * granule * 3)
        worker.hipMemRelease(half)
    with under_test():
        use_new_memory(worker, address, granule, 0xB2)


case_notes(
    test_host_reads_the_new_memory,
    reports=["https://github.com/pytorch/pytorch/pull/192814"],
    known=[
        Bug(
            Wrong("bytes on the CPU"),
            title="After a failed hipMemCreate, the CPU reads stale data from remapped addresses",
            trigger=When("read", made_by="hipMemMap", earlier=When("hipMemCreate", Fact.FAILS)),
            since="7.14",
            fixed_in="10.0",  # from which the report runs PyTorch's tests again
            reported_on=["7.14"],
        )
    ],
    workaround="Read the memory with hipMemcpy.",
)
