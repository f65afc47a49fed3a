"""What each operation of a program gives and which GPU calls it makes, learnt from the methods themselves."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import cache
from types import CodeType
from typing import Any, NamedTuple, get_origin

from hip_regress._calls.description import OPERATIONS, Operation
from hip_regress._processes.worker import Worker
from hip_regress._units import GiB, MiB

WORKER_FIXTURES = ("producer", "consumer", "worker")  # each starts a worker of its own name
ENDINGS = ("exit", "kill")
RACES = ("race", "meanwhile")  # their functions take `rounds` besides `gpu`


class Output(NamedTuple):
    name: str  # for a variable that the case has not named
    type: str = "int"


# Of the methods that give a value. Their annotations do not tell, since each handle type is int or bytes.
_OUTPUTS = {
    "handle_from_environment": Output("handle", "MemoryHandle"),
    "hold": Output("gate", "Gate"),
    "host_buffer": Output("buffer", "Pointer"),
    "load_kernel": Output("kernel", "Kernel"),
    "map_handle": Output("address", "Pointer"),
    "require_vmm": Output("granule"),
    "rounds": Output("number"),
    "send_descriptor": Output("fd"),
    "vram.size": Output("size"),
}


class _Vram:
    def size(self, nominal: int = GiB) -> int: ...  # type: ignore[empty-body]
    def releases(self, size: int, device: int | list[int] | None = None) -> Iterator[None]: ...  # type: ignore[empty-body]
    def returns(self, size: int) -> Iterator[None]: ...  # type: ignore[empty-body]

    keeps = releases


class _Resources:
    def returns(self, worker: Worker, *resources: str, tolerance: int = 16 * MiB) -> Iterator[None]: ...  # type: ignore[empty-body]
    def expect_no_files(self) -> None: ...


# The signatures of the measuring fixtures, whose own classes are in a higher layer.
FIXTURES = {"vram": _Vram, "resources": _Resources}


@cache
def described(operation: str) -> Operation | None:
    return next((call for call in OPERATIONS if call.name == operation), None)


@cache
def method_of(operation: str) -> Callable[..., Any] | None:
    """Of an operation that is no single GPU call. `call` runs any Python, which no program can hold."""
    fixture, _, name = operation.rpartition(".")
    found = getattr(FIXTURES.get(fixture, Worker), name, None)
    return found if inspect.isfunction(found) and not name.startswith("_") and name != "call" else None


@cache
def is_operation(name: str) -> bool:
    return not name.startswith("_") and bool(described(name) or method_of(name))


@cache
def is_block(operation: str) -> bool:
    if not method_of(operation):
        return False
    return get_origin(_signature(operation).return_annotation) in (Iterator, AbstractContextManager)


def inputs_of(operation: str, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A method's arguments by its parameters' names, with the defaults."""
    bound = _signature(operation).bind(None, *arguments, **keywords)
    bound.apply_defaults()
    return {name: value for name, value in bound.arguments.items() if name != "self"}


def parameters_of(operation: str, count: int) -> list[str]:
    """The names of the parameters that take its first `count` arguments. A check's are left empty."""
    if call := described(operation):
        names = [given.name for given in call.inputs]
    elif method_of(operation):
        parameters = list(_signature(operation).parameters.values())[1:]
        names = [parameter.name for parameter in parameters if parameter.kind is not parameter.KEYWORD_ONLY]
    else:
        names = [""]
    return (names + names[-1:] * count)[:count]


def outputs_of(operation: str, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> list[Output]:
    """Raises TypeError if the arguments do not fit."""
    if call := described(operation):
        return [
            Output(output.name, output.kind.python) for output in call.resolve(arguments, keywords)[0].outputs
        ]
    if operation != "rounds":
        _check_shape(operation, len(arguments), *keywords)
    return [_OUTPUTS[operation]] if operation in _OUTPUTS else []


@cache
def _check_shape(operation: str, count: int, *names: str) -> None:
    inputs_of(operation, (None,) * count, dict.fromkeys(names))


@cache
def calls_behind(operation: str) -> frozenset[str]:
    """The GPU functions that a worker's method calls."""
    if call := described(operation):
        return frozenset([call.function])
    methods = [vars(owner).get(operation) for owner in Worker.__mro__] if method_of(operation) else []
    used = {name for method in methods if method for name in names_in(inspect.unwrap(method).__code__)}
    return frozenset(function for name in used - {operation} for function in calls_behind(name))


def names_in(code: CodeType) -> set[str]:
    """The attributes and globals that compiled code names."""
    inner = (names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


@cache
def _signature(operation: str) -> inspect.Signature:
    method = method_of(operation)
    if method is None:
        raise TypeError(f"there is no operation {operation!r}")
    return inspect.signature(method, eval_str=True)
