"""Which call is meant by a name or a phrase, as ROCm and the software above it print them."""

import re

from hip_regress._calls.constants import Code, RocrStatus
from hip_regress._calls.description import OPERATIONS
from hip_regress._calls.functions import FUNCTIONS
from hip_regress._calls.symptoms import Error

_EXPORT, _OPEN = "hipIpcGetMemHandle", "hipIpcOpenMemHandle"
_HSA_EXPORT, _HSA_OPEN = "hsa_amd_ipc_memory_create", "hsa_amd_ipc_memory_attach"
_INVALID, _NO_MEMORY = int(Code.hipErrorInvalidValue), int(Code.hipErrorOutOfMemory)
_REFUSED_EXPORT = Error(_EXPORT, _INVALID)
_REFUSED_OPEN = Error(_OPEN, int(Code.hipErrorInvalidDevicePointer))

# What HIP makes of the failure of each of these calls of ROCr's. A bug that lies in ROCr shows in both.
COUNTERPARTS = {
    _HSA_EXPORT: _REFUSED_EXPORT,
    _HSA_OPEN: _REFUSED_OPEN,
    "hsa_amd_vmem_address_reserve": Error("hipMemAddressReserve", _NO_MEMORY),
    "hsa_amd_vmem_address_free": Error("hipMemAddressFree", int(Code.hipErrorUnknown)),
    "hsa_amd_vmem_handle_create": Error("hipMemCreate", _NO_MEMORY),
    "hsa_amd_vmem_set_access": Error("hipMemSetAccess", _INVALID),
    "hsa_amd_vmem_retain_alloc_handle": Error("hipMemGetHandleForAddressRange", _INVALID),
    "hsa_amd_vmem_import_shareable_handle": Error("hipMemImportFromShareableHandle"),
}
_CANNOT = r"(?i)(?:hip|rocm).{{0,200}}(?:failed to|cannot|error) {}\w* (?:\w+ )?ipc mem(?:ory)? ?handle"
# Messages that name no call, though their source has only one that they follow.
_PHRASES = {
    # HIP's, at AMD_LOG_LEVEL=1
    r"IPC memory creation failed for memory": _REFUSED_EXPORT,
    r"Cannot attach ipc_handle": _REFUSED_OPEN,
    r"Failed to create memory for IPC": Error(_HSA_EXPORT),
    r"HSA failed to attach IPC memory": Error(_HSA_OPEN),
    r"Cannot retain alloc handle for dev_ptr": Error("hsa_amd_vmem_retain_alloc_handle"),
    r"Cannot export a portable fd": Error("hsa_amd_portable_export_dmabuf"),
    r"Cannot find the Virtual MemObj entry": Error("hipMemAddressFree"),
    r"HandleType mismatch|Exporting Handle failed with": Error("hipMemExportToShareableHandle", _INVALID),
    r"Cannot create memory for size: \d+ with flags": Error("hipHostRegister"),
    r"Allocation failed : (?:Device memory|Pinned Memory)": Error(None, _NO_MEMORY),
    # ROCr's
    r"IPC (?:Attach|Client Import): Invalid IPC handle": Error(
        _HSA_OPEN, int(RocrStatus.HSA_STATUS_ERROR_INVALID_ARGUMENT)
    ),
    # UCX's
    r"Failed to create ipc for 0x": Error(_HSA_EXPORT),
    r"rocm.{0,200}failed to open ipc mem handle": Error(_HSA_OPEN),
    # Those of any library that says which runtime it uses
    _CANNOT.format("open"): Error(_OPEN),
    _CANNOT.format("get"): Error(_EXPORT),
}
# Software that prints only the code, and the calls that give that code there. The likeliest is first.
_RESERVES = ("hipMemAddressReserve", "hipMemCreate")
_ALLOCATORS = re.compile(
    r"HipVMM Failure|ggml_cuda_pool_vmm|cumem_allocator|(?:HIP|CUDA) driver error|ExpandableSegment"
)
_IN_AN_ALLOCATOR = {_INVALID: ("hipMemSetAccess",), _NO_MEMORY: _RESERVES}
# Functions inside ROCm, for a stack or an assertion that does not show the call itself.
_INNER = {
    r"IPCCreate|::IpcCreate": _EXPORT,
    r"IPCAttach|::IpcAttach|IPCClientImport|ReceiveDmaBufFd|recvmsg": _OPEN,
    r"ImportShareable(?:HSA|VMM)Handle": "hipMemImportFromShareableHandle",
    r"MemoryPool::AllocateMemory": "hipMallocAsync",
    r"MemoryPool::FreeMemory|FreeAsyncCommand": "hipFreeAsync",
    r"::SetMemAccess|VMemorySetAccess|hsaKmtMemoryVaMap": "hipMemSetAccess",
    r"MemObjMap::Purge": "hipDeviceReset",
    r"~IPCEvent": "hipEventDestroy",
    r"Runtime::Unload|RuntimeTearDown|Runtime::~Runtime": "exit",
}
# Functions of PyTorch's, and of the libraries above it, that stand for one call.
_PYTORCH = {
    r"\b(?:_share_(?:cuda|hip)_|get_graph_buffer_ipc_meta|get_ipc_handle)\b": _EXPORT,
    r"\b(?:_new_shared_(?:cuda|hip)|rebuild_cuda_tensor|getIpcDevPtr|open_(?:ipc|mem)_handle)\b": _OPEN,
    r"raised from query at \S*(?:HIP|CUDA)Event": "hipEventQuery",
    r"raised from synchronize at \S*(?:HIP|CUDA)Event": "hipEventSynchronize",
    r"\bfrom_ipc_handle\b": "hipIpcOpenEventHandle",
    r"\.ipc_handle\(|\bipc_handle \(": "hipIpcGetEventHandle",
    r"\bsynchronize \(\S*cuda/__init__|cuda/__init__\.py\", line \d+ in synchronize": "hipDeviceSynchronize",
}

_FUNCTION = re.compile(r"(?<![\w/])(?:(?:hip|cuda|cu)[A-Z]\w{2,60}|hsa_[a-z]\w{2,60})(?!\w|\.(?:c|h|py))")
# Types, constants and variables look like calls, and the calls that tell of an error are not its cause.
_NO_CALL = re.compile(
    r"_[ts]$|Error|Success|^hsa_status|^hipMemcpy(?:Host|Device|Default|Kind)|Attribute[A-Z]|Attr[A-Z]"
    r"|LazyEnable|Check|Assert|^hipVMM|^hip(?:Err|Res|Result|Status|Ret)$|^hip[A-Z]{3,}"
)
_FROM_CUDA = {operation.cuda: operation.function for operation in reversed(OPERATIONS) if operation.cuda}


def calls_named(text: str) -> list[str]:
    """Those that are described come first. Hipified code still says "cuda" in its messages."""
    names = (re.sub(r"_(?:v2|common|spt)$", "", name) for name in _FUNCTION.findall(text))
    as_hips = (_FROM_CUDA.get(name) or re.sub(r"^cu(da)?", "hip", name) for name in names)
    found = [name for name in as_hips if name in FUNCTIONS or not _NO_CALL.search(name)]
    return sorted((name for name in found if "Error" not in name), key=lambda name: name not in FUNCTIONS)


def error_in_phrase(text: str) -> Error | None:
    return next((error for phrase, error in _PHRASES.items() if re.search(phrase, text)), None)


def is_an_allocators(text: str) -> bool:
    return bool(_ALLOCATORS.search(text))


def likely_in_an_allocator(code: int | None) -> tuple[Error, ...]:
    return tuple(Error(call, code) for call in _IN_AN_ALLOCATOR.get(code or 0, ()))


def call_around(text: str) -> str | None:
    """The call that reaches a function which the text names."""
    return next((call for inner, call in _INNER.items() if re.search(inner, text)), None)


def call_of_pytorch(text: str) -> str | None:
    return next((call for frame, call in _PYTORCH.items() if re.search(frame, text)), None)
