"""Reads from the call logs what led up to a failure."""

from hip_regress._gpu import kinds
from hip_regress._gpu.description import Blob
from hip_regress._observation import Prelude
from hip_regress._processes.child import Child
from hip_regress._symptoms import Symptom
from hip_regress._wire.call_log import Call

Calls = dict[str, list[Call]]  # by process, the latest first


def prelude(children: list[Child], symptom: Symptom | None) -> Prelude:
    calls = {child.name: _calls(child) for child in children}
    process = (symptom and symptom.process) or ""
    own = calls.get(process, [])
    failing = (call for call in own if call.operation.function == getattr(symptom, "call", None))
    last = next((call for call in failing if not _succeeded(call)), None)
    return Prelude(
        frozenset(call.operation.function for call in own if _succeeded(call)),
        _size(calls, process, last) if last else 0,
    )


def _calls(child: Child) -> list[Call]:
    found = (call for thread in (child.log.threads() if child.log else ()) for call in thread.calls())
    return sorted(found, key=lambda call: -call.start_ns)


def _succeeded(call: Call) -> bool:
    return call.end_ns is not None and not call.code


def _size(calls: Calls, process: str, call: Call) -> int:
    """Its own size, or that of the allocation which its handle or pointer goes back to."""
    inputs = list(zip(call.operation.inputs, call.inputs, strict=True))
    if size := next((value for each, value in inputs if each.name == "size"), 0):
        return int(size)
    for each, value in inputs:
        is_handle = each.kind.ctype is Blob  # which, unlike a pointer, travels between processes
        if not is_handle and each.kind is not kinds.POINTER:
            continue
        for name in calls if is_handle else [process]:
            for source in calls[name]:
                if source.start_ns < call.start_ns and _succeeded(source) and value in source.outputs:
                    return _size(calls, name, source)
    return 0
