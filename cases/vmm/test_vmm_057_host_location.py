"""An allocation whose location is the host takes no device memory.

A program creates such allocations to hold what does not fit on the GPU. They can be mapped and used, so
nothing tells it that they have come out of the VRAM after all, until that is full.
"""

from hip_regress import Bug, Leak, MiB, Vram, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipMemLocationTypeHost


@reproducer("VMM-057")
@variants(allocator=["hipMemCreate", control("hipHostMalloc")])
def test_host_allocation_leaves_the_vram(worker: Worker, vram: Vram, allocator: str) -> None:
    worker.require_vmm()
    size = vram.size(64 * MiB)
    with under_test(), vram.returns(size):
        if allocator == "hipMemCreate":
            worker.hipMemCreate(size, location=hipMemLocationTypeHost)
        else:
            worker.hipHostMalloc(size)


case_notes(
    test_host_allocation_leaves_the_vram,
    reports=["https://github.com/ROCm/rocm-systems/pull/10020"],
    known=[
        Bug(
            Leak("vram"),
            title="hipMemCreate takes VRAM for an allocation whose location is the host",
            trigger=When("hipMemCreate", given={"location": hipMemLocationTypeHost}),
            since="7.2",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/35629e433d",
            fix="https://github.com/ROCm/rocm-systems/pull/10020",
            cause="hipMemCreate only chooses the host's context. Buffer::create, in rocmemory.cpp, still "
            "calls Device::deviceVmemAlloc, which takes from the GPU's pool.",
            where="Buffer::create in CLR's rocmemory.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Allocate host memory with hipHostMalloc.",
)
