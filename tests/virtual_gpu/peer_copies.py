"""Passes random bytes from each GPU to the next, and prints what HIP and the driver say, as JSON."""

import ctypes
import json
import os
from pathlib import Path

SIZE = ctypes.c_size_t(2 << 20)
TO_DEVICE, TO_HOST = 1, 2
hip = ctypes.CDLL("libamdhip64.so")


def call(name, *arguments):
    assert getattr(hip, name)(*arguments) == 0, name


def made(name, *arguments, kind=ctypes.c_void_p):
    value = kind()
    call(name, ctypes.byref(value), *arguments)
    return value


count = made("hipGetDeviceCount", kind=ctypes.c_int).value
buffers = []
for gpu in range(count):
    call("hipSetDevice", gpu)
    call("hipDeviceEnablePeerAccess", (gpu + 1) % count, 0)
    buffers.append(made("hipMalloc", SIZE))
sent, received = os.urandom(SIZE.value), ctypes.create_string_buffer(SIZE.value)
call("hipMemcpy", buffers[0], sent, SIZE, TO_DEVICE)
for gpu in range(count - 1):
    call("hipSetDevice", gpu)
    # ROCm 7.2 keeps a stream on the engine of its first copy, so only a new one gets the link's.
    stream = made("hipStreamCreate")
    call("hipMemcpyPeerAsync", buffers[gpu + 1], gpu + 1, buffers[gpu], gpu, SIZE, stream)
    call("hipStreamSynchronize", stream)
call("hipMemcpy", received, buffers[-1], SIZE, TO_HOST)
total = made("hipDeviceTotalMem", 0, kind=ctypes.c_size_t).value
queues = [
    int(path.read_text()) for path in Path(f"/sys/class/kfd/kfd/proc/{os.getpid()}").glob("queues/*/type")
]
print(
    json.dumps(
        {"gpus": count, "arrived": received.raw == sent, "vram": total, "xgmi_queues": queues.count(4)}
    )
)
