"""How a case fails. A symptom is also a pattern: a field left as None matches anything."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace
from time import monotonic_ns
from typing import Any, ClassVar

from hip_regress._calls.constants import describe_code
from hip_regress._units import format_bytes


@dataclass(frozen=True)
class Symptom:
    kind: ClassVar[str]
    # The fields that tell one failure from another; the rest vary from run to run.
    identity: ClassVar[tuple[str, ...]]

    process: str | None = field(default=None, kw_only=True)

    def matches(self, seen: "Symptom") -> bool:
        return type(seen) is type(self) and all(
            getattr(self, name) is None or getattr(self, name) in seen._answers(name)
            for name in (*self.identity, "process")
        )

    def pattern(self) -> "Symptom":
        """This failure without what varies from run to run."""
        return type(self)(**{name: getattr(self, name) for name in self.identity})

    def to_json(self) -> dict[str, Any]:
        plain = {name: _plain(value) for name, value in asdict(self).items() if value not in (None, ())}
        return {"kind": self.kind, **plain}

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Symptom":
        kind = KINDS[data["kind"]]
        given = {declared.name: data[declared.name] for declared in fields(kind) if declared.name in data}
        return kind(**{name: tuple(v) if isinstance(v, list) else v for name, v in given.items()})  # type: ignore[arg-type]

    def _answers(self, name: str) -> tuple[object, ...]:
        return (getattr(self, name),)


@dataclass(frozen=True)
class Error(Symptom):
    """A call returned a code that it should not have."""

    kind = "error"
    identity = ("call", "code")

    call: str | None = None
    code: int | None = None
    expected: str | None = field(default=None, kw_only=True)

    def __str__(self) -> str:
        code = "an error" if self.code is None else f"error {describe_code(self.code)}"
        return f"{self.call or 'a call'} gives {code}" + (f", not {self.expected}" if self.expected else "")


@dataclass(frozen=True)
class Leak(Symptom):
    """Something was not given back.

    It is "vram", "memory", "shared memory", "descriptors", "threads", "children" or "files".
    """

    kind = "leak"
    identity = ("resource",)

    resource: str | None = None
    amount: int | None = field(default=None, kw_only=True)
    after: str | None = field(default=None, kw_only=True)
    gpus: tuple[int, ...] = field(default=(), kw_only=True)  # that lost the VRAM, if several were watched
    may_be_more: bool | None = field(default=None, kw_only=True)  # than `amount`

    def __str__(self) -> str:
        one, many = _RESOURCES.get(self.resource or "", ("", "something"))
        if self.amount is None:
            what = many
        elif self.resource == "vram":
            what = format_bytes(self.amount)
        elif self.resource in ("memory", "shared memory"):
            what = f"{format_bytes(self.amount)} of {many}"
        else:
            what = f"{self.amount} {one if self.amount == 1 else many}"
        what = f"at least {what}" if self.may_be_more else what
        state = "left behind" if self.resource in ("files", "children") else "still held"
        if self.gpus:
            state += f" on GPU{'s' * (len(self.gpus) > 1)} {' and '.join(map(str, self.gpus))}"
        return f"{what} {state}" + (f" after {self.after}" if self.after else "")


@dataclass(frozen=True)
class _Stop(Symptom):
    call: str | None = None
    # What the other threads were in. A race has no one culprit, so a pattern matches any of them.
    other_calls: tuple[str, ...] = field(default=(), kw_only=True)

    def _answers(self, name: str) -> tuple[object, ...]:
        return (self.call, *self.other_calls) if name == "call" else super()._answers(name)

    def _where(self) -> str:
        calls = [call for call in (self.call, *self.other_calls) if call]
        return f" in {', '.join(calls)}" if calls else ""


@dataclass(frozen=True)
class Hang(_Stop):
    """A process stopped making progress while any of its threads was in the call."""

    kind = "hang"
    identity = ("call",)

    def __str__(self) -> str:
        return f"{self.process or ''} hangs{self._where()}".lstrip()


@dataclass(frozen=True)
class Crash(_Stop):
    """A process died: of a signal ("SIGSEGV"), or by exiting when it was not asked to ("exit 1")."""

    kind = "crash"
    identity = ("call", "signal")

    signal: str | None = None

    def __str__(self) -> str:
        how = f" ({self.signal})" if self.signal else ""
        return f"{self.process or ''} crashes{how}{self._where()}".lstrip()


@dataclass(frozen=True)
class Wrong(Symptom):
    """A value, or a call's success, was not what it should be.

    `what` is the name given to `expect`, "bytes", "assertion", or the call that succeeded in `fails_with`.
    """

    kind = "wrong"
    identity = ("what",)

    what: str | None = None
    expected: str | None = field(default=None, kw_only=True)
    got: str | None = field(default=None, kw_only=True)

    def __str__(self) -> str:
        if self.got is None:
            return f"wrong {(self.what or 'value').removeprefix('the ')}"
        return f"{self.what}: got {self.got}" + (f", expected {self.expected}" if self.expected else "")


KINDS: dict[str, type[Symptom]] = {kind.kind: kind for kind in (Error, Leak, Hang, Crash, Wrong)}

_RESOURCES = {
    "vram": ("", "VRAM"),
    "memory": ("", "host memory"),
    "shared memory": ("", "shared host memory"),
    "descriptors": ("file descriptor", "file descriptors"),
    "threads": ("thread", "threads"),
    "children": ("child process", "child processes"),
    "files": ("file", "files"),
}
RESOURCES = tuple(_RESOURCES)


class Failure(Exception):
    """The runtime misbehaved. Carries the symptom out of the case."""

    listeners: ClassVar[list[Callable[["Failure"], None]]] = []  # the last is told of each that is made

    def __init__(self, symptom: Symptom) -> None:
        super().__init__(symptom)
        self.symptom = symptom
        self.time_ns = monotonic_ns()
        for listener in self.listeners[-1:]:
            listener(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process is not a new failure, so no listener is told."""
        return Exception.__new__, (Failure, self.symptom), vars(self)

    def in_process(self, name: str) -> "Failure":
        named = Failure(replace(self.symptom, process=name))
        named.time_ns = self.time_ns
        return named


def _plain(value: object) -> object:
    if isinstance(value, tuple):
        return list(value)
    return int(value) if isinstance(value, int) else value
