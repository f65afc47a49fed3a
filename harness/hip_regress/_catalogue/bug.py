"""What is known to go wrong with a case, and on which stacks."""

from collections.abc import Iterable
from dataclasses import dataclass

from hip_regress._errors import UsageError
from hip_regress._release import Release
from hip_regress._symptoms import RESOURCES, Leak, Symptom

IPC_MODES = ("legacy", "dmabuf")
DRIVERS = ("amdgpu-dkms", "mainline")


@dataclass(frozen=True)
class Conditions:
    """The parts of a stack that decide which bugs it has."""

    device: str
    release: Release | None  # None on CUDA
    ipc_mode: str | None
    driver: str


class Bug:
    """Any of `symptoms`, in ROCm releases from `since` up to, but not including, `fixed_in`.

    Without `seen_virtual` or `seen_hardware` it is only reported. A promised fix closes no range.
    """

    def __init__(
        self,
        *symptoms: Symptom,
        since: str | None = None,
        fixed_in: str | None = None,
        fix: str | None = None,
        fix_promised: str | None = None,
        cause: str | None = None,
        seen_virtual: Iterable[str] = (),
        seen_hardware: Iterable[str] = (),
        reported_on: Iterable[str] = (),
        ipc_mode: str | None = None,
        driver: str | None = None,
        variant: str | None = None,
        intermittent: bool = False,
        depends_on_driver: bool = False,
        deliberate: bool = False,
    ) -> None:
        self.symptoms = checked_symptoms(symptoms)
        self.since = None if since is None else _release(since)
        self.fixed_in = None if fixed_in is None else _release(fixed_in)
        self.fix = fix
        self.fix_promised = fix_promised
        self.cause = cause
        self.seen_virtual = _releases(seen_virtual)
        self.seen_hardware = _releases(seen_hardware)
        self.reported_on = as_tuple(reported_on)  # as the report words it
        self.ipc_mode = one_of("ipc_mode", ipc_mode, IPC_MODES)
        self.driver = one_of("driver", driver, DRIVERS)
        self.variant = variant
        self.intermittent = intermittent
        self.depends_on_driver = depends_on_driver
        self.deliberate = deliberate  # a difference from CUDA that AMD intends
        self._is_succeeded = False
        if self.since and self.fixed_in and self.since >= self.fixed_in:
            raise UsageError(
                f"the version range is empty: since={since!r} must come before fixed_in={fixed_in!r}"
            )
        for release in (*self.seen_virtual, *self.seen_hardware):
            if not self._spans(release):
                raise UsageError(f"the bug was seen on {release}, outside its version range; widen the range")

    def _spans(self, release: Release) -> bool:
        return (self.since is None or self.since <= release) and (
            self.fixed_in is None or release < self.fixed_in
        )


def link_successors(bugs: tuple[Bug, ...]) -> None:
    """Where one range begins as another ends, an upgrade is no cure, and must not be offered as one."""
    for bug in bugs:
        bug._is_succeeded = any(other.since and other.since == bug.fixed_in for other in bugs)


def applies(bug: Bug, conditions: Conditions) -> bool:
    return (
        conditions.release is not None
        and bug._spans(conditions.release)
        and bug.ipc_mode in (None, conditions.ipc_mode)
        and bug.driver in (None, conditions.driver)
    )


def was_seen(bug: Bug, conditions: Conditions) -> bool:
    return conditions.release in (bug.seen_virtual if conditions.device == "virtual" else bug.seen_hardware)


def checked_symptoms(symptoms: tuple[Symptom, ...]) -> tuple[Symptom, ...]:
    if not symptoms or not all(isinstance(symptom, Symptom) for symptom in symptoms):
        raise UsageError('name at least one symptom, such as Leak("vram") or Hang("hipFreeAsync")')
    for symptom in symptoms:
        if isinstance(symptom, Leak):
            one_of("a leak's resource", symptom.resource, RESOURCES)
    return symptoms


def one_of(name: str, value: str | None, choices: tuple[str, ...]) -> str | None:
    if value not in (None, *choices):
        raise UsageError(f"{name} is {value!r}; choose from {', '.join(choices)}")
    return value


def as_tuple(texts: Iterable[str]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str | float) else tuple(texts)


def _releases(texts: Iterable[str]) -> tuple[Release, ...]:
    return tuple(sorted(map(_release, as_tuple(texts))))


def _release(text: object) -> Release:
    if not isinstance(text, str):
        raise UsageError(f"malformed version range: write the release {text!r} in quotes")
    try:
        return Release.parse(text)
    except ValueError as error:
        raise UsageError(f"malformed version range: {error}") from None
