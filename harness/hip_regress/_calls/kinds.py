"""The C types that GPU calls take."""

from ctypes import c_int, c_size_t, c_uint, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

from hip_regress._calls import constants as c
from hip_regress._calls.description import Blob, Kind
from hip_regress._units import format_bytes


def _address(c_type: str, python: str) -> Kind:
    return Kind(c_type, c_void_p, lambda value: hex(value) if value else "NULL", python=python)


def _blob(c_type: str, python: str) -> Kind:
    return Kind(c_type, Blob, lambda value: f"{value[:16].hex()}...", python=python)


def _enum(c_type: str, enum: type[IntEnum], **differences: Any) -> Kind:
    return Kind(c_type, c_int, enum=enum, **differences)


def _flags(enum: type[IntEnum], **differences: Any) -> Kind:
    return Kind("unsigned int", c_uint, enum=enum, is_flags=True, **differences)


def _list(element: Kind) -> Kind:
    def write(values: tuple[Any, ...]) -> str:
        return f"[{', '.join('...' if value is ... else element.show(value) for value in values)}]"

    return Kind(element.c_type, list, write, f"list[{element.python}]", element=element)


def _show_size(count: int) -> str:
    return format_bytes(count) if count % 1024 == 0 else f"{count} B"


INT = Kind("int", c_int)
UINT = Kind("unsigned int", c_uint)
UINT64 = Kind("uint64_t", c_uint64)
SIZE = Kind("size_t", c_size_t, _show_size)
SKIPPED = Kind("", c_uint64)  # any parameter that fits one register
NAME = Kind("", str)

# A descriptor in a `void*`. HIP takes the VMM kind by address through 7.0, and by value from 7.1.
FD_BY_VALUE = Kind("void*", c_void_p)
FD_BY_VERSION = Kind("void*", c_void_p)

POINTER = _address("void*", "Pointer")
STREAM = _address("hipStream_t", "Stream")
EVENT = _address("hipEvent_t", "Event")
CONTEXT = _address("hipCtx_t", "Context")
GRAPH = _address("hipGraph_t", "Graph")
GRAPH_NODE = _address("hipGraphNode_t", "GraphNode")
GRAPH_EXEC = _address("hipGraphExec_t", "GraphExec")
EXTERNAL_MEMORY = _address("hipExternalMemory_t", "ExternalMemory")
POOL = _address("hipMemPool_t", "Pool")
ALLOCATION = _address("hipMemGenericAllocationHandle_t", "Allocation")
ARRAY = _address("hipArray_t", "Array")
MIPMAPPED_ARRAY = _address("hipMipmappedArray_t", "Array")
MODULE = _address("hipModule_t", "Module")
FUNCTION = _address("hipFunction_t", "Kernel")
HOST_FUNCTION = _address("hipHostFn_t", "HostFunction")

MEMORY_HANDLE = _blob("hipIpcMemHandle_t", "MemoryHandle")
EVENT_HANDLE = _blob("hipIpcEventHandle_t", "EventHandle")
POOL_POINTER_HANDLE = _blob("hipMemPoolPtrExportData", "PoolPointerHandle")

GRAPH_NODES = _list(GRAPH_NODE)
DEVICES = _list(INT)

ACCESS = _enum("hipMemAccessFlags", c.Access)
WIDE_ACCESS = Kind("unsigned long long", c_uint64, enum=c.Access)
ALLOCATION_TYPE = _enum(
    "hipMemAllocationType",
    c.AllocationType,
    on_cuda={c.AllocationType.hipMemAllocationTypeUncached: None},
    since={c.AllocationType.hipMemAllocationTypeUncached: (7, 0)},
)
CAPTURE_MODE = _enum("hipStreamCaptureMode", c.CaptureMode)
CAPTURE_STATUS = _enum("hipStreamCaptureStatus", c.CaptureStatus)
COPY_KIND = _enum("hipMemcpyKind", c.CopyKind)
DEVICE_ATTRIBUTE = _enum(
    "hipDeviceAttribute_t",
    c.DeviceAttribute,
    on_cuda={
        c.DeviceAttribute.hipDeviceAttributeMemoryPoolsSupported: 115,
        c.DeviceAttribute.hipDeviceAttributeVirtualMemoryManagementSupported: 102,
        c.DeviceAttribute.hipDeviceAttributeHostRegisterSupported: 99,
        c.DeviceAttribute.hipDeviceAttributeIsLargeBar: None,
        c.DeviceAttribute.hipDeviceAttributeFineGrainSupport: None,
    },
)
EXTERNAL_HANDLE_TYPE = _enum("hipExternalMemoryHandleType", c.ExternalHandleType)
GRANULARITY = _enum("hipMemAllocationGranularity_flags", c.Granularity)
GRAPH_MEMORY_ATTRIBUTE = _enum("hipGraphMemAttributeType", c.GraphMemoryAttribute)
HANDLE_TYPE = _enum("hipMemAllocationHandleType", c.HandleType)
LOCATION_TYPE = _enum("hipMemLocationType", c.LocationType)
LOCATION_TYPES = _list(LOCATION_TYPE)
MEMORY_LOCATION = _enum(
    "hipMemLocationType", c.LocationType, since={c.LocationType.hipMemLocationTypeHost: (7, 2)}
)
POINTER_ATTRIBUTE = _enum("hipPointer_attribute", c.PointerAttribute)
POOL_ATTRIBUTE = _enum("hipMemPoolAttr", c.PoolAttribute)
RANGE_ATTRIBUTE = _enum(
    "hipMemRangeAttribute",
    c.RangeAttribute,
    on_cuda={c.RangeAttribute.hipMemRangeAttributeCoherencyMode: None},
)
RANGE_HANDLE_TYPE = _enum("hipMemRangeHandleType", c.RangeHandleType)

ATTACH_FLAGS = _flags(c.AttachFlag)
DEVICE_MALLOC_FLAGS = Kind("unsigned int", c_uint, enum=c.DeviceMallocFlag)  # a choice, despite HIP's word
EVENT_FLAGS = _flags(c.EventFlag)
HOST_MALLOC_FLAGS = _flags(
    c.HostMallocFlag,
    on_cuda={
        c.HostMallocFlag.hipHostMallocNumaUser: None,
        c.HostMallocFlag.hipHostMallocCoherent: None,
        c.HostMallocFlag.hipHostMallocNonCoherent: None,
    },
)
HOST_REGISTER_FLAGS = _flags(c.HostRegisterFlag)
INSTANTIATE_FLAGS = Kind("unsigned long long", c_uint64, enum=c.InstantiateFlag, is_flags=True)
IPC_FLAGS = _flags(c.IpcFlag)
STREAM_FLAGS = _flags(c.StreamFlag)

# ROCr's. An agent and a signal are structs of one word, which C passes as it does a number.
AGENT = Kind("hsa_agent_t", c_uint64, hex, "Agent")
SIGNAL = Kind("hsa_signal_t", c_uint64, hex, "Signal")
ROCR_MEMORY_HANDLE = _blob("hsa_amd_ipc_memory_t", "RocrMemoryHandle")
ROCR_MEMORY_FLAGS = _flags(c.RocrMemoryFlag)
ROCR_POINTER_TYPE = _enum("hsa_amd_pointer_type_t", c.RocrPointerType)
SIGNAL_CONDITION = _enum("hsa_signal_condition_t", c.SignalCondition)
WAIT_STATE = _enum("hsa_wait_state_t", c.WaitState)
