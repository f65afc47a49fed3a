"""llama.cpp's VMM pool grows by chunks of any size.

The pool holds an operation's scratch memory, in a reservation of 32 GiB. When a request does not fit,
llama.cpp creates what is missing, maps it at the pool's end, releases the handle at once, and sets access on
that chunk alone. On ROCm it unmaps chunk by chunk, to get round VMM-002.

Builds for ROCm leave this pool out by default, and use hipMalloc.
"""

from hip_regress import (
    Bug,
    Error,
    GiB,
    Leak,
    MiB,
    Pointer,
    Vram,
    Worker,
    case_notes,
    reproducer,
    under_test,
    workload,
)
from hip_regress import hipErrorInvalidValue, hipErrorOutOfMemory, hipMemAllocationGranularityRecommended

SPAN = 32 * GiB
# Each request is this fraction of the largest. A pool that grows only a few times escapes VMM-010 by chance.
SHARES = (56, 23, 11, 7, 5, 3, 2, 1)


@reproducer("USE-006", harmful="the reservation pins 32 GiB of host memory (VMM-011)", harmful_before="6.4.3")
def test_pool_grows(worker: Worker, vram: Vram) -> None:
    worker.require_vmm()
    granule = worker.hipMemGetAllocationGranularity(option=hipMemAllocationGranularityRecommended)
    largest = vram.size(128 * MiB)
    chunks: list[tuple[Pointer, int]] = []
    size = 0
    with under_test():
        for share in SHARES:
            request = largest // share // 128 * 128
            needed = (request + granule - 1) // granule * granule
            missing = needed - size
            handle = worker.hipMemCreate(missing)
            if not chunks:
                base = worker.hipMemAddressReserve(SPAN)
            worker.hipMemMap(base + size, missing, handle)
            worker.hipMemRelease(handle)
            worker.hipMemSetAccess(base + size, missing)
            chunks.append((base + size, missing))
            size = needed
            worker.stamp(base, request, 0xA0 + len(chunks))
            worker.expect_stamps(base, request, 0xA0 + len(chunks))
        with vram.releases(largest):
            for address, length in chunks:
                worker.hipMemUnmap(address, length)
            worker.hipMemAddressFree(base, SPAN)


case_notes(
    test_pool_grows,
    reports=[
        "https://github.com/ROCm/legacy-rocm-build/issues/6521",
        "https://github.com/ROCm/rocm-systems/pull/6977",
    ],
    known=[
        Bug(
            Error("hipMemAddressReserve", hipErrorOutOfMemory),
            since="6.1",
            fixed_in="6.4.3",
            intermittent=True,  # it depends on the host's RAM
            due_to="VMM-011",
            cause="The thunk takes host memory for the whole reservation, which a host with less RAM "
            "refuses.",
        ),
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            since="6.1",
            fixed_in="6.2",
            intermittent=True,  # only a host that grants the reservation gets this far
            due_to="VMM-012",
            cause="hipMemMap tries to map the whole reservation, and hides that this failed.",
        ),
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            since="7.0",
            fixed_in="7.12",
            intermittent=True,
            due_to="VMM-010",
            cause="hipMemSetAccess compares a chunk's size with a running total of all the reservation's "
            "chunks. CLR keeps those in a set that is ordered by host address, so the call succeeds only in "
            "the runs in which each new chunk happens to come first.",
        ),
    ],
    blocked_by={"VMM-008": Leak("vram")},
)

workload(
    "llama-cpp-vmm",
    replay=test_pool_grows,
    software="llama.cpp",
    commit="00108827d",
    source="https://github.com/ggml-org/llama.cpp/blob/00108827d/ggml/src/ggml-cuda/ggml-cuda.cu",
    leaks="for each pool of that size that is destroyed",
    unaffected_by={"VMM-053": "llama.cpp takes whichever granule HIP gives, and so does the replay."},
    turn_off="build with -DGGML_HIP_NO_VMM=ON, which is the default",
    depends_on_host="before ROCm 6.4.3, its reservation fails where the host has 32 GiB of RAM or less "
    "(VMM-011)",
    depends_on_host_before="6.4.3",
)
