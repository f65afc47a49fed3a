"""Rules that say why HIP refused a call. A program may make such a call to find out, and carry on."""

from hip_regress._calls.constants import Code, EventFlag, PoolAttribute
from hip_regress._calls.effects import Sort, Verb
from hip_regress._calls.functions import CFunction
from hip_regress._calls.trigger import Fact
from hip_regress._rules import manuals
from hip_regress._rules.rule import Evidence, rule
from hip_regress._rules.scene import Scene, names_of
from hip_regress._rules.words import noun
from hip_regress._state.moment import Moment
from hip_regress._state.objects import Hold
from hip_regress._state.process import POINTER
from hip_regress._state.reach import Side
from hip_regress._units import format_bytes

# All the bits that any release gives a meaning.
_FLAGS = {
    "hipStreamWaitEvent": 0x1,
    "hipStreamCreate": 0x1,
    "hipIpcOpenMemHandle": 0x1,
    "hipMallocManaged": 0x7,
    "hipMalloc": 0x7,
    "hipEventCreateWithFlags": 0xE000000F,
    "hipGraphInstantiateWithFlags": 0xF,
}
_MARKS = (PoolAttribute.hipMemPoolAttrReservedMemHigh, PoolAttribute.hipMemPoolAttrUsedMemHigh)


def _is_described(function: CFunction) -> bool:
    return bool(function.operations)


@rule(
    "hip-after-fork",
    manuals.START,
    lambda function: function.family != "read",
    Fact.FORKED,
    only_explains=True,
)
def hip_after_fork(scene: Scene) -> Evidence | None:
    """A child cannot use HIP if its parent had used it before the fork.

    Fork before the first call of HIP, or start the child with exec, as Python's spawn method does.
    """
    return (
        Evidence("is called in a child that was forked after HIP had started")
        if scene.process.is_forked
        else None
    )


@rule("no-room", manuals.STREAM_ORDER, _is_described, Fact.NO_ROOM, only_explains=True)
def no_room(scene: Scene) -> Evidence | None:
    """An allocation must fit within its pool's limit, and in the memory that the program leaves free.

    Give back what is no longer needed, ask for less, or raise the limit.
    """
    if scene.call.code != Code.hipErrorOutOfMemory or not any(scene.showing(Fact.NO_ROOM)):
        return None
    size, pool = format_bytes(scene.call.arguments.get("size", 0)), scene.state.pool_of(scene.call)
    if Verb.QUEUES in scene.function.verbs and (limit := pool.given.get("max_size")):
        held, limit = format_bytes(pool.used), format_bytes(limit)
        return Evidence(f"asks for {size} from a pool of which {held} is in use, and whose limit is {limit}")
    held = format_bytes(scene.state.held[scene.state.gpu_of(scene.call)])
    return Evidence(f"asks for {size}, for which there is no room while the program holds {held}")


def _has_bad_flags(scene: Scene) -> bool:
    given, family = scene.call.arguments, scene.function.family
    flags = given.get("flags", 0)
    if family == "hipEventCreateWithFlags" and flags & EventFlag.hipEventInterprocess:
        return not flags & EventFlag.hipEventDisableTiming or bool(flags & ~_FLAGS[family])
    if family == "hipIpcOpenMemHandle" and "flags" in given:
        return bool(flags != _FLAGS[family])
    return bool(flags & ~_FLAGS.get(family, flags))


@rule("invalid-value", manuals.MEMORY, _is_described, Fact.IMPOSSIBLE, only_explains=True)
def invalid_value(scene: Scene) -> Evidence | None:
    """Flags, sizes, alignments, devices and outputs must be ones that the function takes.

    Correct the argument. Devices are counted from 0, and sizes for virtual memory are multiples of
    hipMemGetAllocationGranularity's.
    """
    given = scene.call.arguments
    if _has_bad_flags(scene):
        return Evidence(f"is given the flags {given['flags']:#x}, which it does not take")
    if Verb.CONFIGURES in scene.function.verbs and given.get("attribute") in _MARKS and given.get("value"):
        return Evidence("sets a high-water mark to another value than 0")
    pool = scene.named.get("pool") if Verb.GRANTS in scene.function.verbs else None
    if pool and given.get("flags") == 0 and scene.process.gpu(given.get("device", -1)) == pool.object.gpu:
        return Evidence("takes access to a pool away from the pool's own GPU")
    if any(scene.showing(Fact.IMPOSSIBLE)):
        return Evidence("is given a size, a device, a constant or a null that it cannot take")
    return None


@rule("unknown-object", manuals.MEMORY, _is_described, Fact.STRAY, only_explains=True)
def unknown_object(scene: Scene) -> Evidence | None:
    """A pointer, a handle or a descriptor must be one that HIP has given to this process.

    Pass the value that HIP returned. Another process needs an IPC handle, or a descriptor that came through a
    socket.
    """
    for name in names_of(scene.function):
        if name in scene.function.subjects and Moment(scene.state, scene.view, scene.call, name).shows(
            Fact.STRAY
        ):
            return Evidence(f"is given as its {name} what no call has given this process")
    is_whole = scene.view.has_all_values and not scene.process.untold
    for reach in scene.reaches if is_whole else ():
        is_known = reach.is_kernel or scene.process.holds.find(POINTER, reach.address)
        if reach.side is Side.GPU and not is_known:
            return Evidence("is given as device memory what no call has given this process")
    return None


def _misfit(scene: Scene, hold: Hold) -> str | None:
    family, made = scene.function.family, hold.object
    is_imported = made.process != hold.process
    if family == "hipIpcGetMemHandle" and made.sort is not Sort.BUFFER:
        return ", and can export only memory from hipMalloc"
    if family == "hipIpcGetEventHandle" and not made.given.get("flags", 0) & EventFlag.hipEventInterprocess:
        return " that was not made with hipEventInterprocess"
    if family.endswith("ExportToShareableHandle") and made.given.get("handle_type") == 0:
        return " that was made without a type of handle"
    if family == "hipMemRetainAllocationHandle" and made.sort is not Sort.RESERVATION:
        return ", where hipMemMap has mapped nothing"
    if family == "hipGraphAddMemFreeNode" and hold.kind == POINTER and made.sort is not Sort.GRAPH_MEMORY:
        return ", and can free only a graph's memory"
    if made.sort is Sort.POOL and family in ("hipMallocAsync", "hipDeviceSetMemPool") and is_imported:
        return " that was imported, and cannot allocate"
    is_default = made is scene.process.device(made.gpu).default_pool
    if is_default and family in ("hipMemPoolDestroy", "hipMemPoolExportToShareableHandle"):
        return " that is its device's default"
    return None


@rule("wrong-object", manuals.MEMORY, names_of, only_explains=True)
def wrong_object(scene: Scene) -> Evidence | None:
    """Only what was made to be shared can be exported, and each function takes its own sort of memory.

    Export memory from hipMalloc with hipIpcGetMemHandle, and other memory with its own export function. Make
    an allocation or a pool with a type of handle, and an event with hipEventInterprocess.
    """
    for hold in scene.named.values():
        if hold.made_by and hold.object.sort and (words := _misfit(scene, hold)):
            words = f"is given {noun(hold)}{words}"
            return Evidence(words, [hold.object], hold.made_by, makers=scene.makers_of(hold))
    return None


def _opens(function: CFunction) -> bool:
    return function.family in ("hipIpcOpenMemHandle", "hipIpcOpenEventHandle")


@rule("own-handle", manuals.DEVICES, _opens, only_explains=True)
def own_handle(scene: Scene) -> Evidence | None:
    """An IPC handle can be opened only by another process than the one that exported it.

    Use the pointer or the event itself in its own process.
    """
    handle = scene.named.get("handle")
    if not handle or not handle.made_by or handle.process != scene.call.process:
        return None
    return Evidence("opens a handle that its own process has exported", [handle.object], handle.made_by)
