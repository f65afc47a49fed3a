"""A kernel cannot write to a mapping that is read-only.

A server maps shared weights read-only, so that a stray write is caught instead of changing them for everyone.
A kernel that writes there must end in an error.
We found this while tracing a finding of our hunt, and we know of no public report.
"""

from hip_regress import Bug, When, Worker, Wrong
from hip_regress import case_notes, fails_with, reproducer, under_test
from hip_regress import hipMemAccessFlagsProtRead


@reproducer(
    "VMM-040",
    harmful="where the bug is fixed, it ends in a GPU memory fault",
    no_cuda_reference="its kernel would fault the reference GPU on purpose",
)
def test_write_is_caught(worker: Worker) -> None:
    size = worker.require_vmm()
    address = worker.hipMemAddressReserve(size)
    worker.hipMemMap(address, size, worker.hipMemCreate(size))
    worker.hipMemSetAccess(address, size, hipMemAccessFlagsProtRead)
    stamp = worker.load_kernel("stamp")
    with under_test():
        worker.launch(stamp, 1, 64, address, 1, 0xA1A1A1A1)
        with fails_with():
            worker.hipDeviceSynchronize()


case_notes(
    test_write_is_caught,
    known=[
        Bug(
            Wrong("hipDeviceSynchronize"),
            title="hipMemSetAccess with read-only access leaves the mapping writable",
            trigger=When(
                "hipModuleLaunchKernel",
                earlier=When("hipMemSetAccess", given={"flags": hipMemAccessFlagsProtRead}),
            ),
            since="6.1",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/6926",
            cause="ROCr passes the access to libdrm's amdgpu_bo_va_op, which ignores its flags and always "
            "maps for reading and writing. Only amdgpu_bo_va_op_raw passes them on to the driver. "
            "The fix calls the driver directly, with the flags.",
            where="hsaKmtMemoryVaMap in libhsakmt's memory.c",
        )
    ],
    workaround="Do not rely on read-only access to protect memory. Give each reader a copy.",
)
