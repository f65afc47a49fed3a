"""What went wrong in a program that was watched. docs/reference/diagnosis.md gives the rules."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from hip_regress._calls.call import Call
from hip_regress._calls.constants import Code
from hip_regress._calls.symptoms import Crash, Error, Hang, Leak, Symptom
from hip_regress._diagnose.frames import is_in_rocm
from hip_regress._diagnose.threads import show_threads
from hip_regress._diagnose.watch import Member, Stop, Watch
from hip_regress._matching.frame_owner import Owner, innermost_owner
from hip_regress._processes.child import signal_name
from hip_regress._units import format_bytes

_FATAL = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGSYS")
_MOST_OF_A_KIND = 16  # Of more, the earliest and the latest are kept.


@dataclass(frozen=True)
class Finding:
    symptom: Symptom
    lines: list[str]
    # The very objects that the watch took, which failed, hung, crashed or gave back what leaked, in order.
    calls: tuple[Call, ...] = ()
    stop: Stop | None = None
    is_handled: bool = False  # A call failed, and the program dealt with it. That is no symptom.

    @property
    def frames(self) -> list[str]:
        return self.stop.frames if self.stop else []


def failures_of(watch: Watch) -> list[Finding]:
    """The gravest first. Those that the program has handled come last."""
    failed, leaks = list(_failed_calls(watch)), list(_leaks(watch))
    # A program that leaks runs out of memory, and one that fails otherwise may leak for that reason.
    is_out_of_memory = any(
        Error(code=Code.hipErrorOutOfMemory).matches(first.symptom) for first in failed[:1]
    )
    middle = [*leaks, *failed] if is_out_of_memory else [*failed, *leaks]
    found = [*_hangs(watch), *_crashes(watch), *middle, *_host_leaks(watch)]
    return sorted(found, key=lambda finding: finding.is_handled)


def show_stop(watch: Watch, stop: Stop) -> list[str]:
    lines = []
    for pid in dict.fromkeys([*(caller.pid for caller in stop.callers), *stop.views]):
        view, calls = stop.views.get(pid), [caller.call for caller in stop.callers if caller.pid == pid]
        doing = {stop.thread: "crashed"} if stop.pid == pid else {}
        for call in calls:
            if stop.thread == call.thread:
                doing[call.thread] = f"crashed in {call}"
            elif not stop.thread:
                verb = "in" if call.code is None else "polling"
                doing[call.thread] = f"{verb} {call.function} for {stop.waited[call.thread]:.0f} s"
        if not doing and view and pid in view.threads and (stop is watch.interruption or not stop.callers):
            doing[pid] = f"{view.threads[pid].activity}, in no HIP call"
        lines += show_threads(watch.name_of(pid), pid, view, doing)
    return [f"  {line}" for line in (*lines, *filter(None, [stop.note]))]


def _hangs(watch: Watch) -> Iterator[Finding]:
    if (stop := watch.hang) and not stop.callers:
        symptom = Hang(process=watch.program)
        line = f"Hang: {symptom}, outside any HIP call: its processes all wait for each other."
        yield Finding(symptom, [line, *show_stop(watch, stop)], stop=stop)
    elif stop:
        call, *others = dict.fromkeys(caller.call.function for caller in stop.callers)
        symptom = Hang(call, other_calls=tuple(others), process=stop.callers[0].call.process)
        yield Finding(symptom, [f"Hang: {symptom}.", *show_stop(watch, stop)], stop.calls, stop)


def _crashes(watch: Watch) -> Iterator[Finding]:
    stop = watch.crash
    if stop is None:
        if (watch.status or 0) < 0 and (name := signal_name(-(watch.status or 0))) in _FATAL:
            symptom = Crash(signal=name, process=watch.program)
            yield Finding(symptom, [f"Crash: {symptom}. Its stack could not be taken."])
        return
    own = [caller.call.function for caller in stop.callers if caller.thread == stop.thread]
    frames = stop.frames
    if own == ["exit"] and not is_in_rocm(frames) and innermost_owner(frames) is Owner.PROGRAM:
        own = []  # It is in a handler of the program's.
    # A thread of the runtime's dies for what the others asked of it. One of the program's does not.
    blamed = own or (sorted({caller.call.function for caller in stop.callers}) if is_in_rocm(frames) else [])
    if watch.hang and not is_in_rocm(frames):
        return  # the watchdog's
    call, *others = blamed or [""]
    symptom = Crash(call or None, stop.signal, other_calls=tuple(others), process=watch.name_of(stop.pid))
    where = "" if blamed or is_in_rocm(frames) else ", outside any HIP call"
    where += ", while the runtime was shutting down" if call == "exit" and is_in_rocm(frames) else ""
    where += f", at address {stop.address:#x}" if stop.address else ""
    where += "" if stop.signal else ": it exits from within the call"
    if stop.is_own_abort and watch.status == 0:
        yield Finding(symptom, [f"Handled by the program: {symptom}, in its own code."], is_handled=True)
        return
    yield Finding(symptom, [f"Crash: {symptom}{where}.", *show_stop(watch, stop)], stop.calls, stop)


def _leaks(watch: Watch) -> Iterator[Finding]:
    for card, leak in watch.gauge.leaks:
        symptom = _leak("vram", leak.amount, leak.givers, may_be_more=not card.leaks.is_exact)
        symptom = replace(symptom, gpus=(card.device,) if len(watch.gauge.cards) > 1 else ())
        used, held = format_bytes(leak.used), format_bytes(leak.held)
        use = f"VRAM in use was {used}, of which the program held {held}"
        line = f"Leak: {symptom} in {symptom.process}, which had given it back. {use}."
        yield Finding(symptom, [line], leak.givers)


def _host_leaks(watch: Watch) -> Iterator[Finding]:
    for remnant in watch.remnants.found:
        symptom = _leak(remnant.resource, remnant.amount, remnant.givers, may_be_more=True)
        yield Finding(symptom, [f"Leak: {symptom} in {symptom.process}, by the runtime."], remnant.givers)
    for litter in watch.litter:
        symptom = _leak("files", litter.count, litter.givers, may_be_more=litter.count < len(litter.paths))
        line = f"Leak: {symptom} in {symptom.process}. The runtime names them like {litter.paths[0]}."
        yield Finding(symptom, [line], litter.givers)


def _leak(resource: str, amount: int, givers: tuple[Call, ...], may_be_more: bool) -> Leak:
    after, process = givers[-1].function, givers[-1].process
    return Leak(resource, amount=amount, after=after, process=process, may_be_more=may_be_more or None)


def _failed_calls(watch: Watch) -> Iterator[Finding]:
    failed = {member.name for member in watch.members.values() if _has_failed(watch, member)}
    is_explained = bool(watch.hang or watch.crash or watch.asked_to_end_by)
    fatal, handled = watch.setbacks.judge(failed, watch.status != 0, is_explained)
    for calls, is_handled in ((fatal, False), (handled, True)):
        kinds: dict[object, Call] = {}
        for call in calls:
            kinds.setdefault((call.function, call.code, None if is_handled else call.origin.test), call)
        shown = list(kinds.values())
        del shown[_MOST_OF_A_KIND // 2 : -_MOST_OF_A_KIND // 2]
        for call in shown:
            heading = "Handled by the program" if is_handled else "Failed call"
            line = f"{heading}: {call} gives {call.outcome} in {call.process}."
            symptom = Error(call.function, call.code, process=call.process)
            yield Finding(symptom, [line], (call,), is_handled=is_handled)


def _has_failed(watch: Watch, member: Member) -> bool:
    """One that was killed, or that did not tell its status, has fared as the command has."""
    if watch.crash and watch.crash.pid == member.pid:
        return True
    return (watch.status if member.status is None or member.pid == watch.pid else member.status) != 0
