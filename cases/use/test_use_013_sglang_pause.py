"""SGLang's pause frees the GPU's memory, and its resume brings the same addresses back.

SGLang does this with torch_memory_saver, which gives each of PyTorch's blocks a reservation of its own. A
pause may copy the block to the host, and then unmaps and releases it, and keeps the addresses. A resume maps
new memory there, and copies the contents back.

From ROCm 7.0 a block is one allocation. Before, it is made of chunks of 2 MiB. The calls were read in
torch_memory_saver 0.0.10, which cannot be built for a ROCm before 6.3.
"""

from hip_regress import Allocation, Bug, Leak, MiB, Pointer, Vram, Worker
from hip_regress import case_notes, on_rocm, reproducer, require, under_test, workload

SIZE = 64 * MiB
# Only these weights are copied, to keep the replay quick.
WEIGHTS, WEIGHTS_SIZE = MiB, 2 * MiB


def create_and_map(worker: Worker, base: Pointer, chunk: int) -> list[Allocation]:
    handles = [worker.hipMemCreate(chunk) for _ in range(SIZE // chunk)]
    for number, handle in enumerate(handles):
        worker.hipMemMap(base + number * chunk, chunk, handle)
    worker.hipMemSetAccess(base, SIZE)
    return handles


def unmap_and_release(worker: Worker, base: Pointer, chunk: int, handles: list[Allocation]) -> None:
    for offset in range(0, SIZE, chunk):
        worker.hipMemUnmap(base + offset, chunk)
    for handle in handles:
        worker.hipMemRelease(handle)


@reproducer("USE-013")
def test_pause_and_resume(worker: Worker, vram: Vram) -> None:
    require(not on_rocm(before="6.3"), "this runtime has no torch_memory_saver")
    worker.require_vmm()
    chunk = 2 * MiB if on_rocm(before="7.0") else SIZE
    with under_test():
        base = worker.hipMemAddressReserve(SIZE)
        handles = create_and_map(worker, base, chunk)
        worker.write(base + WEIGHTS, WEIGHTS_SIZE, 0xA1)

        backup = worker.hipHostMalloc(WEIGHTS_SIZE)
        worker.hipMemcpy(backup, base + WEIGHTS, WEIGHTS_SIZE)
        with vram.releases(SIZE):
            unmap_and_release(worker, base, chunk, handles)

        handles = create_and_map(worker, base, chunk)
        worker.hipMemcpy(base + WEIGHTS, backup, WEIGHTS_SIZE)
        worker.hipHostFree(backup)
        worker.expect_stamps(base + WEIGHTS, WEIGHTS_SIZE, 0xA1)
        worker.stamp(base, SIZE, 0xB2)
        worker.expect_stamps(base, SIZE, 0xB2)
        with vram.releases(SIZE):
            worker.hipDeviceSynchronize()
            unmap_and_release(worker, base, chunk, handles)
            worker.hipMemAddressFree(base, SIZE)


case_notes(
    test_pause_and_resume,
    reports=["https://github.com/fzyzcjy/torch_memory_saver/issues/83"],
    known=[
        Bug(
            Leak("vram"),
            since="7.1",
            fixed_in="7.13",
            due_to="VMM-009",
            cause="ROCr's CPU mapping of the block holds it until the addresses are freed.",
        )
    ],
    blocked_by={"VMM-008": Leak("vram")},
)

workload(
    "sglang-pause",
    replay=test_pause_and_resume,
    software="torch_memory_saver",
    commit="4a43c97",
    source="https://github.com/fzyzcjy/torch_memory_saver/blob/4a43c97/csrc/core.cpp",
    must_free=True,
    unaffected_by={"HOST-003": "It shows only with HSA_RESERVE_SVM=1."},
    turn_off="leave out --enable-memory-saver",
)
