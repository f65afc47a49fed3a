"""Every GPU call that a case can make. The back ends, the state and the C++ export follow from it."""

from hip_regress._calls import constants as c
from hip_regress._calls import effects as e
from hip_regress._calls import kinds as k
from hip_regress._calls.constants import Access, CaptureMode, CopyKind, HandleType, LocationType
from hip_regress._calls.description import Array, Fixed, In, Member, Out, Struct
from hip_regress._calls.description import Operation as Op
from hip_regress._calls.effects import Sort, Verb
from hip_regress._calls.handles import NULL
from hip_regress._calls.rocr import IMPORT_RETRY_SECONDS, RocrCalls

_pointer = In("pointer", k.POINTER)
_new_pointer = Out("pointer", k.POINTER)
_size = In("size", k.SIZE)
_width, _height = In("width", k.SIZE), In("height", k.SIZE)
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
_peer_copy = (
    In("destination", k.POINTER),
    In("destination_device", k.INT),
    In("source", k.POINTER),
    In("source_device", k.INT),
    _size,
)
_graph = In("graph", k.GRAPH)
_executable = In("executable", k.GRAPH_EXEC)
_external = In("memory", k.EXTERNAL_MEMORY)
_one = Fixed(k.SIZE, 1)
_pinned = Fixed(k.ALLOCATION_TYPE, c.AllocationType.hipMemAllocationTypePinned)
_on_device = Fixed(k.LOCATION_TYPE, LocationType.hipMemLocationTypeDevice)
_location_type = In("location", k.LOCATION_TYPE, LocationType.hipMemLocationTypeDevice)
_handle_type = In("handle_type", k.HANDLE_TYPE, HandleType.hipMemHandleTypeNone)
_access_flags = Member("flags", 8, In("flags", k.ACCESS, Access.hipMemAccessFlagsProtReadWrite))


def _struct(name: str, c_type: str, *members: Member, nullable: bool = False) -> Struct:
    return Struct(name, c_type, members, nullable)


def _by_address(content: In) -> Struct:
    return _struct(content.name, content.kind.c_type, Member("", 0, content))


def _properties_of_handle(*members: Member) -> Op:
    return Op(
        _struct("properties", "hipMemAllocationProp", *members),
        _allocation,
        function="hipMemGetAllocationPropertiesFromHandle",
        cuda="cuMemGetAllocationPropertiesFromHandle",
    )


def _allocation_properties(location: In | Fixed) -> Struct:
    """Members are listed in the order of the method's arguments."""
    return _struct(
        "properties",
        "hipMemAllocationProp",
        Member("requestedHandleType", 4, _handle_type),
        Member("location.id", 12, _device),
        Member("type", 0, In("type", k.ALLOCATION_TYPE, _pinned.value)),
        Member("location.type", 8, location),
        nullable=True,
    )


_pool_properties = _struct(
    "properties",
    "hipMemPoolProps",
    Member("allocType", 0, _pinned),
    Member("handleTypes", 4, _handle_type),
    Member("location.type", 8, _on_device),
    Member("location.id", 12, _device),
    Member("maxSize", 24, In("max_size", k.SIZE, 0)),
    nullable=True,
)
_location = _struct("where", "hipMemLocation", Member("id", 4, _device), Member("type", 0, _location_type))
_access = _struct(
    "access",
    "hipMemAccessDesc",
    _access_flags,
    Member("location.id", 4, _device),
    Member("location.type", 0, _location_type),
)
_access_for_devices = Array(
    "access",
    "hipMemAccessDesc",
    (
        Member("location.type", 0, _on_device),
        Member("location.id", 4, In("devices", k.DEVICES)),
        _access_flags,
    ),
    stride=12,
)
_access_for_locations = Array(
    "access",
    "hipMemAccessDesc",
    (
        Member("location.type", 0, In("locations", k.LOCATION_TYPES)),
        Member("location.id", 4, _device),
        _access_flags,
    ),
    stride=12,
)
_dependencies = Array(
    "dependencies", "hipGraphNode_t", (Member("", 0, In("dependencies", k.GRAPH_NODES)),), stride=8
)
_FREES = e.MAY_WAIT_FOR_ALL + e.releases("pointer")
_NEW_BUFFER = e.creates(Sort.BUFFER, "pointer", "size")
_FROM_A_POOL = e.QUEUES + e.creates(Sort.POOL_MEMORY, "pointer", "size", within="pool")
_ONE_EACH = "It passes one access descriptor for each of `devices`."


class HipCalls(RocrCalls):
    # Devices and contexts
    hipInit = Op(_no_flags, cuda="cuInit")
    hipRuntimeGetVersion = Op(Out("version", k.INT), does=e.TELLS)
    hipGetDeviceCount = Op(Out("count", k.INT), does=e.TELLS)
    hipGetDevice = Op(Out("device", k.INT), does=e.TELLS)
    hipSetDevice = Op(In("device", k.INT), does=e.does(Verb.SELECTS))
    hipDeviceGetAttribute = Op(
        Out("value", k.INT),
        In("attribute", k.DEVICE_ATTRIBUTE),
        _device,
        cuda="cuDeviceGetAttribute",
        does=e.TELLS,
    )
    hipDeviceCanAccessPeer = Op(
        Out("can_access", k.INT), In("device", k.INT), In("peer", k.INT), does=e.TELLS
    )
    hipDeviceEnablePeerAccess = Op(In("peer", k.INT), _no_flags)
    hipDeviceDisablePeerAccess = Op(In("peer", k.INT))
    hipDeviceSynchronize = Op(does=e.does(Verb.FINISHES))
    hipDeviceReset = Op(does=e.MAY_WAIT_FOR_ALL + e.does(Verb.RESETS))
    hipCtxCreate = Op(Out("context", k.CONTEXT), _no_flags, _device, cuda="cuCtxCreate")
    hipCtxDestroy = Op(In("context", k.CONTEXT), cuda="cuCtxDestroy")

    # Memory
    hipMalloc = Op(_new_pointer, _size, does=_NEW_BUFFER)
    hipExtMallocWithFlags = Op(
        _new_pointer,
        _size,
        In("flags", k.DEVICE_MALLOC_FLAGS),
        cuda=None,
        note="Memory is fine-grained only on GPUs with xGMI links, or with `HSA_FORCE_FINE_GRAIN_PCIE=1`.",
        like="hipMalloc",
        does=_NEW_BUFFER,
    )
    hipMallocPitch = Op(
        _new_pointer,
        Out("pitch", k.SIZE),
        _width,
        _height,
        note="`width` is in bytes, and `pitch` is the distance from one row to the next.",
        like="hipMalloc",
        does=e.creates(Sort.BUFFER, "pointer", "pitch", "height"),
    )
    hipMallocManaged = Op(
        _new_pointer,
        _size,
        In("flags", k.ATTACH_FLAGS, c.AttachFlag.hipMemAttachGlobal),
        does=e.creates(Sort.MANAGED_MEMORY, "pointer", "size"),
    )
    hipFree = Op(_pointer, does=_FREES)
    hipMemGetInfo = Op(Out("free", k.SIZE), Out("total", k.SIZE), does=e.TELLS)
    hipMemcpy = Op(*_copy, does=e.COPIES + e.WAITS)
    hipMemcpyAsync = Op(*_copy, _stream_or_null, does=e.COPIES)
    hipMemcpyPeer = Op(*_peer_copy, like="hipMemcpy", does=e.COPIES + e.MAY_WAIT_FOR_ALL)
    hipMemcpyPeerAsync = Op(*_peer_copy, _stream_or_null, like="hipMemcpyAsync")
    hipMemset = Op(_pointer, In("byte", k.INT), _size, does=e.FILLS + e.MAY_WAIT)
    hipMemsetAsync = Op(_pointer, In("byte", k.INT), _size, _stream_or_null, does=e.FILLS)
    hipMemset2DAsync = Op(
        _pointer,
        In("pointer_pitch", k.SIZE),
        In("byte", k.INT),
        _width,
        _height,
        _stream_or_null,
        like="hipMemsetAsync",
    )
    hipMemGetAddressRange = Op(
        Out("base", k.POINTER, nullable=True),
        Out("size", k.SIZE, nullable=True),
        _pointer,
        cuda="cuMemGetAddressRange",
        does=e.TELLS,
    )
    hipPointerGetAttributes = Op(
        Struct("attributes", "hipPointerAttribute_t", (Member("device", 4, Out("device", k.INT)),)),
        _pointer,
        does=e.TELLS,
    )
    hipPointerGetAllocationFlags = Op(
        _struct("attributes", "hipPointerAttribute_t", Member("allocationFlags", 28, Out("flags", k.UINT))),
        _pointer,
        function="hipPointerGetAttributes",
        cuda=None,
    )
    hipPointerGetAttribute = Op(
        Out("value", k.UINT64),
        In("attribute", k.POINTER_ATTRIBUTE),
        _pointer,
        cuda="cuPointerGetAttribute",
        does=e.TELLS,
    )
    hipMemRangeGetAttribute = Op(
        Out("value", k.UINT),
        Fixed(k.SIZE, 4),
        In("attribute", k.RANGE_ATTRIBUTE),
        _pointer,
        _size,
        does=e.TELLS,
    )

    # Host memory
    hipHostMalloc = Op(
        _new_pointer,
        _size,
        In("flags", k.HOST_MALLOC_FLAGS, 0),
        cuda="cudaHostAlloc",
        does=e.creates(Sort.HOST_MEMORY, "pointer", "size"),
        aliases=["hipHostAlloc"],
    )
    hipHostFree = Op(_pointer, cuda="cudaFreeHost", does=_FREES, aliases=["hipFreeHost"])
    hipHostRegister = Op(
        _pointer,
        _size,
        In("flags", k.HOST_REGISTER_FLAGS, 0),
        does=e.creates(Sort.HOST_MEMORY, "", "size", within="pointer"),
    )
    hipHostUnregister = Op(_pointer, does=_FREES)
    hipHostGetDevicePointer = Op(
        Out("device_pointer", k.POINTER),
        _pointer,
        _no_flags,
        does=e.TELLS + e.does(Verb.HIDES, result="device_pointer"),
    )
    hipHostGetFlags = Op(Out("flags", k.HOST_MALLOC_FLAGS), _pointer, does=e.TELLS)

    # Streams and events
    hipStreamCreate = Op(Out("stream", k.STREAM), does=e.creates(Sort.STREAM, "stream"))
    hipStreamCreateWithFlags = Op(
        Out("stream", k.STREAM), In("flags", k.STREAM_FLAGS), like="hipStreamCreate"
    )
    hipStreamDestroy = Op(_stream, does=e.MAY_WAIT + e.releases("stream"))
    hipStreamQuery = Op(_stream, does=e.WAITS + e.TELLS)
    hipStreamSynchronize = Op(_stream, does=e.WAITS)
    hipStreamWaitEvent = Op(_stream, _event, _no_flags, does=e.QUEUES + e.does(Verb.AWAITS, "event"))
    hipStreamBeginCapture = Op(
        _stream,
        In("mode", k.CAPTURE_MODE, CaptureMode.hipStreamCaptureModeGlobal),
        does=e.does(Verb.BEGINS_CAPTURE),
    )
    hipStreamEndCapture = Op(_stream, Out("graph", k.GRAPH), does=e.does(Verb.ENDS_CAPTURE, result="graph"))
    hipStreamIsCapturing = Op(_stream, Out("status", k.CAPTURE_STATUS), does=e.TELLS)
    hipThreadExchangeStreamCaptureMode = Op(
        _by_address(In("mode", k.CAPTURE_MODE)), does=e.does(Verb.SWAPS_MODE)
    )
    hipLaunchHostFunc = Op(
        _stream,
        In("function", k.HOST_FUNCTION),
        In("data", k.POINTER),
        does=e.QUEUES + e.does(Verb.CALLS_BACK),
    )
    hipEventCreateWithFlags = Op(
        Out("event", k.EVENT),
        In("flags", k.EVENT_FLAGS, 0),
        drops_files=True,
        does=e.creates(Sort.EVENT, "event"),
    )
    hipEventDestroy = Op(_event, does=e.releases("event"))
    hipEventQuery = Op(_event, does=e.does(Verb.FINISHES, "event") + e.TELLS)
    hipEventRecord = Op(
        _event, _stream_or_null, drops_files=True, does=e.QUEUES + e.does(Verb.RECORDS, "event")
    )
    hipEventSynchronize = Op(_event, does=e.does(Verb.FINISHES, "event"))

    # IPC
    hipIpcGetMemHandle = Op(Out("handle", k.MEMORY_HANDLE), _pointer, does=e.exports("pointer", "handle"))
    hipIpcOpenMemHandle = Op(
        _new_pointer,
        In("handle", k.MEMORY_HANDLE),
        In("flags", k.IPC_FLAGS, c.IpcFlag.hipIpcMemLazyEnablePeerAccess),
        patience=IMPORT_RETRY_SECONDS,
        does=e.imports("handle", "pointer"),
    )
    hipIpcCloseMemHandle = Op(_pointer, does=_FREES)
    hipIpcGetEventHandle = Op(
        Out("handle", k.EVENT_HANDLE), _event, drops_files=True, does=e.exports("event", "handle")
    )
    hipIpcOpenEventHandle = Op(
        Out("event", k.EVENT),
        In("handle", k.EVENT_HANDLE),
        patience=IMPORT_RETRY_SECONDS,
        drops_files=True,
        does=e.imports("handle", "event"),
    )

    # Virtual memory
    hipMemGetAllocationGranularity = Op(
        Out("granule", k.SIZE),
        _allocation_properties(_on_device),
        In("option", k.GRANULARITY, c.Granularity.hipMemAllocationGranularityMinimum),
        cuda="cuMemGetAllocationGranularity",
        does=e.TELLS,
    )
    hipMemAddressReserve = Op(
        _new_pointer,
        _size,
        In("alignment", k.SIZE, 0),
        In("address", k.POINTER, NULL),
        _no_wide_flags,
        cuda="cuMemAddressReserve",
        does=e.creates(Sort.RESERVATION, "pointer", "size"),
    )
    hipMemAddressFree = Op(_pointer, _size, cuda="cuMemAddressFree", does=e.releases("pointer"))
    hipMemCreate = Op(
        Out("handle", k.ALLOCATION),
        _size,
        _allocation_properties(In("location", k.MEMORY_LOCATION, _on_device.value)),
        _no_wide_flags,
        cuda="cuMemCreate",
        note="With `hipMemLocationTypeHost` as its `location`, the memory is the host's.",
        does=e.creates(Sort.ALLOCATION, "handle", "size"),
    )
    hipMemRelease = Op(_allocation, cuda="cuMemRelease", does=e.releases("handle"))
    hipMemMap = Op(
        _pointer,
        _size,
        In("offset", k.SIZE, 0),
        _allocation,
        _no_wide_flags,
        cuda="cuMemMap",
        does=e.does(Verb.MAPS, "pointer"),
    )
    hipMemUnmap = Op(_pointer, _size, cuda="cuMemUnmap", does=e.does(Verb.UNMAPS, "pointer"))
    hipMemSetAccess = Op(
        _pointer, _size, _access, _one, cuda="cuMemSetAccess", does=e.does(Verb.GRANTS, "pointer")
    )
    hipMemSetAccessForDevices = Op(
        _pointer,
        _size,
        _access_for_devices,
        function="hipMemSetAccess",
        cuda="cuMemSetAccess",
        note=_ONE_EACH,
    )
    hipMemSetAccessForLocations = Op(
        _pointer,
        _size,
        _access_for_locations,
        function="hipMemSetAccess",
        cuda="cuMemSetAccess",
        note="It passes one access descriptor for each of `locations`, such as a device and the host.",
    )
    hipMemGetAccess = Op(
        Out("flags", k.WIDE_ACCESS), _location, _pointer, cuda="cuMemGetAccess", does=e.TELLS
    )
    hipMemRetainAllocationHandle = Op(
        Out("handle", k.ALLOCATION),
        _pointer,
        cuda="cuMemRetainAllocationHandle",
        does=e.does(Verb.RETAINS, "pointer", "handle"),
    )
    hipMemGetAllocationPropertiesFromHandle = _properties_of_handle(
        Member("requestedHandleType", 4, Out("handle_type", k.HANDLE_TYPE)),
        Member("location.id", 12, Out("device", k.INT)),
    )
    hipMemGetAllocationTypeFromHandle = _properties_of_handle(
        Member("type", 0, Out("type", k.ALLOCATION_TYPE))
    )
    hipMemExportToShareableHandle = Op(
        Out("fd", k.INT),
        _allocation,
        _posix_fd,
        _no_wide_flags,
        cuda="cuMemExportToShareableHandle",
        does=e.exports("handle", "fd"),
    )
    hipMemImportFromShareableHandle = Op(
        Out("handle", k.ALLOCATION),
        In("fd", k.FD_BY_VERSION),
        _posix_fd,
        cuda="cuMemImportFromShareableHandle",
        does=e.imports("fd", "handle"),
    )
    hipMemImportFromShareableHandleByValue = Op(
        Out("handle", k.ALLOCATION),
        In("fd", k.FD_BY_VALUE),
        _posix_fd,
        function="hipMemImportFromShareableHandle",
        cuda="cuMemImportFromShareableHandle",
    )

    # Memory that is shared with other drivers, as a dma-buf
    hipMemGetHandleForAddressRange = Op(
        Out("fd", k.INT),
        _pointer,
        _size,
        Fixed(k.RANGE_HANDLE_TYPE, c.RangeHandleType.hipMemRangeHandleTypeDmaBufFd),
        _no_wide_flags,
        cuda="cuMemGetHandleForAddressRange",
        does=e.exports("pointer", "fd"),
    )
    hipImportExternalMemory = Op(
        Out("memory", k.EXTERNAL_MEMORY),
        _struct(
            "description",
            "hipExternalMemoryHandleDesc",
            Member(
                "type",
                0,
                Fixed(k.EXTERNAL_HANDLE_TYPE, c.ExternalHandleType.hipExternalMemoryHandleTypeOpaqueFd),
            ),
            Member("handle.fd", 8, In("fd", k.INT)),
            Member("size", 24, _size),
        ),
        does=e.imports("fd", "memory"),
    )
    hipExternalMemoryGetMappedBuffer = Op(
        _new_pointer,
        _external,
        _struct(
            "window",
            "hipExternalMemoryBufferDesc",
            Member("size", 8, _size),
            Member("offset", 0, In("offset", k.SIZE, 0)),
        ),
        does=e.does(Verb.RETAINS, "memory", "pointer"),
    )
    hipDestroyExternalMemory = Op(_external, does=e.releases("memory"))

    # Stream-ordered allocation
    hipMallocAsync = Op(_new_pointer, _size, _stream_or_null, does=_FROM_A_POOL)
    hipMallocFromPoolAsync = Op(
        _new_pointer, _size, _pool, _stream_or_null, like="hipMallocAsync", does=_FROM_A_POOL
    )
    hipFreeAsync = Op(_pointer, _stream_or_null, does=e.QUEUES + e.releases("pointer"))
    hipDeviceGetDefaultMemPool = Op(
        Out("pool", k.POOL), _device, does=e.does(Verb.FINDS_DEFAULT_POOL, result="pool")
    )
    hipDeviceGetMemPool = Op(Out("pool", k.POOL), _device, does=e.does(Verb.FINDS_POOL, result="pool"))
    hipDeviceSetMemPool = Op(_device, _pool, does=e.does(Verb.CHOOSES_POOL, "pool"))
    hipMemPoolCreate = Op(
        Out("pool", k.POOL),
        _pool_properties,
        note="A `max_size` of 0 sets no limit.",
        does=e.creates(Sort.POOL, "pool"),
    )
    hipMemPoolDestroy = Op(_pool, does=e.releases("pool"))
    hipMemPoolTrimTo = Op(_pool, _size, does=e.does(Verb.TRIMS, "pool"))
    hipMemPoolGetAttribute = Op(_pool, In("attribute", k.POOL_ATTRIBUTE), Out("value", k.SIZE), does=e.TELLS)
    hipMemPoolSetAttribute = Op(
        _pool,
        In("attribute", k.POOL_ATTRIBUTE),
        _by_address(In("value", k.UINT64)),
        does=e.does(Verb.CONFIGURES, "pool"),
    )
    hipMemPoolSetAccess = Op(_pool, _access, _one, does=e.does(Verb.GRANTS, "pool"))
    hipMemPoolSetAccessForDevices = Op(
        _pool, _access_for_devices, function="hipMemPoolSetAccess", note=_ONE_EACH
    )
    hipMemPoolGetAccess = Op(Out("flags", k.ACCESS), _pool, _location, does=e.TELLS)
    hipMemPoolExportToShareableHandle = Op(
        Out("fd", k.INT), _pool, _posix_fd, _no_flags, drops_files=True, does=e.exports("pool", "fd")
    )
    hipMemPoolImportFromShareableHandle = Op(
        Out("pool", k.POOL), In("fd", k.FD_BY_VALUE), _posix_fd, _no_flags, does=e.imports("fd", "pool")
    )
    hipMemPoolExportPointer = Op(
        Out("handle", k.POOL_POINTER_HANDLE), _pointer, does=e.exports("pointer", "handle")
    )
    hipMemPoolImportPointer = Op(
        _new_pointer,
        _pool,
        _by_address(In("handle", k.POOL_POINTER_HANDLE)),
        patience=IMPORT_RETRY_SECONDS,
        does=e.imports("handle", "pointer"),
    )

    # Graphs and their memory
    hipGraphCreate = Op(Out("graph", k.GRAPH), _no_flags, does=e.creates(Sort.GRAPH, "graph"))
    hipGraphDestroy = Op(_graph, does=e.releases("graph"))
    hipGraphGetNodes = Op(
        _graph,
        Out("node", k.GRAPH_NODE),
        _struct("count", "size_t", Member("", 0, _one)),
        note="It asks for the first node only.",
    )
    hipGraphAddMemAllocNode = Op(
        Out("node", k.GRAPH_NODE),
        _graph,
        _dependencies,
        _struct(
            "parameters",
            "hipMemAllocNodeParams",
            Member("poolProps.allocType", 0, _pinned),
            Member("poolProps.location.type", 8, _on_device),
            Member("poolProps.location.id", 12, _device),
            Member("bytesize", 104, _size),
            Member("dptr", 112, _new_pointer),
        ),
        does=e.creates(Sort.GRAPH_MEMORY, "pointer", "size", within="graph"),
    )
    hipGraphAddMemFreeNode = Op(
        Out("node", k.GRAPH_NODE), _graph, _dependencies, _pointer, does=e.does(Verb.ADDS_FREE, "pointer")
    )
    hipGraphInstantiateWithFlags = Op(
        Out("executable", k.GRAPH_EXEC),
        _graph,
        In("flags", k.INSTANTIATE_FLAGS, 0),
        does=e.creates(Sort.EXECUTABLE, "executable", within="graph"),
    )
    hipGraphLaunch = Op(_executable, _stream_or_null, does=e.QUEUES + e.does(Verb.LAUNCHES, "executable"))
    # CUDA gives both answers in one struct, for which the third argument has room, and takes no fourth.
    hipGraphExecUpdate = Op(
        _executable,
        _graph,
        _struct("culprit", "hipGraphNode_t"),
        _struct("reason", "hipGraphExecUpdateResult"),
        does=e.does(Verb.UPDATES, "executable"),
    )
    hipGraphExecDestroy = Op(_executable, does=e.releases("executable"))
    hipDeviceGetGraphMemAttribute = Op(
        _device, In("attribute", k.GRAPH_MEMORY_ATTRIBUTE), Out("value", k.SIZE), does=e.TELLS
    )
    hipDeviceGraphMemTrim = Op(_device, does=e.does(Verb.TRIMS))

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
        does=e.QUEUES,
    )
