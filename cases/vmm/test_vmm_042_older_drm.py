"""hipMemSetAccess returns on a driver whose DRM version is before 3.64.

The program maps one chunk and gives its GPU access. PyTorch does the same for its first tensor when
expandable segments are on. The report's machine had Linux 6.12's own amdgpu, which is DRM 3.61. HIP maps the
memory of pools and graphs in the same way, so on the virtual GPU their first allocation hangs too.
"""

from hip_regress import Bug, Hang, When, Worker, case_notes, control, reproducer, under_test, variants


@reproducer("VMM-042", drm_before="3.64", no_cuda_reference="it is about a version of AMD's kernel driver")
@variants(then=["set access", control("unmap without access")])
def test_access_is_set(worker: Worker, then: str) -> None:
    size = worker.require_vmm()
    address = worker.hipMemAddressReserve(size)
    handle = worker.hipMemCreate(size)
    with under_test():
        worker.hipMemMap(address, size, handle)
        if then == "set access":
            worker.hipMemSetAccess(address, size)
            worker.write(address, size, 0xA1)
            worker.expect_bytes(address, size, 0xA1)
        worker.hipMemUnmap(address, size)


case_notes(
    test_access_is_set,
    reports=[
        "https://github.com/ROCm/rocm-systems/issues/9820",
        "https://github.com/pytorch/pytorch/issues/192259",
    ],
    known=[
        Bug(
            Hang("hipMemSetAccess"),
            title="hipMemSetAccess hangs on a driver whose DRM version is before 3.64",
            trigger=When(["hipMemSetAccess", "hipMallocAsync", "hipGraphLaunch"]),
            since="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/9821",
            cause="The thunk's hsaKmtMemoryVaMap asks DRM_IOCTL_AMDGPU_GEM_VA to signal a sync object, and "
            "waits for that without a limit. An older driver maps the memory, but never reads that part of "
            "the request.",
            where="hsaKmtMemoryVaMap in libhsakmt's memory.c",
            reported_on=["7.14"],
            drm_before="3.64",
            blocks=[
                Hang("hipMemSetAccess"),
                Hang("hipMallocAsync"),
                Hang("hipMallocFromPoolAsync"),
                Hang("hipGraphLaunch"),
            ],
        )
    ],
    workaround="Move to a driver with DRM 3.64 or later, such as amdgpu-dkms 6.16.6. In PyTorch, turn "
    "expandable segments off.",
)
