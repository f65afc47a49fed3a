"""The checks in a case. Each goes to the current stage, which performs it or writes it down as C++."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from hip_regress._calls.constants import Code, describe_code
from hip_regress._calls.ledger import tracked
from hip_regress._calls.symptoms import Error, Failure, Wrong
from hip_regress._errors import UnsupportedError
from hip_regress._release import Release
from hip_regress._units import MiB, TiB, format_bytes

_RELATIONS = {
    "equals": (operator.eq, ""),
    "differs_from": (operator.ne, "anything but "),
    "at_most": (operator.le, "at most "),
    "at_least": (operator.ge, "at least "),
}


class Stage:
    """Performs checks."""

    def last_call(self) -> str:
        return "the call"

    @contextmanager
    def under_test(self) -> Iterator[None]:
        raise TypeError("under_test() belongs in the case itself, around the race or the worker's function")
        yield

    @contextmanager
    def fails_with(self, codes: tuple[int, ...]) -> Iterator[None]:
        expected = " or ".join(map(describe_code, codes)) or "an error"
        try:
            yield
        except Failure as failure:
            seen = failure.symptom
            if not isinstance(seen, Error):
                raise
            if codes and seen.code not in codes:
                raise Failure(Error(seen.call, seen.code, expected=expected, process=seen.process)) from None
        else:
            if Code.hipSuccess not in codes:
                raise Failure(Wrong(self.last_call(), expected=expected, got="success"))

    def expect(self, what: str, got: Any, relation: str, bound: Any) -> None:
        holds, words = _RELATIONS[relation]
        if not holds(got, bound):
            show = _show if _show(got) != _show(bound) or got == bound else repr
            raise Failure(Wrong(what, expected=words + show(bound), got=show(got)))

    def require(self, present: Any, reason: str) -> None:
        if not present:
            raise UnsupportedError(reason)

    def rounds(self, count: int) -> Iterable[int]:
        return range(count)

    def rocm_release(self) -> Release | None:
        raise TypeError("on_rocm() belongs in the case itself, and not in a worker's function")


_stages = [Stage()]


@contextmanager
def staged(stage: Stage) -> Iterator[None]:
    _stages.append(stage)
    try:
        yield
    finally:
        _stages.remove(stage)


def under_test() -> AbstractContextManager[None]:
    """Marks the step that the case is about. Only a failure in here can be a known bug."""
    return tracked("under_test()", _stages[-1].under_test, judges_at_end=False)


def fails_with(*codes: int) -> AbstractContextManager[None]:
    """The call in this block must return one of `codes`; with none given, any error.

    With `hipSuccess` among them, it may also succeed.
    """
    return tracked("fails_with()", partial(_stages[-1].fails_with, codes))


def expect(
    what: str,
    got: Any,
    *,
    equals: Any = None,
    differs_from: Any = None,
    at_most: Any = None,
    at_least: Any = None,
) -> None:
    """Checks a value. A failure is `Wrong(what)`."""
    bounds = dict(zip(_RELATIONS, (equals, differs_from, at_most, at_least), strict=True))
    if all(bound is None for bound in bounds.values()):
        raise TypeError(f"expect({what!r}) checks nothing; give one of {', '.join(bounds)}")
    for relation, bound in bounds.items():
        if bound is not None:
            _stages[-1].expect(what, got, relation, bound)


def require(present: Any, reason: str) -> None:
    """Ends the case as unsupported, for `reason`, unless a feature is `present`."""
    _stages[-1].require(present, reason)


def rounds(count: int) -> Iterable[int]:
    """`range(count)` that stays a loop in the C++ export."""
    return _stages[-1].rounds(count)


def on_rocm(*, since: str = "0.0", before: str | None = None) -> bool:
    """Whether the runtime is a ROCm in that range, for a replay of software whose calls depend on that."""
    release = _stages[-1].rocm_release()
    if release is None:
        return False
    return release.finished >= Release.parse(since) and not (
        before and release.finished >= Release.parse(before)
    )


def _show(value: object) -> str:
    if isinstance(value, bytes):
        return value.hex()
    if not isinstance(value, int) or value < MiB:
        return str(value)
    return format_bytes(value) if value <= TiB else hex(value)
