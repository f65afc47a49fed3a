"""One side of a share: `sharer.py export KIND [DEVICE] | sharer.py open KIND`. It exits with HIP's code."""

import os
import select
import sys
from ctypes import CDLL, Structure, byref, c_int, c_size_t, c_ubyte, c_void_p

SIZE, NOTHING = c_size_t(4 << 20), c_size_t(0)
hip = CDLL("libamdhip64.so")


class Handle(Structure):
    _fields_ = (("data", c_ubyte * 64),)


def make(kind):
    made = c_void_p()
    if kind == "event":
        hip.hipEventCreateWithFlags(byref(made), 6)
    elif kind == "pool":
        hip.hipMallocAsync(byref(made), SIZE, None)
    elif kind == "vmm":
        allocation = c_void_p()
        hip.hipMemCreate(byref(allocation), SIZE, (c_int * 8)(1, 0, 1), NOTHING)
        hip.hipMemAddressReserve(byref(made), SIZE, NOTHING, None, NOTHING)
        hip.hipMemMap(made, SIZE, NOTHING, allocation, NOTHING)
    else:
        hip.hipMalloc(byref(made), SIZE)
        if kind == "freed":
            hip.hipFree(made)
    return made


def export(kind, device=0):
    hip.hipSetDevice(int(device))
    handle = Handle()
    code = (hip.hipIpcGetEventHandle if kind == "event" else hip.hipIpcGetMemHandle)(
        byref(handle), make(kind)
    )
    if not code:
        os.write(1, handle)
        reader_has_gone = select.poll()
        reader_has_gone.register(1, select.POLLOUT if os.path.isfile("/dev/stdout") else 0)
        reader_has_gone.poll()
    return code


def open_(kind):
    if not (data := os.read(0, 64)):
        return 0
    handle, opened = Handle.from_buffer_copy(data), c_void_p()
    if kind == "event":
        return hip.hipIpcOpenEventHandle(byref(opened), handle)
    if kind == "own":  # It exports a buffer of its own instead.
        return hip.hipIpcGetMemHandle(byref(handle), make("buffer"))
    if kind == "damaged":
        handle.data[0] ^= 0xFF
    return hip.hipIpcOpenMemHandle(byref(opened), handle, 1)


os._exit({"export": export, "open": open_}[sys.argv[1]](*sys.argv[2:]))
