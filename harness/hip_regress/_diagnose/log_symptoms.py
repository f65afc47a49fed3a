"""The symptoms that a log shows, and those that it only allows.

The log of a program that hung looks just like one that was cut off, and a stack is only one look. So a call
that has not returned is only supposed to hang, unless something more says so.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from hip_regress._calls.symptoms import Crash, Error, Hang, Leak, Symptom
from hip_regress._diagnose import log_names
from hip_regress._diagnose.log_calls import Beginning, LoggedCalls
from hip_regress._diagnose.log_messages import Messages
from hip_regress._diagnose.log_stacks import Trace

MOST_SHOWN = 8


class Shown(NamedTuple):
    symptom: Symptom
    frames: Sequence[str] = ()
    is_supposed: bool = False


def symptoms_in(
    calls: LoggedCalls, messages: Messages, long_stuck: list[Beginning], stated: str | None
) -> list[Shown]:
    """The worst first. `stated` is the kind of symptom that the user saw."""
    errors = list(_errors(calls, messages))
    stops = list(_stops(calls, messages, long_stuck, stated))
    if any(not error.is_supposed for error in errors):
        stops = [stop for stop in stops if stated or not _may_follow_an_error(stop, messages)]
    # A stop that is in no call tells less than a failed call does.
    found = [
        *(stop for stop in stops if _is_placed(stop)),
        *errors,
        *(it for it in stops if not _is_placed(it)),
    ]
    found += [Shown(like, stop.frames, True) for stop in stops if (like := _in_hips_terms(stop.symptom))]
    leaks = [Shown(Leak("vram"))] if stated == Leak.kind else []
    return sorted([*leaks, *found], key=lambda shown: shown.is_supposed)


def _errors(calls: LoggedCalls, messages: Messages) -> Iterator[Shown]:
    """Those that the program itself complained of come first."""
    printed = messages.complaints.found
    logged = [Error(failure.function, failure.code) for failure in reversed(calls.trace.failures)]
    logged.sort(key=lambda error: error.code not in {other.code for other in printed})
    found = list(dict.fromkeys([*logged, *printed]))
    for error in found:
        likely = printed[error].likely if error in printed else ()
        if any(other != error and (error.matches(other) or other in likely) for other in found):
            continue  # Another line tells more of the same failure.
        is_tested = error not in logged and messages.is_in_passing_test(printed[error].said)
        yield Shown(error, is_supposed=is_tested)
        yield from (Shown(guess, is_supposed=True) for guess in likely)


def _stops(
    calls: LoggedCalls, messages: Messages, long_stuck: list[Beginning], stated: str | None
) -> Iterator[Shown]:
    in_calls = [trace for trace in messages.traces.found if trace.call]
    is_dying = messages.death or any(trace.is_dying and trace.is_in_rocm for trace in messages.traces.found)
    has_place = bool(calls.unreturned or in_calls)
    if stated == Hang.kind or long_stuck or (messages.time_out and (has_place or not is_dying)):
        yield _hang(long_stuck or calls.unreturned, in_calls, messages)
    elif messages.time_out and messages.death and messages.time_out.line <= messages.death.said.line:
        yield Shown(Hang())  # A watchdog's abort is no crash of its own.
    elif stated == Crash.kind or is_dying:
        yield (crash := _crash(calls.unreturned, messages, is_stated=stated == Crash.kind))
        if not (_is_placed(crash) or crash.frames):
            yield from _in_the_last_named(messages)
    elif (messages.hang and (has_place or _called_hung(messages))) or any(it.is_stuck for it in in_calls):
        yield _hang(calls.unreturned, in_calls, messages)
    elif has_place:
        yield _hang(calls.unreturned, in_calls, messages)._replace(is_supposed=True)
        if any(not trace.waits for trace in in_calls):  # The line that names the signal may be left out.
            yield _crash([], messages, is_stated=False)._replace(is_supposed=True)


def _hang(stuck: list[Beginning], traces: list[Trace], messages: Messages) -> Shown:
    traces = sorted(traces, key=lambda trace: not trace.is_stuck)
    names = [*(call.function for call in stuck), *(trace.call for trace in traces)]
    if not names and not messages.time_out:
        names = [_called_hung(messages) or (messages.named[0] if messages.named else None)]
    return Shown(_stop(Hang, names), [frame for trace in traces for frame in trace.native])


def _called_hung(messages: Messages) -> str | None:
    return next(iter(log_names.calls_named(messages.hang.text)), None) if messages.hang else None


def _crash(stuck: list[Beginning], messages: Messages, is_stated: bool) -> Shown:
    death, source = messages.death, messages.death.said.source if messages.death else ""
    traces = [trace for trace in messages.traces.found if trace.frames and trace.said.source in (source, "")]
    dead = _dead_thread(traces or messages.traces.found, messages)
    names = [dead.call if dead else None, death.call if death else None]
    if not (dead and dead.frames) or dead.is_in_rocm or not dead.native:
        names += [call.function for call in reversed(stuck) if call.process.startswith(source)]
    # A thread of the runtime's dies for what the others asked of it.
    if dead and dead.is_in_rocm and not any(names):
        names += [trace.call for trace in traces]
    if not any(names) and is_stated and messages.named:
        names = [messages.named[0]]
    symptom = _stop(Crash, names, signal=death.signal if death else dead and dead.signal)
    is_tested = bool(death and messages.is_in_passing_test(death.said)) and not is_stated
    return Shown(symptom, dead.native if dead else (), is_tested)


def _in_the_last_named(messages: Messages) -> Iterator[Shown]:
    """A program may say which call it is about to make."""
    death, named = messages.death, messages.named
    if death and named and 0 < death.said.line - named[1].line <= 2:
        yield Shown(Crash(named[0], death.signal), is_supposed=True)


def _dead_thread(traces: list[Trace], messages: Messages) -> Trace | None:
    """Of several, gdb gives the number 1 to the one that dumped core."""
    for is_it in (
        lambda trace: trace.thread and trace.thread == messages.dead_thread,
        lambda trace: trace.is_dying and trace.is_in_rocm,
        lambda trace: not trace.thread and not trace.is_dumped and trace.is_in_rocm,
        lambda trace: trace.is_dying,
        lambda trace: trace.thread == "1",
        lambda trace: not trace.is_dumped,
    ):
        if found := next(filter(is_it, traces), None):
            return found
    return None


def _stop(kind: type[Hang] | type[Crash], calls: Iterable[str | None], **more: Any) -> Symptom:
    names = tuple(dict.fromkeys(filter(None, calls)))
    return kind(names[0] if names else None, other_calls=names[1:][:MOST_SHOWN], **more)


def _is_placed(stop: Shown) -> bool:
    return bool(getattr(stop.symptom, "call", None))


def _may_follow_an_error(stop: Shown, messages: Messages) -> bool:
    """Most programs abort when a call fails, and the stack that they print then is of no hang."""
    symptom, is_gpus = stop.symptom, bool(messages.death and messages.death.is_gpus)
    is_abort = isinstance(symptom, Crash) and symptom.signal == "SIGABRT" and not is_gpus
    return (is_abort and not _is_placed(stop)) or (stop.is_supposed and bool(stop.frames))


def _in_hips_terms(symptom: Symptom) -> Symptom | None:
    if isinstance(symptom, Hang | Crash) and symptom.call in log_names.COUNTERPARTS:
        return replace(symptom, call=log_names.COUNTERPARTS[symptom.call].call, other_calls=())
    return None
