"""A peer's access to a pool can be taken away again.

A program lets a second GPU use a pool, and later sets that GPU's access to none. Only the pool's own GPU
must always keep its access.
"""

from hip_regress import Bug, Error, Fact, When, Worker
from hip_regress import case_notes, expect, reproducer, under_test
from hip_regress import hipErrorInvalidDevice, hipMemAccessFlagsProtNone, hipMemAccessFlagsProtReadWrite

PEER = 1


@reproducer("POOL-028", gpus=2)
def test_access_can_be_set_to_none(worker: Worker) -> None:
    pool = worker.hipMemPoolCreate()
    worker.hipMemPoolSetAccess(pool, hipMemAccessFlagsProtReadWrite, PEER)
    expect("access given", worker.hipMemPoolGetAccess(pool, PEER), equals=hipMemAccessFlagsProtReadWrite)
    with under_test():
        worker.hipMemPoolSetAccess(pool, hipMemAccessFlagsProtNone, PEER)
        expect("pool's access", worker.hipMemPoolGetAccess(pool, PEER), equals=hipMemAccessFlagsProtNone)


case_notes(
    test_access_can_be_set_to_none,
    reports=["https://github.com/ROCm/rocm-systems/pull/6458"],
    known=[
        Bug(
            Error("hipMemPoolSetAccess", hipErrorInvalidDevice),
            title="hipMemPoolSetAccess refuses to take a peer's access away",
            trigger=When("hipMemPoolSetAccess", Fact.PEER, given={"flags": hipMemAccessFlagsProtNone}),
            since="6.2",
            cause="hipMemPoolSetAccess refuses hipMemAccessFlagsProtNone for every device, and not only for "
            "the pool's own.",
            where="hipMemPoolSetAccess in CLR's hip_mempool.cpp",
        )
    ],
    workaround="Take memory that the peer must not reach from another pool.",
)
