"""The ways in which one case is run."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hip_regress._errors import UsageError

Case = TypeVar("Case", bound=Callable[..., Any])
_ATTRIBUTE = "_hip_regress_variants"


@dataclass(frozen=True)
class _Control:
    value: Any


@dataclass(frozen=True)
class Variant:
    labels: tuple[str, ...] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    is_control: bool = False

    @property
    def name(self) -> str:
        return ", ".join(self.labels)


def control(value: Any) -> Any:
    """Marks the variant that the report says works. No known bug excuses its failure."""
    return _Control(value)


def variants(**axes: Iterable[Any] | Mapping[str, Any]) -> Callable[[Case], Case]:
    """Runs the case, with fresh workers, for each value of each argument. A mapping names its values."""
    choices = [_labelled(name, values) for name, values in axes.items()]

    def decorate(case: Case) -> Case:
        if hasattr(case, _ATTRIBUTE):
            raise UsageError("a case takes one @variants; give it all the arguments")
        setattr(case, _ATTRIBUTE, tuple(_variant(axes, choice) for choice in itertools.product(*choices)))
        return case

    return decorate


def variants_of(case: Callable[..., Any]) -> tuple[Variant, ...]:
    return getattr(case, _ATTRIBUTE, (Variant(),))


def _labelled(name: str, values: Iterable[Any] | Mapping[str, Any]) -> list[tuple[str, Any]]:
    if isinstance(values, Mapping):
        pairs = [(str(label), value) for label, value in values.items()]
    else:
        pairs = [(str(_bare(value)), value) for value in values]
    if isinstance(values, str) or not pairs or len(dict(pairs)) < len(pairs):
        raise UsageError(f"give the variants of {name!r} as a list of different values")
    return pairs


def _variant(names: Iterable[str], chosen: tuple[tuple[str, Any], ...]) -> Variant:
    return Variant(
        labels=tuple(label for label, _ in chosen),
        arguments={name: _bare(value) for name, (_, value) in zip(names, chosen, strict=True)},
        is_control=any(isinstance(value, _Control) for _, value in chosen),
    )


def _bare(value: Any) -> Any:
    return value.value if isinstance(value, _Control) else value
