"""Makes the function that performs one operation and logs it.

Its source is generated, as a dataclass's methods are. A race's threads queue for the GIL while one of them
is between calls, and a general `*args, **kwargs` wrapper holds it twice as long as hip-python does.
"""

import os
import struct
from collections.abc import Callable
from functools import cache
from types import CodeType
from typing import Any

from hip_regress._gpu.description import Arguments, Operation
from hip_regress._symptoms import Error, Failure
from hip_regress._wire.call_log import ThreadLog
from hip_regress._worker import host
from hip_regress._worker.backends import Backend
from hip_regress._worker.marshalling import Marshalling, listed

_TEMPLATE = """
def {name}({signature}):
    try:
        {prepare}
        _at = _enter(({inputs}))
    except _MISFITS as _error:
        return _refit(({inputs}), _error)
    _code = _function({arguments})
    _outputs = {outputs}
    _leave(_at, _code, _outputs)
    {afterwards}
    if _code:
        _fail(_code)
    return {result}
"""


def caller(operation: Operation, backend: Backend, log: ThreadLog) -> Callable[..., Any]:
    """It takes the operation's inputs and returns its outputs. It serves the thread that owns `log`."""
    plan = Marshalling(operation, backend)
    enter, leave = log.writers(operation)
    pid = os.getpid()

    def refit(inputs: Arguments, error: Exception) -> Any:
        if None not in inputs:
            raise TypeError(f"{operation.signature()} cannot take {inputs!r}: {error}") from None
        return perform(*[0 if value is None else value for value in inputs])

    def fail(code: int) -> None:
        raise Failure(Error(operation.function, code))

    names: dict[str, Any] = {
        "_MISFITS": (struct.error, TypeError, ValueError),
        "_enter": enter,
        "_leave": leave,
        "_refit": refit,
        "_fail": fail,
        "_note_files": lambda: host.note_new_files(pid),
        **plan.names,
    }
    exec(_compiled(operation, plan.prepare, plan.arguments, plan.outputs), names)
    perform: Callable[..., Any] = names[operation.name]
    return perform


@cache
def _compiled(operation: Operation, prepare: str, arguments: str, outputs: str) -> CodeType:
    source = _TEMPLATE.format(
        name=operation.name,
        signature=", ".join(
            each.name if each.default is None else f"{each.name}={each.default:d}"
            for each in operation.inputs
        ),
        inputs=listed(operation.inputs),
        prepare=prepare,
        arguments=arguments,
        outputs=outputs,
        afterwards="_note_files()" if operation.drops_files else "",
        result={0: "None", 1: "_outputs[0]"}.get(len(operation.outputs), "_outputs"),
    )
    return compile(source, f"<{operation.name}>", "exec")
