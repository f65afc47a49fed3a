"""The vocabulary in which each GPU call is described, once, at the level of its C signature."""

import ctypes
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

from hip_regress._calls.effects import MEMORY, Effects

Arguments = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Kind:
    """A C type, and how its values read in a trace."""

    c_type: str
    ctype: Any
    write: Callable[[Any], str] = str  # a value that has no name
    python: str = "int"  # the name of its type in the typed API
    enum: type[IntEnum] | None = None
    is_flags: bool = False  # whether the members of `enum` combine
    element: "Kind | None" = None  # of a list
    # The constants that CUDA numbers differently. None stands for one that it lacks.
    on_cuda: Mapping[int, int | None] = field(default_factory=dict)
    since: Mapping[int, tuple[int, int]] = field(default_factory=dict)  # the first HIP that has a constant

    @property
    def is_handle(self) -> bool:
        """Whether its values stand for something that a call has made."""
        return self.python != "int" and not self.element

    def names(self, value: int) -> list[IntEnum]:
        """The constants that make up `value`, if any do."""
        if self.is_flags and value:
            flags = [flag for flag in self.enum or () if value & flag]
            return flags if sum(flags) == value else []
        return [member for member in self.enum or () if member == value]

    def show(self, value: Any) -> str:
        return " | ".join(member.name for member in self.names(value)) or self.write(value)


class Blob(ctypes.Structure):
    """An opaque handle. In Python it is 64 bytes."""

    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


@dataclass(frozen=True)
class In:
    name: str
    kind: Kind
    default: int | None = None


@dataclass(frozen=True)
class Out:
    name: str
    kind: Kind
    nullable: bool = False  # a case may name it, as `name=NULL`, to pass null


@dataclass(frozen=True)
class Fixed:
    kind: Kind
    value: int


@dataclass(frozen=True)
class Member:
    """A field of a struct. An empty path stands for the whole of a scalar or blob passed by address."""

    path: str
    offset: int
    content: In | Out | Fixed


@dataclass(frozen=True)
class Struct:
    """A zeroed struct passed by address. Its members are arguments, or results, of the operation."""

    name: str
    c_type: str
    members: tuple[Member, ...]
    nullable: bool = False


@dataclass(frozen=True, kw_only=True)
class Array(Struct):
    """Two C arguments: an array of structs, and its length.

    One member's input is a list, with a value for each struct. The other members are the same in all.
    """

    stride: int

    @property
    def listed(self) -> In:
        (found,) = (m.content for m in self.members if isinstance(m.content, In) and m.content.kind.element)
        return found


@dataclass(frozen=True)
class ByValue:
    """A struct that is passed itself, word by word. Only calls that no case makes take one."""

    c_type: str
    words: tuple[In | Fixed, ...]


Parameter = In | Out | Fixed | Struct | ByValue

# For one way of calling: the operation, and the names and defaults of the inputs not given by position.
_Shape = tuple["Operation", tuple[tuple[str, int | None], ...]]

OPERATIONS: list["Operation"] = []


class Operation:
    """One call. As a class attribute it becomes a method that takes the inputs and returns the outputs.

    `function` is the C name, if not the attribute's. `cuda` is CUDA's, if not that with the prefix changed,
    or None if it has no such call. `note` tells a case's author what the signature does not.
    `patience` is how long the runtime itself may wait, in seconds. `drops_files` marks calls that can
    create files in /dev/shm.

    `does` is its effect. It is `like` another function if bugs do not tell the two apart, and then has
    that one's effect unless it states its own. `aliases` are other functions of the very same signature.
    """

    def __init__(
        self,
        *parameters: Parameter,
        function: str = "",
        cuda: str | None = "",
        note: str = "",
        patience: float = 0,
        drops_files: bool = False,
        does: Effects = (),
        like: str = "",
        aliases: Sequence[str] = (),
    ) -> None:
        self.parameters = parameters
        self.function = function
        self.cuda = cuda
        self.note = note
        self.effects = does
        self.like = like
        self.aliases = aliases
        self.patience = patience
        self.drops_files = drops_files
        self.name = ""
        self.nulls: tuple[str, ...] = ()  # the outputs and structs that this way of calling passes as null
        self._nulled: dict[str, Operation] = {}
        self._shapes: dict[tuple[object, ...], _Shape] = {}

    def __set_name__(self, owner: type, name: str) -> None:
        self._register(name)
        self.function = self.function or name
        if self.cuda == "":
            self.cuda = None if self.is_rocr else "cuda" + self.function.removeprefix("hip")
        for nulled in self.parameters:
            if isinstance(nulled, Out | Struct) and nulled.nullable:
                null = Fixed(Kind("void*", ctypes.c_void_p), 0)
                parameters = (null if parameter is nulled else parameter for parameter in self.parameters)
                twin = Operation(*parameters, function=self.function, cuda=self.cuda)
                twin._register(name)
                twin.nulls = (nulled.name,)
                self._nulled[nulled.name] = twin

    def _register(self, name: str) -> None:
        self.name = name
        self.index = len(OPERATIONS)  # what requests and the call log know it by
        OPERATIONS.append(self)

    def __get__(self, gpu: Any, owner: type) -> Callable[..., Any]:
        if gpu is None:
            return self  # type: ignore[return-value]
        method: Callable[..., Any] = gpu._bind(self)
        vars(gpu)[self.name] = method
        return method

    @property
    def is_rocr(self) -> bool:
        return self.function.startswith("hsa_")

    @property
    def allocates(self) -> bool:
        """Whether it takes `size` bytes of memory."""
        return any(effect.sort in MEMORY and effect.result and effect.extent for effect in self.effects)

    @cached_property
    def inputs(self) -> tuple[In, ...]:
        """In the C order, but those with a default last."""
        found = (leaf for leaf in self._leaves() if isinstance(leaf, In))
        return tuple(sorted(found, key=lambda given: given.default is not None))

    @cached_property
    def outputs(self) -> tuple[Out, ...]:
        return tuple(leaf for leaf in self._leaves() if isinstance(leaf, Out))

    @property
    def has_nullable(self) -> bool:
        return bool(self._nulled)

    def resolve(self, given: Arguments, named: Mapping[str, Any]) -> tuple["Operation", Arguments]:
        """The operation to perform and all of its inputs, from a method call's arguments."""
        shape = (len(given), *named)
        if shape not in self._shapes:
            self._shapes[shape] = self._check_shape(len(given), named)
        operation, rest = self._shapes[shape]
        values = (*given, *[named.get(name, default) for name, default in rest])
        return operation, tuple([0 if value is None else value for value in values])

    def signature(self) -> str:
        names = (
            given.name if given.default is None else f"{given.name}={given.kind.show(given.default)}"
            for given in self.inputs
        )
        return f"{self.name}({', '.join(names)})"

    def _check_shape(self, given: int, named: Collection[str]) -> _Shape:
        for name in self._nulled.keys() & named:
            return self._nulled[name]._check_shape(given, set(named) - {name})
        rest = {parameter.name: parameter.default for parameter in self.inputs[given:]}
        if missing := [name for name, default in rest.items() if default is None and name not in named]:
            raise TypeError(f"{self.signature()} lacks its argument {missing[0]!r}")
        if (unknown := set(named) - rest.keys()) or given > len(self.inputs):
            raise TypeError(f"{self.signature()} was given {', '.join(unknown) or 'too many arguments'}")
        return self, tuple(rest.items())

    def _leaves(self) -> list[In | Out | Fixed]:
        leaves: list[In | Out | Fixed] = []
        for parameter in self.parameters:
            if isinstance(parameter, Struct):
                leaves += [member.content for member in parameter.members]
            else:
                leaves += parameter.words if isinstance(parameter, ByValue) else [parameter]
        return leaves
