"""Rules on capture, and on the memory of graphs."""

from hip_regress._calls.call import Call
from hip_regress._calls.constants import CaptureMode, Code, InstantiateFlag
from hip_regress._calls.effects import MEMORY, Sort, Verb
from hip_regress._calls.functions import CFunction
from hip_regress._rules import manuals
from hip_regress._rules.rule import Evidence, does, rule
from hip_regress._rules.scene import Scene
from hip_regress._rules.words import noun
from hip_regress._state.objects import Object
from hip_regress._state.reach import KERNEL
from hip_regress._state.state import queue_of

_REFUSALS = range(Code.hipErrorStreamCaptureUnsupported, Code.hipErrorStreamCaptureWrongThread + 1)


@rule("relaunch-before-free", manuals.CUDA_GRAPHS, does(Verb.LAUNCHES))
def relaunch_before_free(scene: Scene) -> Evidence | None:
    """A graph cannot be launched again while memory that its last launch allocated is not freed.

    Free the memory in the graph or between launches, or instantiate the graph with
    hipGraphInstantiateFlagAutoFreeOnLaunch.
    """
    executable = scene.named.get("executable")
    if not executable or not executable.made_by or not (graph := executable.object).allocations:
        return None
    if graph.given.get("flags", 0) & InstantiateFlag.hipGraphInstantiateFlagAutoFreeOnLaunch:
        return None
    has_unseen_flags = executable.made_by.function == "hipGraphInstantiateWithParams"
    for hold in graph.allocations:
        if hold.count and hold.allocation and not hold.is_doubtful and not has_unseen_flags:
            words = f"launches a graph again whose {noun(hold)} is not freed"
            is_sure = scene.view.has_all_values and not scene.process.edits_graphs
            return Evidence(words, [graph, hold.object], hold.allocation.call, is_sure)
    return None


def _forbidden(scene: Scene, graph: Object, begin: Call) -> str | None:
    """What no mode of capture allows."""
    verbs, event = scene.function.verbs, scene.named.get("event")
    if Verb.FINISHES in verbs and event:
        is_inside = event.object.capture is graph
        return "waits for an event that was recorded in a capture which is under way" if is_inside else None
    streams = scene.process.streams(scene.state.gpu_of(scene.call))
    captured = [stream for stream in streams if stream.capture is graph]
    if Verb.FINISHES in verbs and Verb.QUEUES not in verbs and "stream" not in scene.function.inputs:
        return "waits for a device on which a stream is being captured" if captured else None
    if Verb.FINISHES in verbs and scene.stream in captured:
        return "waits for a stream that is being captured"
    uses_null = not verbs.isdisjoint((Verb.QUEUES, Verb.FINISHES)) and scene.stream is streams[0]
    is_unseen = scene.function.family == KERNEL and "stream" not in scene.call.arguments
    if uses_null and not is_unseen and any(queue_of(stream).is_blocking for stream in captured):
        return "uses the null stream while a blocking stream is being captured"
    is_relaxed = begin.arguments.get("mode") == CaptureMode.hipStreamCaptureModeRelaxed
    if Verb.ENDS_CAPTURE in verbs and scene.stream in captured:
        if begin.thread != scene.call.thread and not is_relaxed:
            return "ends a capture that another thread began"
        if scene.call.code == Code.hipErrorStreamCaptureUnjoined and len(captured) > 1:
            return "ends a capture to which another stream has not been joined again"
    return None


def _is_unsafe(scene: Scene, begin: Call) -> bool:
    """The capture's mode forbids a call that acts at once, as far as the thread's own mode heeds it."""
    mode, function = begin.arguments.get("mode"), scene.function
    own = scene.process.capture_modes.get(scene.call.thread, CaptureMode.hipStreamCaptureModeGlobal)
    if begin.thread == scene.call.thread:
        is_bound = mode is not None and CaptureMode.hipStreamCaptureModeRelaxed not in (mode, own)
    else:
        is_bound = mode == own == CaptureMode.hipStreamCaptureModeGlobal
    acts_at_once = Verb.FINISHES in function.verbs or (
        not scene.is_captured
        and any(
            effect.sort in (*MEMORY, Sort.POOL) or effect[:2] == (Verb.RELEASES, "pointer")
            for effect in function.effects
        )
    )
    return is_bound and acts_at_once and scene.view.has_all_calls


def _has_effects(function: CFunction) -> bool:
    return bool(function.verbs - {Verb.TELLS})


@rule("forbidden-in-capture", manuals.CUDA_CAPTURE, _has_effects)
def forbidden_in_capture(scene: Scene) -> Evidence | None:
    """During a capture, nothing may wait for the captured work or go through the null stream, and the mode
    may forbid calls that allocate, free or wait at once.

    Make the call before or after the capture. Capture a non-blocking stream, and use
    hipStreamCaptureModeThreadLocal or hipStreamCaptureModeRelaxed where other work must go on.
    """
    for graph, begin in scene.process.captures.items():
        is_refused = scene.call.code in _REFUSALS
        words = _forbidden(scene, graph, begin)
        if not words and is_refused and _is_unsafe(scene, begin):
            words = "is not allowed by the mode of a capture that is under way"
        if words:
            stream = scene.state.hold_of(begin, "stream")
            # A program may try a capture, and do without one if HIP refuses that.
            is_sure = not is_refused and begin.thread == scene.call.thread and scene.knows_the_order
            return Evidence(words, [graph, *([stream.object] if stream else [])], begin, is_sure)
    return None
