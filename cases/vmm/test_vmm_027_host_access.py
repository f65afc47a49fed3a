"""The CPU can read mapped device memory once the host has access.

Where the CPU can reach all VRAM, PyTorch reads a scalar straight from its device address. For a VMM mapping,
that needs access for the host. HIP 6 reports that it has given the access, and has not.
"""

from hip_regress import Bug, Crash, Error, KiB, When, Worker, Wrong
from hip_regress import case_notes, reproducer, require, under_test
from hip_regress import hipDeviceAttributeIsLargeBar, hipErrorInvalidValue, hipMemLocationTypeHost

SIZE = 1 * KiB  # so small that the stamps cover all of it


@reproducer("VMM-027", no_cuda_reference="CUDA gives the host no access to device allocations")
def test_host_reads_what_a_kernel_wrote(worker: Worker) -> None:
    granule = worker.require_vmm()
    require(worker.hipDeviceGetAttribute(hipDeviceAttributeIsLargeBar), "the CPU cannot reach all VRAM")
    address = worker.map_handle(worker.hipMemCreate(granule), granule)
    worker.stamp(address, SIZE, 0xA1)
    with under_test():
        worker.hipMemSetAccess(address, granule, location=hipMemLocationTypeHost)
        worker.host_expect(address, SIZE, 0xA1)
    worker.hipMemUnmap(address, granule)


TRIGGER = When("hipMemSetAccess", given={"location": hipMemLocationTypeHost})

case_notes(
    test_host_reads_what_a_kernel_wrote,
    reports=[
        "https://github.com/ROCm/rocm-systems/pull/1620",
        "https://github.com/pytorch/pytorch/pull/177023",
        "https://github.com/vllm-project/vllm/pull/51369",
    ],
    known=[
        Bug(
            Wrong("bytes"),
            Crash("compare", "SIGSEGV"),
            title="hipMemSetAccess reports success for the host, but gives the CPU no access",
            trigger=TRIGGER,
            since="6.1",
            fixed_in="7.0",
            cause="hipMemSetAccess ignores the location's type, and gives GPU 0 the access. The CPU is left "
            "with the reservation: pages of zeros while that is host memory (VMM-011), and no pages after.",
            where="hipMemSetAccess in CLR's hip_vm.cpp",
        ),
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            title="hipMemSetAccess refuses the host access to device memory",
            trigger=TRIGGER,
            since="7.0",
            fixed_in="7.2",
            fix="https://github.com/ROCm/rocm-systems/pull/1620",
            cause="hipMemSetAccess refuses the host access to device memory, as CUDA does.",
            where="hipMemSetAccess in CLR's hip_vm.cpp",
        ),
    ],
    workaround="Read the memory with hipMemcpy.",
)
