"""Whether the GPU is at work, which makes a long call a slow one."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from hip_regress._devices.base import Queues
from hip_regress._devices.virtual.queues import VirtualQueues
from hip_regress._diagnose.sleepers import SLEEPS, switches_of, system_call
from hip_regress._processes.threads import read_threads

VIRTUAL_GPU = "HIP_REGRESS_VIRTUAL_GPU"


def virtual_queues(variables: Mapping[str, str]) -> Queues | None:
    """Under `hip-regress exec`, a virtual GPU plays the machine's."""
    return VirtualQueues(Path(variables[VIRTUAL_GPU])) if variables.get(VIRTUAL_GPU) else None


class Activity:
    def __init__(self, queues: Queues | None, cards: Collection[Path]) -> None:
        """`cards` are the GPUs' folders in sysfs."""
        self.queues, self._cards = queues, cards
        self._seen: dict[int, tuple[list[int], float]] = {}  # each queue thread's sleeps and processor time
        self._pollers: set[int] = set()
        self._since_ns = 0

    def gpu_works(
        self, pids: Collection[int], since_ns: int, held_streams: int = 0, called: Collection[str] = ()
    ) -> bool | None:
        """None if it does not tell. A stream that waits for a value polls for it, which is no work.

        `called` are the functions that the program has called.
        """
        if not self.queues:
            launches = any("Launch" in name and "HostFunc" not in name for name in called)
            return False if held_streams and not launches else cards_work(self._cards)
        try:
            if self.queues.have_rested(pids, since_ns):
                return False
            return not held_streams or self._does_more_than_poll(self.queues, pids, since_ns, held_streams)
        except (OSError, ValueError):  # a process has just ended
            return True

    def _does_more_than_poll(self, queues: Queues, pids: Collection[int], since_ns: int, most: int) -> bool:
        """The virtual GPU's thread sleeps when its kernel does, as one that polls does between two looks."""
        if since_ns != self._since_ns:
            self._since_ns, self._pollers = since_ns, set()
        earlier, self._seen, works = self._seen, {}, False
        for pid in pids:
            states, serving = read_threads(pid), queues.threads(pid)
            works |= bool(serving) and queues.last_work_ns(pid) >= since_ns
            for thread in serving & states.keys():
                sleeps, seconds = self._seen[thread] = (
                    switches_of(pid, thread)[:1],
                    states[thread].cpu_seconds,
                )
                works |= thread in earlier and sleeps == earlier[thread][0] and seconds > earlier[thread][1]
                self._pollers |= {thread} if system_call(pid, thread)[0] in SLEEPS else set()
        return works or len(self._pollers) > most


def cards_work(folders: Iterable[Path]) -> bool | None:
    """Now, by their folders in sysfs. None if one does not tell, as in some virtual machines."""
    loads = []
    for folder in folders:
        try:
            loads.append(int((folder / "gpu_busy_percent").read_text()))
        except (OSError, ValueError):
            loads.append(-1)
    return True if max(loads, default=0) > 0 else None if min(loads, default=-1) < 0 else False


def cards_of(pid: int) -> list[Path]:
    try:
        nodes = {path.resolve().name for path in Path(f"/proc/{pid}/fd").iterdir()}
    except OSError:
        return []
    return [Path("/sys/class/drm", node, "device") for node in nodes if node.startswith("renderD")]
