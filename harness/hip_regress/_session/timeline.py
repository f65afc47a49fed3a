"""Reads the call logs: the steps of all processes in order of time, and what led up to a failure."""

from dataclasses import replace

from hip_regress._calls.call import Call
from hip_regress._calls.symptoms import Symptom
from hip_regress._processes.supervisor import MOST_NOTES, Supervisor
from hip_regress._state.moment import Moment, Visibility
from hip_regress._state.state import State
from hip_regress._state.verbs import apply
from hip_regress._verdicts.observation import Lead, TimelineRow


def step_of(call: Call, origin_ns: int) -> TimelineRow:
    return TimelineRow(
        time=round((call.start_ns - origin_ns) / 1e9, 6),
        seconds=None if call.code is None else round((call.end_ns - call.start_ns) / 1e9, 6),
        process=call.process,
        thread=call.thread,
        call=call.function,
        text=str(call),
        result=call.outcome,
    )


def timeline(supervisor: Supervisor, origin_ns: int) -> list[TimelineRow]:
    def remark(at_ns: int, process: str, thread: int, text: str) -> TimelineRow:
        time = round((at_ns - origin_ns) / 1e9, 6)
        return TimelineRow(
            time=time, seconds=0, process=process, thread=thread, call="", text=text, result=""
        )

    steps = [remark(note.time_ns, note.process, 0, note.text) for note in supervisor.notes]
    for child in supervisor.children:
        for thread in child.log.threads() if child.log else ():
            calls = list(thread.calls(child.name))
            if thread.cut:
                resumed = calls[thread.kept_first].start_ns
                steps.append(remark(resumed, child.name, thread.number, f"[{thread.cut} calls cut]"))
            steps += [step_of(call, origin_ns) for call in calls]
    return sorted(steps, key=lambda step: step["time"])


def lead_to(symptom: Symptom | None, supervisor: Supervisor) -> Lead:
    children = supervisor.children
    threads = [(child.name, thread) for child in children if child.log for thread in child.log.threads()]
    calls = [call for process, thread in threads for call in thread.calls(process)]
    calls += [replace(call, start_ns=note.time_ns) for note in supervisor.notes for call in note.calls]
    calls.sort(key=lambda call: call.start_ns)
    own = [call for call in calls if symptom and call.process == symptom.process]
    failing = [call for call in own if call.function == getattr(symptom, "call", None) and call.code != 0]
    return Lead(
        frozenset(call.function for call in own if call.code == 0),
        _size_at(failing[-1], calls) if failing else 0,
        tuple(calls),
        has_gaps=len(supervisor.notes) > MOST_NOTES or any(thread.cut for _, thread in threads),
        has_programs=not all(child.log for child in children),
    )


def _size_at(failing: Call, calls: list[Call]) -> int:
    """Its own size, or that of the memory which its handle or pointer stands for."""
    state = State()
    for call in calls[: calls.index(failing)]:
        apply(state, call)
    return max(moment.known_size for moment in Moment.all_of(state, Visibility(), failing))
