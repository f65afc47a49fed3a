"""mori's ranks write to each other's symmetric heap, and give it back.

At start-up each rank allocates an uncached heap of 4 GiB, zeroes it and exports it, and its peers open that.
Kernels then write straight to a peer's heap. At its end, mori frees the heap.

mori 1.2.4 closes a peer's heap only by way of a block that is still allocated then, and gives HIP that
block's address. The replay has such a block. Without one, mori itself keeps every heap until its processes
end, on any ROCm.

With MORI_SHMEM_MODE=vmm_heap it shares VMM allocations instead. This replay takes only the default path.
"""

from hip_regress import GiB, KiB, MiB, Vram, Worker, Workers, case_notes, reproducer, under_test, workload
from hip_regress import hipDeviceMallocUncached
from hip_regress._catalogue.entry import real_twin
from hip_regress._catalogue.replay_bugs import RESEEDING, leaks_of_ipc
from hip_regress._session.real import Running

FIRST_BLOCK = KiB  # its offset in the heap
BLOCK = MiB  # Only this much is zeroed, to keep the replay quick.


@reproducer("USE-017", gpus=2, no_cuda_reference="CUDA has no uncached device memory")
def test_heap(workers: Workers, vram: Vram) -> None:
    ranks: list[Worker] = [workers.spawn("rank0"), workers.spawn("rank1")]
    size = 4 * GiB  # It is never halved to confirm a leak, because 2 GiB would meet IPC-012.
    with under_test():
        heaps, handles = [], []
        for device, rank in enumerate(ranks):
            rank.hipSetDevice(device)
            heaps.append(rank.hipExtMallocWithFlags(size, hipDeviceMallocUncached))
            rank.stamp(heaps[device], BLOCK, 0xEE)  # New memory may hold anything.
            rank.hipMemset(heaps[device], 0, BLOCK)
            rank.hipDeviceSynchronize()
            handles.append(rank.hipIpcGetMemHandle(heaps[device]))
        mappings = [rank.hipIpcOpenMemHandle(handles[1 - own]) for own, rank in enumerate(ranks)]

        for own, rank in enumerate(ranks):
            rank.expect_stamps(mappings[own], BLOCK, 0)
            rank.stamp(mappings[own], size, 0xA0 + own)
            ranks[1 - own].expect_stamps(heaps[1 - own], size, 0xA0 + own)

        with vram.releases(size, device=[0, 1]):
            for own, rank in enumerate(ranks):
                rank.hipIpcCloseMemHandle(mappings[own] + FIRST_BLOCK)
            for own, rank in enumerate(ranks):
                rank.hipFree(heaps[own])


case_notes(test_heap, known=leaks_of_ipc())

workload(
    "mori",
    replay=test_heap,
    software="mori",
    commit="624002c8",
    source="https://github.com/ROCm/mori/blob/624002c8/src/shmem/init.cpp",
    leaks="for each heap of that size that is finalized",
    to_leak_less="start mori once in each process",
    unaffected_by=RESEEDING,
)


@reproducer("USE-117", gpus=2, no_cuda_reference="mori is for ROCm alone")
def test_real_mori(workers: Workers, vram: Vram) -> None:
    """mori itself shares its heap between two ranks, and gives it back."""
    size = vram.size(128 * MiB)  # mori zeroes all of it, which is slow on the virtual GPU
    mori = Running(workers, "mori", "mori_heap.py", size)
    mori.reach("started")
    with under_test():
        mori.reach("written")
        mori.require_call("hipIpcOpenMemHandle")
        with vram.releases(size, device=[0, 1]):
            mori.reach("finalized")
        mori.finish()


real_twin(test_real_mori, of=test_heap, software="mori")
