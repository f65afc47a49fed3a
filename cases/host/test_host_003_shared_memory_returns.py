"""Freed pinned memory goes back to the host.

Since the fix of HOST-002, pinned memory is shared memory to Linux. In the report, a stress test of AMD's
allocated and freed 128 MiB buffers until the host ran out. The code that it blames runs only where ROCr
reserves its addresses in advance, which HSA_RESERVE_SVM asks for.

The case sees the pages that the process still has mapped. The report counts the whole machine's, which other
programs change too, so a leak of pages that only the driver holds would pass here.
"""

from hip_regress import Bug, Leak, MiB, Resources, When, Workers, case_notes, reproducer, under_test, variants

SIZE = 32 * MiB


@reproducer("HOST-003")
@variants(env={"default": {}, "reserved addresses": {"HSA_RESERVE_SVM": "1"}})
def test_pinned_memory_returns(workers: Workers, resources: Resources, env: dict[str, str]) -> None:
    worker = workers.spawn("worker", env=env)

    def use_a_buffer() -> None:
        buffer = worker.hipHostMalloc(SIZE)
        worker.host_fill(buffer, SIZE, 0xA1)
        worker.hipHostFree(buffer)

    use_a_buffer()  # a runtime may keep one for reuse
    with under_test(), resources.returns(worker, "shared memory", "memory"):
        for _ in range(3):
            use_a_buffer()


case_notes(
    test_pinned_memory_returns,
    reports=["https://github.com/ROCm/rocm-systems/pull/7621"],
    known=[
        Bug(
            Leak("shared memory"),
            title="hipHostFree does not give pinned memory back when ROCr reserves its addresses",
            trigger=When("hipHostFree", unseen="with HSA_RESERVE_SVM=1"),
            variant="reserved addresses",
            since="7.2",
            fixed_in="10.1",  # the fix was in review from June 2026, and may be in 10.0
            fix="https://github.com/ROCm/rocm-systems/pull/7621",
            cause="By its fix's account, libhsakmt's reserved_aperture_release maps over a freed buffer "
            "without unmapping it first. We could not confirm that this keeps any pages.",
            where="reserved_aperture_release in libhsakmt's fmm.c",
            reported_on=["development builds of June 2026"],
        )
    ],
)
