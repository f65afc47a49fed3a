"""The recommended granularity is that of a large page, and not the minimum.

llama.cpp rounds the chunks of its pool up to the recommended granularity. ROCr recommends 2 MiB, but HIP
answers with its minimum of 4 KiB. The chunks then need not fill the GPU's large pages.
"""

from hip_regress import Bug, KiB, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import hipMemAllocationGranularityMinimum, hipMemAllocationGranularityRecommended


@reproducer("VMM-053")
@variants(
    option={
        "recommended": hipMemAllocationGranularityRecommended,
        "minimum": control(hipMemAllocationGranularityMinimum),
    }
)
def test_recommended_granularity(worker: Worker, option: int) -> None:
    worker.require_vmm()
    page = 2 * MiB if option == hipMemAllocationGranularityRecommended else 4 * KiB
    with under_test():
        expect("granularity", worker.hipMemGetAllocationGranularity(option=option), at_least=page)


case_notes(
    test_recommended_granularity,
    reports=[
        "https://github.com/ROCm/rocm-systems/pull/1176",
        "https://github.com/ROCm/rocm-systems/pull/9360",
    ],
    known=[
        Bug(
            Wrong("granularity"),
            title="hipMemGetAllocationGranularity gives the minimum when it is asked for the recommended one",
            trigger=When(
                "hipMemGetAllocationGranularity", given={"option": hipMemAllocationGranularityRecommended}
            ),
            since="6.1",
            fixed_in="7.11",
            fix="https://github.com/ROCm/rocm-systems/pull/1176",
            cause="hipMemGetAllocationGranularity in CLR's hip_vm.cpp checks the option and then ignores it. "
            "CLR never asks ROCr for its recommended granule.",
            where="hipMemGetAllocationGranularity in CLR's hip_vm.cpp",
            reported_on=["7.2.4"],
        )
    ],
    workaround="Round sizes and alignments up to 2 MiB yourself.",
)
