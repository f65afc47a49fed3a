"""Two handles mapped side by side in one reservation are both usable.

This is how a buffer grows in place. On 6.1 hipMemMap reports success without mapping anything, setting access
fails, and hipMemUnmap crashes.
"""

from hip_regress import Bug, Error, Fact, When, Worker
from hip_regress import case_notes, reproducer, under_test
from hip_regress import hipErrorInvalidValue


@reproducer("VMM-012")
def test_both_mappings_work(worker: Worker) -> None:
    granule = worker.require_vmm()
    base = worker.hipMemAddressReserve(2 * granule)
    chunks = {0xA1: base, 0xB2: base + granule}
    with under_test():
        for address in chunks.values():
            worker.hipMemMap(address, granule, worker.hipMemCreate(granule))
            worker.hipMemSetAccess(address, granule)
        for byte, address in chunks.items():
            worker.stamp(address, granule, byte)
        for byte, address in chunks.items():
            worker.expect_stamps(address, granule, byte)
            worker.hipMemUnmap(address, granule)


case_notes(
    test_both_mappings_work,
    reports=["https://github.com/ROCm/clr/commit/75f27ceaf"],
    known=[
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            title="hipMemMap onto a part of a reservation reports success, but maps nothing",
            trigger=When("hipMemMap", Fact.PART),
            since="6.1",
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/d52d16c8e",
            cause="CLR's submitVirtualMap maps the whole reservation, whatever address and size it was "
            "given, and drops the error that ROCr returns when the handle is smaller.",
            where="VirtualGPU::submitVirtualMap in CLR's rocvirtual.cpp",
        )
    ],
    workaround="Give each handle a reservation of its own.",
)
