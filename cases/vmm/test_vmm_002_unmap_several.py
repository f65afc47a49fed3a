"""One hipMemUnmap over several adjacent mappings unmaps them all.

A growing buffer maps granule after granule into one reservation, and is torn down with a single unmap.
The report reserved 32 GiB, which can fail by itself: see VMM-011.
"""

from hip_regress import Bug, Crash, Error, Fact, Leak, When, Worker, Wrong
from hip_regress import case_notes, control, fails_with, reproducer, under_test, variants
from hip_regress import hipErrorUnknown

CHUNKS = 3


@reproducer("VMM-002")
@variants(unmap=["all at once", control("each before the next")])
def test_unmap_spans_mappings(worker: Worker, unmap: str) -> None:
    granule = worker.require_vmm()
    base = worker.hipMemAddressReserve(CHUNKS * granule)
    for chunk in range(CHUNKS):
        handle = worker.hipMemCreate(granule)
        worker.hipMemMap(base + chunk * granule, granule, handle)
        worker.hipMemRelease(handle)
        if unmap == "each before the next":
            worker.hipMemUnmap(base + chunk * granule, granule)
    with under_test():
        if unmap == "all at once":
            worker.hipMemUnmap(base, CHUNKS * granule)
        worker.hipMemAddressFree(base, CHUNKS * granule)
        with fails_with():
            worker.hipMemGetAddressRange(base)


TRIGGER = [When("hipMemUnmap", Fact.SEVERAL_MAPPINGS), When("hipMemUnmap", Fact.PART_OF_A_MAPPING)]

case_notes(
    test_unmap_spans_mappings,
    reports=["https://github.com/ROCm/ROCR-Runtime/issues/285"],
    known=[
        Bug(
            Wrong("hipMemGetAddressRange"),
            # A comment on the report behind VMM-011 has a crash in one of these two calls.
            Crash("hipMemUnmap", "SIGSEGV"),
            Crash("hipMemAddressFree", "SIGSEGV"),
            title="hipMemUnmap over several adjacent mappings reports success, but unmaps nothing",
            trigger=TRIGGER,
            after_effects=[Wrong("hipMemUnmap"), Leak("vram")],
            since="6.2",
            fixed_in="6.3",
            cause="ROCr takes only the exact size of one mapping, and CLR drops its error, as in 6.3. Here "
            "hipMemAddressFree hides its own failure too.",
            where="Runtime::VMemoryHandleUnmap in ROCr's runtime.cpp, and VirtualGPU::submitVirtualMap in "
            "CLR's rocvirtual.cpp",
        ),
        Bug(
            Error("hipMemAddressFree", hipErrorUnknown),
            title="hipMemUnmap over several adjacent mappings reports success, but unmaps nothing",
            trigger=TRIGGER,
            after_effects=[Wrong("hipMemUnmap"), Leak("vram")],
            since="6.3",
            fixed_in="7.1",  # or in 7.0, for which it was promised, and whose source we have not read
            cause="ROCr's VMemoryHandleUnmap takes only the exact size of one mapping. CLR's "
            "submitVirtualMap drops its error, so hipMemUnmap reports success with everything still mapped.",
            where="Runtime::VMemoryHandleUnmap in ROCr's runtime.cpp, and VirtualGPU::submitVirtualMap in "
            "CLR's rocvirtual.cpp",
            reported_on=["6.3.0"],
        ),
    ],
    blocked_by={"VMM-012": Crash("hipMemUnmap", "SIGSEGV")},
    workaround="Unmap each mapping with a call of its own.",
)
