"""Reproducers for HIP's IPC, virtual-memory and stream-ordered allocation bugs.

These names, HIP's constants (`hipErrorInvalidValue`, ...) and the fixtures are all that is public.
"""

from enum import IntEnum as _IntEnum
from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from hip_regress._calls import constants as _constants
from hip_regress._calls.checks import expect, fails_with, require, rounds, under_test
from hip_regress._calls.constants import NULL
from hip_regress._calls.patterns import Ramp
from hip_regress._calls.symptoms import Crash, Error, Hang, Leak, Wrong
from hip_regress._units import GiB, KiB, MiB, TiB

if TYPE_CHECKING:
    from hip_regress._catalogue.bug import Bug
    from hip_regress._catalogue.entry import reproducer
    from hip_regress._catalogue.variants import control, variants

__all__ = [
    "NULL",
    "Bug",
    "Crash",
    "Error",
    "GiB",
    "Hang",
    "KiB",
    "Leak",
    "MiB",
    "Ramp",
    "TiB",
    "Wrong",
    "control",
    "expect",
    "fails_with",
    "reproducer",
    "require",
    "rounds",
    "under_test",
    "variants",
]

# Every worker imports this package, and has no use for the catalogue.
_ON_DEMAND = {"Bug": "bug", "reproducer": "entry", "control": "variants", "variants": "variants"}
_CONSTANTS = {
    member.name: member
    for group in vars(_constants).values()
    if isinstance(group, type) and issubclass(group, _IntEnum)
    for member in group
}
globals().update(_CONSTANTS)
__all__ += list(_CONSTANTS)


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_import_module(f"hip_regress._catalogue.{_ON_DEMAND[name]}"), name)
