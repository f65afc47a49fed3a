"""Rules on the order of work on several streams."""

from collections.abc import Iterable

from hip_regress._calls.effects import Sort, Verb
from hip_regress._calls.functions import CFunction
from hip_regress._rules import manuals
from hip_regress._rules.rule import Evidence, does, rule
from hip_regress._rules.scene import Scene, reaches_memory
from hip_regress._rules.words import noun, verb
from hip_regress._state.order import Clock, Piece, may_be_held
from hip_regress._state.state import queue_of


def _unordered(scene: Scene, pieces: Iterable[Piece | None]) -> Piece | None:
    """One that nothing puts before the call's work. A stream that waits for the program may be after any."""
    for piece in pieces:
        if piece and not piece.may_be_done and piece.queue is not (stream := scene.stream).queue:
            if scene.state.is_ahead(piece, stream):
                continue
            is_open = stream.capture or stream.is_foreign or not scene.knows_the_order
            return None if is_open or any(map(may_be_held, scene.state.ahead_of(stream))) else piece
    return None


def _frees_in_order(function: CFunction) -> bool:
    return {Verb.RELEASES, Verb.QUEUES} <= function.verbs


@rule("unordered-free", manuals.CUDA_STREAM_ORDER, _frees_in_order, can_fault=True)
def unordered_free(scene: Scene) -> Evidence | None:
    """hipFreeAsync must be ordered after the allocation, and after every use on another stream.

    Record an event after the other stream's last use, and make the freeing stream wait for it.
    """
    hold = scene.named.get("pointer")
    if not hold or not hold.count or not (piece := _unordered(scene, hold.work.values())):
        return None
    words = f"frees {noun(hold)}, and nothing orders that after {piece.call.function} on another stream"
    return Evidence(words, [hold.object], piece.call)


@rule("use-before-allocation", manuals.STREAM_ORDER, reaches_memory, can_fault=True)
def use_before_allocation(scene: Scene) -> Evidence | None:
    """Memory from hipMallocAsync or a graph may be used only by work that is ordered after its allocation.

    Record an event after the allocation, and make the other stream wait for it. Launch a graph before you use
    what it allocates.
    """
    for reach, hold in scene.reached if Verb.QUEUES in scene.function.verbs else ():
        memory = hold.object
        if hold.count and memory.sort is Sort.GRAPH_MEMORY and not memory.is_backed and not scene.is_captured:
            words = f"{verb(reach)} {noun(hold)}, whose graph has not been launched"
            is_sure = scene.view.has_all_values and not scene.process.edits_graphs
            return Evidence(words, [memory], hold.made_by, is_sure)
        if hold.count and hold.allocation and (piece := _unordered(scene, [hold.allocation])):
            words = (
                f"{verb(reach)} {noun(hold)}, and nothing orders that after its allocation on another stream"
            )
            return Evidence(words, [memory], piece.call)
    return None


@rule("unmap-in-use", manuals.VIRTUAL_MEMORY, does(Verb.UNMAPS), can_fault=True)
def unmap_in_use(scene: Scene) -> Evidence | None:
    """Memory must not be unmapped while queued work uses it.

    Wait for that work's stream, or for an event after it, before hipMemUnmap.
    """
    addresses, given = scene.named.get("pointer"), scene.call.arguments
    if not addresses or not scene.knows_the_order:
        return None
    ending = scene.state.mappings_in(addresses, given["pointer"], given.get("size", 1))
    is_all = ending and len(ending) == len(addresses.object.starts)
    for hold in [*ending, addresses] if is_all else ending:
        for piece in hold.work.values():
            if not piece.may_be_done:
                words = f"unmaps memory that {piece.call.function} uses, and nothing has waited for that"
                return Evidence(words, [addresses.object, hold.object], piece.call)
    return None


def _may_wait(function: CFunction) -> bool:
    return Verb.FINISHES in function.verbs or function.family in ("hipFree", "hipHostFree")


def _awaited(scene: Scene) -> list[Clock]:
    if event := scene.named.get("event"):
        return [event.object.work]
    if any(effect[:2] == (Verb.FINISHES, "stream") for effect in scene.function.effects):
        return scene.state.ahead_of(scene.stream)
    hold = scene.named.get("pointer")
    if hold and hold.object.sort in (Sort.POOL_MEMORY, Sort.GRAPH_MEMORY):
        return []  # CUDA frees these without a wait
    return [queue_of(stream).clock for stream in scene.process.streams(scene.state.gpu_of(scene.call))]


@rule("wait-for-held-work", manuals.GRAPHS, _may_wait, only_explains=True, is_presumed=True)
def wait_for_held_work(scene: Scene) -> Evidence | None:
    """A call that waits for a stream also waits for the host functions and the waits for values on it.

    Set the value, or release what the host function needs, before the wait or on another thread.
    """
    for clock in _awaited(scene) if scene.call.code is None and not scene.crash else ():
        for queue, number in clock.items():
            if queue.gated_by and may_be_held({queue: number}):
                words = f"waits for work behind {queue.gated_by.function}, which waits for the program"
                return Evidence(words, earlier=queue.gated_by)
    return None
