"""What a case can ask of one process: HIP's calls, and the few steps that reports take around them."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from hip_regress._calls.checks import require
from hip_regress._calls.constants import CopyKind, DeviceAttribute
from hip_regress._calls.description import Operation
from hip_regress._calls.handles import NULL, Allocation, Gate, Kernel, MemoryHandle, Pointer, Stream
from hip_regress._calls.patterns import Pattern, Ramp

if TYPE_CHECKING:
    from hip_regress._calls.signatures import HipCalls
else:
    from hip_regress._calls.hip import HipCalls


class Gpu(HipCalls, ABC):
    """A failed call raises, with its symptom. Pointers and handles are integers; IPC handles are bytes."""

    @abstractmethod
    def _bind(self, operation: Operation) -> Callable[..., Any]:
        """The method that performs `operation`."""

    @abstractmethod
    def _host(self, step: str, *arguments: Any) -> Any:
        """Performs the function of that name in `_worker/host.py`."""

    def host_buffer(self, size: int, pattern: Pattern = 0) -> Pointer:
        """Pageable host memory that holds `pattern`."""
        buffer: Pointer = self._host("allocate", size)
        self.host_fill(buffer, size, pattern)
        return buffer

    def host_fill(self, buffer: Pointer, size: int, pattern: Pattern) -> None:
        """Puts `pattern` in memory that the CPU can write."""
        self._host("fill", buffer, size, pattern)

    def host_expect(self, buffer: Pointer, size: int, pattern: Pattern, what: str = "bytes") -> None:
        """Checks memory that the CPU can read. A failure is `Wrong(what)`."""
        self._host("compare", buffer, size, pattern, what)

    def host_free(self, buffer: Pointer) -> None:
        """Frees a buffer from `host_buffer`."""
        self._host("free", buffer)

    def write(self, pointer: Pointer, size: int, pattern: Pattern) -> None:
        """Puts `pattern` in device memory, where other processes then see it."""
        buffer = self.host_buffer(size, pattern)
        self.hipMemcpy(pointer, buffer, size, CopyKind.hipMemcpyHostToDevice)
        # CUDA may return from a small upload before it lands.
        self.hipStreamSynchronize(NULL)
        self.host_free(buffer)

    def expect_bytes(self, pointer: Pointer, size: int, pattern: Pattern, what: str = "bytes") -> None:
        """Checks device memory. A failure is `Wrong(what)`."""
        # A copy that does nothing must not pass for one that brought the pattern.
        buffer = self.host_buffer(size, 0xFF if isinstance(pattern, Ramp) else pattern + 1)
        self.hipMemcpy(buffer, pointer, size, CopyKind.hipMemcpyDeviceToHost)
        self.host_expect(buffer, size, pattern, what)
        self.host_free(buffer)

    def require_vmm(self) -> int:
        """The VMM granule. Ends the case as unsupported where VMM is not advertised."""
        advertised = self.hipDeviceGetAttribute(
            DeviceAttribute.hipDeviceAttributeVirtualMemoryManagementSupported
        )
        require(advertised, "this runtime has no virtual memory management")
        return self.hipMemGetAllocationGranularity()

    def map_handle(self, handle: Allocation, size: int) -> Pointer:
        """Reserves addresses, maps a VMM handle there and makes it writable. Returns the address."""
        address = self.hipMemAddressReserve(size)
        self.hipMemMap(address, size, handle)
        self.hipMemSetAccess(address, size)
        return address

    def hold(self, stream: Stream) -> Gate:
        """Keeps `stream` busy until the returned gate is released."""
        function, gate = self._host("new_gate")
        self.hipLaunchHostFunc(stream, function, gate)
        return cast(Gate, gate)

    def release(self, gate: Gate) -> None:
        """Lets the stream that `hold` kept busy go on."""
        self._host("open_gate", gate)

    def launch(
        self, kernel: Kernel, blocks: int, threads: int, *arguments: int, stream: Stream = NULL
    ) -> None:
        """Starts a kernel from `load_kernel`. Its arguments are pointers and integers."""
        cells = struct.pack(f"{len(arguments)}Q", *(value % (1 << 64) for value in arguments))
        table = self._host("pointer_table", cells)
        self._hipModuleLaunchKernel(kernel, blocks, threads, stream, table)
        self.host_free(table)

    def line_up(self) -> None:
        """In a race: waits until its other threads are here or have ended, and sets them off together."""
        self._host("line_up")

    def close(self, fd: int) -> None:
        """Closes a descriptor. If it was not open, the failure is `Wrong("close")`."""
        self._host("close", fd)

    def limit_descriptors(self, spare: int) -> None:
        """Lowers the process's descriptor limit, to `spare` more than it has open."""
        self._host("limit_descriptors", spare)

    def handle_from_environment(self, variable: str) -> MemoryHandle:
        """The IPC handle whose hex digits the process was started with."""
        return cast(MemoryHandle, self._host("handle_from_environment", variable))


def explain_unknown_method(gpu: Gpu, name: str) -> str:
    import difflib  # slow to import, and every worker loads this module

    message = f"a worker has no method {name!r}"
    known = [attribute for attribute in dir(type(gpu)) if not attribute.startswith("_")]
    if near := difflib.get_close_matches(name, known, n=1):
        message += f"; did you mean {near[0]}?"
    if name.startswith("hip"):
        message += (
            " (To make a HIP call that docs/reference/calls.md lacks, write a function that makes it "
            "with hip-python, and run that with worker.call(function).)"
        )
    return message
