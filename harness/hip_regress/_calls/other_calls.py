"""The calls that no case makes, but that a program which we follow may.

Each is `like` one of hip.py, whose effects it has, or states its own. A parameter that no effect
needs is skipped.
"""

from hip_regress._calls import effects as e
from hip_regress._calls import kinds as k
from hip_regress._calls.description import ByValue, Fixed, In, Member, Operation, Out, Parameter, Struct
from hip_regress._calls.effects import Sort, Verb

_pointer, _new_pointer = In("pointer", k.POINTER), Out("pointer", k.POINTER)
_destination, _source = In("destination", k.POINTER), In("source", k.POINTER)
_size, _stream, _event = In("size", k.SIZE), In("stream", k.STREAM), In("event", k.EVENT)
_graph, _new_executable = In("graph", k.GRAPH), Out("executable", k.GRAPH_EXEC)
_pitch, _height, _depth = Out("pitch", k.SIZE), In("height", k.SIZE), In("depth", k.SIZE)
_width = In("width", k.SIZE)  # of a row, in elements
_ = Fixed(k.SKIPPED, 0)
_dimensions = ByValue("dim3", (_, _))
_extent = ByValue("hipExtent", (_, _height, _depth))
_pitched = ByValue("hipPitchedPtr", (_pointer, _, _, _))
_new_pitched = Struct(
    "pitched", "hipPitchedPtr", (Member("ptr", 0, _new_pointer), Member("pitch", 8, _pitch))
)
_kernel = (_, _dimensions, _dimensions, _, _, _stream)
_array, _mipmap = k.ARRAY, k.MIPMAPPED_ARRAY

OTHER_CALLS: list[Operation] = []


def _call(functions: str, *parameters: Parameter, like: str = "", does: e.Effects = ()) -> None:
    function, *aliases = functions.split()
    OTHER_CALLS.append(Operation(*parameters, function=function, aliases=aliases, like=like, does=does))


def _with_async(functions: str, *parameters: Parameter, like: str) -> None:
    """Each has a twin, which takes a stream too."""
    _call(functions, *parameters, like=like)
    _call(" ".join(f"{name}Async" for name in functions.split()), *parameters, _stream, like=f"{like}Async")


# Taking and giving back
_PITCHED = e.creates(Sort.BUFFER, "pointer", "pitch", "height")
_call("hipMemAllocPitch", _new_pointer, _pitch, _, _height, _, like="hipMalloc", does=_PITCHED)
_CUBOID = e.creates(Sort.BUFFER, "pointer", "pitch", "height", "depth")
_call("hipMalloc3D", _new_pitched, _extent, like="hipMalloc", does=_CUBOID)
_call("hipMallocHost hipMemAllocHost", _new_pointer, _size, like="hipHostMalloc")
# An array's layout is the runtime's own, so its size is not known.
_NEW_ARRAY = e.creates(Sort.ARRAY, "array")
_call("hipMallocArray", Out("array", _array), _, _, _, _, does=_NEW_ARRAY)
_call("hipMalloc3DArray", Out("array", _array), _, _extent, _, does=_NEW_ARRAY)
_call("hipArrayCreate hipArray3DCreate", Out("array", _array), _, does=_NEW_ARRAY)
_call("hipMallocMipmappedArray", Out("array", _mipmap), _, _extent, _, _, does=_NEW_ARRAY)
_call("hipMipmappedArrayCreate", Out("array", _mipmap), _, _, does=_NEW_ARRAY)
_call("hipFreeArray hipArrayDestroy", In("array", _array), does=e.MAY_WAIT_FOR_ALL + e.releases("array"))
_call(
    "hipFreeMipmappedArray hipMipmappedArrayDestroy",
    In("array", _mipmap),
    does=e.MAY_WAIT_FOR_ALL + e.releases("array"),
)
_call(
    "hipExternalMemoryGetMappedMipmappedArray",
    *(Out("array", _mipmap), In("memory", k.EXTERNAL_MEMORY), _),
    does=e.does(Verb.RETAINS, "memory", "array"),
)
_call("hipDevicePrimaryCtxReset", In("device", k.INT), like="hipDeviceReset")

# Copies. An array, a symbol or a struct stands where a pointer is skipped.
_with_async("hipMemcpyHtoD hipMemcpyDtoH hipMemcpyDtoD", _destination, _source, _size, like="hipMemcpy")
_rows = (_destination, In("destination_pitch", k.SIZE), _source, In("source_pitch", k.SIZE), _width, _height)
_with_async("hipMemcpy2D", *_rows, In("kind", k.COPY_KIND), like="hipMemcpy")
_with_async("hipMemcpyToSymbol", _, _source, _size, _, _, like="hipMemcpy")
_with_async("hipMemcpyFromSymbol", _destination, _, _size, _, _, like="hipMemcpy")
_with_async("hipMemcpyAtoH", _destination, _, _, _size, like="hipMemcpy")
_with_async("hipMemcpyHtoA", _, _, _source, _size, like="hipMemcpy")
_with_async("hipMemcpy2DToArray", _, _, _, _source, _, _, _, _, like="hipMemcpy")
_with_async("hipMemcpy2DFromArray", _destination, _, _, _, _, _, _, _, like="hipMemcpy")
_with_async("hipMemcpyParam2D hipMemcpy3D hipDrvMemcpy3D hipMemcpy3DPeer", _, like="hipMemcpy")
_call("hipMemcpyWithStream", _destination, _source, _size, _, _stream, like="hipMemcpy")
_call("hipMemcpyAtoD", _destination, _, _, _size, like="hipMemcpy")
_call("hipMemcpyDtoA", _, _, _source, _size, like="hipMemcpy")
_call("hipMemcpyAtoA", _, _, _, _, _, like="hipMemcpy")
_call("hipMemcpyToArray", _, _, _, _source, _size, _, like="hipMemcpy")
_call("hipMemcpyFromArray", _destination, _, _, _, _size, _, like="hipMemcpy")
_call("hipMemcpy2DArrayToArray", *[_] * 9, like="hipMemcpy")
_call("hipDrvMemcpy2DUnaligned", _, like="hipMemcpy")
_call("hipMemcpyBatchAsync", *[_] * 8, _stream, like="hipMemcpyAsync")
_call("hipMemcpy3DBatchAsync", _, _, _, _, _stream, like="hipMemcpyAsync")

# Fills
_with_async("hipMemsetD8", _pointer, _, _size, like="hipMemset")
_with_async("hipMemsetD16 hipMemsetD32", _pointer, _, _width, like="hipMemset")
_rows_of_one = (_pointer, In("pointer_pitch", k.SIZE), _, _width, _height)
_call("hipMemset2D", *_rows_of_one, like="hipMemset")
_with_async("hipMemsetD2D8 hipMemsetD2D16 hipMemsetD2D32", *_rows_of_one, like="hipMemset")
_with_async("hipMemset3D", _pitched, _, _extent, like="hipMemset")
_call("hipStreamWriteValue32 hipStreamWriteValue64", _stream, _pointer, _, _, does=e.FILLS + e.SIGNALS)

# Kernels, and other work on a stream
_KERNEL = "hipModuleLaunchKernel"
_call("hipLaunchKernel hipLaunchCooperativeKernel", *_kernel, like=_KERNEL)
_THEN_RECORDS = e.QUEUES + e.does(Verb.RECORDS, "event")  # if it is given an event for its end
_call("hipExtLaunchKernel", *_kernel, _, _event, _, like=_KERNEL, does=_THEN_RECORDS)
_call("hipModuleLaunchCooperativeKernel", *[_] * 8, _stream, _, like=_KERNEL)
_call("hipExtModuleLaunchKernel", *[_] * 8, _stream, _, _, _, _event, _, like=_KERNEL, does=_THEN_RECORDS)
_call("hipHccModuleLaunchKernel", *[_] * 8, _stream, _, _, _, _event, like=_KERNEL, does=_THEN_RECORDS)
_configuration = Struct("configuration", "hipLaunchConfig_t", (Member("stream", 32, _stream),))
_call("hipLaunchKernelExC", _configuration, _, _, like=_KERNEL)
_configuration = Struct("configuration", "HIP_LAUNCH_CONFIG", (Member("hStream", 32, _stream),))
_call("hipDrvLaunchKernelEx", _configuration, _, _, _, like=_KERNEL)
# Their streams are out of our sight, so they count as work on the null stream.
_call("hipLaunchByPtr", _, like=_KERNEL)
_call("hipLaunchCooperativeKernelMultiDevice hipExtLaunchMultiKernelMultiDevice", _, _, _, like=_KERNEL)
_call("hipModuleLaunchCooperativeKernelMultiDevice", _, _, _, like=_KERNEL)
_READS = e.QUEUES + e.does(Verb.READS, "pointer")
_call("hipMemPrefetchAsync", _pointer, _size, _, _stream, does=_READS)
_call("hipMemPrefetchAsync_v2", _pointer, _size, _, _, _stream, does=_READS)
_call("hipStreamAttachMemAsync", _stream, _pointer, _, _, does=_READS)
_call("hipMemMapArrayAsync hipGraphicsMapResources hipGraphicsUnmapResources", _, _, _stream, does=e.QUEUES)
_call("hipGraphUpload", _, _stream, does=e.QUEUES)

# Order
_AWAITS_OTHERS = e.QUEUES + e.does(Verb.AWAITS_OTHERS)
_call(
    "hipStreamCreateWithPriority",
    Out("stream", k.STREAM),
    In("flags", k.STREAM_FLAGS),
    _,
    like="hipStreamCreate",
)
_call("hipExtStreamCreateWithCUMask", Out("stream", k.STREAM), _, _, like="hipStreamCreate")
_call("hipEventCreate", Out("event", k.EVENT), like="hipEventCreateWithFlags")
_call("hipEventRecordWithFlags", _event, _stream, _, like="hipEventRecord")
_BOTH_DONE = e.does(Verb.FINISHES, "event") + e.does(Verb.FINISHES, "start") + e.TELLS
_call("hipEventElapsedTime", _, In("start", k.EVENT), _event, does=_BOTH_DONE)
_call("hipStreamWaitEvent", _stream, _event, In("flags", k.UINT))  # a case passes none
_call("hipCtxSynchronize", like="hipDeviceSynchronize")
_call("hipStreamAddCallback", _stream, _, _, _, like="hipLaunchHostFunc")
_AWAITS_A_VALUE = _READS + e.does(Verb.AWAITS_OTHERS, "pointer")
_flags = In("flags", k.UINT)
_narrow, _wide = ((In("value", word), _flags, In("mask", word)) for word in (k.UINT, k.UINT64))
_call("hipStreamWaitValue32", _stream, _pointer, *_narrow, does=_AWAITS_A_VALUE)
_call("hipStreamWaitValue64", _stream, _pointer, *_wide, like="hipStreamWaitValue32")
_call("hipStreamBatchMemOp", _stream, _, _, _, does=_AWAITS_OTHERS + e.SIGNALS)
_call("hipWaitExternalSemaphoresAsync", _, _, _, _stream, does=_AWAITS_OTHERS)
_call("hipSignalExternalSemaphoresAsync", _, _, _, _stream, does=e.QUEUES + e.SIGNALS)

# Graphs. A node that only copies, fills or orders is part of the work that a launch queues.
_INSTANTIATE = "hipGraphInstantiateWithFlags"
_call("hipGraphInstantiate", _new_executable, _graph, _, _, _, like=_INSTANTIATE)
_call("hipGraphInstantiateWithParams", _new_executable, _graph, _, like=_INSTANTIATE)
_call("hipGraphClone", Out("clone", k.GRAPH), _graph, does=e.creates(Sort.GRAPH, "clone", within="graph"))
_call("hipStreamBeginCaptureToGraph", _stream, _graph, _, _, _, _, like="hipStreamBeginCapture")
_call("hipDrvGraphAddMemFreeNode", _, _graph, _, _, _pointer, like="hipGraphAddMemFreeNode")
_call("hipGraphAddHostNode", _, _graph, _, _, _, does=e.does(Verb.CALLS_BACK, "graph"))
_call("hipGraphAddNode", _, _graph, _, _, _, does=e.does(Verb.CALLS_BACK, "graph") + e.HIDES)

# Memory that comes by another way
_call("hipGetSymbolAddress", _, _, does=e.TELLS + e.HIDES)
_call("hipModuleGetGlobal", _, _, _, _, does=e.TELLS + e.HIDES)
_call("hipGraphicsResourceGetMappedPointer", _, _, _, does=e.TELLS + e.HIDES)

# Questions that programs ask all the time. Any call that is not described may take memory for the runtime.
_call("hipGetDevicePropertiesR0600 hipDeviceGet hipDeviceGetLimit hipDeviceTotalMem", _, _, does=e.TELLS)
_call("hipStreamGetCaptureInfo", _, _, _, does=e.TELLS)

# What a process does without HIP. A message is a descriptor on its way through a socket.
_fd, _message = In("fd", k.INT), In("message", k.INT)
_call("read", _pointer, does=e.does(Verb.READS, "pointer"))
_call("close", _fd, does=e.releases("fd"))
_call("send", _fd, Out("message", k.INT), does=e.does(Verb.RETAINS, "fd", "message"))
_call(
    "receive", _message, Out("fd", k.INT), does=e.does(Verb.RETAINS, "message", "fd") + e.releases("message")
)
_call("discard", _message, does=e.releases("message"))
_call("fork", In("child", k.NAME), does=e.does(Verb.FORKS))
_call("exit", does=e.does(Verb.ENDS))
_call("kill", does=e.does(Verb.ENDS))
_call("see", In("device", k.INT), In("gpu", k.NAME), does=e.does(Verb.SEES))  # which GPU a number stands for
_call("unshare", In("kinds", k.NAME), does=e.does(Verb.UNSHARES))  # a worker starts in new namespaces
_call("measure", like="hipMemGetInfo")  # VRAM use is read from outside
