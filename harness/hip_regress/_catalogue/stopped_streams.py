"""A bug that stops a stream shows as a hang, in whichever call next waits for that stream."""

from hip_regress._calls.symptoms import Hang

WAITING_CALLS = (
    "hipStreamSynchronize",
    "hipDeviceSynchronize",
    "hipEventSynchronize",
    "hipMemcpy",
    "hipFree",
    "hipHostFree",
    "hipHostUnregister",
    "hipIpcCloseMemHandle",
    "hipMemUnmap",
    "hipStreamDestroy",
    # These wait on some releases, or with some arguments.
    "hipMemcpyAsync",
    "hipMallocAsync",
    "hipFreeAsync",
    "hipMemPoolTrimTo",
    "hipMemPoolDestroy",
    "hipMemMap",
    "hipEventRecord",
    "hipEventDestroy",
)
HANGS = tuple(map(Hang, WAITING_CALLS))
