"""Two ranks, each on its own GPU, make a communicator, add up their buffers and destroy it, twice."""

import ctypes
import os
from array import array

import ranks
from buffers import allocate, call

COUNT = 1024
INT32, SUM = 2, 0  # of ncclDataType_t and ncclRedOp_t


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_ubyte * 128),)


def main(rank: ranks.Rank) -> None:
    # HIP's functions are found through RCCL, so they are those of the HIP that it has loaded.
    rccl, version = ctypes.CDLL(os.environ.get("RCCL_LIBRARY", "librccl.so.1")), ctypes.c_int()
    call(rccl, "ncclGetVersion", ctypes.byref(version))
    ranks.say("version", f"{version.value // 10000}.{version.value // 100 % 100}.{version.value % 100}")
    call(rccl, "hipSetDevice", rank.number)
    buffer, stream = allocate(rccl, 4 * COUNT), ctypes.c_void_p()
    call(rccl, "hipStreamCreate", ctypes.byref(stream))
    rank.reached("started")
    for step in ("one communicator", "another communicator"):
        name, communicator = UniqueId(), ctypes.c_void_p()
        if rank.number == 0:
            call(rccl, "ncclGetUniqueId", ctypes.byref(name))
        name = UniqueId.from_buffer_copy(rank.exchange(bytes(name))[0])
        call(rccl, "ncclCommInitRank", ctypes.byref(communicator), rank.count, name, rank.number)
        buffer.write(array("i", (index * (rank.number + 1) for index in range(COUNT))).tobytes())
        call(rccl, "ncclAllReduce", buffer.address, buffer.address, COUNT, INT32, SUM, communicator, stream)
        call(rccl, "hipStreamSynchronize", stream)
        ranks.expect(buffer.read(4 * COUNT), array("i", range(0, 3 * COUNT, 3)).tobytes())
        rank.exchange()
        call(rccl, "ncclCommDestroy", communicator)
        rank.reached(step)
    buffer.free()


os.environ.update(NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_RAS_ENABLE="0")
ranks.run(main, 2, is_bound=True)
