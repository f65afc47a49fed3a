"""The ways in which a set-up, and neither the program nor a new bug, makes an export or an open fail.

A cause's name is permanent. Each rule gives the facts by which it holds, in words, or else None.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from hip_regress._calls.call import Call
from hip_regress._calls.constants import Code, IpcFlag, RocrStatus
from hip_regress._calls.effects import Sort
from hip_regress._calls.symptoms import Error, Hang, Symptom
from hip_regress._catalogue.bug import StackTraits
from hip_regress._diagnose.setup_facts import OPENS, Attempt, Party
from hip_regress._session.stack import implied_ipc_mode
from hip_regress._words import IPC_MODE_VARIABLE, Driver, IpcMode

if TYPE_CHECKING:
    from hip_regress._diagnose.watch import Watch


@dataclass(frozen=True)
class SetupCause:
    name: str
    words: str
    cure: str
    id: str | None = None  # of the case that is about the same thing
    facts: str = ""  # what shows it in a live program; a log has none

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "facts": self.facts or None}

    def lines(self) -> Iterator[str]:
        yield f"{self.name}: {self.words}" + (f" See {self.id}." if self.id else "")
        if self.facts:
            yield f"    seen:        {self.facts}"
        yield f"    cure:        {self.cure}"


VMM_MEMORY = SetupCause(
    "vmm-memory",
    "The memory was mapped with hipMemMap, as expandable segments and vLLM's sleep mode do, and such memory "
    "has no IPC handle.",
    "Allocate what you share with hipMalloc, or share it with hipMemExportToShareableHandle.",
    "IPC-010",
)
POOL_MEMORY = SetupCause(
    "pool-memory",
    "The memory came from a pool, as with hipMallocAsync. ROCm 6 gave such memory an IPC handle, and ROCm 7 "
    "refuses it.",
    "Allocate what you share with hipMalloc.",
)
LEGACY_ON_MAINLINE = SetupCause(
    "legacy-ipc-on-mainline",
    "ROCm uses legacy IPC, which needs AMD's own driver, amdgpu-dkms. A distribution's kernel lacks it.",
    f"From ROCm 6.3 on, set {IPC_MODE_VARIABLE}=0 in every process. Before that, install amdgpu-dkms.",
    "IPC-007",
)
MIXED_MODES = SetupCause(
    "mixed-ipc-modes",
    "One process uses legacy IPC and the other dma-buf IPC, and neither can open the other's handles.",
    f"Give {IPC_MODE_VARIABLE} the same value in both processes.",
)
NETWORK_NAMESPACE = SetupCause(
    "network-namespace",
    "The processes are in different network namespaces, as in two containers. dma-buf IPC passes the memory "
    "over an abstract socket, which only the exporter's namespace can reach.",
    "Run both in one network namespace, as Docker's `--network host` does. With amdgpu-dkms, you can set "
    f"{IPC_MODE_VARIABLE}=1 in both instead.",
)
PID_NAMESPACE = SetupCause(
    "pid-namespace",
    "Two processes have the same PID in different PID namespaces, as in two containers, and ROCm takes them "
    "for one process.",
    "Run both in one PID namespace, as Docker's `--pid host` does.",
)
ANOTHER_HOST = SetupCause(
    "another-host",
    "The handle's exporter is not on this machine: it runs on another host or in a container that cannot be "
    "seen from here, or it has ended.",
    "Open a handle only on the host that made it, while its exporter runs. Between hosts, copy the data.",
)
VISIBLE_DEVICES = SetupCause(
    "visible-devices",
    "The importer sees fewer GPUs than the exporter. A handle holds the exporter's device number, and ROCm 7 "
    "refuses one that the importer lacks.",
    "Give both the same HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES, and choose the GPU with hipSetDevice.",
)

_HIDING = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_NEVER_RETURNS = None
_HSA_REFUSAL = RocrStatus.HSA_STATUS_ERROR_INVALID_ARGUMENT
_Failures = Mapping[str, tuple[int | None, ...]]
_REFUSED_MEMORY: _Failures = {
    "hipIpcGetMemHandle": (Code.hipErrorInvalidValue,),
    "hsa_amd_ipc_memory_create": (_HSA_REFUSAL, RocrStatus.HSA_STATUS_ERROR_INVALID_ALLOCATION),
}
_REFUSED_EXPORT: _Failures = {
    "hipIpcGetMemHandle": (Code.hipErrorInvalidValue,),
    "hipMemPoolExportPointer": (Code.hipErrorOutOfMemory,),
    "hsa_amd_ipc_memory_create": (_HSA_REFUSAL, RocrStatus.HSA_STATUS_ERROR),
}
# A ROCr that is built with assertions aborts instead.
_BROKEN_EXPORT: _Failures = {name: (*codes, _NEVER_RETURNS) for name, codes in _REFUSED_EXPORT.items()}
_REFUSED_EVENT: _Failures = {"hipIpcGetEventHandle": (Code.hipErrorInvalidValue,)}
_REFUSED_OPEN: _Failures = {
    "hipIpcOpenMemHandle": (Code.hipErrorInvalidDevicePointer,),
    "hipMemPoolImportPointer": (Code.hipErrorOutOfMemory,),
    "hsa_amd_ipc_memory_attach": (_HSA_REFUSAL,),
}
# With dma-buf IPC, an open looks for its exporter for ten seconds, and a watchdog may not wait for that.
_UNANSWERED_OPEN: _Failures = {name: (*codes, _NEVER_RETURNS) for name, codes in _REFUSED_OPEN.items()}
_UNANSWERED_EVENT: _Failures = {"hipIpcOpenEventHandle": (Code.hipErrorInvalidValue, _NEVER_RETURNS)}
_OWN_HANDLE: _Failures = dict.fromkeys(
    ("hipIpcOpenMemHandle", "hipIpcOpenEventHandle"), (Code.hipErrorInvalidContext,)
)


def _is_mapped(attempt: Attempt, traits: StackTraits) -> str | None:
    return f"{_exported(attempt)} was mapped with hipMemMap." if attempt.sort is Sort.ALLOCATION else None


def _is_from_a_pool(attempt: Attempt, traits: StackTraits) -> str | None:
    is_pooled = attempt.sort in (Sort.POOL_MEMORY, Sort.GRAPH_MEMORY)
    return f"{_exported(attempt)} was allocated in stream order." if is_pooled else None


def _lacks_the_driver(attempt: Attempt, traits: StackTraits) -> str | None:
    is_sound = attempt.exporter or attempt.sort in (Sort.BUFFER, Sort.POOL_MEMORY, Sort.EVENT)
    if is_sound and traits.driver == Driver.MAINLINE and _mode_of(attempt.party, traits) == IpcMode.LEGACY:
        return f"{attempt.party.name} uses legacy IPC, and the driver is the mainline kernel's."
    return None


def _has_another_mode(attempt: Attempt, traits: StackTraits) -> str | None:
    theirs, ours = attempt.handle.mode, _mode_of(attempt.party, traits)
    if attempt.exporter and theirs and ours and theirs != ours:
        return f"{attempt.exporter.name} made the handle with {theirs} IPC; {attempt.party.name} uses {ours}."
    return None


def _cannot_reach_it(attempt: Attempt, traits: StackTraits) -> str | None:
    exporter, opener = attempt.exporter, attempt.party
    is_apart = exporter and exporter.network_namespace != opener.network_namespace
    if exporter and is_apart and _mode_of(opener, traits) == IpcMode.DMABUF:
        return (
            f"{exporter.name} made the handle in the network namespace {exporter.network_namespace}, and "
            f"{opener.name} opened it in {opener.network_namespace}."
        )
    return None


def _is_taken_for_the_exporter(attempt: Attempt, traits: StackTraits) -> str | None:
    return _same_pid(attempt.party, attempt.exporter)


def _finds_its_socket_taken(attempt: Attempt, traits: StackTraits) -> str | None:
    """An exporter's socket is named after its PID."""
    is_sound = attempt.sort is Sort.BUFFER and _mode_of(attempt.party, traits) == IpcMode.DMABUF
    return _same_pid(attempt.party, attempt.namesake) if is_sound else None


def _has_no_exporter(attempt: Attempt, traits: StackTraits) -> str | None:
    if not attempt.is_foreign:
        return None
    return (
        f"No followed process made the handle. It names the PID {attempt.handle.pid}, and no process with "
        "that PID that can be seen from here, other than the importer, has ROCm loaded."
    )


def _lacks_the_device(attempt: Attempt, traits: StackTraits) -> str | None:
    opener, device = attempt.party, attempt.handle.device
    hiding = {name: value for name, value in opener.variables.items() if name in _HIDING and value}
    # A process tells its GPUs only after a call has succeeded, and the open may be its first.
    gpus = attempt.gpus or min((len(value.split(",")) for value in hiding.values()), default=0)
    has_right_flags = attempt.call.arguments.get("flags") == IpcFlag.hipIpcMemLazyEnablePeerAccess
    if device is None or not 0 < gpus <= device or not has_right_flags:
        return None
    settings = " ".join(f"{name}={value}" for name, value in hiding.items())
    return f"The handle was made on device {device}, and the devices of {opener.name} end at {gpus - 1}" + (
        f", with {settings}." if settings else "."
    )


class _Way(NamedTuple):
    """One way in which a cause shows, and the stacks on which it can."""

    cause: SetupCause
    failures: _Failures
    rule: Callable[[Attempt, StackTraits], str | None]
    since: tuple[int, int] = (0, 0)
    before: tuple[int, int] | None = None

    def is_possible_on(self, traits: StackTraits | None) -> bool:
        series = traits.release.series if traits and traits.release else None
        return not series or (self.since <= series and not (self.before and series >= self.before))


# Where several hold, the first is the one that ROCm meets first.
_WAYS = (
    _Way(VMM_MEMORY, _REFUSED_MEMORY, _is_mapped),
    _Way(POOL_MEMORY, _REFUSED_MEMORY, _is_from_a_pool, since=(7, 0)),
    _Way(LEGACY_ON_MAINLINE, _REFUSED_EXPORT, _lacks_the_driver),
    _Way(LEGACY_ON_MAINLINE, _REFUSED_EVENT, _lacks_the_driver, since=(7, 14)),
    _Way(LEGACY_ON_MAINLINE, _REFUSED_OPEN, _lacks_the_driver, before=(6, 2)),
    _Way(PID_NAMESPACE, _OWN_HANDLE, _is_taken_for_the_exporter),
    _Way(PID_NAMESPACE, _BROKEN_EXPORT, _finds_its_socket_taken, since=(6, 3)),
    _Way(ANOTHER_HOST, _UNANSWERED_OPEN, _has_no_exporter),
    _Way(ANOTHER_HOST, _OWN_HANDLE, _has_no_exporter),
    _Way(VISIBLE_DEVICES, {"hipIpcOpenMemHandle": (Code.hipErrorInvalidValue,)}, _lacks_the_device, (7, 0)),
    _Way(MIXED_MODES, _UNANSWERED_OPEN, _has_another_mode, since=(6, 3)),
    _Way(NETWORK_NAMESPACE, _UNANSWERED_OPEN, _cannot_reach_it, since=(6, 3)),
    _Way(NETWORK_NAMESPACE, _UNANSWERED_EVENT, _cannot_reach_it, since=(7, 14)),
)


def setup_cause(call: Call, watch: "Watch", traits: StackTraits) -> SetupCause | None:
    """For an export or an open that failed or never returned. `traits` are those of its process's stack."""
    attempt = watch.sharing.attempt(call)
    return cause_of(attempt, traits) if attempt else None


def cause_of(attempt: Attempt, traits: StackTraits) -> SetupCause | None:
    call = attempt.call
    if 0 in (call.arguments.get("pointer"), call.arguments.get("handle")):
        return None  # A null pointer is reason enough.
    for way in _WAYS:
        shows_so = call.code in way.failures.get(call.function, ()) and way.is_possible_on(traits)
        if shows_so and (facts := way.rule(attempt, traits)):
            return replace(way.cause, facts=facts)
    return None


def likely_causes(symptom: Symptom, traits: StackTraits | None) -> list[SetupCause]:
    """For a log: all that can give this symptom, as far as the stack is known."""
    found = (way.cause for way in _WAYS if way.is_possible_on(traits) and _fits(way.failures, symptom))
    return [cause for cause in dict.fromkeys(found) if not (traits and _is_ruled_out(cause, traits))]


def _fits(failures: _Failures, symptom: Symptom) -> bool:
    if isinstance(symptom, Hang):
        calls = (symptom.call, *symptom.other_calls)
        return any(_NEVER_RETURNS in failures.get(call, ()) for call in calls if call and call in OPENS)
    if not isinstance(symptom, Error):
        return False
    if not symptom.call:  # Hardly any other call gives this code, and RCCL prints it without the call.
        code = Code.hipErrorInvalidDevicePointer
        return symptom.code == code and code in failures.get("hipIpcOpenMemHandle", ())
    return symptom.call in failures and symptom.code in (None, *failures[symptom.call])


def _is_ruled_out(cause: SetupCause, traits: StackTraits) -> bool:
    if cause is LEGACY_ON_MAINLINE:
        return traits.driver == Driver.DKMS or traits.ipc_mode == IpcMode.DMABUF
    return cause is NETWORK_NAMESPACE and traits.ipc_mode == IpcMode.LEGACY


def _mode_of(party: Party, traits: StackTraits) -> str | None:
    return (implied_ipc_mode(traits.release, party.variables) if traits.release else None) or traits.ipc_mode


def _exported(attempt: Attempt) -> str:
    return f"{attempt.call.arguments['pointer']:#x} in {attempt.party.name}"


def _same_pid(party: Party, other: Party | None) -> str | None:
    if other and other.pid == party.pid and other.pid_namespace != party.pid_namespace:
        return f"{other.name} and {party.name} both have the PID {party.pid}, each in its own namespace."
    return None
