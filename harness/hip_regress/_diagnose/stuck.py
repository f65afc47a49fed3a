"""`diagnose --pid PID`: looks at a running process and its descendants, and leaves them as they were.

Nobody has followed their calls, so a hang is told from several looks at their stacks.
"""

import contextlib
import platform
from collections.abc import Iterator
from pathlib import Path
from time import monotonic, sleep
from typing import NamedTuple

import psutil

from hip_regress._calls.call import Call
from hip_regress._calls.symptoms import Hang
from hip_regress._calls.trigger import When
from hip_regress._catalogue.bug import StackTraits
from hip_regress._diagnose.activity import VIRTUAL_GPU, Activity, cards_of, virtual_queues
from hip_regress._diagnose.diagnosis import Diagnosis, Loaded
from hip_regress._diagnose.entry_points import call_in
from hip_regress._diagnose.frames import without_ours
from hip_regress._diagnose.own_rocm import facts_of
from hip_regress._diagnose.stalls import MOST_LOOKED_INTO, Stalls
from hip_regress._diagnose.threads import describe_process, show_threads
from hip_regress._diagnose.unfollowed import maps_of
from hip_regress._errors import HarnessError, UsageError
from hip_regress._follow.following import Caller
from hip_regress._matching.history import History
from hip_regress._matching.sighting import Sighting
from hip_regress._package import own_version
from hip_regress._processes.backtraces import ProcessView, look_into
from hip_regress._processes.family import describe, name_of
from hip_regress._processes.mappings import libraries_of
from hip_regress._release import Release
from hip_regress._runtimes.libraries import HIP, ROCR
from hip_regress._session.evidence import add_private_names, blank_evidence
from hip_regress._variables import gpu_variables
from hip_regress._verdicts.observation import Thread
from hip_regress._wire.leftovers import is_alive
from hip_regress._words import DeviceKind

_SECONDS = 5.0
_LOOKS = 3
_MAY_HAVE_CALLED = ("hipLaunchHostFunc",)  # so a host function is looked for


class _Place(NamedTuple):
    pid: int
    thread: int
    function: str  # empty if it cannot be named
    in_hip: tuple[str, ...]  # its frames there, but the innermost, which moves in a loop


def look_at(pid: int, scale: float, release: Release | None, triggers: list[When]) -> Diagnosis:
    """`release` is the user's word, for libraries that do not tell theirs."""
    pids, closed = _with_hip(pid)
    variables = _variables_of(pids[0])
    names = {pid: name_of(pid) for pid in pids}
    libraries = {pid: libraries_of(pid) for pid in pids}
    views = _views(pids)
    callers = set(_callers(views))
    stalls = _watch(callers, variables, _SECONDS * scale)
    stuck, excuse = stalls.waiting if stalls.is_overdue or stalls.excuse else [], stalls.excuse
    seconds = round(stalls.waited(stuck[0]), 1) if stuck else 0
    subject = stuck[0].pid if stuck else pids[0]
    environment = {
        "device": str(DeviceKind.VIRTUAL if VIRTUAL_GPU in variables else DeviceKind.AMD),
        "driver": "",
        "kernel": platform.release(),
        **facts_of(libraries[subject], release),
        "hip_regress": own_version(),
    }
    rocm = f"ROCm {environment['rocm_version']}" if environment["rocm_version"] else "an unknown ROCm"
    where = " on a virtual GPU (not hardware)" if VIRTUAL_GPU in variables else ""
    lines, sightings, symptom = [f"Process {subject} runs {rocm}{where}."], [], None
    gaps = [f"{describe(closed)} cannot be looked into; run this as root"] if closed else []
    gaps += [
        f"the stacks of process {pid} cannot be read: {views[pid].trouble}"
        for pid in pids
        if views[pid].trouble
    ]
    if stuck and not excuse:
        call, *others = [
            *dict.fromkeys(caller.call.function for caller in stuck if caller.call.function)
        ] or [""]
        symptom = Hang(call or None, other_calls=tuple(others), process=names[stuck[0].pid])
        history = History.of([caller.call for caller in stuck], triggers)
        frames = [frame for caller in stuck for frame in views[caller.pid].threads[caller.thread].frames]
        traits = StackTraits.of(environment) if environment["rocm_version"] else None
        sightings.append(Sighting(symptom, history, traits, frames=frames))
        lines.append(f"Hang: {symptom}. Nothing has moved in {seconds:g} s.")
    elif stuck and excuse:
        gaps.append(f"a thread has waited in HIP for {seconds:g} s, but {excuse.value}")
    elif not gaps:
        lines.append(f"No hang: {'its HIP calls get on' if callers else 'no thread is in a HIP call'}.")
        lines.append("That covers neither failed calls and leaks, nor a hang in the program's own code.")
    evidence = blank_evidence(variables, [], symptom)
    evidence["command"], evidence["inherited"] = f"hip-regress diagnose --pid {pid}", {}
    for member, view in views.items():
        doing = {it.thread: it.call.function or "a HIP call" for it in stuck if it.pid == member}
        shown = {id: f"in {function}" for id, function in doing.items()}
        if not stuck and member in view.threads:
            shown[member] = view.threads[member].activity
        lines += [f"  {line}" for line in show_threads(names[member], member, view, shown)]
        threads = {
            id: Thread(id=id, name="", activity="", last_call=function, number=number, stuck_seconds=seconds)
            for number, (id, function) in enumerate(doing.items(), 1)
        }
        evidence["processes"].append(
            describe_process(names[member], member, libraries[member], view, threads)
        )
    add_private_names(evidence)
    lines.append("It was left running.")
    loaded = Loaded(libraries[subject], gpu_variables(_variables_of(subject)))
    return Diagnosis(sightings, lines, environment, evidence, {"pid": pid}, gaps, {names[subject]: loaded})


def _with_hip(pid: int) -> tuple[list[int], list[int]]:
    """Those of its family that have loaded HIP, and those that do not let us see."""
    if not is_alive(pid):
        raise UsageError(f"--pid {pid}: there is no such process")
    try:
        Path(f"/proc/{pid}/maps").read_bytes()
        pid = int(Path(f"/proc/{pid}/status").read_bytes().partition(b"\nTgid:")[2].split()[0])  # of a thread
        family = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    except (OSError, psutil.Error) as error:
        raise HarnessError(f"cannot look into process {pid}; run this as its owner, or as root") from error
    found = [member for member in family if any(HIP in path or ROCR in path for path in libraries_of(member))]
    if not found:
        raise UsageError(f"--pid {pid}: neither that process nor any that it has started has loaded HIP")
    return found, [member for member in family if maps_of(member) is None]


def _look_into_all(pids: list[int]) -> dict[int, ProcessView]:
    batches = (pids[start : start + MOST_LOOKED_INTO] for start in range(0, len(pids), MOST_LOOKED_INTO))
    return {pid: view for batch in batches for pid, view in look_into(batch).items()}


def _views(pids: list[int]) -> dict[int, ProcessView]:
    views = _look_into_all(pids)
    if all(view.trouble for view in views.values()):
        raise HarnessError(
            f"cannot read the stacks of process {pids[0]}: {views[pids[0]].trouble}; detach any debugger, "
            "and run this as root if the kernel lets only a parent trace its child"
        )
    for thread in (thread for view in views.values() for thread in view.threads.values()):
        thread.frames = without_ours(thread.frames, crashed=False)
    return views


def _callers(views: dict[int, ProcessView]) -> Iterator[_Place]:
    for pid, view in views.items():
        for id, thread in view.threads.items():
            if (function := call_in(pid, thread.frames)) is not None:
                in_hip = [frame.split(maxsplit=1)[1] for frame in thread.frames if f" {HIP}" in frame]
                yield _Place(pid, id, function, tuple(in_hip[1:]))


def _watch(callers: set[_Place], variables: dict[str, str], seconds: float) -> Stalls:
    """A thread counts as being in one call for as long as each look finds it in the same place."""
    pids = sorted({caller.pid for caller in callers})
    activity = Activity(virtual_queues(variables), {card for pid in pids for card in cards_of(pid)})
    stalls = Stalls(activity, seconds, may_step=False)
    start, looks = monotonic(), 0
    while callers and not (stalls.is_overdue and not stalls.excuse and looks >= _LOOKS):
        waited = monotonic() - start
        gets_on = waited > 3 * seconds and stalls.since_a_sign_of_life < seconds
        if looks >= _LOOKS and (gets_on or (stalls.is_excuse_lasting and waited > seconds)):
            break
        sleep(0.1)
        if looks < _LOOKS and waited > (looks + 1) * seconds / (_LOOKS + 1):
            callers, looks = callers & set(_callers(_look_into_all(pids))), looks + 1
            stalls.note_disturbance()
        in_calls = [
            Caller(place.pid, Call(place.function, str(place.pid), place.thread, code=None))
            for place in sorted(callers)
        ]
        stalls.look(in_calls, pids, _MAY_HAVE_CALLED)
    return stalls


def _variables_of(pid: int) -> dict[str, str]:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).environ()
    return {}
