"""One line of the doctor's report, and the checks of a container's or a login's limits, which need no GPU."""

import os
import re
import resource
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from hip_regress._devices.amd.sysfs import number, text
from hip_regress._devices.neighbours import has_host_pids
from hip_regress._errors import describe_fault
from hip_regress._units import GiB, format_bytes


class Level(Enum):
    OK = "ok"
    WARNING = "warning"  # it costs some cases, or some evidence
    FAULT = "fault"  # it keeps cases from reaching true verdicts


@dataclass(frozen=True)
class Finding:
    topic: str
    text: str
    level: Level = Level.OK
    cure: str = ""

    @classmethod
    def of_error(cls, topic: str, error: Exception) -> "Finding":
        # Elsewhere these messages end by sending the user here.
        said = re.sub(r"(; try|, or see|: see) `hip-regress doctor`", "", describe_fault(error))
        problem, _, cure = said.partition("; ")
        return cls(topic, problem, Level.FAULT, cure)


_ENOUGH_DESCRIPTORS = 1024
_ENOUGH_SHARED_MEMORY = GiB // 4
_ENOUGH_MEMORY = 2 * GiB
_ENOUGH_TASKS = 512
_UNLIMITED = 1 << 60  # cgroup v1 spells "no limit" as a huge number


def check_limits(root: Path = Path("/")) -> Iterator[Finding]:
    yield _descriptors()
    yield _shared_memory(root / "dev/shm")
    yield _cgroup(root)
    yield _namespaces(root)


def _descriptors() -> Finding:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit >= _ENOUGH_DESCRIPTORS:
        return Finding("fd limit", str(limit))
    return Finding(
        "fd limit",
        f"only {limit}, and every exported buffer can take a descriptor",
        Level.WARNING,
        "run `ulimit -n 4096` first; in Docker, --ulimit nofile=4096",
    )


def _shared_memory(folder: Path) -> Finding:
    cure = "in Docker, --shm-size 1g; in Kubernetes, mount an emptyDir with `medium: Memory` on /dev/shm"
    if not os.access(folder, os.W_OK):
        return Finding(
            "/dev/shm", "absent or read-only, and interprocess events live there", Level.FAULT, cure
        )
    free = shutil.disk_usage(folder).free
    if free >= _ENOUGH_SHARED_MEMORY:
        return Finding("/dev/shm", f"{format_bytes(free)} free")
    said = f"only {format_bytes(free)} free; if it fills, interprocess events crash with SIGBUS"
    return Finding("/dev/shm", said, Level.WARNING, cure)


def _cgroup(root: Path) -> Finding:
    memory = _tightest(root, "memory", "memory.max", "memory.limit_in_bytes")
    tasks = _tightest(root, "pids", "pids.max", "pids.max")
    said = f"memory {format_bytes(memory) if memory else 'unlimited'}, tasks {tasks or 'unlimited'}"
    if 0 < memory < _ENOUGH_MEMORY or 0 < tasks < _ENOUGH_TASKS:
        cure = (
            "allow 2 GiB and 512 tasks for each case that runs at once; in Docker, --memory and --pids-limit"
        )
        return Finding("cgroup", f"{said}: workers may be killed, or fail to start", Level.WARNING, cure)
    return Finding("cgroup", said)


def _tightest(root: Path, controller: str, v2_file: str, v1_file: str) -> int:
    """The least limit of our cgroup and its ancestors, or 0."""
    limits = []
    for line in text(root / "proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers in ("", controller):
            own = Path(group.lstrip("/"))
            mount, name = root / "sys/fs/cgroup" / controllers, v1_file if controllers else v2_file
            limits += [number(mount / folder / name) for folder in (own, *own.parents)]
    return min((limit for limit in limits if 0 < limit < _UNLIMITED), default=0)


def _namespaces(root: Path) -> Finding:
    host_pids = has_host_pids(root)
    # The kernel offers this setting in the first network namespace only.
    host_network = os.path.exists(root / "proc/sys/net/core/netdev_max_backlog")
    said = f"{'host' if host_pids else 'private'} PIDs, {'host' if host_network else 'private'} network"
    if host_pids or not host_network:
        return Finding("namespaces", said)
    return Finding(
        "namespaces",
        f"{said}: dma-buf IPC names its socket after a PID, so it can collide with another container's",
        Level.WARNING,
        "share both or neither: drop --network host, or add --pid host (Kubernetes: hostNetwork, hostPID)",
    )
