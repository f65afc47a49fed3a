"""A reservation for which there are no addresses is refused.

ComfyUI reserves a large range for each model. When the addresses ran out, hipMemAddressReserve crashed. The
reports are from Windows, whose back end is another, so no bug is on record. This case asks for more than a
process has, and then for a range that fits.
"""

from hip_regress import GiB, Worker, case_notes, fails_with, reproducer, under_test


@reproducer("VMM-055")
def test_reservation_is_refused(worker: Worker) -> None:
    worker.require_vmm()
    with under_test():
        with fails_with():
            worker.hipMemAddressReserve(1 << 60)
        worker.hipMemAddressFree(worker.hipMemAddressReserve(GiB), GiB)


case_notes(
    test_reservation_is_refused,
    reports=[
        "https://github.com/ROCm/rocm-systems/pull/6051",
        "https://github.com/Comfy-Org/comfy-aimdo/pull/110",
    ],
)
