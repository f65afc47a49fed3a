"""hipMemGetAddressRange accepts a null base output.

Code written for CUDA passes null when it wants only the size, as it does before an unmap.
"""

from hip_regress import NULL, Bug, Crash, MiB, When, Worker
from hip_regress import case_notes, control, expect, reproducer, under_test, variants

SIZE = 2 * MiB


@reproducer("VMM-006")
@variants(outputs=["size only", control("base and size")])
def test_size_alone_can_be_asked_for(worker: Worker, outputs: str) -> None:
    buffer = worker.hipMalloc(SIZE)
    with under_test():
        if outputs == "size only":
            size = worker.hipMemGetAddressRange(buffer, base=NULL)
        else:
            _, size = worker.hipMemGetAddressRange(buffer)
        expect("size", size, equals=SIZE)


case_notes(
    test_size_alone_can_be_asked_for,
    reports=[
        "https://github.com/kvcache-ai/Mooncake/pull/1189",
        "https://github.com/ROCm/rocm-systems/pull/11020",
    ],
    known=[
        Bug(
            Crash("hipMemGetAddressRange", "SIGSEGV"),
            title="hipMemGetAddressRange crashes when its base output is null",
            trigger=[
                When("hipMemGetAddressRange", given={"base": 0}),
                When("hipMemGetAddressRange", given={"size": 0}),
            ],
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/3336",
            cause="hipMemGetAddressRange writes through both output pointers without checking them.",
            where="hipMemGetAddressRange in CLR's hip_memory.cpp",
            reported_on=["7.0.2"],
        )
    ],
    workaround="Pass the address of a spare variable.",
)
