"""hipFreeAsync of a null pointer succeeds.

An allocation of zero bytes gives a null pointer, and generic code frees whatever it was given, as hipFree and
CUDA allow.
"""

from hip_regress import NULL, Bug, Error, When, Worker
from hip_regress import case_notes, reproducer, under_test
from hip_regress import hipErrorInvalidValue


@reproducer("POOL-007")
def test_null_can_be_freed(worker: Worker) -> None:
    with under_test():
        worker.hipFreeAsync(NULL)


case_notes(
    test_null_can_be_freed,
    reports=["https://github.com/alpaka-group/alpaka/pull/2197"],
    known=[
        Bug(
            Error("hipFreeAsync", hipErrorInvalidValue),
            title="hipFreeAsync refuses a null pointer",
            trigger=When("hipFreeAsync", given={"pointer": 0}),
            fixed_in="7.0",
            cause="hipFreeAsync treats a null pointer as an invalid argument.",
            where="hipFreeAsync in CLR's hip_mempool.cpp",
        )
    ],
    workaround="Skip the call when the pointer is null.",
)
