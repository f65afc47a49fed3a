"""ROCr can describe a mapping of an imported allocation.

Communication libraries ask hsa_amd_pointer_info about each pointer that they are given, to learn what memory
it is. We found the crash in the source of July 2026, and AMD fixed it that September.
"""

from hip_regress import Bug, Crash, When, Worker
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import hipMemHandleTypePosixFileDescriptor


@reproducer("VMM-049", no_cuda_reference="CUDA has no such call")
@variants(asker=["importer", control("creator")])
def test_mapping_is_described(producer: Worker, consumer: Worker, asker: str) -> None:
    size = producer.require_vmm()
    process, handle = producer, producer.hipMemCreate(size, handle_type=hipMemHandleTypePosixFileDescriptor)
    if asker == "importer":
        fd = producer.send_descriptor(producer.hipMemExportToShareableHandle(handle), to=consumer)
        process, handle = consumer, consumer.hipMemImportFromShareableHandle(fd)
    address = process.map_handle(handle, size)
    with under_test():
        _, _, reported, _, _ = process.hsa_amd_pointer_info(address)
        expect("size", reported, equals=size)
    process.hipMemUnmap(address, size)


case_notes(
    test_mapping_is_described,
    reports=[
        "https://github.com/ROCm/rocm-systems/pull/11449",
        "https://github.com/ROCm/rocm-systems/pull/11592",
    ],
    known=[
        Bug(
            Crash("hsa_amd_pointer_info", "SIGSEGV"),
            title="hsa_amd_pointer_info crashes on a mapping of an imported allocation",
            trigger=When("hsa_amd_pointer_info", made_by="hipMemImportFromShareableHandle"),
            since="7.14",
            fixed_in="10.2",  # or in 10.1: the fix was also picked into one of its branches
            introduced_by="https://github.com/ROCm/rocm-systems/commit/4584915208",
            fix="https://github.com/ROCm/rocm-systems/pull/11449",
            cause="ROCr's VMemoryPtrInfo asks the handle's region for its owner, and an imported handle has "
            "no region.",
            where="Runtime::VMemoryPtrInfo in ROCr's runtime.cpp",
        )
    ],
    workaround="Ask hipPointerGetAttributes and hipMemGetAddressRange instead.",
)
