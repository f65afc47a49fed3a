"""PyTorch's features that share or map memory: FEATURE SIZE, where SIZE is that of the tensor in bytes."""

import os
import sys
from typing import Any

import ranks

FEATURE, SIZE = sys.argv[1], int(sys.argv[2])
STAMPS = 256
PAGE = 20 << 20  # of an expandable segment


def stamp(tensor: Any, byte: int) -> None:
    tensor[:: len(tensor) // STAMPS].fill_(byte)
    torch.cuda.synchronize()


def expect_stamps(tensor: Any, byte: int) -> None:
    stamps = bytes(tensor[:: len(tensor) // STAMPS].tolist())
    ranks.expect(stamps, bytes([byte]) * len(stamps))


def empty(size: int) -> Any:
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def start(rank: ranks.Rank) -> None:
    """Loads the kernels, whose memory would otherwise be taken while the case measures."""
    tensor = empty(4 * STAMPS)
    stamp(tensor, 1)
    expect_stamps(tensor, 1)
    if EXPANDS and not all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot()):
        ranks.stop("absent", f"PyTorch {torch.__version__} has no expandable segments on this runtime")
    rank.reached("started")


def empty_the_cache(rank: ranks.Rank) -> None:
    """The idle tensor lies between two that stay."""
    start(rank)
    first, idle, last = empty(PAGE), empty(SIZE), empty(PAGE)
    stamp(first, 0xA1)
    stamp(last, 0xA2)
    stamp(idle, 0xB1)
    del idle
    torch.cuda.empty_cache()
    idle = empty(SIZE)
    stamp(idle, 0xB2)
    for tensor, byte in ((idle, 0xB2), (first, 0xA1), (last, 0xA2)):
        expect_stamps(tensor, byte)
    rank.reached("used")
    del idle
    torch.cuda.empty_cache()
    rank.reached("freed")


def share_a_tensor(rank: ranks.Rank) -> None:
    """This is what torch.multiprocessing's queues do with a tensor."""
    from torch.multiprocessing.reductions import reduce_tensor

    start(rank)
    if rank.number == 0:
        tensor = empty(SIZE)
        stamp(tensor, 0xA1)
        rank.exchange(reduce_tensor(tensor))
    else:
        rebuild, arguments = rank.exchange()[0]
        tensor = rebuild(*arguments)
        expect_stamps(tensor, 0xA1)
        stamp(tensor, 0xB2)
    rank.exchange()
    expect_stamps(tensor, 0xB2)
    rank.reached("used")
    if rank.number == 1:
        del tensor
    rank.exchange()
    if rank.number == 0:
        del tensor
        torch.cuda.ipc_collect()
        torch.cuda.empty_cache()
    rank.reached("freed")


def symmetric_memory(rank: ranks.Rank) -> None:
    import torch.distributed._symmetric_memory as symmetric

    torch.cuda.set_device(rank.number % torch.cuda.device_count())
    store = f"file://{rank.folder}/store"
    torch.distributed.init_process_group("gloo", store, rank=rank.number, world_size=rank.count)
    start(rank)
    tensor = symmetric.empty(
        SIZE, dtype=torch.uint8, device=torch.device("cuda", torch.cuda.current_device())
    )
    shared, peer = symmetric.rendezvous(tensor, torch.distributed.group.WORLD), 1 - rank.number
    pad = bytes(shared.get_signal_pad(peer, dtype=torch.uint8).tolist())
    ranks.expect(pad, bytes(len(pad)))
    stamp(shared.get_buffer(peer, (SIZE,), torch.uint8), 0xA0 + rank.number)
    rank.exchange()
    expect_stamps(tensor, 0xA0 + peer)
    rank.reached("used")
    del shared, tensor
    rank.reached("freed")
    torch.distributed.destroy_process_group()


main, count, EXPANDS = {
    "empty the cache": (empty_the_cache, 1, True),
    "share a tensor": (share_a_tensor, 2, True),
    "share a plain tensor": (share_a_tensor, 2, False),
    "symmetric memory": (symmetric_memory, 2, False),
}[FEATURE]
for name in ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF"):
    os.environ[name] = f"expandable_segments:{EXPANDS}"
# PyTorch's own pool would keep a dropped symmetric tensor's memory for the next one.
os.environ.update(GLOO_SOCKET_IFNAME="lo", TORCH_SYMMMEM_IMPLICIT_POOL="0")
if ranks.is_a_rank():
    import torch
ranks.run(main, count, is_bound=True)
