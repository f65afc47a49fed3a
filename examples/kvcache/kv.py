"""A tiny KV cache: one GPU buffer, lent out in blocks, which other processes can read without a copy."""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_void_p

BLOCK_BYTES = 1 << 20

_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE = 1, 2, 3
_LAZY_PEER_ACCESS = 1

hip = ctypes.CDLL("libamdhip64.so")
hip.hipGetErrorName.restype = c_char_p


class CacheFull(Exception):
    pass


class _IpcHandle(ctypes.Structure):
    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


def _check(status: int) -> None:
    if status:
        raise RuntimeError(hip.hipGetErrorName(status).decode())


class _Blocks:
    def __init__(self, count: int) -> None:
        self._count = count
        self._base = c_void_p()

    def read(self, block: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        _check(hip.hipMemcpy(data, self._address(block, size), c_size_t(size), _DEVICE_TO_HOST))
        return data.raw

    def _address(self, block: int, size: int) -> c_void_p:
        if not self._base.value:
            raise ValueError("the cache is closed")
        if not 0 <= block < self._count or size > BLOCK_BYTES:
            raise ValueError(f"{size} bytes at block {block} are outside the cache")
        return c_void_p(self._base.value + block * BLOCK_BYTES)


class Cache(_Blocks):
    """Owns the buffer. Close every reader before you close this."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._free = [*reversed(range(count))]
        _check(hip.hipMalloc(byref(self._base), c_size_t(count * BLOCK_BYTES)))

    def take(self) -> int:
        if not self._free:
            raise CacheFull
        return self._free.pop()

    def give_back(self, block: int) -> None:
        self._free.append(block)

    def write(self, block: int, data: bytes) -> None:
        _check(hip.hipMemcpy(self._address(block, len(data)), data, c_size_t(len(data)), _HOST_TO_DEVICE))

    def fork(self, block: int) -> int:
        """A new block with the same contents, for a sequence that branches off."""
        source, copy = self._address(block, BLOCK_BYTES), self.take()
        target = self._address(copy, BLOCK_BYTES)
        _check(hip.hipMemcpy(target, source, c_size_t(BLOCK_BYTES), _DEVICE_TO_DEVICE))
        return copy

    def share(self) -> tuple[bytes, int]:
        """What another process gives to `Reader`."""
        handle = _IpcHandle()
        _check(hip.hipDeviceSynchronize())
        _check(hip.hipIpcGetMemHandle(byref(handle), self._base))
        return bytes(handle), self._count

    def close(self) -> None:
        _check(hip.hipFree(self._base))
        self._base = c_void_p()


class Reader(_Blocks):
    """Another process's cache."""

    def __init__(self, handle: bytes, count: int) -> None:
        super().__init__(count)
        _check(
            hip.hipIpcOpenMemHandle(byref(self._base), _IpcHandle.from_buffer_copy(handle), _LAZY_PEER_ACCESS)
        )

    def close(self) -> None:
        _check(hip.hipIpcCloseMemHandle(self._base))
        self._base = c_void_p()
