"""A process can exit with memory still mapped.

A caching allocator leaves its memory for the exit to clean up. On 6.4, one mapping to which a GPU has access
can crash the process after all its work is done, with either driver and in either IPC mode. Whether it does
depends on what is left in freed memory, so the process starts with MALLOC_PERTURB_ set, which makes the C
library overwrite what it frees. Set that variable for the exported program too.

A graph's allocation is such a mapping, so a program that makes no VMM call of its own can crash as well.
"""

from hip_regress import Bug, Crash, Fact, When, Workers, case_notes, control, reproducer, under_test, variants


@reproducer("VMM-032")
@variants(mapping=["left", "left by a graph", control("unmapped")])
def test_exit_is_clean(workers: Workers, mapping: str) -> None:
    worker = workers.spawn("worker", env={"MALLOC_PERTURB_": "165"})
    size = worker.require_vmm()
    if mapping == "left by a graph":
        stream = worker.hipStreamCreate()
        worker.hipStreamBeginCapture(stream)
        worker.hipMallocAsync(size, stream)
        worker.hipGraphLaunch(worker.hipGraphInstantiateWithFlags(worker.hipStreamEndCapture(stream)), stream)
        worker.hipStreamSynchronize(stream)
    else:
        address = worker.map_handle(worker.hipMemCreate(size), size)
        if mapping == "unmapped":
            worker.hipMemUnmap(address, size)
    with under_test():
        worker.exit()


case_notes(
    test_exit_is_clean,
    reports=["https://github.com/ROCm/ROCR-Runtime/pull/292"],
    known=[
        Bug(
            Crash("exit", "SIGSEGV"),
            title="Memory that is left mapped, as by hipMemMap, crashes the process as it exits",
            trigger=When("exit", Fact.STILL_MAPPED),
            since="6.4",
            fixed_in="7.0",
            fix="https://github.com/ROCm/rocm-systems/commit/a66130bc4",
            cause="ROCr's Runtime::Unload deletes the agents and their drivers, and leaves the mappings to "
            "~Runtime. There ~MappedHandleAllowedAgent calls the deleted driver of each GPU that has access.",
            where="Runtime::Unload in ROCr's runtime.cpp",
            blocks=[Crash("exit", "SIGSEGV")],
            blocks_after="hipMemSetAccess",
        )
    ],
    workaround="Before the exit, unmap everything and free what graphs have allocated. Or end the process "
    "with _exit.",
)
