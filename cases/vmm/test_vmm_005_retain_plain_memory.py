"""Retaining the handle of hipMalloc memory is refused.

Libraries make this call to learn whether a pointer that they were given is VMM memory.
"""

from hip_regress import Bug, Crash, When, Worker
from hip_regress import case_notes, fails_with, reproducer, under_test
from hip_regress import hipErrorInvalidValue


@reproducer("VMM-005")
def test_plain_memory_has_no_handle(worker: Worker) -> None:
    buffer = worker.hipMalloc(worker.require_vmm())
    with under_test(), fails_with(hipErrorInvalidValue):
        worker.hipMemRetainAllocationHandle(buffer)


case_notes(
    test_plain_memory_has_no_handle,
    reports=["https://github.com/ROCm/rocm-systems/pull/5807"],
    known=[
        Bug(
            Crash("hipMemRetainAllocationHandle", "SIGSEGV"),
            title="hipMemRetainAllocationHandle crashes on memory from hipMalloc",
            trigger=When(
                "hipMemRetainAllocationHandle",
                made_by=["hipMalloc", "hipMallocAsync", "hipHostMalloc", "hipMallocManaged"],
            ),
            since="6.2",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/5807",
            cause="hipMemRetainAllocationHandle follows phys_mem_obj, which is null outside VMM mappings.",
            where="hipMemRetainAllocationHandle in CLR's hip_vm.cpp",
        )
    ],
    workaround="Keep a record of which pointers are VMM mappings.",
)
