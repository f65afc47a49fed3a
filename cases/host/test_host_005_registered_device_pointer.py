"""HIP knows the device pointer of registered host memory, and can copy from it.

AMDGPU.jl wraps a host array so: it registers the array, asks for its device pointer, and uses that from then
on. Where HIP does not know the pointer, a copy takes it for pageable memory, and ends in a GPU memory fault.
The case asks about the pointer first, and so stops short of that fault.
"""

from hip_regress import Bug, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import hipHostRegisterMapped

SIZE = 2 * MiB


@reproducer("HOST-005")
@variants(pointer=["the device's", control("the host's")])
def test_copy_from_registered_memory(worker: Worker, pointer: str) -> None:
    array, copy = worker.host_buffer(SIZE, 0xA1), worker.hipMalloc(SIZE)
    worker.hipHostRegister(array, SIZE, hipHostRegisterMapped)
    with under_test():
        source = worker.hipHostGetDevicePointer(array) if pointer == "the device's" else array
        expect("the pointer's device", worker.hipPointerGetAttributes(source), equals=0)
        worker.hipMemcpy(copy, source, SIZE)
        worker.expect_bytes(copy, SIZE, 0xA1)
    worker.hipHostUnregister(array)


case_notes(
    test_copy_from_registered_memory,
    reports=["https://github.com/ROCm/rocm-systems/pull/4176"],
    known=[
        Bug(
            Wrong("the pointer's device"),
            title="hipHostRegister gives memory a device pointer that HIP's other calls do not know",
            trigger=When("hipHostGetDevicePointer", made_by="hipHostRegister"),
            since="7.12",
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/4176",
            cause="ihipHostRegister files the device's address in a map of each device's own, which "
            "MemObjMap::FindMemObj searches only on Windows. Where the driver gives the GPU the host's own "
            "address, that entry is not needed, and nothing goes wrong.",
            where="ihipHostRegister in CLR's hip_memory.cpp, and MemObjMap::FindMemObj in CLR's device.cpp",
        )
    ],
    workaround="Give copies the host's pointer, and only kernels the device's.",
)
