"""HIP's constants, by HIP's names. Their values are part of its ABI."""

from enum import IntEnum


class Code(IntEnum):
    """Result codes. CUDA numbers these alike."""

    hipSuccess = 0
    hipErrorInvalidValue = 1
    hipErrorOutOfMemory = 2
    hipErrorNotInitialized = 3
    hipErrorInvalidDevicePointer = 17
    hipErrorInsufficientDriver = 35
    hipErrorNoDevice = 100
    hipErrorInvalidDevice = 101
    hipErrorInvalidImage = 200
    hipErrorInvalidContext = 201
    hipErrorMapFailed = 205
    hipErrorAlreadyMapped = 208
    hipErrorNoBinaryForGpu = 209
    hipErrorOperatingSystem = 304
    hipErrorInvalidHandle = 400
    hipErrorIllegalState = 401
    hipErrorNotFound = 500
    hipErrorNotReady = 600
    hipErrorIllegalAddress = 700
    hipErrorContextIsDestroyed = 709
    hipErrorLaunchFailure = 719
    hipErrorNotSupported = 801
    hipErrorStreamCaptureUnsupported = 900
    hipErrorStreamCaptureInvalidated = 901
    hipErrorUnknown = 999


def describe_code(code: int) -> str:
    try:
        return f"{code:d} ({Code(code).name})"
    except ValueError:
        return f"{code:d}"


class CopyKind(IntEnum):
    hipMemcpyHostToDevice = 1
    hipMemcpyDeviceToHost = 2
    hipMemcpyDeviceToDevice = 3
    hipMemcpyDefault = 4


class DeviceAttribute(IntEnum):
    hipDeviceAttributeVirtualMemoryManagementSupported = 89
    hipDeviceAttributeIsLargeBar = 10011


class EventFlag(IntEnum):
    hipEventDisableTiming = 2
    hipEventInterprocess = 4


class StreamFlag(IntEnum):
    hipStreamNonBlocking = 1


class CaptureMode(IntEnum):
    hipStreamCaptureModeGlobal = 0
    hipStreamCaptureModeThreadLocal = 1
    hipStreamCaptureModeRelaxed = 2


class HandleType(IntEnum):
    hipMemHandleTypeNone = 0
    hipMemHandleTypePosixFileDescriptor = 1


class LocationType(IntEnum):
    hipMemLocationTypeDevice = 1
    hipMemLocationTypeHost = 2


class Access(IntEnum):
    hipMemAccessFlagsProtNone = 0
    hipMemAccessFlagsProtRead = 1
    hipMemAccessFlagsProtReadWrite = 3


class PoolAttribute(IntEnum):
    hipMemPoolAttrReleaseThreshold = 4
    hipMemPoolAttrReservedMemCurrent = 5
    hipMemPoolAttrUsedMemCurrent = 7


NULL = 0
