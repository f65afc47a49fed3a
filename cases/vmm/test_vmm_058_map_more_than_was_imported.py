"""A mapping that is larger than its imported allocation is refused.

An importer is told the size apart from the descriptor, and gets it wrong. hipMemMap refuses that in the
process that created the allocation. In the importer it succeeds, and the error comes from hipMemSetAccess.

HIP's manual asks for the right size, but does not say which call refuses another, so this is a difference.
Our hunt found it, and we know of no public report.
"""

from hip_regress import Bug, Fact, When, Worker, Wrong
from hip_regress import case_notes, control, fails_with, reproducer, under_test, variants
from hip_regress import hipMemHandleTypePosixFileDescriptor


@reproducer("VMM-058")
@variants(mapper=["importer", control("creator")])
def test_oversized_mapping_is_refused(producer: Worker, consumer: Worker, mapper: str) -> None:
    size = producer.require_vmm()
    process, handle = producer, producer.hipMemCreate(size, handle_type=hipMemHandleTypePosixFileDescriptor)
    if mapper == "importer":
        fd = producer.send_descriptor(producer.hipMemExportToShareableHandle(handle), to=consumer)
        process, handle = consumer, consumer.hipMemImportFromShareableHandle(fd)
    address = process.hipMemAddressReserve(2 * size)
    with under_test(), fails_with():
        process.hipMemMap(address, 2 * size, handle)


case_notes(
    test_oversized_mapping_is_refused,
    known=[
        Bug(
            Wrong("hipMemMap"),
            title="hipMemMap accepts a size that is larger than the imported allocation",
            trigger=When("hipMemMap", Fact.OVERRUN, made_by="hipMemImportFromShareableHandle"),
            since="7.14",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/4584915208",
            cause="ROCr's VMemoryHandleMap, in runtime.cpp, never compares the two sizes. Only the driver "
            "does, when MappedHandle maps the memory for the CPU, and an import no longer gets that mapping.",
            where="Runtime::VMemoryHandleMap in ROCr's runtime.cpp",
            unpromised=True,
            checked_to="10.0",
        )
    ],
    blocked_by={"VMM-039": Wrong("hipMemMap")},
    workaround="Send the size along with the descriptor, and check the result of hipMemSetAccess.",
)
