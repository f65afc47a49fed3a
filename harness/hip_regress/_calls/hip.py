"""Every GPU call that a case can make. Both back ends, the trace and the C++ export follow from it."""

from hip_regress._calls import kinds as k
from hip_regress._calls.constants import NULL, Access, CaptureMode, CopyKind, HandleType, LocationType
from hip_regress._calls.description import Fixed, In, Member, Out, Struct
from hip_regress._calls.description import Operation as Op

_pointer = In("pointer", k.POINTER)
_new_pointer = Out("pointer", k.POINTER)
_size = In("size", k.SIZE)
_stream = In("stream", k.STREAM)
_stream_or_null = In("stream", k.STREAM, NULL)
_event = In("event", k.EVENT)
_pool = In("pool", k.POOL)
_allocation = In("handle", k.ALLOCATION)
_device = In("device", k.INT, 0)
_no_flags = Fixed(k.UINT, 0)
_no_wide_flags = Fixed(k.UINT64, 0)
_posix_fd = Fixed(k.HANDLE_TYPE, HandleType.hipMemHandleTypePosixFileDescriptor)
_copy = (
    In("destination", k.POINTER),
    In("source", k.POINTER),
    _size,
    In("kind", k.COPY_KIND, CopyKind.hipMemcpyDefault),
)


def _properties(c_type: str, type_path: str, handle_type_path: str) -> Struct:
    pinned = 1
    members = (
        Member(type_path, 0, Fixed(k.ALLOCATION_TYPE, pinned)),
        Member(handle_type_path, 4, In("handle_type", k.HANDLE_TYPE, HandleType.hipMemHandleTypeNone)),
        Member("location.type", 8, Fixed(k.LOCATION_TYPE, LocationType.hipMemLocationTypeDevice)),
        Member("location.id", 12, _device),
    )
    return Struct("properties", c_type, members, nullable=True)


def _by_address(content: In) -> Struct:
    return Struct(content.name, content.kind.c_type, (Member("", 0, content),))


_allocation_properties = _properties("hipMemAllocationProp", "type", "requestedHandleType")
_access = Struct(
    "access",
    "hipMemAccessDesc",
    (
        Member("flags", 8, In("flags", k.ACCESS, Access.hipMemAccessFlagsProtReadWrite)),
        Member("location.id", 4, _device),
        Member("location.type", 0, In("location", k.LOCATION_TYPE, LocationType.hipMemLocationTypeDevice)),
    ),
)
_one = Fixed(k.SIZE, 1)
_IMPORT_RETRY_SECONDS = 10  # ROCr's wait for the exporter in dma-buf mode


class HipCalls:
    # Devices and contexts
    hipInit = Op(_no_flags, cuda="cuInit")
    hipRuntimeGetVersion = Op(Out("version", k.INT))
    hipGetDeviceCount = Op(Out("count", k.INT))
    hipGetDevice = Op(Out("device", k.INT))
    hipSetDevice = Op(In("device", k.INT))
    hipDeviceGetAttribute = Op(
        Out("value", k.INT), In("attribute", k.DEVICE_ATTRIBUTE), _device, cuda="cuDeviceGetAttribute"
    )
    hipDeviceCanAccessPeer = Op(Out("can_access", k.INT), In("device", k.INT), In("peer", k.INT))
    hipDeviceSynchronize = Op()
    hipCtxCreate = Op(Out("context", k.CONTEXT), _no_flags, _device, cuda="cuCtxCreate")
    hipCtxDestroy = Op(In("context", k.CONTEXT), cuda="cuCtxDestroy")

    # Memory
    hipMalloc = Op(_new_pointer, _size)
    hipFree = Op(_pointer)
    hipHostMalloc = Op(_new_pointer, _size, _no_flags, cuda="cudaHostAlloc")
    hipHostFree = Op(_pointer, cuda="cudaFreeHost")
    hipMemGetInfo = Op(Out("free", k.SIZE), Out("total", k.SIZE))
    hipMemcpy = Op(*_copy)
    hipMemcpyAsync = Op(*_copy, _stream_or_null)
    hipMemset = Op(_pointer, In("byte", k.INT), _size)
    hipMemsetAsync = Op(_pointer, In("byte", k.INT), _size, _stream_or_null)
    hipMemGetAddressRange = Op(
        Out("base", k.POINTER, nullable=True),
        Out("size", k.SIZE, nullable=True),
        _pointer,
        cuda="cuMemGetAddressRange",
    )
    hipPointerGetAttributes = Op(
        Struct("attributes", "hipPointerAttribute_t", (Member("device", 4, Out("device", k.INT)),)), _pointer
    )

    # Streams and events
    hipStreamCreate = Op(Out("stream", k.STREAM))
    hipStreamCreateWithFlags = Op(Out("stream", k.STREAM), In("flags", k.UINT))
    hipStreamDestroy = Op(_stream)
    hipStreamQuery = Op(_stream)
    hipStreamSynchronize = Op(_stream)
    hipStreamWaitEvent = Op(_stream, _event, _no_flags)
    hipStreamBeginCapture = Op(_stream, In("mode", k.CAPTURE_MODE, CaptureMode.hipStreamCaptureModeGlobal))
    hipStreamEndCapture = Op(_stream, Out("graph", k.GRAPH))
    hipThreadExchangeStreamCaptureMode = Op(_by_address(In("mode", k.CAPTURE_MODE)))
    hipLaunchHostFunc = Op(_stream, In("function", k.HOST_FUNCTION), In("data", k.POINTER))
    hipEventCreateWithFlags = Op(Out("event", k.EVENT), In("flags", k.UINT, 0), drops_files=True)
    hipEventDestroy = Op(_event)
    hipEventQuery = Op(_event)
    hipEventRecord = Op(_event, _stream_or_null, drops_files=True)
    hipEventSynchronize = Op(_event)

    # IPC
    hipIpcGetMemHandle = Op(Out("handle", k.MEMORY_HANDLE), _pointer)
    hipIpcOpenMemHandle = Op(
        _new_pointer,
        In("handle", k.MEMORY_HANDLE),
        In("flags", k.UINT, 1),  # hipIpcMemLazyEnablePeerAccess, the only value allowed
        patience=_IMPORT_RETRY_SECONDS,
    )
    hipIpcCloseMemHandle = Op(_pointer)
    hipIpcGetEventHandle = Op(Out("handle", k.EVENT_HANDLE), _event, drops_files=True)
    hipIpcOpenEventHandle = Op(Out("event", k.EVENT), In("handle", k.EVENT_HANDLE), drops_files=True)

    # Virtual memory
    hipMemGetAllocationGranularity = Op(
        Out("granule", k.SIZE),
        _allocation_properties,
        Fixed(k.GRANULARITY, 0),  # the minimum
        cuda="cuMemGetAllocationGranularity",
    )
    hipMemAddressReserve = Op(
        _new_pointer,
        _size,
        In("alignment", k.SIZE, 0),
        In("address", k.POINTER, NULL),
        _no_wide_flags,
        cuda="cuMemAddressReserve",
    )
    hipMemAddressFree = Op(_pointer, _size, cuda="cuMemAddressFree")
    hipMemCreate = Op(
        Out("handle", k.ALLOCATION), _size, _allocation_properties, _no_wide_flags, cuda="cuMemCreate"
    )
    hipMemRelease = Op(_allocation, cuda="cuMemRelease")
    hipMemMap = Op(_pointer, _size, Fixed(k.SIZE, 0), _allocation, _no_wide_flags, cuda="cuMemMap")
    hipMemUnmap = Op(_pointer, _size, cuda="cuMemUnmap")
    hipMemSetAccess = Op(_pointer, _size, _access, _one, cuda="cuMemSetAccess")
    hipMemRetainAllocationHandle = Op(
        Out("handle", k.ALLOCATION), _pointer, cuda="cuMemRetainAllocationHandle"
    )
    hipMemGetAllocationPropertiesFromHandle = Op(
        Struct(
            "properties",
            "hipMemAllocationProp",
            (
                Member("requestedHandleType", 4, Out("handle_type", k.HANDLE_TYPE)),
                Member("location.id", 12, Out("device", k.INT)),
            ),
        ),
        _allocation,
        cuda="cuMemGetAllocationPropertiesFromHandle",
    )
    hipMemExportToShareableHandle = Op(
        Out("fd", k.INT), _allocation, _posix_fd, _no_wide_flags, cuda="cuMemExportToShareableHandle"
    )
    hipMemImportFromShareableHandle = Op(
        Out("handle", k.ALLOCATION),
        In("fd", k.FD_BY_VERSION),
        _posix_fd,
        cuda="cuMemImportFromShareableHandle",
    )
    hipMemImportFromShareableHandleByValue = Op(
        Out("handle", k.ALLOCATION),
        In("fd", k.FD_BY_VALUE),
        _posix_fd,
        function="hipMemImportFromShareableHandle",
        cuda="cuMemImportFromShareableHandle",
    )

    # Stream-ordered allocation
    hipMallocAsync = Op(_new_pointer, _size, _stream_or_null)
    hipMallocFromPoolAsync = Op(_new_pointer, _size, _pool, _stream_or_null)
    hipFreeAsync = Op(_pointer, _stream_or_null)
    hipDeviceGetDefaultMemPool = Op(Out("pool", k.POOL), _device)
    hipMemPoolCreate = Op(Out("pool", k.POOL), _properties("hipMemPoolProps", "allocType", "handleTypes"))
    hipMemPoolDestroy = Op(_pool)
    hipMemPoolTrimTo = Op(_pool, _size)
    hipMemPoolGetAttribute = Op(_pool, In("attribute", k.POOL_ATTRIBUTE), Out("value", k.SIZE))
    hipMemPoolSetAttribute = Op(_pool, In("attribute", k.POOL_ATTRIBUTE), _by_address(In("value", k.UINT64)))
    hipMemPoolSetAccess = Op(_pool, _access, _one)
    hipMemPoolExportToShareableHandle = Op(Out("fd", k.INT), _pool, _posix_fd, _no_flags, drops_files=True)
    hipMemPoolImportFromShareableHandle = Op(
        Out("pool", k.POOL), In("fd", k.FD_BY_VALUE), _posix_fd, _no_flags
    )
    hipMemPoolExportPointer = Op(Out("handle", k.POOL_POINTER_HANDLE), _pointer)
    hipMemPoolImportPointer = Op(
        _new_pointer, _pool, _by_address(In("handle", k.POOL_POINTER_HANDLE)), patience=_IMPORT_RETRY_SECONDS
    )

    # Kernels; cases use `load_kernel` and `launch`.
    _hipModuleLoadData = Op(
        Out("module", k.MODULE), In("image", k.POINTER), function="hipModuleLoadData", cuda="cuModuleLoadData"
    )
    _hipModuleGetFunction = Op(
        Out("kernel", k.FUNCTION),
        In("module", k.MODULE),
        In("name", k.POINTER),
        function="hipModuleGetFunction",
        cuda="cuModuleGetFunction",
    )
    _hipModuleLaunchKernel = Op(
        In("kernel", k.FUNCTION),
        *(In("blocks", k.UINT), Fixed(k.UINT, 1), Fixed(k.UINT, 1)),
        *(In("threads", k.UINT), Fixed(k.UINT, 1), Fixed(k.UINT, 1)),
        Fixed(k.UINT, 0),
        _stream,
        In("arguments", k.POINTER),
        Fixed(k.POINTER, NULL),
        function="hipModuleLaunchKernel",
        cuda="cuLaunchKernel",
    )
