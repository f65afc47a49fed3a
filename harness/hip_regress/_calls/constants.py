"""HIP's and ROCr's constants, by their own names. The values are part of their ABIs."""

from enum import IntEnum


class Code(IntEnum):
    """HIP's result codes. CUDA numbers the common ones alike."""

    hipSuccess = 0
    hipErrorInvalidValue = 1
    hipErrorOutOfMemory = 2
    hipErrorNotInitialized = 3
    hipErrorDeinitialized = 4
    hipErrorProfilerDisabled = 5
    hipErrorProfilerNotInitialized = 6
    hipErrorProfilerAlreadyStarted = 7
    hipErrorProfilerAlreadyStopped = 8
    hipErrorInvalidConfiguration = 9
    hipErrorInvalidPitchValue = 12
    hipErrorInvalidSymbol = 13
    hipErrorInvalidDevicePointer = 17
    hipErrorInvalidMemcpyDirection = 21
    hipErrorInsufficientDriver = 35
    hipErrorMissingConfiguration = 52
    hipErrorPriorLaunchFailure = 53
    hipErrorInvalidDeviceFunction = 98
    hipErrorNoDevice = 100
    hipErrorInvalidDevice = 101
    hipErrorInvalidImage = 200
    hipErrorInvalidContext = 201
    hipErrorContextAlreadyCurrent = 202
    hipErrorMapFailed = 205
    hipErrorUnmapFailed = 206
    hipErrorArrayIsMapped = 207
    hipErrorAlreadyMapped = 208
    hipErrorNoBinaryForGpu = 209
    hipErrorAlreadyAcquired = 210
    hipErrorNotMapped = 211
    hipErrorNotMappedAsArray = 212
    hipErrorNotMappedAsPointer = 213
    hipErrorECCNotCorrectable = 214
    hipErrorUnsupportedLimit = 215
    hipErrorContextAlreadyInUse = 216
    hipErrorPeerAccessUnsupported = 217
    hipErrorInvalidKernelFile = 218
    hipErrorInvalidGraphicsContext = 219
    hipErrorInvalidSource = 300
    hipErrorFileNotFound = 301
    hipErrorSharedObjectSymbolNotFound = 302
    hipErrorSharedObjectInitFailed = 303
    hipErrorOperatingSystem = 304
    hipErrorInvalidHandle = 400
    hipErrorIllegalState = 401
    hipErrorNotFound = 500
    hipErrorNotReady = 600
    hipErrorIllegalAddress = 700
    hipErrorLaunchOutOfResources = 701
    hipErrorLaunchTimeOut = 702
    hipErrorPeerAccessAlreadyEnabled = 704
    hipErrorPeerAccessNotEnabled = 705
    hipErrorSetOnActiveProcess = 708
    hipErrorContextIsDestroyed = 709
    hipErrorAssert = 710
    hipErrorHostMemoryAlreadyRegistered = 712
    hipErrorHostMemoryNotRegistered = 713
    hipErrorLaunchFailure = 719
    hipErrorCooperativeLaunchTooLarge = 720
    hipErrorNotSupported = 801
    hipErrorStreamCaptureUnsupported = 900
    hipErrorStreamCaptureInvalidated = 901
    hipErrorStreamCaptureMerge = 902
    hipErrorStreamCaptureUnmatched = 903
    hipErrorStreamCaptureUnjoined = 904
    hipErrorStreamCaptureIsolation = 905
    hipErrorStreamCaptureImplicit = 906
    hipErrorCapturedEvent = 907
    hipErrorStreamCaptureWrongThread = 908
    hipErrorGraphExecUpdateFailure = 910
    hipErrorInvalidChannelDescriptor = 911
    hipErrorInvalidTexture = 912
    hipErrorUnknown = 999
    hipErrorRuntimeMemory = 1052
    hipErrorRuntimeOther = 1053

    # Older names for four of the above
    hipErrorMemoryAllocation = 2
    hipErrorInitializationError = 3
    hipErrorMapBufferObjectFailed = 205
    hipErrorInvalidResourceHandle = 400


class RocrStatus(IntEnum):
    """ROCr's errors. None has the number of a HIP code, so a number alone says whose it is."""

    HSA_STATUS_ERROR_INVALID_MEMORY_POOL = 40
    HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION = 41
    HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION = 42
    HSA_STATUS_ERROR_MEMORY_FAULT = 43
    HSA_STATUS_ERROR_OUT_OF_REGISTERS = 45
    HSA_STATUS_ERROR_RESOURCE_BUSY = 46
    HSA_STATUS_ERROR_NOT_SUPPORTED = 47
    HSA_STATUS_ERROR = 0x1000
    HSA_STATUS_ERROR_INVALID_ARGUMENT = 0x1001
    HSA_STATUS_ERROR_INVALID_QUEUE_CREATION = 0x1002
    HSA_STATUS_ERROR_INVALID_ALLOCATION = 0x1003
    HSA_STATUS_ERROR_INVALID_AGENT = 0x1004
    HSA_STATUS_ERROR_INVALID_REGION = 0x1005
    HSA_STATUS_ERROR_INVALID_SIGNAL = 0x1006
    HSA_STATUS_ERROR_INVALID_QUEUE = 0x1007
    HSA_STATUS_ERROR_OUT_OF_RESOURCES = 0x1008
    HSA_STATUS_ERROR_INVALID_PACKET_FORMAT = 0x1009
    HSA_STATUS_ERROR_RESOURCE_FREE = 0x100A
    HSA_STATUS_ERROR_NOT_INITIALIZED = 0x100B
    HSA_STATUS_ERROR_REFCOUNT_OVERFLOW = 0x100C
    HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS = 0x100D
    HSA_STATUS_ERROR_INVALID_INDEX = 0x100E
    HSA_STATUS_ERROR_INVALID_ISA = 0x100F
    HSA_STATUS_ERROR_INVALID_CODE_OBJECT = 0x1010
    HSA_STATUS_ERROR_INVALID_EXECUTABLE = 0x1011
    HSA_STATUS_ERROR_FROZEN_EXECUTABLE = 0x1012
    HSA_STATUS_ERROR_INVALID_SYMBOL_NAME = 0x1013
    HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED = 0x1014
    HSA_STATUS_ERROR_VARIABLE_UNDEFINED = 0x1015
    HSA_STATUS_ERROR_EXCEPTION = 0x1016
    HSA_STATUS_ERROR_INVALID_ISA_NAME = 0x1017
    HSA_STATUS_ERROR_INVALID_CODE_SYMBOL = 0x1018
    HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL = 0x1019
    HSA_STATUS_ERROR_INVALID_FILE = 0x1020
    HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER = 0x1021
    HSA_STATUS_ERROR_INVALID_CACHE = 0x1022
    HSA_STATUS_ERROR_INVALID_WAVEFRONT = 0x1023
    HSA_STATUS_ERROR_INVALID_SIGNAL_GROUP = 0x1024
    HSA_STATUS_ERROR_INVALID_RUNTIME_STATE = 0x1025
    HSA_STATUS_ERROR_FATAL = 0x1026


_NAMES = {int(code): code.name for code in (*Code, *RocrStatus)}


def describe_code(code: int) -> str:
    return f"{code:d} ({_NAMES[code]})" if code in _NAMES else f"{code:d}"


class CopyKind(IntEnum):
    hipMemcpyHostToDevice = 1
    hipMemcpyDeviceToHost = 2
    hipMemcpyDeviceToDevice = 3
    hipMemcpyDefault = 4


class DeviceAttribute(IntEnum):
    hipDeviceAttributeMemoryPoolsSupported = 88
    hipDeviceAttributeVirtualMemoryManagementSupported = 89
    hipDeviceAttributeHostRegisterSupported = 90
    hipDeviceAttributeIsLargeBar = 10011
    hipDeviceAttributeFineGrainSupport = 10016


class DeviceMallocFlag(IntEnum):
    hipDeviceMallocDefault = 0
    hipDeviceMallocFinegrained = 1
    hipDeviceMallocUncached = 3


class HostMallocFlag(IntEnum):
    hipHostMallocDefault = 0
    hipHostMallocPortable = 1
    hipHostMallocMapped = 2
    hipHostMallocWriteCombined = 4
    hipHostMallocNumaUser = 0x20000000
    hipHostMallocCoherent = 0x40000000
    hipHostMallocNonCoherent = 0x80000000


class HostRegisterFlag(IntEnum):
    hipHostRegisterDefault = 0
    hipHostRegisterPortable = 1
    hipHostRegisterMapped = 2
    hipHostRegisterReadOnly = 8


class AttachFlag(IntEnum):
    hipMemAttachGlobal = 1
    hipMemAttachHost = 2


class MemoryType(IntEnum):
    hipMemoryTypeUnregistered = 0
    hipMemoryTypeHost = 1
    hipMemoryTypeDevice = 2
    hipMemoryTypeManaged = 3


class PointerAttribute(IntEnum):
    HIP_POINTER_ATTRIBUTE_MEMORY_TYPE = 2
    HIP_POINTER_ATTRIBUTE_DEVICE_POINTER = 3
    HIP_POINTER_ATTRIBUTE_HOST_POINTER = 4
    HIP_POINTER_ATTRIBUTE_BUFFER_ID = 7
    HIP_POINTER_ATTRIBUTE_IS_MANAGED = 8
    HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9
    HIP_POINTER_ATTRIBUTE_IS_LEGACY_HIP_IPC_CAPABLE = 10
    HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11
    HIP_POINTER_ATTRIBUTE_RANGE_SIZE = 12
    HIP_POINTER_ATTRIBUTE_MAPPED = 13
    HIP_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES = 14
    HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE = 17


class RangeAttribute(IntEnum):
    hipMemRangeAttributeReadMostly = 1
    hipMemRangeAttributeCoherencyMode = 100


class CoherencyMode(IntEnum):
    hipMemRangeCoherencyModeFineGrain = 0
    hipMemRangeCoherencyModeCoarseGrain = 1
    hipMemRangeCoherencyModeIndeterminate = 2


class IpcFlag(IntEnum):
    hipIpcMemLazyEnablePeerAccess = 1


class EventFlag(IntEnum):
    hipEventDisableTiming = 2
    hipEventInterprocess = 4


class StreamFlag(IntEnum):
    hipStreamNonBlocking = 1


class CaptureMode(IntEnum):
    hipStreamCaptureModeGlobal = 0
    hipStreamCaptureModeThreadLocal = 1
    hipStreamCaptureModeRelaxed = 2


class CaptureStatus(IntEnum):
    hipStreamCaptureStatusNone = 0
    hipStreamCaptureStatusActive = 1
    hipStreamCaptureStatusInvalidated = 2


class InstantiateFlag(IntEnum):
    hipGraphInstantiateFlagAutoFreeOnLaunch = 1


class GraphMemoryAttribute(IntEnum):
    hipGraphMemAttrUsedMemCurrent = 0
    hipGraphMemAttrUsedMemHigh = 1
    hipGraphMemAttrReservedMemCurrent = 2
    hipGraphMemAttrReservedMemHigh = 3


class AllocationType(IntEnum):
    hipMemAllocationTypePinned = 1
    hipMemAllocationTypeUncached = 0x40000000


class Granularity(IntEnum):
    hipMemAllocationGranularityMinimum = 0
    hipMemAllocationGranularityRecommended = 1


class RangeHandleType(IntEnum):
    hipMemRangeHandleTypeDmaBufFd = 1


class ExternalHandleType(IntEnum):
    hipExternalMemoryHandleTypeOpaqueFd = 1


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
    hipMemPoolReuseFollowEventDependencies = 1
    hipMemPoolReuseAllowOpportunistic = 2
    hipMemPoolReuseAllowInternalDependencies = 3
    hipMemPoolAttrReleaseThreshold = 4
    hipMemPoolAttrReservedMemCurrent = 5
    hipMemPoolAttrReservedMemHigh = 6
    hipMemPoolAttrUsedMemCurrent = 7
    hipMemPoolAttrUsedMemHigh = 8


class RocrPointerType(IntEnum):
    HSA_EXT_POINTER_TYPE_UNKNOWN = 0
    HSA_EXT_POINTER_TYPE_HSA = 1
    HSA_EXT_POINTER_TYPE_LOCKED = 2
    HSA_EXT_POINTER_TYPE_GRAPHICS = 3
    HSA_EXT_POINTER_TYPE_IPC = 4
    HSA_EXT_POINTER_TYPE_RESERVED_ADDR = 5
    HSA_EXT_POINTER_TYPE_HSA_VMEM = 6


class RocrMemoryFlag(IntEnum):
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT = 1
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED = 2
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED = 4
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED = 8


class SignalCondition(IntEnum):
    HSA_SIGNAL_CONDITION_LT = 2


class WaitState(IntEnum):
    HSA_WAIT_STATE_BLOCKED = 0
