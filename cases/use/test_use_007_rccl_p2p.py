"""RCCL connects two ranks through each other's memory, and gives it back.

For each channel, a rank allocates an uncached buffer of 2 MiB for sending and one of 6 MiB for receiving,
zeroes them and exports them. Its peer, on another GPU, opens both with lazy peer access, and kernels write to
them. Destroying the communicator closes the mappings and frees the buffers. The replay's communicator has 4
channels, as RCCL 2.27 gives two MI210s. Between two MI300Xs it has 32, and so loses eight times as much.

From ROCm 7.12, RCCL also has a path that shares VMM allocations. This replay does not take it. RCCL
exports from a second thread, and the replay from its first.
"""

from hip_regress import KiB, MiB, Pointer, Vram, Worker, Workers
from hip_regress import case_notes, reproducer, under_test, workload
from hip_regress import hipDeviceMallocUncached, hipStreamCaptureModeGlobal, hipStreamCaptureModeRelaxed
from hip_regress import hipMemPoolAttrReleaseThreshold, hipStreamNonBlocking
from hip_regress._catalogue.replay_bugs import RESEEDING, leaks_of_ipc
from hip_regress._catalogue.entry import real_twin
from hip_regress._session.real import Running

CHANNELS = 4
SIZES = (2 * MiB, 6 * MiB) * CHANNELS


def allocate_zeroed(rank: Worker, size: int) -> Pointer:
    rank.hipThreadExchangeStreamCaptureMode(hipStreamCaptureModeRelaxed)
    stream = rank.hipStreamCreateWithFlags(hipStreamNonBlocking)
    buffer = rank.hipExtMallocWithFlags(size, hipDeviceMallocUncached)
    rank.stamp(buffer, size, 0xEE)  # New memory may hold anything.
    rank.hipMemsetAsync(buffer, 0, size, stream)
    rank.hipStreamSynchronize(stream)
    rank.hipStreamDestroy(stream)
    rank.hipThreadExchangeStreamCaptureMode(hipStreamCaptureModeGlobal)
    return buffer


@reproducer("USE-007", gpus=2, no_cuda_reference="CUDA has no uncached device memory")
def test_connect_and_destroy(workers: Workers, vram: Vram) -> None:
    ranks = [workers.spawn("rank0"), workers.spawn("rank1")]
    for device, rank in enumerate(ranks):
        rank.hipSetDevice(device)
    with under_test():
        pools = [rank.hipMemPoolCreate(device=device) for device, rank in enumerate(ranks)]
        for rank, pool in zip(ranks, pools, strict=True):
            rank.hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, 2**64 - 1)
        exports = []
        for size in SIZES:
            for owner, peer in (ranks, ranks[::-1]):
                buffer = allocate_zeroed(owner, size)
                exports.append((owner, peer, buffer, size, owner.hipIpcGetMemHandle(buffer)))
        mappings = [(peer, peer.hipIpcOpenMemHandle(handle)) for _, peer, _, _, handle in exports]

        # All are written before any is read, so that two handles that open one buffer are caught.
        for number, (peer, mapping) in enumerate(mappings):
            peer.expect_stamps(mapping, KiB, 0)
            peer.stamp(mapping, KiB, 0xA0 + number)
        for number, (owner, _, buffer, _, _) in enumerate(exports):
            owner.expect_bytes(buffer, KiB, 0xA0 + number)

        with vram.releases(sum(SIZES), device=[0, 1]):
            for rank, pool in zip(ranks, pools, strict=True):
                rank.hipMemPoolDestroy(pool)
            for peer, mapping in mappings:
                peer.hipIpcCloseMemHandle(mapping)
            for owner, _, buffer, _, _ in exports:
                owner.hipFree(buffer)


case_notes(test_connect_and_destroy, known=leaks_of_ipc())

workload(
    "rccl-p2p",
    replay=test_connect_and_destroy,
    software="RCCL",
    commit="0065b2aac",
    source="https://github.com/ROCm/rocm-systems/blob/0065b2aac/projects/rccl/src/transport/p2p.cc",
    leaks="for each communicator that is destroyed",
    to_leak_less="make communicators once, and keep them",
    unaffected_by={
        **RESEEDING,
        "HOST-003": "RCCL frees 4 MiB of pinned memory with a communicator, which the replay leaves out. "
        "That bug needs HSA_RESERVE_SVM, and has shown on no release that we measured.",
    },
    turn_off="set NCCL_P2P_DISABLE=1",
)


@reproducer("USE-107", gpus=2, no_cuda_reference="RCCL is for ROCm alone")
def test_real_rccl(workers: Workers, vram: Vram) -> None:
    """RCCL itself adds up two ranks' buffers, and a communicator leaves no memory behind."""
    rccl = Running(workers, "RCCL", "rccl_all_reduce.py")
    rccl.reach("started")
    with under_test():
        rccl.reach("one communicator")  # which also takes what RCCL keeps for good, such as its kernels
        rccl.require_call("hipIpcOpenMemHandle")
        with vram.returns(64 * MiB):
            rccl.reach("another communicator")
        rccl.finish()


real_twin(test_real_rccl, of=test_connect_and_destroy, software="RCCL")
