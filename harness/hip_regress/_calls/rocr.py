"""The calls of ROCr, the runtime under HIP. UCX shares memory with these, and not with HIP's."""

from hip_regress._calls import effects as e
from hip_regress._calls import kinds as k
from hip_regress._calls.constants import SignalCondition, WaitState
from hip_regress._calls.description import Fixed, In, Member, Out, Struct
from hip_regress._calls.description import Operation as Op
from hip_regress._calls.effects import Verb
from hip_regress._calls.handles import NULL

IMPORT_RETRY_SECONDS = 10  # how long ROCr waits for the exporter in dma-buf mode

_pointer = In("pointer", k.POINTER)
_size = In("size", k.SIZE)
_signal = In("signal", k.SIGNAL)
_null = Fixed(k.POINTER, NULL)
_empty_array = (Fixed(k.UINT, 0), _null)
_pointer_info = (
    Member("size", 0, Fixed(k.UINT, 56)),  # of the struct
    Member("type", 4, Out("type", k.ROCR_POINTER_TYPE)),
    Member("agentBaseAddress", 8, Out("base", k.POINTER)),
    Member("sizeInBytes", 24, Out("size", k.SIZE)),
    Member("agentOwner", 40, Out("agent", k.AGENT)),
    Member("global_flags", 48, Out("flags", k.ROCR_MEMORY_FLAGS)),
)


class RocrCalls:
    hsa_amd_pointer_info = Op(
        _pointer,
        Struct("info", "hsa_amd_pointer_info_t", _pointer_info),
        *(_null, _null, _null),
        note="`agent` is the GPU or CPU that owns the memory.",
        does=e.TELLS,
    )
    hsa_amd_ipc_memory_create = Op(
        _pointer, _size, Out("handle", k.ROCR_MEMORY_HANDLE), does=e.exports("pointer", "handle")
    )
    hsa_amd_ipc_memory_attach = Op(
        Struct("handle", "hsa_amd_ipc_memory_t", (Member("", 0, In("handle", k.ROCR_MEMORY_HANDLE)),)),
        _size,
        *_empty_array,
        Out("pointer", k.POINTER),
        note="It maps the memory for every GPU.",
        patience=IMPORT_RETRY_SECONDS,
        does=e.imports("handle", "pointer"),
    )
    hsa_amd_ipc_memory_detach = Op(_pointer, does=e.releases("pointer"))
    hsa_amd_agents_allow_access = Op(
        Fixed(k.UINT, 1),
        Struct("agent", "hsa_agent_t", (Member("", 0, In("agent", k.AGENT)),)),
        _null,
        _pointer,
    )
    hsa_amd_portable_export_dmabuf = Op(
        _pointer, _size, Out("fd", k.INT), Out("offset", k.UINT64), does=e.exports("pointer", "fd")
    )
    hsa_amd_portable_close_dmabuf = Op(In("fd", k.INT), does=e.releases("fd"))

    hsa_amd_memory_async_copy = Op(
        In("destination", k.POINTER),
        In("destination_agent", k.AGENT),
        In("source", k.POINTER),
        In("source_agent", k.AGENT),
        _size,
        *_empty_array,
        _signal,
        note="When the copy ends, it takes 1 from `signal`.",
        does=e.does(Verb.READS, "source") + e.does(Verb.WRITES, "destination"),
    )
    hsa_signal_create = Op(In("value", k.UINT64, 1), *_empty_array, Out("signal", k.SIGNAL))
    hsa_signal_wait_scacquire = Op(
        _signal,
        Fixed(k.SIGNAL_CONDITION, SignalCondition.HSA_SIGNAL_CONDITION_LT),
        Fixed(k.UINT64, 1),
        Fixed(k.UINT64, (1 << 64) - 1),
        Fixed(k.WAIT_STATE, WaitState.HSA_WAIT_STATE_BLOCKED),
        note="It waits until the signal is below 1. A failed copy leaves it below 0, which is an error.",
        does=e.does(Verb.AWAITS_OTHERS) + e.TELLS,
    )
    hsa_signal_destroy = Op(_signal)
