"""The calls of all processes, and the steps between them, in order of time."""

from hip_regress._constants import describe_code
from hip_regress._evidence import Step
from hip_regress._processes.supervisor import Supervisor
from hip_regress._wire.call_log import Call


def describe_call(call: Call) -> str:
    inputs = zip(call.operation.inputs, call.inputs, strict=True)
    arguments = ", ".join(f"{each.name}={each.kind.show(value)}" for each, value in inputs)
    return f"{call.operation.function}({arguments})"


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
    if call.code:
        return f"error {describe_code(call.code)}"
    outputs = zip(call.operation.outputs, call.outputs, strict=True)
    return ", ".join(f"{each.name}={each.kind.show(value)}" for each, value in outputs) or "ok"
