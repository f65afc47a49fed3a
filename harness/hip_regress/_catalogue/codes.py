"""An error code as people meet it: a number, a name, or the words that hipGetErrorString gives."""

import re

from hip_regress._calls.constants import Code, RocrStatus

# Those that a report about memory is likely to hold. A test compares them with the runtime's.
MESSAGES = {
    "invalid argument": Code.hipErrorInvalidValue,
    "out of memory": Code.hipErrorOutOfMemory,
    "initialization error": Code.hipErrorNotInitialized,
    "invalid configuration argument": Code.hipErrorInvalidConfiguration,
    "invalid device pointer": Code.hipErrorInvalidDevicePointer,
    "invalid device function": Code.hipErrorInvalidDeviceFunction,
    "no ROCm-capable device is detected": Code.hipErrorNoDevice,
    "invalid device ordinal": Code.hipErrorInvalidDevice,
    "device kernel image is invalid": Code.hipErrorInvalidImage,
    "invalid device context": Code.hipErrorInvalidContext,
    "mapping of buffer object failed": Code.hipErrorMapFailed,
    "unmapping of buffer object failed": Code.hipErrorUnmapFailed,
    "resource already mapped": Code.hipErrorAlreadyMapped,
    "no kernel image is available for execution on the device": Code.hipErrorNoBinaryForGpu,
    "resource not mapped": Code.hipErrorNotMapped,
    "peer access is not supported between these two devices": Code.hipErrorPeerAccessUnsupported,
    "OS call failed or operation not supported on this OS": Code.hipErrorOperatingSystem,
    "invalid resource handle": Code.hipErrorInvalidHandle,
    "the operation cannot be performed in the present state": Code.hipErrorIllegalState,
    "named symbol not found": Code.hipErrorNotFound,
    "device not ready": Code.hipErrorNotReady,
    "an illegal memory access was encountered": Code.hipErrorIllegalAddress,
    "peer access is already enabled": Code.hipErrorPeerAccessAlreadyEnabled,
    "peer access has not been enabled": Code.hipErrorPeerAccessNotEnabled,
    "context is destroyed": Code.hipErrorContextIsDestroyed,
    "part or all of the requested memory range is already mapped": Code.hipErrorHostMemoryAlreadyRegistered,
    "pointer does not correspond to a registered memory region": Code.hipErrorHostMemoryNotRegistered,
    "unspecified launch failure": Code.hipErrorLaunchFailure,
    "operation not supported": Code.hipErrorNotSupported,
    "operation not permitted when stream is capturing": Code.hipErrorStreamCaptureUnsupported,
    "operation failed due to a previous error during capture": Code.hipErrorStreamCaptureInvalidated,
    "operation would make the legacy stream depend on a capturing blocking stream": (
        Code.hipErrorStreamCaptureImplicit
    ),
    "operation not permitted on an event last recorded in a capturing stream": Code.hipErrorCapturedEvent,
    "invalid pitch argument": Code.hipErrorInvalidPitchValue,
    "invalid device symbol": Code.hipErrorInvalidSymbol,
    "invalid copy direction for memcpy": Code.hipErrorInvalidMemcpyDirection,
    "driver shutting down": Code.hipErrorDeinitialized,
    "driver version is insufficient for runtime version": Code.hipErrorInsufficientDriver,
    "uncorrectable ECC error encountered": Code.hipErrorECCNotCorrectable,
    "shared object initialization failed": Code.hipErrorSharedObjectInitFailed,
    "too many resources requested for launch": Code.hipErrorLaunchOutOfResources,
    "the launch timed out and was terminated": Code.hipErrorLaunchTimeOut,
    "device-side assert triggered": Code.hipErrorAssert,
    "capture was not ended in the same stream as it began": Code.hipErrorStreamCaptureUnmatched,
    "capturing stream has unjoined work": Code.hipErrorStreamCaptureUnjoined,
    "dependency created on uncaptured work in another stream": Code.hipErrorStreamCaptureIsolation,
    "unknown error": Code.hipErrorUnknown,
}
_BY_NAME = {name.lower(): int(code) for kind in (Code, RocrStatus) for name, code in kind.__members__.items()}
_BY_MESSAGE = {message.lower(): int(code) for message, code in MESSAGES.items()}


def code_of(text: str) -> int | None:
    """For "1", "hipErrorInvalidValue", "InvalidValue", CUDA's names for it, or "invalid argument"."""
    text = " ".join(text.lower().split()).strip("'\"`.,:()")
    if number := re.fullmatch(r"(?:error |code )?([0-9]{1,9})(?: \(\w+)?", text):
        return int(number[1])
    stem = re.sub(r"^(hip|cuda)?_?(error)?", "", text.replace("_", ""))
    return _BY_NAME.get(text) or _BY_NAME.get(f"hiperror{stem}") or _BY_MESSAGE.get(text)


def words_for(code: int) -> str:
    """All its names, and its message."""
    return " ".join(
        text for table in (_BY_NAME, _BY_MESSAGE) for text, number in table.items() if number == code
    )
