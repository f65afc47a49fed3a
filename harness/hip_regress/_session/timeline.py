"""Reads the call logs: the steps of all processes in order of time, and what led up to a failure."""

from hip_regress._calls import kinds
from hip_regress._calls.constants import describe_code
from hip_regress._calls.description import Blob
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.sighting import SeenCall, nulls_of
from hip_regress._processes.child import Child
from hip_regress._processes.supervisor import Supervisor
from hip_regress._results.observation import Prelude, Step
from hip_regress._wire.call_log import Call, OwnCall


def describe_call(call: Call) -> str:
    inputs = zip(call.operation.inputs, call.inputs, strict=True)
    arguments = ", ".join(f"{each.name}={each.kind.show(value)}" for each, value in inputs)
    return f"{call.operation.function}({call.arguments if isinstance(call, OwnCall) else arguments})"


def timeline(supervisor: Supervisor, origin_ns: int) -> list[Step]:
    def step(at_ns: int, process: str, thread: int, text: str) -> Step:
        time = round((at_ns - origin_ns) / 1e9, 6)
        return Step(time=time, seconds=0, process=process, thread=thread, call="", text=text, result="")

    steps = [step(note.time_ns, note.process, 0, note.text) for note in supervisor.notes]
    for child in supervisor.children:
        for thread in child.log.threads() if child.log else ():
            calls = list(thread.calls())
            if thread.cut:
                resumed = calls[thread.kept_first].start_ns
                steps.append(step(resumed, child.name, thread.number, f"[{thread.cut} calls cut]"))
            for call in calls:
                entry = step(call.start_ns, child.name, thread.number, describe_call(call))
                entry["call"], entry["result"] = call.operation.function, _describe_result(call)
                entry["seconds"] = round((call.end_ns - call.start_ns) / 1e9, 6) if call.end_ns else None
                steps.append(entry)
    return sorted(steps, key=lambda each: each["time"])


def _describe_result(call: Call) -> str:
    if call.end_ns is None:
        return "never returned"
    if isinstance(call, OwnCall):
        return call.result
    if call.code:
        return f"error {describe_code(call.code)}"
    outputs = zip(call.operation.outputs, call.outputs, strict=True)
    return ", ".join(f"{each.name}={each.kind.show(value)}" for each, value in outputs) or "ok"


Calls = dict[str, list[Call]]  # by process, the latest first


def prelude(children: list[Child], symptom: Symptom | None) -> Prelude:
    calls = {child.name: _calls(child) for child in children}
    process = (symptom and symptom.process) or ""
    own = calls.get(process, [])
    failing = (call for call in own if call.operation.function == getattr(symptom, "call", None))
    last = next((call for call in failing if not _succeeded(call)), None)
    threads = [(child.name, thread) for child in children if child.log for thread in child.log.threads()]
    made = ((call, name, thread.number) for name, thread in threads for call in thread.calls())
    return Prelude(
        frozenset(call.operation.function for call in own if _succeeded(call)),
        _size(calls, process, last) if last else 0,
        tuple(_seen(*each) for each in sorted(made, key=lambda each: each[0].start_ns)),
        has_gaps=any(thread.cut for _, thread in threads),
        has_programs=not all(child.log for child in children),
    )


def _seen(call: Call, process: str, thread: int) -> SeenCall:
    operation, code = call.operation, None if call.end_ns is None else call.code
    if isinstance(call, OwnCall):
        return SeenCall.from_text(operation.function, call.arguments, call.result, process, thread, code)
    arguments = {each.name: value for each, value in zip(operation.inputs, call.inputs, strict=True)}
    results = {each.name: value for each, value in zip(operation.outputs, call.outputs, strict=False)}
    return SeenCall(operation.function, process, thread, arguments | nulls_of(operation), results, code)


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
