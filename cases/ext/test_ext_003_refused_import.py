"""An import of a bad descriptor is refused, and keeps no host memory.

In the report, LeakSanitizer found 264 bytes left by each refused import. The case repeats the import until a
leak of half that size would show.
"""

from hip_regress import Bug, Fact, Gpu, Leak, MiB, Resources, When, Worker
from hip_regress import case_notes, fails_with, reproducer, under_test

NOT_OPEN = 1_000_000


def import_a_bad_descriptor(gpu: Gpu) -> None:
    with fails_with():
        gpu.hipImportExternalMemory(NOT_OPEN, 2 * MiB)


@reproducer("EXT-003")
def test_refusal_keeps_no_memory(worker: Worker, resources: Resources) -> None:
    worker.repeat(import_a_bad_descriptor, times=100)
    with under_test(), resources.returns(worker, "memory", tolerance=1 * MiB):
        worker.repeat(import_a_bad_descriptor, times=8_000)


case_notes(
    test_refusal_keeps_no_memory,
    reports=["https://github.com/ROCm/rocm-systems/issues/11538"],
    known=[
        Bug(
            Leak("memory"),
            title="hipImportExternalMemory leaks host memory when it refuses a descriptor",
            trigger=When("hipImportExternalMemory", Fact.FAILS),
            since="10.0",  # or 10.1: it was reported on nightly builds, after Vulkan's images were added
            fixed_in="10.2",  # or in 10.1, which branched while the fix may have been in review
            fix="https://github.com/ROCm/rocm-systems/pull/10465",
            cause="CLR's roc::Buffer::create allocates an image descriptor before it tries the import, and "
            "the buffer frees that only if the import succeeded.",
            where="Buffer::create in CLR's rocmemory.cpp",
            reported_on=["nightly builds of September 2026"],
        )
    ],
)
