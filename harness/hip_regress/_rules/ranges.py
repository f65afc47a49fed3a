"""Rules on which addresses a call may name: within a buffer, mapped, and with access granted."""

from hip_regress._calls.constants import Access
from hip_regress._calls.effects import DEVICE_MEMORY, Sort, Verb
from hip_regress._calls.functions import CFunction
from hip_regress._calls.trigger import Fact
from hip_regress._rules import manuals
from hip_regress._rules.rule import Evidence, does, rule
from hip_regress._rules.scene import Scene, reaches_memory
from hip_regress._rules.words import noun, verb
from hip_regress._state.objects import Hold
from hip_regress._state.process import POINTER
from hip_regress._state.reach import Reach, Side
from hip_regress._state.state import HOST
from hip_regress._units import format_bytes

_GRANT_PEERS = (
    *("hipDeviceEnablePeerAccess", "hipCtxEnablePeerAccess", "hipMemPoolSetAccess"),
    *("hipIpcOpenMemHandle", "hsa_amd_agents_allow_access"),
)


def _is_accounted(scene: Scene, hold: Hold) -> bool:
    """Whether every mapping in that reservation was seen."""
    is_whole = scene.view.has_all_values and "hsa_amd_vmem_map" not in scene.process.called
    return is_whole and bool(hold.count) and hold.object.sort is Sort.RESERVATION


def _hole(scene: Scene, reach: Reach, hold: Hold) -> int | None:
    """The first address of the reach that is reserved and not mapped."""
    if not _is_accounted(scene, hold):
        return None
    if not reach.size:  # a kernel may be given the start of a sparse array
        is_read = scene.call.function == "read" and not scene.state.mapping_at(hold, reach.address)
        return reach.address if is_read or not hold.object.starts else None
    covered = reach.address
    for mapping in scene.state.mappings_in(hold, reach.address, reach.size):
        if mapping.value > covered:
            break
        covered = mapping.value + mapping.size
    return covered if covered < min(reach.address + reach.size, hold.value + hold.size) else None


@rule("use-after-unmap", manuals.CUDA_VIRTUAL_MEMORY, reaches_memory, Fact.OVERRUN, can_fault=True)
def use_after_unmap(scene: Scene) -> Evidence | None:
    """Addresses must not be used after hipMemUnmap.

    Unmap them after their last use, or map memory there again and grant access to it.
    """
    for reach, hold in scene.reached:
        if (hole := _hole(scene, reach, hold)) is not None and not scene.is_captured:
            for mapping in reversed(hold.object.unmapped.values()):
                if 0 <= hole - mapping.value < mapping.size:
                    words = f"{verb(reach)} addresses that hipMemUnmap has unmapped"
                    is_sure = not hold.is_doubtful and scene.is_settled(mapping)
                    return Evidence(words, [hold.object, mapping.object], mapping.ended_by, is_sure)
    return None


def _has_a_range(function: CFunction) -> bool:
    return reaches_memory(function) or "size" in function.inputs or "pointer" in function.inputs


@rule("out-of-range", manuals.MEMORY, _has_a_range, Fact.OVERRUN, can_fault=True)
def out_of_range(scene: Scene) -> Evidence | None:
    """A range must lie within one buffer, allocation or reservation, and be mapped throughout.

    Check the offset and the size. Map addresses before you grant access to them or use them.
    """
    for reach, hold in scene.reached:
        excess = reach.address + reach.size - hold.value - hold.size
        if hold.count and hold.size and hold.object.sort and excess > 0:
            # A range may go on into the next reservation, or out of the registered part of the host's memory.
            after = scene.process.holds.find(POINTER, hold.value + hold.size)
            goes_on = after and after.count and after.object.sort is hold.object.sort is Sort.RESERVATION
            is_sure = not (hold.is_doubtful or goes_on or hold.makers == ("hipHostRegister",))
            words = f"reaches {format_bytes(excess)} past the end of {noun(hold)}"
            return Evidence(words, [hold.object], hold.made_by, is_sure)
        if _hole(scene, reach, hold) is not None and not scene.is_captured:
            words = f"{verb(reach)} addresses that are reserved, and not mapped"
            return Evidence(words, [hold.object], hold.made_by, not hold.is_doubtful)
    is_exact = not scene.function.verbs.isdisjoint((Verb.MAPS, Verb.GRANTS))
    if not scene.reached and (is_exact or scene.call.code != 0 or Verb.UNMAPS in scene.function.verbs):
        for moment in scene.showing(Fact.OVERRUN):
            hold = moment.addresses
            after = (
                scene.process.holds.find(POINTER, hold.value + hold.size)
                if moment.name == "pointer"
                else None
            )
            goes_on = after and after.count and moment.argument("pointer") + moment.known_size > after.value
            words = f"is given a range that does not lie within {noun(hold)}, or is not all mapped"
            is_sure = is_exact and not hold.is_doubtful and not goes_on
            return Evidence(words, [hold.object], hold.made_by, is_sure)
    return None


def _knows_the_gpu(scene: Scene) -> bool:
    """On which a kernel runs. A graph may have kernels on several."""
    return scene.knows_the_order and not scene.stream.is_foreign and "executable" not in scene.named


def _lacks_access(scene: Scene, reach: Reach, mapping: Hold) -> bool:
    """The manual does not say which GPU makes a copy, so only a kernel needs its own to have access."""
    if not scene.is_settled(mapping):
        return False
    if reach.is_kernel and _knows_the_gpu(scene):
        return not mapping.access.get(scene.stream.gpu)
    needed = Access.hipMemAccessFlagsProtReadWrite if reach.writes else Access.hipMemAccessFlagsProtRead
    return max(mapping.access.values(), default=0) < needed


def _is_on_a_stranger(scene: Scene, reach: Reach, hold: Hold) -> bool:
    memory = hold.object
    return (
        reach.is_kernel
        and memory.sort in (Sort.BUFFER, Sort.POOL_MEMORY)
        and memory.gpu != scene.stream.gpu
        and memory.process == scene.call.process
        and not memory.given.get("flags")
        and _knows_the_gpu(scene)
        and not scene.is_captured
        and scene.view.has_all_calls
        and scene.process.called.isdisjoint(_GRANT_PEERS)
    )


@rule("access-not-granted", manuals.CUDA_VIRTUAL_MEMORY, reaches_memory, can_fault=True)
def access_not_granted(scene: Scene) -> Evidence | None:
    """A GPU may use a mapping, or another GPU's memory, only as far as it was granted access.

    Call hipMemSetAccess after each hipMemMap, for each GPU that uses it. For a peer's memory, call
    hipDeviceEnablePeerAccess or hipMemPoolSetAccess.
    """
    for reach, hold in scene.reached if Verb.QUEUES in scene.function.verbs else ():
        if _is_accounted(scene, hold):
            used = scene.state.used_by(hold, reach)
            is_any = used == [hold]  # of the mappings, so that access to one is enough
            mappings = hold.object.mappings.values() if is_any else used
            lacking = (_lacks_access(scene, reach, mapping) for mapping in mappings)
            if mappings and (all if is_any else any)(lacking) and not scene.is_captured:
                words = f"{verb(reach)} a mapping, and hipMemSetAccess has not allowed that"
                return Evidence(words, [hold.object], is_sure=not hold.is_doubtful)
        elif hold.count and _is_on_a_stranger(scene, reach, hold):
            words = f"{verb(reach)} {noun(hold)} on another GPU, and no call has granted access to a peer"
            return Evidence(words, [hold.object], hold.made_by)
    return None


def _mappings(scene: Scene) -> list[Hold]:
    addresses, given = scene.named.get("pointer"), scene.call.arguments
    if not addresses or not addresses.count:
        return []
    found = scene.state.mappings_in(addresses, given["pointer"], given.get("size", 1))
    return [mapping for mapping in found if scene.is_settled(mapping)]


def _needs_empty_addresses(function: CFunction) -> bool:
    return function.family in ("hipMemMap", "hipMemAddressFree")


@rule("still-mapped", manuals.CUDA_VIRTUAL_MEMORY, _needs_empty_addresses, Fact.MAPPED)
def still_mapped(scene: Scene) -> Evidence | None:
    """Addresses at which memory is mapped can be neither mapped again nor freed.

    Call hipMemUnmap first.
    """
    if not (mappings := _mappings(scene)):
        return None
    addresses = scene.named["pointer"]
    is_sure = scene.view.has_all_values and not addresses.is_doubtful
    words = "is given addresses at which memory is still mapped"
    return Evidence(words, [addresses.object, mappings[0].object], mappings[0].made_by, is_sure)


@rule("partial-unmap", manuals.CUDA_VIRTUAL_MEMORY, does(Verb.UNMAPS), Fact.PART_OF_A_MAPPING, Fact.INSIDE)
def partial_unmap(scene: Scene) -> Evidence | None:
    """A mapping can be unmapped only as a whole.

    Unmap the range that hipMemMap was given, or map the memory in smaller parts.
    """
    given = scene.call.arguments
    for mapping in _mappings(scene) if "size" in given else ():
        if not 0 <= mapping.value - given["pointer"] <= given["size"] - mapping.size:
            addresses = scene.named["pointer"]
            words = f"is given only a part of a mapping of {format_bytes(mapping.size)}"
            return Evidence(
                words, [addresses.object, mapping.object], mapping.made_by, not addresses.is_doubtful
            )
    return None


@rule("bad-host-access", manuals.MEMORY, reaches_memory, only_explains=True)
def bad_host_access(scene: Scene) -> Evidence | None:
    """The CPU may touch only memory of the host's, and the host's side of a copy must be valid throughout.

    Copy device memory with hipMemcpy. Keep a host buffer allocated until its copy is complete.
    """
    for reach, hold in scene.reached if scene.call.function == "read" and scene.call.code is None else ():
        mapping = scene.state.mapping_at(hold, reach.address)
        memory = (mapping or hold).object
        is_for_the_host = mapping.access.get(HOST) if mapping else memory.given.get("flags")
        if hold.count and memory.sort in DEVICE_MEMORY and not is_for_the_host:
            return Evidence(f"touches {noun(hold)}, which is the GPU's", [memory], hold.made_by)
    if not scene.crash or scene.crash.address is None:
        return None
    for reach in scene.reaches:
        known = scene.process.holds.find(POINTER, reach.address)
        is_pageable = reach.side is not Side.GPU and not (known and known.count)
        if is_pageable and 0 <= scene.crash.address - reach.address < reach.size:
            return Evidence(f"{verb(reach)} host memory that is freed, or shorter than the copy")
    return None
