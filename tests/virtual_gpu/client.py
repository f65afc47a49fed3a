"""A process that uses the driver through bare ioctls, as the thunk and libdrm do.

It evaluates each line of its socket as an expression and answers with the value, or with the errno's name.
"""

import ctypes
import errno
import fcntl
import json
import mmap
import os
import resource
import socket
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor

VRAM, GTT, USERPTR, DOORBELL, WRITABLE = 1, 2, 4, 8, 1 << 31
SIGNAL_EVENT, HARDWARE_EVENT, MEMORY_EVENT = 0, 3, 8
PAGE = 4096

libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_ssize_t
libc.mmap.argtypes = [ctypes.c_size_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_uint64]
libc.munmap.argtypes = [ctypes.c_size_t] * 2
libc.syscall.restype = ctypes.c_long


def ioctl(fd, kind, number, layout, *values):
    data = bytearray(struct.pack(layout, *values))
    fcntl.ioctl(fd, 3 << 30 | len(data) << 16 | ord(kind) << 8 | number, data)
    return struct.unpack(layout, data)


def kfd(number, layout, *values):
    return ioctl(kfd_fd, "K", number, layout, *values)


def drm(number, layout, *values, gpu=0):
    return ioctl(render_fds[gpu], "d", number, layout, *values)


def connect():
    global kfd_fd, render_fds, gpu_ids
    kfd_fd = os.open("/dev/kfd", os.O_RDWR)
    nodes = sorted(name for name in os.listdir("/dev/dri") if name.startswith("render"))
    render_fds = [os.open(f"/dev/dri/{name}", os.O_RDWR) for name in nodes]
    gpu_ids = [int(read(f"/sys/class/kfd/kfd/topology/nodes/{gpu + 1}/gpu_id")) for gpu in range(len(nodes))]
    for fd, gpu_id in zip(render_fds, gpu_ids, strict=True):
        kfd(0x15, "II", fd, gpu_id)


def read(path):
    with open(path) as file:
        return file.read().strip()


def allocate(size, address=0, flags=VRAM | WRITABLE, gpu=0, pages=0):
    """The handle, and the offset for mmap."""
    return kfd(0x16, "QQQQII", address, size, 0, pages, gpu_ids[gpu], flags)[2:4]


def free(handle):
    kfd(0x17, "Q", handle)


def gpu_map(handle, gpu=0, number=0x18):
    ids = ctypes.c_uint32(gpu_ids[gpu])
    kfd(number, "QQII", handle, ctypes.addressof(ids), 1, 0)


def gpu_unmap(handle, gpu=0):
    gpu_map(handle, gpu, 0x19)


def available():
    return kfd(0x23, "QII", 0, gpu_ids[0], 0)[0]


def cpu_map(offset, size, fd=None, flags=mmap.MAP_SHARED, address=0):
    address = libc.mmap(address, size, 3, flags, render_fds[0] if fd is None else fd, offset)
    if address == -1:
        raise OSError(ctypes.get_errno(), "mmap")
    return address


def cpu_unmap(address, size):
    libc.munmap(address, size)


def system_call(*arguments):
    result = libc.syscall(*map(ctypes.c_long, arguments))
    if result == -1:
        raise OSError(ctypes.get_errno(), "syscall")
    return result


def map_over(address, size):
    cpu_map(0, size, -1, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x10, address)


def poke(address, text):
    ctypes.memmove(address, text.encode(), len(text))


def peek(address, size):
    return ctypes.string_at(address, size).decode()


def export_handle(handle):
    return kfd(0x81, "Q4III", handle, 0, 0, 0, 0, gpu_ids[0], 0)[1:5]


def import_handle(words, address=0):
    reply = kfd(0x80, "QQQ4III", 0, address, 0, *words, gpu_ids[0], 0)
    return reply[0], reply[2]


def export_dmabuf(handle):
    return kfd(0x24, "QIi", handle, os.O_CLOEXEC, 0)[2]


def import_dmabuf(fd):
    return kfd(0x1D, "QQIi", 0, 0, gpu_ids[0], fd)[1]


def gem_import(fd, gpu=0):
    return drm(0x2E, "IIi", 0, 0, fd, gpu=gpu)[0]


def gem_close(handle):
    drm(0x09, "II", handle, 0)


def metadata(handle, text=None, flags=0, gpu=0, size=None):
    """Sets it if there is a text. Gives the flags and the text."""
    given = (text or "").encode()
    request = handle, 2 if text is None else 1, flags, 0, size or len(given), given
    _, _, flags, _, size, kept = drm(0x46, "IIQQI256s4x", *request, gpu=gpu)
    return flags, kept[:size].decode()


def dmabuf_metadata(fd, room):
    kept = ctypes.create_string_buffer(room)
    size = kfd(0x1C, "QQIIIi", 0, ctypes.addressof(kept), room, 0, 0, fd)[2]
    return kept.raw[:size].decode()


def create_info(handle, gpu=0):
    """The size, alignment and domains."""
    info = (ctypes.c_uint64 * 4)()
    drm(0x50, "IIQ", handle, 0, ctypes.addressof(info), gpu=gpu)
    return info[:3]


def query(number, *arguments):
    words = (ctypes.c_uint32 * 16)(*[0xEE] * 16)
    drm(0x45, "QII4I", ctypes.addressof(words), 64, number, *arguments, *[0] * (4 - len(arguments)))
    return words[:]


def gem_map(handle, address, size, offset=0, flags=6, operation=1, timeline=0, point=0):
    change = handle, 0, operation, flags, address, offset, size
    drm(0x48, "IIIIQQQQIIQ", *change, point, timeline, 0, 0)


def gem_unmap(handle, address, **fence):
    gem_map(handle, address, 0, operation=2, **fence)


def drm_version():
    return drm(0x00, "3i52x", 0, 0, 0)


def create_timeline(flags=0):
    return drm(0xBF, "II", 0, flags)[0]


def destroy_timeline(timeline):
    drm(0xC0, "II", timeline, 0)


def wait_points(points, flags=0, until_ns=0):
    """Takes a point for each timeline, and gives the index of the first that was reached."""
    timelines = (ctypes.c_uint32 * len(points))(*points)
    values = (ctypes.c_uint64 * len(points))(*points.values())
    return drm(
        0xCA, "QQq4I", *map(ctypes.addressof, (timelines, values)), until_ns, len(points), flags, 9, 0
    )[5]


def in_background(action):
    return ThreadPoolExecutor().submit(action)


def create_event(kind=SIGNAL_EVENT):
    return kfd(0x08, "Q6I", 0, 0, kind, 1, 0, 0, 0)[5]


def set_event(event):
    kfd(0x0A, "II", event, 0)


def wait_event(event, timeout_ms, age=0):
    """None after a timeout, else the event's data as four 64-bit words."""
    data = ctypes.create_string_buffer(struct.pack("5QII", age, 0, 0, 0, 0, event, 0))
    timed_out = kfd(0x0C, "QIIII", ctypes.addressof(data), 1, 1, timeout_ms, 0)[4]
    return None if timed_out else struct.unpack_from("4Q", data)


def pinned(size=PAGE, gpu=0, flags=WRITABLE):
    """The process's own pages, mapped on the GPU at the same address."""
    address = cpu_map(0, size, -1, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    gpu_map(allocate(size, address, USERPTR | flags, gpu, address)[0], gpu)
    return address


def halves(*addresses):
    return [half for address in addresses for half in (address & 0xFFFFFFFF, address >> 32)]


class Queue:
    """`unit` is how many bytes of the ring its pointers count as one."""

    def __init__(self, kind, unit, gpu=0, engine=0, percentage=100, priority=0):
        self.ring, self.unit = pinned(3 * PAGE, gpu), unit
        self.written, self.done, self.error = (
            ctypes.c_uint64.from_address(self.ring + PAGE + offset) for offset in (0, 8, 16)
        )
        self.error_event, save_area = create_event(), self.ring + 2 * PAGE
        store(save_area + 24, *halves(ctypes.addressof(self.error)), self.error_event)
        pointers = self.ring, self.ring + PAGE, self.ring + PAGE + 8
        settings = PAGE, gpu_ids[gpu], kind, percentage, priority, 0, 0, 0, save_area, 0, 0, engine, 0
        reply = kfd(0x02, "4Q6I3Q4I", *pointers, 0, *settings)
        offset, self.id = reply[3], reply[9]
        page = cpu_map(offset & ~8191, 8192, kfd_fd)
        self.doorbell = ctypes.c_uint64.from_address(page + (offset & 8191))

    def submit(self, *words):
        for index, word in enumerate(words):
            store(self.ring + (self.written.value * self.unit + index * 4) % PAGE, word)
        self.written.value += len(words) * 4 // self.unit
        self.doorbell.value = self.written.value
        return self

    def finish(self):
        while self.done.value != self.written.value:
            time.sleep(0.001)

    def exception(self):
        """Its code, as in the kernel's kfd_dbg_trap_exception_code."""
        wait_event(self.error_event, 20_000)
        return self.error.value.bit_length()

    def mask_units(self, mask):
        words = ctypes.c_uint32(mask)
        kfd(0x1A, "IIQ", self.id, 32, ctypes.addressof(words))
        return self


class CopyQueue(Queue):
    def __init__(self, gpu=0, kind=1, engine=0):
        super().__init__(kind, 1, gpu, engine)

    def copy(self, to, source, size):
        return self.submit(1, size - 1, 0, *halves(source, to))


class Pm4Queue(Queue):
    def __init__(self):
        super().__init__(0, 4)

    def finish(self):
        while self.done.value != self.written.value % (PAGE // 4):
            time.sleep(0.001)


class AqlQueue(Queue):
    def __init__(self):
        super().__init__(2, 64)


def enable_runtime():
    kfd(0x25, "QII", 0, 1, 0)


def store(address, *words):
    ctypes.memmove(address, struct.pack(f"{len(words)}I", *words), len(words) * 4)


def load(address, count=1):
    return struct.unpack(f"{count}I", ctypes.string_at(address, count * 4))


def copy(to, source, size, gpu=0, **queue):
    CopyQueue(gpu, **queue).copy(to, source, size).finish()


def exception_after(kind, action):
    event = create_event(kind)
    action()
    return wait_event(event, 20_000)


def use_up_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
    while libc.dup(0) >= 0:
        pass


def fork(action):
    """The child answers in its parent's place, and lives until the test's socket closes."""
    if os.fork():
        raise NoAnswerError
    answer(action)
    while channel.recv(1, socket.MSG_PEEK):
        time.sleep(0.01)
    os._exit(0)


class NoAnswerError(Exception):
    pass


def send(fd):
    """Moves a descriptor into the mailbox that all clients share."""
    socket.send_fds(outbox, [b"."], [fd])
    os.close(fd)


def receive():
    return socket.recv_fds(inbox, 1, 1)[1][0]


def answer(action):
    try:
        value = action()
    except NoAnswerError:
        return
    except OSError as error:
        value = errno.errorcode[error.errno]
    channel.send(json.dumps(value, default=repr).encode())


if __name__ == "__main__":
    channel, outbox, inbox = (socket.socket(fileno=int(fd)) for fd in sys.argv[1:])
    connect()
    while line := channel.recv(4096):
        answer(lambda: eval(line, globals()))
