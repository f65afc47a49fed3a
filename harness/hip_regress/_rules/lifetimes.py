"""Rules on when memory and handles may be used, and on how they are given back."""

from collections.abc import Iterator

from hip_regress._calls.effects import DEVICE_MEMORY, Sort, Verb
from hip_regress._calls.functions import CFunction, family_of, is_gpu_call
from hip_regress._calls.trigger import Fact
from hip_regress._rules import manuals
from hip_regress._rules.rule import Evidence, does, rule
from hip_regress._rules.scene import Scene, names_of, reaches_memory
from hip_regress._rules.words import ender, noun, verb
from hip_regress._state.objects import Hold
from hip_regress._state.order import may_be_held
from hip_regress._state.process import POINTER
from hip_regress._state.reach import Reach, Side

_OPENS = ("hipIpcOpenMemHandle", "hsa_amd_ipc_memory_attach")
_IMPORTS = ("hipIpcOpenMemHandle", "hipMemPoolImportPointer")
# These take back only what one function has given. hipFree and hipFreeAsync take back all the rest.
_PAIRS = {
    "hipHostMalloc": "hipHostFree",
    "hipHostRegister": "hipHostUnregister",
    "hipMemAddressReserve": "hipMemAddressFree",
    "hipIpcOpenMemHandle": "hipIpcCloseMemHandle",
    "hsa_amd_ipc_memory_attach": "hsa_amd_ipc_memory_detach",
}


def _takes_holds(function: CFunction) -> bool:
    return bool(names_of(function)) or reaches_memory(function)


def _maker(hold: Hold) -> str:
    return family_of(hold.made_by.function) if hold.made_by else ""


def _released(scene: Scene) -> Hold | None:
    subject = next(effect.subject for effect in scene.function.effects if effect.verb is Verb.RELEASES)
    return scene.named.get(subject)


def _is_surely_gone(scene: Scene, hold: Hold) -> bool:
    """A descriptor's number, a graph's address and a graph's memory can come back by calls that we miss."""
    if hold.object.sort is Sort.GRAPH_MEMORY and (scene.process.edits_graphs or scene.is_captured):
        return False
    return not hold.is_doubtful and hold.kind not in ("fd", "Graph") and hold.made_by is not None


def _is_surely_meant(scene: Scene, reach: Reach, hold: Hold) -> bool:
    """The same addresses may have gone to malloc since."""
    if scene.call.function == "read":
        return scene.call.code is None
    if reach.side is Side.GPU:
        return _maker(hold) != "hipHostRegister"
    if reach.side is Side.HOST or hold.object.sort not in DEVICE_MEMORY:
        return False
    if hold.free and hold.free.number > hold.free.queue.done:
        return True  # its pool still has it
    return reach.address == hold.value and not any(
        other.count and other.object.sort is not Sort.HOST_MEMORY for _, other in scene.reached
    )


def _may_come_first(scene: Scene, hold: Hold) -> bool:
    """A free in stream order may itself be waiting for the program, and so for work that is queued later."""
    free = hold.free
    return bool(free and may_be_held(free.queue.clock) and not scene.state.is_ahead(free, scene.stream))


def _is_ordinary(scene: Scene, reach: Reach, hold: Hold) -> bool:
    """Whether the call means the host's own memory, which was only registered, or lies where a GPU's did."""
    if _maker(hold) == "hipHostRegister":
        return reach.side is not Side.GPU
    is_pinned = hold.object.sort in (Sort.HOST_MEMORY, Sort.MANAGED_MEMORY)
    return reach.side is Side.HOST and not is_pinned and scene.call.function != "read"


def _late_uses(scene: Scene) -> Iterator[tuple[Hold, Evidence]]:
    for reach, hold in scene.reached:
        if not (
            hold.count
            or _is_ordinary(scene, reach, hold)
            or scene.is_captured
            or _may_come_first(scene, hold)
        ):
            words = f"{verb(reach)} {noun(hold)}, which {ender(hold)} has given back"
            is_sure = _is_surely_gone(scene, hold) and _is_surely_meant(scene, reach, hold)
            yield hold, Evidence(words, [hold.object], hold.ended_by, is_sure)
    for hold in scene.named.values():
        if not hold.count:
            words = f"is given {noun(hold)}, which {ender(hold)} has given back"
            yield hold, Evidence(words, [hold.object], hold.ended_by, _is_surely_gone(scene, hold))


def takes_a_freed_address(scene: Scene) -> bool:
    """A use of the freed memory would then look like one of the new."""
    call = scene.call
    if not scene.function.allocates or scene.is_captured or "graph" in call.arguments:
        return False
    return any(
        old.ended_by
        for old in scene.process.holds.within(call.results["pointer"], call.arguments.get("size", 1))
    )


def may_be_an_end(scene: Scene) -> bool:
    """Whether a kernel's pointer is both the start of one buffer and the end of another."""
    holds = scene.process.holds
    for address in scene.call.arguments.get("pointers", ()):
        before, after = holds.find(POINTER, address - 1), holds.find(POINTER, address)
        if before and after and before.count and before is not after:
            return True
    return False


@rule("double-free", manuals.MEMORY, does(Verb.RELEASES, Verb.UNMAPS), Fact.GIVEN_BACK, Fact.OVERRUN)
def double_free(scene: Scene) -> Evidence | None:
    """Memory, a mapping or a handle is given back only once.

    Remove the second call, or forget the value when it is given back.
    """
    if Verb.UNMAPS not in scene.function.verbs:
        hold = _released(scene)
        is_sure = bool(hold and not hold.count and _is_surely_gone(scene, hold))
    elif (addresses := scene.named.get("pointer")) and addresses.count:
        given = scene.call.arguments
        is_mapped = scene.state.mappings_in(addresses, given["pointer"], given.get("size", 1))
        hold = None if is_mapped else addresses.object.unmapped.get(given["pointer"])
        is_sure = not addresses.is_doubtful
    else:
        return None
    if not hold or hold.count:
        return None
    words = f"gives back {noun(hold)}, which {ender(hold)} has given back already"
    return Evidence(words, [hold.object], hold.ended_by, is_sure)


@rule("mismatched-free", manuals.MEMORY, does(Verb.RELEASES), Fact.INSIDE, Fact.PART)
def mismatched_free(scene: Scene) -> Evidence | None:
    """Memory is given back by the function that belongs to its allocation, at the address that this returned.

    Pair hipMalloc with hipFree, hipHostMalloc with hipHostFree, hipIpcOpenMemHandle with
    hipIpcCloseMemHandle, and hipMemAddressReserve with hipMemAddressFree of the same size.
    """
    hold, given, family = scene.named.get("pointer"), scene.call.arguments, scene.function.family
    if not hold or not hold.count or not hold.made_by:
        return None
    partner = _PAIRS.get(_maker(hold))
    if partner != family and (partner or family in _PAIRS.values()):
        words = f"is given {noun(hold)}, which needs {partner or 'hipFree'}"
        return Evidence(
            words, [hold.object], hold.made_by, not hold.is_doubtful, makers=scene.makers_of(hold)
        )
    if given["pointer"] != hold.value:
        words = f"is given an address {given['pointer'] - hold.value} bytes inside {noun(hold)}"
    elif given.get("size", hold.size) != hold.size:
        words = f"is given another size than the {noun(hold)}"
    else:
        return None
    return Evidence(words, [hold.object], hold.made_by, not hold.is_doubtful)


@rule("use-after-close", manuals.DEVICES, _takes_holds, Fact.GIVEN_BACK, can_fault=True)
def use_after_close(scene: Scene) -> Evidence | None:
    """Another process's memory must not be used after hipIpcCloseMemHandle.

    Close it after its last use, or open the handle again.
    """
    return next((evidence for hold, evidence in _late_uses(scene) if _maker(hold) in _OPENS), None)


@rule("use-after-free", manuals.CUDA_STREAM_ORDER, _takes_holds, Fact.GIVEN_BACK, can_fault=True)
def use_after_free(scene: Scene) -> Evidence | None:
    """Memory must not be used after its free, nor a handle after it was released or destroyed.

    Give it back after its last use. A graph uses the addresses that it captured at each launch.
    """
    found = [evidence for _, evidence in _late_uses(scene)]
    if found:
        return max(found, key=lambda evidence: evidence.is_sure)
    handle = scene.named.get("handle")
    if not handle or Verb.IMPORTS not in scene.function.verbs or not (free := handle.object.freed_by):
        return None
    # A cache of handles may try one and take a refusal for a miss.
    has_ended = not is_gpu_call(free.function)  # which is not timed
    may_be_first = has_ended or 0 < scene.call.start_ns < free.end_ns
    is_sure = scene.call.code == 0 and not handle.is_doubtful and not may_be_first
    words = "opens a handle whose owner has " + ("ended" if has_ended else f"called {free.function}")
    return Evidence(words, [handle.object], free, is_sure) if is_sure or scene.call.code != 0 else None


@rule("free-while-open", manuals.DEVICES, does(Verb.RELEASES), can_fault=True)
def free_while_open(scene: Scene) -> Evidence | None:
    """Exported memory must not be freed until every other process has closed it.

    Have each peer call hipIpcCloseMemHandle, or free its import from a pool, and tell the owner before the
    owner frees it.
    """
    hold = scene.named.get("pointer")
    if not hold or len(hold.object.holders) < 2 or hold.object.process != scene.call.process:
        return None
    if _maker(hold) == "hipExternalMemoryGetMappedBuffer":
        return None  # It frees only a view, even of the process's own memory.
    for peer in hold.object.holders:
        is_open = peer.process != hold.process and peer.kind == POINTER and _maker(peer) in _IMPORTS
        if is_open and hold.count and _maker(hold) not in _IMPORTS and scene.is_settled(peer):
            is_ordered_by_hand = Verb.QUEUES in scene.function.verbs and any(
                map(may_be_held, scene.state.ahead_of(scene.stream))
            )
            words = f"frees {noun(hold)}, which {peer.process} still has open"
            is_sure = not peer.is_doubtful and not is_ordered_by_hand
            return Evidence(words, [hold.object], peer.made_by, is_sure, witness=peer.process)
    return None
