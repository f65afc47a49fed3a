"""Finds a call's entry point in hip-python or cuda-bindings.

Both publish a C-level layer (`cyhip`; `cyruntime` and `cydriver`) under their Python one, and we call that.
The Python layers hide what reports turn on: null outputs, codes outside the enum, some struct fields.
"""

import ctypes
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any

from hip_regress._calls.description import Operation
from hip_regress._errors import HarnessError, UnsupportedError

ROCR = "libhsa-runtime64.so.1"

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _c_function(module: Any, name: str, argument_types: Sequence[Any]) -> Callable[..., int]:
    capsule = module.__pyx_capi__[name]
    # CFUNCTYPE releases the GIL for the call, which lets threads really race.
    return ctypes.CFUNCTYPE(ctypes.c_int, *argument_types)(_capsule_address(capsule, _capsule_name(capsule)))


def _import(name: str, cure: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise HarnessError(f"cannot import {name} ({error}); {cure}") from error


class Backend(ABC):
    is_cuda = False
    libraries: tuple[str, ...]  # how the names of the runtime's files begin
    takes_fd_by_value: bool
    version: tuple[int, int]  # HIP's
    largest_allocation: int | None = None  # on an APU

    @staticmethod
    @abstractmethod
    def import_bindings() -> Any:
        """Imports Python modules alone. They load the runtime at their first call."""

    @abstractmethod
    def function(self, operation: Operation, argument_types: Sequence[Any]) -> Callable[..., int]: ...

    @classmethod
    def loaded_libraries(cls) -> list[str]:
        with open("/proc/self/maps", "rb") as maps:
            paths = {os.fsdecode(line[line.index(b"/") : -1]) for line in maps if b"/" in line}
        return sorted(path for path in paths if os.path.basename(path).startswith(cls.libraries))


class HipBackend(Backend):
    libraries = ("libamdhip64", "libhsa", "libhiprtc", "libamd_comgr")

    @staticmethod
    def shun_wheels() -> None:
        """hip-python would prefer AMD's wheels, if they are installed, to the runtime that was asked for."""
        sys.modules["rocm_sdk"] = None  # type: ignore[assignment]

    @staticmethod
    def import_bindings() -> Any:
        HipBackend.shun_wheels()
        return _import("rocm.bindings.cyhip", "install hip-python 10.0")

    def __init__(self) -> None:
        self._hip = self.import_bindings()
        self._has_symbol = _c_function(self._hip, "__hip_has_symbol", [ctypes.c_char_p])
        if not self._has_symbol(b"hipInit"):
            raise HarnessError(f"hip-python cannot load the HIP runtime: {self._why_not_loaded()}")

    def function(self, operation: Operation, argument_types: Sequence[Any]) -> Callable[..., int]:
        name = operation.function
        if operation.is_rocr:
            rocr = ctypes.CDLL(ROCR, os.RTLD_NOLOAD)  # the one that HIP loaded
            if hasattr(rocr, name):
                return ctypes.CFUNCTYPE(ctypes.c_int, *argument_types)((name, rocr))
        elif self._has_symbol(name.encode()):
            return _c_function(self._hip, name, argument_types)
        raise UnsupportedError(f"this runtime has no {name}")

    @cached_property
    def version(self) -> tuple[int, int]:  # type: ignore[override]
        number = (ctypes.c_int * 1)()
        _c_function(self._hip, "hipRuntimeGetVersion", [ctypes.c_void_p])(number)
        return divmod(number[0] // 100_000, 100)

    @cached_property
    def takes_fd_by_value(self) -> bool:  # type: ignore[override]
        return self.version >= (7, 1)

    @staticmethod
    def _why_not_loaded() -> str:
        try:
            path = os.fsdecode(import_module("rocm.bindings.util.paths").get_library_path("amdhip64"))
            ctypes.CDLL(path)
        except (OSError, RuntimeError) as error:
            return f"{error}; check --runtime"
        return f"{path} is not a HIP runtime; check --runtime"


class CudaBackend(Backend):
    is_cuda = True
    libraries = ("libcuda.so",)
    takes_fd_by_value = True

    @staticmethod
    def import_bindings() -> Any:
        cure = "install hip-regress with its `cuda` extra"
        return _import("cuda.bindings.cyruntime", cure), _import("cuda.bindings.cydriver", cure)

    def __init__(self) -> None:
        self._runtime, self._driver = self.import_bindings()

    def function(self, operation: Operation, argument_types: Sequence[Any]) -> Callable[..., int]:
        if operation.cuda is None:
            raise UnsupportedError(f"CUDA has nothing like {operation.name}")
        if operation.cuda == "cudaDeviceReset":  # driver calls need the context back; HIP keeps its own
            reset = _c_function(self._runtime, operation.cuda, [])
            free = _c_function(self._runtime, "cudaFree", [ctypes.c_void_p])
            return lambda: reset() or free(None)
        if operation.cuda == "cuCtxCreate":  # CUDA 13 added a parameter block
            context, *rest = argument_types
            create = _c_function(self._driver, operation.cuda, [context, ctypes.c_void_p, *rest])
            return lambda context, *rest: create(context, None, *rest)
        module = self._runtime if operation.cuda.startswith("cuda") else self._driver
        return _c_function(module, operation.cuda, argument_types)


BACKENDS: dict[str, type[Backend]] = {"hip": HipBackend, "cuda": CudaBackend}
