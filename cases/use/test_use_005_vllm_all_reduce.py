"""vLLM's custom all-reduce reads its peer's buffers.

At start-up each rank allocates two uncached buffers, for signals and for inputs, zeroes them and exports
them, and its peer opens them. After capturing graphs, a rank also exports the allocator's block under each
captured input. At the end it closes only the mappings of those blocks, and frees its own buffers.

vLLM uses this only on the MI300 and MI350 series, and takes RCCL on other AMD GPUs. The replay follows vLLM
0.33.0.
"""

from hip_regress import HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR, NULL, MemoryHandle, MiB, Pointer, Vram
from hip_regress import Worker, Workers
from hip_regress import case_notes, expect, reproducer, under_test, workload
from hip_regress import hipDeviceMallocUncached, hipStreamCaptureModeGlobal, hipStreamCaptureModeRelaxed
from hip_regress._catalogue.replay_bugs import RESEEDING, leaks_of_ipc

SIGNALS = 4864 + 8 * MiB  # the flags, and room for partial sums
INPUTS = 16 * MiB
TENSOR = 2 * MiB


def allocate_shared(rank: Worker, size: int) -> tuple[Pointer, MemoryHandle]:
    rank.hipThreadExchangeStreamCaptureMode(hipStreamCaptureModeRelaxed)
    buffer = rank.hipExtMallocWithFlags(size, hipDeviceMallocUncached)
    rank.stamp(buffer, size, 0xEE)  # New memory may hold anything.
    rank.hipMemsetAsync(buffer, 0, size)
    rank.hipStreamSynchronize(NULL)
    rank.hipThreadExchangeStreamCaptureMode(hipStreamCaptureModeGlobal)
    return buffer, rank.hipIpcGetMemHandle(buffer)


def export_block(rank: Worker, block: Pointer, offset: int) -> MemoryHandle:
    base = rank.hipPointerGetAttribute(HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR, block + offset)
    expect("start of the tensor's block", base, equals=block)
    return rank.hipIpcGetMemHandle(block)


@reproducer("USE-005", gpus=2, no_cuda_reference="CUDA has no uncached device memory")
def test_all_reduce(workers: Workers, vram: Vram) -> None:
    ranks = [workers.spawn("rank0"), workers.spawn("rank1")]
    size = vram.size(128 * MiB)
    for device, rank in enumerate(ranks):
        rank.hipSetDevice(device)
    blocks = [rank.hipMalloc(size) for rank in ranks]
    pairs = [(0, ranks[0], ranks[1]), (1, ranks[1], ranks[0])]
    with under_test():
        buffers = []
        for length in (SIGNALS, INPUTS):
            shared = [allocate_shared(rank, length) for rank in ranks]
            for own, rank, peer in pairs:
                buffer, handle = shared[own]
                opened = peer.hipIpcOpenMemHandle(handle)
                peer.expect_stamps(opened, length, 0)
                peer.stamp(opened, length, 0xA0 + own)
                rank.expect_stamps(buffer, length, 0xA0 + own)
                buffers.append((rank, buffer))

        mappings = []
        for own, rank, peer in pairs:
            handles = [export_block(rank, blocks[own], offset) for offset in (0, size - TENSOR)]
            mapping = peer.hipIpcOpenMemHandle(handles[0])
            rank.write(blocks[own] + size - TENSOR, TENSOR, 0xB0 + own)
            peer.expect_stamps(mapping + size - TENSOR, TENSOR, 0xB0 + own)
            mappings.append((peer, mapping))

        for peer, mapping in mappings:
            peer.hipIpcCloseMemHandle(mapping)
        for rank, buffer in buffers:
            rank.hipFree(buffer)
        with vram.releases(size, device=[0, 1]):
            for own, rank, _ in pairs:
                rank.hipFree(blocks[own])


case_notes(test_all_reduce, known=leaks_of_ipc())

workload(
    "vllm-all-reduce",
    replay=test_all_reduce,
    software="vLLM",
    commit="4ba787ec9",
    source="https://github.com/vllm-project/vllm/blob/4ba787ec9/csrc/custom_all_reduce.cu",
    leaks="for each block of that size under a captured input, once the engine has shut down",
    to_leak_less="start each engine in new processes",
    unaffected_by=RESEEDING,
    turn_off="pass --disable-custom-all-reduce; vLLM turns it on only for the MI300 and MI350 series",
)
