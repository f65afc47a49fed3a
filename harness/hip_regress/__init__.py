"""Reproducers for HIP's IPC, virtual-memory and stream-ordered allocation bugs.

These names, HIP's constants (`hipErrorInvalidValue`, ...) and the fixtures are all that is public.
"""

# Every worker and every pytest run imports this package, so a name is loaded only when it is asked for.
# Editors and type checkers read __init__.pyi, which is generated from the tables below.

from enum import IntEnum as _IntEnum
from importlib import import_module as _import_module

_NAMES = {
    "_calls.checks": ("expect", "fails_with", "on_rocm", "require", "rounds", "under_test"),
    "_calls.handles": ("NULL",),
    "_calls.patterns": ("Ramp",),
    "_calls.symptoms": ("Crash", "Error", "Hang", "Leak", "Wrong"),
    "_calls.trigger": ("Fact", "When"),
    "_catalogue.bug": ("Bug",),
    "_catalogue.entry": ("case_notes", "reproducer", "workload"),
    "_catalogue.variants": ("control", "variants"),
    "_units": ("GiB", "KiB", "MiB", "TiB"),
}

# `import *` gives no types: they would load the supervisor into a worker, and hide a user's own `Event`.
_FIXTURE_TYPES = {
    "_calls.api": ("Gpu",),
    "_processes.program": ("Program",),
    "_processes.worker": ("Worker",),
    "_session.resources": ("Resources",),
    "_session.vram": ("Vram",),
    "_session.workers": ("Workers",),
}


def _constants() -> dict[str, _IntEnum]:
    return {
        name: member
        for group in vars(_import_module("hip_regress._calls.constants")).values()
        if isinstance(group, type) and issubclass(group, _IntEnum)
        for name, member in group.__members__.items()
    }


def _homes() -> dict[str, str]:
    """The module of each public name that is no constant."""
    handle_types = {"_calls.handles": _import_module("hip_regress._calls.handles").TYPES}
    tables = (_NAMES, _FIXTURE_TYPES, handle_types)
    return {name: f"hip_regress.{home}" for table in tables for home in table for name in table[home]}


def __getattr__(name: str) -> object:
    if name == "__all__":
        return [*(name for names in _NAMES.values() for name in names), *_constants()]
    if not name.startswith("_"):  # Python asks here before it imports a private module
        if home := _homes().get(name):
            globals()[name] = getattr(_import_module(home), name)
        else:
            globals().update(_constants())
    if name not in globals():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_homes(), *_constants()})
