"""Tells stacks apart by their recorded environments."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from hip_regress._devices.virtual.config import VirtualConfig
from hip_regress._results.migrations import names_a_virtual_gpu
from hip_regress._results.model import Environment
from hip_regress._variables import settings_of
from hip_regress._words import DeviceKind

# What can change a runtime's behaviour, besides its settings. The rest is circumstance.
_IDENTITY = {
    "device": "device",
    "gpu": "GPU",
    "target": "target",
    "rocm_version": "ROCm",
    "hip_version": "HIP",
    "cuda_version": "CUDA",
    "ipc_mode": "IPC mode",
    "build": "build",
    "kernel": "kernel",
    "driver": "driver",
    "driver_version": "driver version",
    "drm_version": "DRM",
    "library_hashes": "build of",
}
_VARIABLES = {"variables": "variable"}
_CIRCUMSTANCES = {"probe": "probe", **_VARIABLES, "injected": "injected code", "hip_regress": "hip-regress"}


class Difference(NamedTuple):
    what: str
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.what} {self.old} -> {self.new}"


def stack_differences(old: Environment, new: Environment) -> list[Difference]:
    before, now = ({"variables": settings_of(side)} if "variables" in side else {} for side in (old, new))
    return [*_differences(old, new, _IDENTITY), *_differences(before, now, _VARIABLES)]


def all_differences(old: Environment, new: Environment) -> list[Difference]:
    found = _differences(old, new, _IDENTITY | _CIRCUMSTANCES)
    # Another release is another build in another place: saying so adds nothing.
    implied = ("build of", "variable ROCM_PATH") if old.get("rocm_version") != new.get("rocm_version") else ()
    return [difference for difference in found if not difference.what.startswith(implied)]


def _differences(old: Environment, new: Environment, words: dict[str, str]) -> Iterator[Difference]:
    for key, what in words.items():
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            length = 12 if key == "library_hashes" else None
            for name in sorted(before.keys() | after.keys()):
                if before.get(name) != after.get(name):
                    values = (str(side.get(name, "unset"))[:length] for side in (before, after))
                    yield Difference(f"{what} {name}", *values)
        elif before != after and key in old and key in new:
            yield Difference(what, _in_words(before), _in_words(after))


def _in_words(value: object) -> str:
    return (", ".join(map(str, value)) if isinstance(value, list) else str(value or "")) or "none"


def shared(environments: Iterable[Environment]) -> Environment:
    """What all have alike. The other fields are null."""
    first, *others = environments
    return {key: value if all(o.get(key) == value for o in others) else None for key, value in first.items()}


def is_virtual(environment: Environment) -> bool:
    """Also under `hip-regress exec`, where `--device amd` takes the virtual GPU for hardware."""
    return (
        environment.get("device") == DeviceKind.VIRTUAL
        or "the virtual GPU" in str(environment.get("injected"))
        or names_a_virtual_gpu(environment)
    )


def device_of(environment: Environment) -> str:
    """What a report calls the device. The stored "device" is only what was asked for."""
    return "virtual" if is_virtual(environment) else str(environment.get("device") or "unknown device")


def departures(environment: Mapping[str, Any]) -> list[str]:
    """A virtual GPU's model and driver, where they are not the default ones."""
    get = environment.get
    own = (
        ((get("model"), VirtualConfig.model), (get("driver"), VirtualConfig.driver))
        if get("device") == DeviceKind.VIRTUAL
        else ()
    )
    return [str(value) for value, default in own if value not in (None, default)]


def label(environment: Environment) -> str:
    """A few words, the kind of device first: "virtual 6.1.0 legacy", "virtual 7.2.4 dmabuf mi300x"."""
    get = environment.get
    version = get("rocm_version") or get("cuda_version") or get("hip_version")
    parts = (device_of(environment), version, get("ipc_mode"), *departures(environment))
    return " ".join(str(part) for part in parts if part)


def folder_name(environment: Mapping[str, Any]) -> str:
    """As in a matrix: "6.1.0-legacy", "7.2.4-dmabuf-mainline"."""
    return "-".join([environment["rocm_version"], environment["ipc_mode"], *departures(environment)])
