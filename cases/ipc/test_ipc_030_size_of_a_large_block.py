"""hipPointerGetAttribute gives the whole size of a block of 4 GiB or more.

A library that shares a pointer first asks for the start and the size of its block, since a handle stands for
the whole block. We found this in the source, and we know of no public report.
"""

from hip_regress import HIP_POINTER_ATTRIBUTE_RANGE_SIZE, Bug, GiB, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants


@reproducer("IPC-030", vram=5 * GiB)
@variants(size={"over 4 GiB": 4 * GiB + 2 * MiB, "2 MiB": control(2 * MiB)})
def test_size_is_whole(worker: Worker, size: int) -> None:
    block = worker.hipMalloc(size)
    with under_test():
        reported = worker.hipPointerGetAttribute(HIP_POINTER_ATTRIBUTE_RANGE_SIZE, block)
        expect("RANGE_SIZE", reported, equals=size)


case_notes(
    test_size_is_whole,
    known=[
        Bug(
            Wrong("RANGE_SIZE"),
            title="hipPointerGetAttribute cuts RANGE_SIZE to 32 bits",
            trigger=When(
                "hipPointerGetAttribute",
                given={"attribute": HIP_POINTER_ATTRIBUTE_RANGE_SIZE},
                size_from=4 * GiB,
            ),
            introduced_by="https://github.com/ROCm/rocm-systems/commit/6bbcf08fc8",
            cause="ihipPointerGetAttributes stores the size as a uint32_t. The upper half of the caller's "
            "size_t keeps whatever it held.",
            where="ihipPointerGetAttributes in CLR's hip_memory.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Ask hipMemGetAddressRange instead.",
)
