"""Gathers the evidence of a failure, while its processes are still there."""

import contextlib
import re
from collections.abc import Mapping

from hip_regress._devices.base import Lease
from hip_regress._evidence import Evidence, Process
from hip_regress._probes.meter import Meter
from hip_regress._processes.child import Child
from hip_regress._processes.supervisor import Supervisor
from hip_regress._processes.timeline import timeline
from hip_regress._symptoms import Symptom

_GPU_VARIABLE = re.compile(r"(HIP|HSA|HSAKMT|ROCR|ROCM|ROC|AMD|GPU|CUDA|DEBUG_CLR|DEBUG_HIP)_(?!REGRESS_)")
_SECRET = re.compile(r"TOKEN|SECRET|PASS|KEY|CRED|AUTH", re.IGNORECASE)


def gpu_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """The only environment variables that are ever recorded."""
    names = (name for name in environment if _GPU_VARIABLE.match(name) and not _SECRET.search(name))
    return {name: environment[name] for name in sorted(names)}


def gather(
    supervisor: Supervisor, lease: Lease, meter: Meter, origin_ns: int, symptom: Symptom | None
) -> Evidence:
    supervisor.pump(0)
    return Evidence(
        location="",
        timeline=timeline(supervisor, origin_ns),
        processes=[_process(child) for child in supervisor.children],
        vram=[(round((time - origin_ns) / 1e9, 4), used) for time, used in list(meter.history)],
        driver_log=lease.log(),
        variables=gpu_variables(supervisor.environment),
        command="",
    )


def _process(child: Child) -> Process:
    return Process(
        name=child.name,
        pid=child.pid,
        output=str(child.output),
        libraries=_libraries(child),
        threads=[],
        stacks="",
    )


def _libraries(child: Child) -> list[str]:
    with contextlib.suppress(OSError), open(f"/proc/{child.pid}/maps", errors="replace") as maps:
        if child.status is None:
            return sorted(set(re.findall(r"/.*/lib[^/\n]*\.so[^/\n]*", maps.read())))
    return []
