"""Gathers the evidence of a failure, while its processes are still there."""

import contextlib
import json
import os
import platform
from collections.abc import Mapping
from pathlib import Path
from time import monotonic_ns

from hip_regress._calls.symptoms import Crash, Hang, Symptom
from hip_regress._devices.base import Lease
from hip_regress._privacy import private_names, private_places, secrets_in
from hip_regress._processes.backtraces import ProcessView, ThreadView, look_into, python_backtraces
from hip_regress._processes.child import Child, describe_status
from hip_regress._processes.crash_stack import stacks_in
from hip_regress._processes.mappings import libraries_of, libraries_with
from hip_regress._processes.supervisor import Supervisor
from hip_regress._session.meter import Meter
from hip_regress._session.timeline import timeline
from hip_regress._variables import gpu_variables
from hip_regress._verdicts.observation import Evidence, Process, Thread
from hip_regress._words import Driver

_MOST_LOOKED_INTO = 6  # processes; each takes a reader of its own


def gather(
    supervisor: Supervisor, lease: Lease, meter: Meter, origin_ns: int, symptom: Symptom | None
) -> Evidence:
    supervisor.pump(0)
    evidence = blank_evidence(supervisor.environment, lease.log(), symptom)
    evidence["timeline"] = timeline(supervisor, origin_ns)
    evidence["processes"] = [_process(child) for child in supervisor.children]
    evidence["vram"] = [(round((time - origin_ns) / 1e9, 4), used) for time, used in list(meter.history)]
    if isinstance(symptom, Hang):
        _add_hang(evidence, supervisor)
    elif isinstance(symptom, Crash):
        _add_crash(
            evidence, supervisor, "libcuda.so.1" if lease.driver == Driver.NVIDIA else "libamdhip64.so"
        )
    add_private_names(evidence)
    said = [evidence["symptom"], *(note.text for note in supervisor.notes)]
    said += [process["output"] for process in evidence["processes"]]
    given = (word for child in supervisor.children for word in child.given)
    evidence["given"] = secrets_in("\n".join(said), given, os.environ.values())
    return evidence


def blank_evidence(
    environment: Mapping[str, str], driver_log: list[str], symptom: Symptom | None
) -> Evidence:
    return Evidence(
        symptom=str(symptom or ""),
        kind=symptom.kind if symptom else "",
        culprit=(symptom and symptom.process) or "",
        location="",
        timeline=[],
        processes=[],
        vram=[],
        driver_log=driver_log,
        variables=gpu_variables(environment),
        inherited=gpu_variables(os.environ),
        system=_system(),
        cpu=_cpu(),
        command="",
    )


def add_private_names(evidence: Evidence) -> None:
    """A bundle may be made elsewhere, by someone else."""
    text = json.dumps(evidence, ensure_ascii=False)
    private = private_places() | private_names()
    evidence["private"] = {name: stand_in for name, stand_in in private.items() if name in text}


def _process(child: Child) -> Process:
    status = child.status
    process = _bare(child.name, child.pid, libraries_of(child.pid) if status is None else [])
    process["output"] = str(child.output)
    if status is not None:
        process["ending"] = describe_status(status)
    return process


def _bare(name: str, pid: int, libraries: list[str]) -> Process:
    return Process(name=name, pid=pid, output="", libraries=libraries, threads=[], stacks="")


def _add_hang(evidence: Evidence, supervisor: Supervisor) -> None:
    # What a program forked may be what it waits for.
    strays = supervisor.strays()[:_MOST_LOOKED_INTO]
    evidence["processes"] += [_bare(f"descendant {pid}", pid, libraries_of(pid)) for pid in strays]
    living = [process for process in evidence["processes"] if "ending" not in process]
    living.sort(key=lambda process: process["name"] != evidence["culprit"])
    for process in living[_MOST_LOOKED_INTO:]:
        process["stacks_note"] = f"no stacks: only {_MOST_LOOKED_INTO} processes are looked into"
    del living[_MOST_LOOKED_INTO:]
    children = {child.pid: child for child in supervisor.children}
    calls = {id: call for child in children.values() for id, call in _last_calls(child).items()}
    views = look_into([process["pid"] for process in living])
    for process in living:
        pid = process["pid"]
        view = views[pid]
        process["threads"] = [
            _thread(id, thread, calls.get(id)) for id, thread in sorted(view.threads.items())
        ]
        process["stacks"] = _stacks(view, process["threads"])
        if view.trouble:
            process["stacks_note"] = f"no native stacks: {view.trouble}"
            process["stacks"] = python_backtraces(supervisor, children[pid]) if pid in children else ""


def _last_calls(child: Child) -> dict[int, Thread]:
    """Each thread with its last call, by the kernel's ID for the thread."""
    found = {}
    for log in child.log.threads() if child.log else ():
        if call := log.last():
            thread = Thread(id=0, name="", activity="", last_call=str(call), number=log.number)
            if call.code is None:
                thread["stuck_seconds"] = round((monotonic_ns() - call.start_ns) / 1e9, 1)
            found[log.native_id] = thread
    return found


def _thread(id: int, view: ThreadView, caller: Thread | None) -> Thread:
    thread = caller or Thread(id=id, name="", activity="", last_call="")
    thread.update({"id": id, "name": view.name, "activity": view.activity, "kernel_wait": view.kernel_wait})
    return thread


def _stacks(view: ProcessView, threads: list[Thread]) -> str:
    """Threads that are stuck in a call come first."""
    blocks = []
    for thread in sorted(threads, key=lambda thread: "stuck_seconds" not in thread):
        call = f" in {thread['last_call']}" if "stuck_seconds" in thread else ""
        heading = f"Thread {thread['id']} ({thread['name']}), {thread['activity']}{call}"
        blocks.append("\n    ".join([heading, *view.threads[thread["id"]].frames]) + "\n")
    return "\n".join(blocks)


def _add_crash(evidence: Evidence, supervisor: Supervisor, runtime_library: str) -> None:
    for child, process in zip(supervisor.children, evidence["processes"], strict=True):
        if child.name != evidence["culprit"]:
            continue
        if child.log:
            process["stacks"] = stacks_in(process["output"])
        if not process["libraries"]:
            process["libraries"] = libraries_with(runtime_library, supervisor.environment)
            process["libraries_note"] = (
                f"it had ended, so its libraries are those of a fresh process that loads {runtime_library}"
            )


def _system() -> str:
    with contextlib.suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return "Linux"


def _cpu() -> str:
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open(errors="replace") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()
