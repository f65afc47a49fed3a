"""Logs the HIP calls that a user's own code makes through hip-python.

Its large Python layer is slow to import, so its functions are wrapped only when someone imports it.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from enum import Enum
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from hip_regress._calls.constants import Code
from hip_regress._errors import UnsupportedError
from hip_regress._worker.thread_logs import ThreadLogs

_MODULE = "rocm.bindings.hip"  # which `from hip import hip` gives too


class HipPythonLogger:
    def __init__(self, logs: ThreadLogs) -> None:
        self._logs = logs

    def install(self) -> None:
        if _MODULE in sys.modules:
            self._wrap_all(sys.modules[_MODULE])
        else:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _MODULE else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_wrap(module: ModuleType) -> None:
                execute(module)
                self._wrap_all(module)

            spec.loader.exec_module = execute_and_wrap  # type: ignore[method-assign]
        return spec

    def _wrap_all(self, module: ModuleType) -> None:
        function_type = type(module.hipInit)
        for name, value in list(vars(module).items()):
            if name.startswith("hip") and isinstance(value, function_type):
                setattr(module, name, self._logged(module, name, value))

    def _logged(self, module: ModuleType, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def logged(*given: Any, **named: Any) -> Any:
            log = self._logs.mine()
            by_keyword = (f"{key}={_value(value)}" for key, value in named.items())
            at = log.enter_own(name, [*map(_value, given), *by_keyword])
            try:
                result = function(*given, **named)
            except BaseException as error:
                log.leave_own(at, Code.hipErrorUnknown, [f"raised {type(error).__name__}"])
                if isinstance(error, RuntimeError) and not module.has_symbol(name):
                    raise _MissingFunctionError(f"this runtime has no {name}") from error
                raise
            code, *outputs = result
            log.leave_own(at, code, [] if code else [*map(_value, outputs)])
            return result

        return logged


class _MissingFunctionError(UnsupportedError, RuntimeError):
    """Code that expects hip-python's RuntimeError can still catch it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return UnsupportedError, self.args


def _value(value: Any) -> int | str:
    """Runs none of the user's code, and reads none of their data."""
    if isinstance(value, Enum):
        return str(value.name)
    is_handle = type(value).__module__.startswith("rocm.bindings") and hasattr(value, "__int__")
    return (
        int(value or 0)
        if value is None or type(value) is int
        else int(value)
        if is_handle
        else f"<{type(value).__name__}>"
    )
