"""Looks into hung processes: what each thread is doing, and its backtrace."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic, sleep

from hip_regress._processes.child import Child
from hip_regress._processes.supervisor import Supervisor
from hip_regress._processes.threads import ThreadState, read_threads

_READER = Path(__file__).with_name("backtrace_reader.py")
_PATIENCE = 10  # seconds; it takes under one, unless the machine is busy or a thread cannot be stopped
_THREAD = re.compile(r"^Thread .*?\((?:LWP|process) ([0-9]+).*\n((?:#.*\n)+)", re.MULTILINE)
_LOOKS, _BETWEEN_LOOKS = 5, 0.025


@dataclass
class ThreadView:
    name: str
    activity: str
    kernel_wait: str
    frames: list[str] = field(default_factory=list)  # the innermost first


@dataclass
class ProcessView:
    threads: dict[int, ThreadView]
    trouble: str = ""  # why it has no frames


def look_into(pids: Sequence[int]) -> dict[int, ProcessView]:
    """Takes all the processes at once, and at most `_PATIENCE` seconds."""
    deadline = monotonic() + _PATIENCE
    with contextlib.ExitStack() as cleanup:
        # The readers start up while we watch. They attach only afterwards, as that stops the threads.
        readers = {pid: _start_reader(cleanup) for pid in pids}
        views = _watch(pids)
        for pid, reader in readers.items():
            if reader and reader.stdin:
                with contextlib.suppress(BrokenPipeError):
                    os.write(reader.stdin.fileno(), f"{pid}\n".encode())
        for pid, reader in readers.items():
            views[pid].trouble = (
                _collect(reader, views[pid], deadline) if reader else "their reader cannot start"
            )
    return views


def only_polls(thread: int) -> bool:
    """Whether it goes round a loop that only another's write to its memory can end."""
    # A reader that is killed in mid-step would take the program with it, so Ctrl-C must not reach it.
    command = [sys.executable, "-m", "hip_regress._processes.loop_reader", str(thread)]
    # Python would import from the user's folder, were it started there.
    reader = subprocess.run(command, capture_output=True, check=False, cwd="/", start_new_session=True)
    return reader.returncode == 0


def python_backtraces(supervisor: Supervisor, worker: Child) -> str:
    """What a worker says of itself on SIGUSR1. It needs no ptrace."""
    caught = re.search(r"SigCgt:\s*(\w+)", _read(f"/proc/{worker.pid}/status"))
    if worker.log is None or not caught or not int(caught[1], 16) >> (signal.SIGUSR1 - 1) & 1:
        return ""  # the signal would end it, or mean something else to it
    start = seen = worker.output.total
    worker.send_signal(signal.SIGUSR1)
    deadline = monotonic() + 1
    while monotonic() < deadline:
        supervisor.pump(0.05)
        if start < seen == worker.output.total:
            break
        seen = worker.output.total
    return str(worker.output)[start - seen :] if seen > start else ""


def _start_reader(cleanup: contextlib.ExitStack) -> "subprocess.Popen[bytes] | None":
    # With DEBUGINFOD_URLS, elfutils would ask a server about every stripped library.
    environment = {k: v for k, v in os.environ.items() if k not in ("DEBUGINFOD_URLS", "LD_PRELOAD")}
    environment["PYTHONIOENCODING"] = "utf-8:backslashreplace"
    command = [sys.executable, str(_READER), str(_PATIENCE + 1)]
    pipe = subprocess.PIPE
    try:
        reader = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)
    except OSError:
        return None
    cleanup.enter_context(reader)
    cleanup.callback(reader.kill)
    return reader


def _watch(pids: Sequence[int]) -> dict[int, ProcessView]:
    history: dict[tuple[int, int], list[ThreadState]] = {}
    start = monotonic()
    for look in range(_LOOKS):
        sleep(_BETWEEN_LOOKS if look else 0)
        for pid in pids:
            for id, state in read_threads(pid).items():
                history.setdefault((pid, id), []).append(state)
    seconds = monotonic() - start
    views = {pid: ProcessView({}) for pid in pids}
    for (pid, id), states in history.items():
        wait = _read(f"/proc/{pid}/task/{id}/wchan").removeprefix("0")
        views[pid].threads[id] = ThreadView(states[-1].name, _activity(states, seconds), wait)
    return views


def _activity(states: list[ThreadState], seconds: float) -> str:
    letters = "".join(state.state for state in states)
    if letters[-1] in "Tt":
        return "stopped"
    computed = states[-1].cpu_seconds - states[0].cpu_seconds
    if computed > seconds / 2 or letters.count("R") >= _LOOKS - 1:
        return "spinning"
    return "in the kernel" if letters.count("D") > _LOOKS / 2 else "asleep"


def _collect(reader: "subprocess.Popen[bytes]", view: ProcessView, deadline: float) -> str:
    """Gives the view its frames, or says why not."""
    try:
        output, errors = reader.communicate(timeout=max(0.1, deadline - monotonic()))
    except subprocess.TimeoutExpired:
        return f"they could not be read in {_PATIENCE} s"
    for id, frames in _THREAD.findall(output.decode(errors="replace")):
        if int(id) in view.threads:
            view.threads[int(id)].frames = frames.splitlines()
    if any(thread.frames for thread in view.threads.values()):
        return ""
    return _explain(errors.decode(errors="replace").strip())


def _explain(error: str) -> str:
    last = error.rpartition("\n")[2]
    if re.search(r"not permitted|PermissionError|Permission denied", error):
        return "ptrace is denied (in a container, add the capability SYS_PTRACE)"
    if re.match(r"ModuleNotFoundError|ImportError", last):
        return "pystack cannot be imported (pip install pystack)"
    return last or "their reader crashed"


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""
