"""Creating a stream on a full GPU does not crash.

A new stream may need a new hardware queue, and on some GPUs that takes device memory. The stream may be
created or refused. In the reports, a queue that could not be made, for other reasons, ended in a crash that
hid the cause.
"""

from hip_regress import Bug, Crash, Fact, GiB, MiB, When, Worker
from hip_regress import case_notes, control, fails_with, reproducer, rounds, under_test, variants
from hip_regress import hipErrorOutOfMemory, hipSuccess


@reproducer("POOL-042", vram=4 * GiB, harmful="it fills the VRAM")
@variants(is_full={"full": True, "with room": control(False)})
def test_stream_without_room(worker: Worker, is_full: bool) -> None:
    if is_full:
        worker.hipMalloc(worker.hipMemGetInfo()[0] - 256 * MiB)
        with fails_with(hipErrorOutOfMemory):
            for _ in rounds(1024):
                worker.hipMalloc(2 * MiB)
    with under_test(), fails_with(hipSuccess, hipErrorOutOfMemory):
        for _ in rounds(3):
            worker.hipStreamCreate()


case_notes(
    test_stream_without_room,
    reports=[
        "https://github.com/ROCm/rocm-systems/pull/2850",
        "https://github.com/ROCm/rocm-systems/issues/8517",
    ],
    known=[
        Bug(
            Crash("hipStreamCreate", "SIGSEGV"),
            title="hipStreamCreate crashes when the GPU's memory is full",
            trigger=When("hipStreamCreate", earlier=When("hipMalloc", Fact.FAILS)),
            target=["gfx942", "gfx950"],
            fixed_in="7.12",
            fix="https://github.com/ROCm/rocm-systems/pull/2850",
            cause="When the queue cannot be made, ROCr's GpuAgent::QueueCreate, in amd_gpu_agent.cpp, gives "
            "back scratch memory that it never took.",
            where="GpuAgent::QueueCreate in ROCr's amd_gpu_agent.cpp",
        )
    ],
    workaround="Create your streams before you fill the GPU.",
)
