"""A known bug, in words."""

from collections.abc import Iterable

from hip_regress._catalogue.bug import Bug
from hip_regress._release import Release


def short(release: Release) -> str:
    return str(release).removesuffix(".0")


def describe_fix(bug: Bug) -> str:
    if bug.deliberate:
        return "a deliberate difference from CUDA"
    if bug.fixed_in:
        return f"fixed in ROCm {short(bug.fixed_in)}"
    return f"a fix is promised for ROCm {bug.fix_promised}" if bug.fix_promised else "no fix is known"


def describe_range(bug: Bug) -> str:
    ends = [f"from {short(bug.since)}"] if bug.since else []
    ends += [f"before {short(bug.fixed_in)}"] if bug.fixed_in else []
    text = f"ROCm {' to '.join(ends)}" if ends else "every ROCm release"
    text += f" with {bug.ipc_mode} IPC" if bug.ipc_mode else ""
    return text + (f" on the {bug.driver} driver" if bug.driver else "")


def describe_evidence(bug: Bug) -> str:
    def listed(label: str, releases: Iterable[object]) -> list[str]:
        names = ", ".join(map(str, releases))
        return [f"{label} {names}"] if names else []

    parts = listed("seen on the virtual GPU with", bug.seen_virtual)
    parts += listed("seen on hardware with", bug.seen_hardware)
    parts += listed("reported on" if parts else "only reported, on", bug.reported_on)
    return "; ".join(parts) or "only reported"
