"""Host memory that is already registered cannot be registered again.

A library that pins its caller's array needs hipErrorHostMemoryAlreadyRegistered to learn that someone else
already has, and that the memory is not its own to unregister.
"""

from hip_regress import Bug, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, fails_with, reproducer, under_test, variants
from hip_regress import hipErrorHostMemoryAlreadyRegistered

SIZE = 2 * MiB


@reproducer("HOST-001")
@variants(offset={"the same range": 0, "an overlap": SIZE // 2, "another range": control(2 * SIZE)})
def test_second_registration(worker: Worker, offset: int) -> None:
    buffer, copy = worker.host_buffer(3 * SIZE, 0xA1), worker.hipMalloc(SIZE)
    worker.hipHostRegister(buffer, SIZE)
    with under_test():
        if offset < SIZE:
            with fails_with(hipErrorHostMemoryAlreadyRegistered):
                worker.hipHostRegister(buffer + offset, SIZE)
        else:
            worker.hipHostRegister(buffer + offset, SIZE)
            worker.hipHostUnregister(buffer + offset)
        worker.hipMemcpy(copy, buffer, SIZE)
        worker.expect_bytes(copy, SIZE, 0xA1)
        worker.hipHostUnregister(buffer)


case_notes(
    test_second_registration,
    reports=["https://github.com/ROCm/rocm-systems/pull/7498"],
    known=[
        Bug(
            Wrong("hipHostRegister"),
            title="hipHostRegister accepts memory that is already registered",
            trigger=When("hipHostRegister", made_by="hipHostRegister", never="hipHostUnregister"),
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/7498",
            cause="ihipHostRegister does not look the range up before it registers it.",
            where="ihipHostRegister in CLR's hip_memory.cpp",
        )
    ],
    workaround="Keep a count of registrations for each range, and call HIP only for the first and the last.",
)
