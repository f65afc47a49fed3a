"""Two ranks, each on its own GPU, start mori's heap of SIZE bytes, write to each other's, and end it."""

import ctypes
import os
import sys

import ranks
from buffers import Buffer, call, ramp

BLOCK = 1 << 20
WITH_UNIQUE_ID = 1
# mori's Python module compiles kernels when it starts, so its C++ functions are called by their linked names.
GET_ID = "_ZN4mori5shmem16ShmemGetUniqueIdEPSt5arrayIhLm128EE"
SET_ID = "_ZN4mori5shmem24ShmemSetAttrUniqueIdArgsEiiPSt5arrayIhLm128EEPNS0_22mori_shmem_init_attr_tE"
INIT = "_ZN4mori5shmem13ShmemInitAttrEjPNS0_22mori_shmem_init_attr_tE"
MALLOC, PEERS = "_ZN4mori5shmem11ShmemMallocEm", "_ZN4mori5shmem11ShmemPtrP2pEmii"
FINALIZE = "_ZN4mori5shmem13ShmemFinalizeEv"


def main(rank: ranks.Rank) -> None:
    mori, peer = ctypes.CDLL(os.environ["MORI_LIBRARY"]), 1 - rank.number
    malloc, at_peer = getattr(mori, MALLOC), getattr(mori, PEERS)
    malloc.restype = at_peer.restype = ctypes.c_uint64
    call(mori, "hipSetDevice", rank.number)
    name, attributes = ctypes.create_string_buffer(128), ctypes.create_string_buffer(256)
    if rank.number == 0:
        call(mori, GET_ID, name)
    call(mori, SET_ID, rank.number, rank.count, rank.exchange(name.raw)[0], attributes)
    rank.reached("started")

    call(mori, INIT, WITH_UNIQUE_ID, attributes)
    own = malloc(ctypes.c_size_t(BLOCK))
    call(mori, "hipDeviceSynchronize")
    rank.exchange()  # The peer may still be zeroing its heap.
    Buffer(mori, at_peer(ctypes.c_uint64(own), rank.number, peer)).write(ramp(BLOCK, peer))
    rank.exchange()
    ranks.expect(Buffer(mori, own).read(BLOCK), ramp(BLOCK, rank.number))
    rank.reached("written")

    call(mori, FINALIZE)  # The block stays allocated, or mori would not close the peer's heap.
    rank.reached("finalized")


# The topology only pairs GPUs with network cards, and reading it needs a whole tree of PCI bridges.
os.environ.update(MORI_SHMEM_HEAP_SIZE=sys.argv[1], MORI_SOCKET_IFNAME="lo", MORI_DISABLE_TOPO="1")
ranks.run(main, 2, is_bound=False)
