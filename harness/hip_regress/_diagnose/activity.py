"""Whether the GPU is at work, which makes a long call a slow one."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from hip_regress._devices.base import Queues
from hip_regress._devices.virtual.queues import VirtualQueues

VIRTUAL_GPU = "HIP_REGRESS_VIRTUAL_GPU"


def virtual_queues(variables: Mapping[str, str]) -> Queues | None:
    """Under `hip-regress exec`, a virtual GPU plays the machine's."""
    return VirtualQueues(Path(variables[VIRTUAL_GPU])) if variables.get(VIRTUAL_GPU) else None


def queues_work(queues: Queues, pids: Collection[int], since_ns: int) -> bool:
    try:
        return not queues.have_rested(pids, since_ns)
    except (OSError, ValueError):  # a process has just ended
        return True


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
