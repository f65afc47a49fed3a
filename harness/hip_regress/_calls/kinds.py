"""The C types that GPU calls take."""

from ctypes import c_int, c_size_t, c_uint, c_uint64, c_void_p
from enum import IntEnum

from hip_regress._calls import constants
from hip_regress._calls.description import Blob, Kind
from hip_regress._units import format_bytes


def _address(c_type: str, python: str) -> Kind:
    return Kind(c_type, c_void_p, lambda value: hex(value) if value else "NULL", python=python)


def _blob(c_type: str, python: str) -> Kind:
    return Kind(c_type, Blob, lambda value: f"{value.hex()}...", python=python)


def _enum(c_type: str, enum: type[IntEnum], on_cuda: dict[int, int] | None = None) -> Kind:
    names = {member.value: member.name for member in enum}
    return Kind(c_type, c_int, lambda value: names.get(value, str(value)), enum, on_cuda or {})


def _show_size(count: int) -> str:
    return format_bytes(count) if count % 1024 == 0 else f"{count} B"


INT = Kind("int", c_int)
UINT = Kind("unsigned int", c_uint)
UINT64 = Kind("uint64_t", c_uint64)
SIZE = Kind("size_t", c_size_t, _show_size)

# A descriptor in a `void*`. HIP takes the VMM kind by address through 7.0, and by value from 7.1.
FD_BY_VALUE = Kind("void*", c_void_p)
FD_BY_VERSION = Kind("void*", c_void_p)

POINTER = _address("void*", "Pointer")
STREAM = _address("hipStream_t", "Stream")
EVENT = _address("hipEvent_t", "Event")
CONTEXT = _address("hipCtx_t", "Context")
GRAPH = _address("hipGraph_t", "Graph")
POOL = _address("hipMemPool_t", "Pool")
ALLOCATION = _address("hipMemGenericAllocationHandle_t", "Allocation")
MODULE = _address("hipModule_t", "Module")
FUNCTION = _address("hipFunction_t", "Kernel")
HOST_FUNCTION = _address("hipHostFn_t", "HostFunction")

MEMORY_HANDLE = _blob("hipIpcMemHandle_t", "MemoryHandle")
EVENT_HANDLE = _blob("hipIpcEventHandle_t", "EventHandle")
POOL_POINTER_HANDLE = _blob("hipMemPoolPtrExportData", "PoolPointerHandle")

ACCESS = _enum("hipMemAccessFlags", constants.Access)
ALLOCATION_TYPE = Kind("hipMemAllocationType", c_int)
CAPTURE_MODE = _enum("hipStreamCaptureMode", constants.CaptureMode)
COPY_KIND = _enum("hipMemcpyKind", constants.CopyKind)
DEVICE_ATTRIBUTE = _enum("hipDeviceAttribute_t", constants.DeviceAttribute, on_cuda={89: 102})
GRANULARITY = Kind("hipMemAllocationGranularity_flags", c_int)
HANDLE_TYPE = _enum("hipMemAllocationHandleType", constants.HandleType)
LOCATION_TYPE = _enum("hipMemLocationType", constants.LocationType)
POOL_ATTRIBUTE = _enum("hipMemPoolAttr", constants.PoolAttribute)
