"""Creating a pool with null properties is refused.

Null does not stand for the defaults here. The caller should get an error that says so.
"""

from hip_regress import NULL, Bug, Crash, When, Worker
from hip_regress import case_notes, fails_with, reproducer, under_test
from hip_regress import hipErrorInvalidValue


@reproducer("POOL-005")
def test_null_properties_are_refused(worker: Worker) -> None:
    with under_test(), fails_with(hipErrorInvalidValue):
        worker.hipMemPoolCreate(properties=NULL)


case_notes(
    test_null_properties_are_refused,
    reports=["https://github.com/ROCm/clr/commit/d808ae678"],
    known=[
        Bug(
            Crash("hipMemPoolCreate", "SIGSEGV"),
            title="hipMemPoolCreate crashes on null properties",
            trigger=When("hipMemPoolCreate", given={"properties": 0}),
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/d808ae678",
            cause="hipMemPoolCreate reads the properties without checking the pointer.",
            where="hipMemPoolCreate in CLR's hip_mempool.cpp",
        )
    ],
    workaround="Always pass properties.",
)
