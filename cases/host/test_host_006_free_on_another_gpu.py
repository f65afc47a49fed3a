"""hipHostFree waits for the current GPU, whichever was current at the allocation.

The manual says that the call synchronizes the device first, so a program may free a staging buffer that
queued work still needs. Here the buffer was allocated before the program chose its GPU.

We found this by reading ROCm's source, and know of no report.
"""

from hip_regress import Bug, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants


@reproducer("HOST-006", gpus=2, no_cuda_reference="only HIP's manual promises this wait")
@variants(device={"another GPU": 1, "the same GPU": control(0)})
def test_free_waits_for_the_device(worker: Worker, device: int) -> None:
    pinned = worker.hipHostMalloc(MiB)
    worker.hipSetDevice(device)
    gate = worker.hold(worker.hipStreamCreate())
    with under_test(), worker.waits_for(gate):
        worker.hipHostFree(pinned)


case_notes(
    test_free_waits_for_the_device,
    known=[
        Bug(
            Wrong("hipHostFree"),
            title="hipHostFree waits only for the GPU that was current at the allocation",
            trigger=When("hipHostFree", Fact.OTHER_GPU, Fact.ANY_STREAM_HELD),
            cause="ihipFree, in hip_memory.cpp, waits only for the device that was current at the "
            "allocation, although every device can use pinned memory.",
            where="ihipFree in CLR's hip_memory.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Synchronize each device that uses the buffer before you free it.",
)
