"""The few HIP calls with which a program gives the software its buffers."""

import ctypes
from typing import Any

_DEFAULT_KIND = 4  # hipMemcpyDefault


def call(library: ctypes.CDLL, function: str, *arguments: Any) -> None:
    """Of a C function that gives 0 for success. Integers are passed as 64 bits."""
    wide = (ctypes.c_uint64(value) if isinstance(value, int) else value for value in arguments)
    if status := getattr(library, function)(*wide):
        raise SystemExit(f"{function} gave {status}")


class Buffer:
    def __init__(self, hip: ctypes.CDLL, address: int) -> None:
        self._hip, self.address = hip, address

    def write(self, data: bytes, offset: int = 0) -> None:
        call(self._hip, "hipMemcpy", self.address + offset, data, len(data), _DEFAULT_KIND)

    def read(self, size: int, offset: int = 0) -> bytes:
        data = ctypes.create_string_buffer(size)
        call(self._hip, "hipMemcpy", data, self.address + offset, size, _DEFAULT_KIND)
        return data.raw

    def free(self) -> None:
        call(self._hip, "hipFree", self.address)


def allocate(hip: ctypes.CDLL, size: int) -> Buffer:
    pointer = ctypes.c_void_p()
    call(hip, "hipMalloc", ctypes.byref(pointer), size)
    return Buffer(hip, pointer.value or 0)


def ramp(size: int, start: int = 0) -> bytes:
    """Its period is a prime, so that data from another offset does not pass for it."""
    return (bytes(range(251)) * (size // 251 + 2))[start : start + size]
