"""`misuser.py SCENE wrong|right KERNEL` makes a mistake with the real runtime, or does its work correctly."""

import mmap
import os
import sys
from ctypes import CDLL, Structure, addressof, byref, c_char, c_int, c_size_t, c_ubyte, c_void_p

SIZE, NOTHING = c_size_t(4 << 20), c_size_t(0)
hip, wrong = CDLL("libamdhip64.so"), sys.argv[2] == "wrong"


class Handle(Structure):
    _fields_ = (("data", c_ubyte * 64),)


def new(function, *arguments, kind=c_void_p):
    made = kind()
    assert function(byref(made), *arguments) == 0
    return made


def allocation():
    return new(hip.hipMemCreate, SIZE, (c_int * 8)(1, 1, 1), NOTHING)


def free_on_another_stream():
    using, freeing = (new(hip.hipStreamCreateWithFlags, 1) for _ in range(2))
    buffer, event = new(hip.hipMallocAsync, SIZE, using), new(hip.hipEventCreate)
    hip.hipMemsetAsync(buffer, 1, SIZE, using)
    hip.hipEventRecord(event, using)
    while not wrong and hip.hipEventQuery(event):
        pass
    hip.hipFreeAsync(buffer, freeing)
    hip.hipDeviceSynchronize()


def write_after_an_unmap():
    address = new(hip.hipMemAddressReserve, SIZE, NOTHING, None, NOTHING)
    hip.hipMemMap(address, SIZE, NOTHING, allocation(), NOTHING)
    hip.hipMemSetAccess(address, SIZE, (c_int * 3)(1, 0, 3), c_size_t(1))
    if wrong:
        hip.hipMemUnmap(address, SIZE)
    hip.hipMemset(address, 1, SIZE)
    hip.hipDeviceSynchronize()


def give_a_kernel_freed_memory():
    with open(sys.argv[3], "rb") as image:
        kernel = new(hip.hipModuleGetFunction, new(hip.hipModuleLoadData, image.read()), b"ignore")
    buffer = new(hip.hipMalloc, SIZE)
    if wrong:
        hip.hipFree(buffer)
    assert (
        hip.hipModuleLaunchKernel(
            kernel, *[1] * 6, 0, c_void_p(), byref(c_void_p(addressof(buffer))), c_void_p()
        )
        == 0
    )
    hip.hipDeviceSynchronize()


def free_an_export():
    """The right peer ends without a close, and the owner frees at once."""
    (from_owner, to_peer), (from_peer, to_owner) = os.pipe(), os.pipe()
    if not os.fork():
        opened = new(hip.hipIpcOpenMemHandle, Handle.from_buffer_copy(os.read(from_owner, 64)), 1)
        if wrong:
            os.write(to_owner, b".")
            os.read(from_owner, 1)
            hip.hipIpcCloseMemHandle(opened)
        os._exit(0)
    os.close(to_owner)
    buffer = new(hip.hipMalloc, SIZE)
    os.write(to_peer, bytes(new(hip.hipIpcGetMemHandle, buffer, kind=Handle)))
    os.read(from_peer, 1)
    hip.hipFree(buffer)
    os.write(to_peer, b".")
    assert os.wait()[1] == 0


def fork():
    """The child makes the same mistake either way, and after its parent's first call."""
    from_parent, to_child = os.pipe()
    if wrong:
        hip.hipInit(0)
    if not os.fork():
        os.read(from_parent, 1)
        hip.hipSetDevice(99)
        os._exit(0)
    hip.hipInit(0)
    os.write(to_child, b".")
    os.wait()


def leave_descriptors():
    descriptors = []
    for _ in range(16):
        descriptors.append(
            new(hip.hipMemExportToShareableHandle, handle := allocation(), 1, NOTHING, kind=c_int)
        )
        hip.hipMemRelease(handle)
    for descriptor in () if wrong else descriptors:
        os.close(descriptor.value)


def copy_from_freed_host_memory():
    buffer, host = new(hip.hipMalloc, SIZE), mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE)
    address = c_void_p(addressof(c_char.from_buffer(host)))
    if wrong:
        CDLL(None).mprotect(address, c_size_t(4096), 0)
    hip.hipMemcpy(buffer, address, c_size_t(4096), 1)


globals()[sys.argv[1]]()
