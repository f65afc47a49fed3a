"""PyTorch's symmetric memory lets each rank write to its peer's buffer.

Each rank creates a block on its own GPU, maps it and zeroes the signal pad at its front. At the rendezvous,
the ranks exchange descriptors, and each maps its peer's block for its own GPU. Kernels then write straight to
the peer. Dropping the tensor unmaps each block, frees its addresses and releases it.

PyTorch passes the descriptor by address before ROCm 7.1 and by value from then on, as the replay's import
does. The calls were read in a fork of PyTorch's main branch.
"""

from hip_regress import NULL, Allocation, Bug, KiB, Leak, MiB, Pointer, Vram, Worker, Workers
from hip_regress import case_notes, reproducer, under_test, workload
from hip_regress import hipMemAllocationGranularityRecommended, hipMemHandleTypePosixFileDescriptor
from hip_regress._catalogue.entry import real_twin
from hip_regress._session.real import Running

PAD = 12 * KiB


def map_block(rank: Worker, device: int, handle: Allocation, size: int) -> Pointer:
    address = rank.hipMemAddressReserve(size)
    rank.hipMemMap(address, size, handle)
    rank.hipMemSetAccess(address, size, device=device)
    return address


@reproducer("USE-003", gpus=2)
def test_symmetric_memory(workers: Workers, vram: Vram) -> None:
    ranks = [workers.spawn("rank0"), workers.spawn("rank1")]
    tensor = vram.size(128 * MiB)
    ranks[0].require_vmm()
    blocks = {}  # by the rank that has mapped it, and the rank that owns it
    with under_test():
        granule = ranks[0].hipMemGetAllocationGranularity(
            hipMemHandleTypePosixFileDescriptor, option=hipMemAllocationGranularityRecommended
        )
        size = (PAD + tensor + granule - 1) // granule * granule
        for own, rank in enumerate(ranks):
            rank.hipSetDevice(own)
            handle = rank.hipMemCreate(size, hipMemHandleTypePosixFileDescriptor, device=own)
            address = map_block(rank, own, handle, size)
            rank.stamp(address, PAD, 0xEE)  # New memory may hold anything.
            rank.hipMemsetAsync(address, 0, PAD)
            rank.hipStreamSynchronize(NULL)
            blocks[own, own] = address, handle

        fds = [rank.hipMemExportToShareableHandle(blocks[own, own][1]) for own, rank in enumerate(ranks)]
        for own, rank in enumerate(ranks):
            fd = ranks[1 - own].send_descriptor(fds[1 - own], to=rank)
            handle = rank.hipMemImportFromShareableHandle(fd)
            blocks[own, 1 - own] = map_block(rank, own, handle, size), handle
            rank.close(fd)
        for rank, fd in zip(ranks, fds, strict=True):
            rank.close(fd)

        for own, rank in enumerate(ranks):
            rank.expect_stamps(blocks[own, 1 - own][0], PAD, 0)
            rank.stamp(blocks[own, 1 - own][0] + PAD, tensor, 0xA0 + own)
            ranks[1 - own].expect_stamps(blocks[1 - own, 1 - own][0] + PAD, tensor, 0xA0 + own)

        with vram.releases(tensor, device=[0, 1]):
            for (own, _), (address, handle) in blocks.items():
                ranks[own].hipMemUnmap(address, size)
                ranks[own].hipMemAddressFree(address, size)
                ranks[own].hipMemRelease(handle)


case_notes(
    test_symmetric_memory,
    known=[
        Bug(
            Leak("vram"),
            since="6.2",
            fixed_in="7.2",
            due_to="VMM-016",
            cause="hipMemRelease does not release an imported handle, so each rank keeps its peer's block.",
        ),
        Bug(
            Leak("vram"),
            since="7.14",
            fixed_in="10.0",
            due_to="VMM-018",
            title="hipMemExportToShareableHandle gives out ROCr's own descriptor, and closing it leaks VRAM",
            cause="Each rank closes the descriptor that it exported, which is ROCr's own. hipMemRelease then "
            "fails to close it again, and frees nothing.",
            where="Runtime::VMemoryExportShareableHandle in ROCr's runtime.cpp",
        ),
    ],
)

workload(
    "pytorch-symmetric-memory",
    replay=test_symmetric_memory,
    software="PyTorch",
    commit="42a6670e0",
    source="https://github.com/BakeLab/pytorch/blob/42a6670e0/"
    "torch/csrc/distributed/c10d/symm_mem/CUDASymmetricMemory.cu",
    leaks="for each symmetric tensor of that size that is dropped",
    to_leak_less="allocate symmetric tensors once, and keep them",
    unaffected_by={
        "VMM-015": "PyTorch never asks for the properties of an imported handle.",
        "VMM-053": "PyTorch works with the smaller granule, as the replay shows.",
    },
    turn_off="do not allocate with torch.distributed._symmetric_memory",
)


@reproducer("USE-103", gpus=2)
def test_real_pytorch(workers: Workers, vram: Vram) -> None:
    """PyTorch itself writes to its peer's symmetric memory, and gives it back."""
    size = vram.size(128 * MiB)
    pytorch = Running(workers, "PyTorch", "pytorch_memory.py", "symmetric memory", size)
    pytorch.reach("started")
    with under_test():
        pytorch.reach("used")
        pytorch.require_call("hipMemImportFromShareableHandle")
        with vram.releases(size, device=[0, 1]):
            pytorch.reach("freed")
        pytorch.finish()


real_twin(test_real_pytorch, of=test_symmetric_memory, software="PyTorch")
