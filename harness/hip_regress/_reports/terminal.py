"""The lines in which a terminal shows a stack, and one ID's result."""

from typing import Any

from hip_regress._release import Release
from hip_regress._reports.outcomes import case_summary, paint
from hip_regress._reports.screen import row
from hip_regress._results.model import CaseResult
from hip_regress._results.stacks import departures, device_of
from hip_regress._runtimes import PINNED
from hip_regress._text import one_line
from hip_regress._variables import describe_settings, settings_of
from hip_regress._words import DeviceKind


def shown_environment(environment: dict[str, Any]) -> dict[str, Any]:
    """The environment as a report shows it, field by field."""
    return environment | {"device": device_of(environment)}


def describe_stack(environment: dict[str, Any]) -> str:
    def get(name: str) -> str:
        return one_line(str(environment.get(name) or "unknown"))

    devices: dict[str, str] = {
        DeviceKind.VIRTUAL: f"virtual GPU ({get('gpu')}; not hardware)",
        DeviceKind.AMD: f"amd GPU ({get('gpu')}, {get('target')})",
        DeviceKind.CUDA: f"cuda GPU ({get('gpu')})",
    }
    device = devices.get(device_of(environment), "unknown device")
    settings = settings_of(environment)
    tuned = [f"with {one_line(describe_settings(settings))}"] if settings else []
    if get("device") == DeviceKind.CUDA:
        return ", ".join([device, f"CUDA {get('cuda_version')}", f"driver {get('driver_version')}", *tuned])
    parts = [device, f"ROCm {get('rocm_version')} (HIP {get('hip_version')})"]
    parts += [f"{get('ipc_mode') or 'unknown'} IPC"]
    if get("driver") in departures(environment):
        parts.append(f"{get('driver')} driver")
    if environment.get("borrows_from"):
        parts.append(f"ROCr from the pinned {get('borrows_from')}")
    if get("build") == "assertions":
        parts.append("assertions on")
    parts += tuned
    return ", ".join(parts)


def header_lines(environment: dict[str, Any]) -> list[str]:
    lines = [describe_stack(environment)]
    own = environment.get("rocm_version")
    if own and Release.parse(own) < Release.parse(PINNED[-1]):
        lines.append(f"a newer release, ROCm {PINNED[-1]}, is measured too; try --runtime latest")
    return [f"hip-regress: {line}" for line in lines]


def case_line(
    case: CaseResult, colour: bool = False, width: int | None = None, where: str = "", margin: str = ""
) -> str:
    head = f"{margin}{case.id:<9}  {case.outcome.value:<14}  "
    text = row(head, f"({where}) {case.title}" if where else case.title, case_summary(case), width)
    word = paint(case.outcome, case.outcome.value, colour, case.gives_wrong_data)
    return text.replace(f"  {case.outcome}", f"  {word}", 1)
