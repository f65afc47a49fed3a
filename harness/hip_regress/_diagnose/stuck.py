"""`diagnose --pid PID`: looks at a running process and its descendants, and leaves them as they were.

Nobody has followed their calls, so a hang is told from several looks at their stacks.
"""

import contextlib
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, monotonic_ns, sleep

import psutil

from hip_regress._calls.symptoms import Hang
from hip_regress._catalogue.bug import StackTraits
from hip_regress._catalogue.sighting import SeenCall, Sighting
from hip_regress._diagnose.activity import VIRTUAL_GPU, cards_of, cards_work, virtual_gpu_works
from hip_regress._diagnose.board import PATIENCE
from hip_regress._diagnose.diagnosis import Diagnosis, Loaded
from hip_regress._diagnose.entry_points import call_in
from hip_regress._diagnose.frames import waits_for_gpu, without_ours
from hip_regress._diagnose.own_rocm import facts_of
from hip_regress._diagnose.stalls import FEW_FAULTS, MOST_LOOKED_INTO, Excuse, counts_of, runs_a_callback
from hip_regress._diagnose.threads import describe_process, show_threads
from hip_regress._diagnose.unfollowed import maps_of
from hip_regress._errors import HarnessError, UsageError
from hip_regress._package import own_version
from hip_regress._processes.backtraces import ProcessView, look_into
from hip_regress._processes.family import describe, name_of
from hip_regress._processes.mappings import libraries_of
from hip_regress._release import Release
from hip_regress._results.observation import Thread
from hip_regress._runtimes.libraries import HIP, ROCR
from hip_regress._session.evidence import add_private_names, blank_evidence
from hip_regress._variables import gpu_variables
from hip_regress._wire.leftovers import is_alive
from hip_regress._words import DeviceKind

_SECONDS = 5.0
_LOOKS_AT_A_RUNNING_THREAD = 3


@dataclass(frozen=True)
class _Caller:
    pid: int
    thread: int
    function: str  # empty if it cannot be named
    in_hip: tuple[str, ...]  # its frames there, but the innermost, which moves in a loop


def look_at(pid: int, scale: float, release: Release | None) -> Diagnosis:
    """`release` is the user's word, for libraries that do not tell theirs."""
    pids, closed = _with_hip(pid)
    variables = _variables_of(pids[0])
    names = {each: name_of(each) for each in pids}
    libraries = {each: libraries_of(each) for each in pids}
    views = _views(pids)
    callers = set(_callers(views))
    seconds = _SECONDS * scale + max((PATIENCE.get(each.function, 0) for each in callers), default=0)
    stuck, excuse = _those_that_stay(callers, views, seconds, variables.get(VIRTUAL_GPU))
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
        f"the stacks of process {each} cannot be read: {views[each].trouble}"
        for each in pids
        if views[each].trouble
    ]
    if stuck and not excuse:
        call, *others = [*dict.fromkeys(each.function for each in stuck if each.function)] or [""]
        symptom = Hang(call or None, other_calls=tuple(others), process=names[stuck[0].pid])
        calls = [SeenCall(each.function, str(each.pid), each.thread, code=None) for each in stuck]
        frames = [frame for each in stuck for frame in views[each.pid].threads[each.thread].frames]
        traits = StackTraits.of(environment) if environment["rocm_version"] else None
        sightings.append(Sighting(symptom, [each for each in calls if each.function], traits, frames=frames))
        lines.append(f"Hang: {symptom}. Nothing has moved in {seconds:g} s.")
    elif stuck and excuse:
        gaps.append(f"a thread has waited in HIP for {seconds:g} s, but {excuse.value}")
    elif not gaps:
        lines.append(f"No hang: {'its HIP calls return' if callers else 'no thread is in a HIP call'}.")
        lines.append("That covers neither failed calls and leaks, nor a hang in the program's own code.")
    evidence = blank_evidence(variables, [], symptom)
    evidence["command"], evidence["inherited"] = f"hip-regress diagnose --pid {pid}", {}
    for each, view in views.items():
        doing = {it.thread: it.function or "a HIP call" for it in stuck if it.pid == each}
        shown = {id: f"in {function}" for id, function in doing.items()}
        if not stuck and each in view.threads:
            shown[each] = view.threads[each].activity
        lines += [f"  {line}" for line in show_threads(names[each], each, view, shown)]
        threads = {
            id: Thread(id=id, name="", activity="", last_call=function, number=number, stuck_seconds=seconds)
            for number, (id, function) in enumerate(doing.items(), 1)
        }
        evidence["processes"].append(describe_process(names[each], each, libraries[each], view, threads))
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
        family = [pid, *(each.pid for each in psutil.Process(pid).children(recursive=True))]
    except (OSError, psutil.Error) as error:
        raise HarnessError(f"cannot look into process {pid}; run this as its owner, or as root") from error
    found = [each for each in family if any(HIP in path or ROCR in path for path in libraries_of(each))]
    if not found:
        raise UsageError(f"--pid {pid}: neither that process nor any that it has started has loaded HIP")
    return found, [each for each in family if maps_of(each) is None]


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


def _callers(views: dict[int, ProcessView]) -> Iterator[_Caller]:
    for pid, view in views.items():
        for id, thread in view.threads.items():
            if (function := call_in(pid, thread.frames)) is not None:
                in_hip = [each.split(maxsplit=1)[1] for each in thread.frames if f" {HIP}" in each]
                yield _Caller(pid, id, function, tuple(in_hip[1:]))


def _those_that_stay(
    callers: set[_Caller], views: dict[int, ProcessView], seconds: float, virtual_gpu: str | None
) -> tuple[list[_Caller], Excuse | None]:
    if not callers:
        return [], None
    pids = sorted({each.pid for each in callers})
    sleep(0.2)  # our look has woken them
    before = {each: counts_of(each.pid, each.thread) for each in callers}
    since_ns, end, gpu_works = monotonic_ns(), monotonic() + seconds, None
    cards = {card for pid in pids for card in cards_of(pid)}
    while monotonic() < end:
        gpu_works = gpu_works or cards_work(cards)
        sleep(0.1)
    after = {each: counts_of(each.pid, each.thread) for each in callers}
    asleep = {each for each in callers if before[each] == after[each] != (0, 0) and _sleeps(each, views)}
    running = {each for each in callers - asleep if after[each][0] <= before[each][0] + FEW_FAULTS}
    if virtual_gpu:
        gpu_works = virtual_gpu_works(Path(virtual_gpu), since_ns)
    for _ in range(_LOOKS_AT_A_RUNNING_THREAD if running and not gpu_works else 1 if running else 0):
        running &= set(_callers(_look_into_all(pids)))
    excuse = Excuse.GPU if gpu_works else None
    if any(each.activity == "stopped" for pid in pids for each in views[pid].threads.values()):
        excuse = Excuse.STOPPED
    elif runs_a_callback(views):
        excuse = Excuse.CALLBACK
    elif gpu_works is None and any(waits_for_gpu(views[it.pid].threads[it.thread].frames) for it in callers):
        excuse = Excuse.UNKNOWN
    return sorted(asleep | running, key=lambda each: each.thread), excuse


def _sleeps(caller: _Caller, views: dict[int, ProcessView]) -> bool:
    return views[caller.pid].threads[caller.thread].activity != "spinning"


def _variables_of(pid: int) -> dict[str, str]:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).environ()
    return {}
