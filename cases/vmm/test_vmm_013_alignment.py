"""A reservation has the alignment that was asked for.

Allocators find a block's base by masking an address, so a misaligned reservation corrupts them silently.
"""

from hip_regress import Bug, Error, GiB, When, Worker, Wrong
from hip_regress import case_notes, expect, reproducer, rounds, under_test
from hip_regress import hipErrorOutOfMemory

TRIES = 4  # one address in 512 is aligned by luck


@reproducer("VMM-013")
def test_reservation_is_aligned(worker: Worker) -> None:
    granule = worker.require_vmm()
    with under_test():
        for _ in rounds(TRIES):
            address = worker.hipMemAddressReserve(granule, alignment=GiB)
            expect("offset from alignment", address % GiB, equals=0)


TRIGGER = When("hipMemAddressReserve", nonzero="alignment")

case_notes(
    test_reservation_is_aligned,
    reports=[
        "https://github.com/ROCm/clr/commit/00ddc3e28",
        "https://github.com/vllm-project/vllm/pull/43022",
    ],
    known=[
        Bug(
            Wrong("offset from alignment"),
            title="hipMemAddressReserve ignores its alignment",
            trigger=TRIGGER,
            since="6.1",
            cause="hipMemAddressReserve validates the alignment, and Device::virtualAlloc does not pass it "
            "to ROCr.",
            where="Device::virtualAlloc in CLR's rocdevice.cpp",
        ),
        # The vLLM report names no release. Its images had 7.2 at the time.
        Bug(
            Error("hipMemAddressReserve", hipErrorOutOfMemory),
            title="hipMemAddressReserve gives hipErrorOutOfMemory for an aligned reservation",
            trigger=TRIGGER,
            since="7.0",
            checked_to="7.2",
        ),
    ],
    workaround="Reserve the size plus the alignment, with no alignment, and round the address up.",
)
