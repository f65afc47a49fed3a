"""What is known to go wrong with a case, and on which stacks."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from hip_regress._calls.hip import HipCalls
from hip_regress._calls.symptoms import RESOURCES, Crash, Error, Hang, Leak, Symptom
from hip_regress._calls.trigger import When
from hip_regress._catalogue.variants import Variant
from hip_regress._drm import DrmVersion, checked_limit, is_before
from hip_regress._errors import UsageError
from hip_regress._release import Release
from hip_regress._variables import describe_settings, settings_of
from hip_regress._words import AMD_DRIVERS, Build, IpcMode, Word

_REPORTED = r"(?:[0-9.]+ to )?([0-9]{1,3}(?:\.[0-9]{1,3}){1,2})\b"  # "7.2.1 nightly", "5.6 to 6.0.2"
Chosen = TypeVar("Chosen", bound=Word)


@dataclass(frozen=True)
class StackTraits:
    """The parts of a stack that decide which bugs it has, in the words that its run stored."""

    device: str
    release: Release | None  # None on CUDA
    ipc_mode: str | None
    driver: str
    target: str | None = None
    build: str | None = None
    # One record serves all versions: a bug that depends on this has a case that asks for it.
    drm: DrmVersion | None = field(default=None, compare=False)
    settings: str = ""  # the variables that change how the runtime behaves

    @classmethod
    def of(cls, environment: Mapping[str, Any]) -> "StackTraits":
        get = environment.get
        release = Release.parse(environment["rocm_version"]) if get("rocm_version") else None
        target = (get("target") or "").partition(":")[0] or None  # without features, such as xnack
        drm = DrmVersion.parse(environment["drm_version"]) if get("drm_version") else None
        device, driver = environment["device"], environment["driver"]
        settings = describe_settings(settings_of(environment))
        return cls(device, release, get("ipc_mode"), driver, target, get("build"), drm, settings)


class Bug:
    """What is known to go wrong with a case. A failure that fits it is a `known-bug`.

    Args:
        symptoms: How the case fails. Any one of them fits.
        since, fixed_in: The first ROCm release with the bug, and the first without it. These are not HIP's
            version numbers. If a bug came back, give a `Bug` for each range.
        ipc_mode, driver, drm_before, target: It shows only in that IPC mode, with that driver, with an older
            DRM version than that, or on those GPU targets, such as `"gfx1201"`.
        build: It shows only where ROCr was built with `"assertions"`, as in Debian, or for `"release"`.
        variant: It shows only in the variant of that name.
        title: The call at fault and what it does wrong, as the title of a report would say it.
        cause, where: The cause, and its function and file in the newest source that has the bug.
        introduced_by, fix: The addresses of the first bad commit, and of the one that fixed it.
        fix_promised: The release for which a fix was promised. A promise does not end the range.
        reported_on: The releases that the reports name.
        seen_virtual, seen_hardware: The releases on which you saw it. A pass is `fixed` only where the
            failure was seen. For our own cases, the measured records say that.
        checked_to: For a bug with no fix, the newest release whose source or reports show it.
        intermittent: It comes and goes, so a pass is `not-reproduced`.
        depends_on_driver: Which of its symptoms shows depends on the driver. Name every one that it may give.
        deliberate: It is a difference from CUDA that AMD intends.
        unpromised: CUDA or a later ROCm behaves otherwise, but HIP's manual promises neither behaviour.
        due_to: For a workload's replay, the IDs whose bug this is. The workload's verdict blames them.
        trigger: A `When` that any program must meet to have the bug, or a list of which one is enough. With
            it, `diagnose` and `hunt` can name the ID. It should fire on the case, and not on its control.
            Without one, the bug is taken to need the case's calls.
        after_effects: Symptoms that it can cause in other programs, but not in its own case. Each must name a
            call, a code, a signal, a resource or a value.
        blocks: Symptoms by which it stops any other case, which is then `unsupported`. Each is an `Error`
            with its call and code, or a `Hang` or a `Crash` with its call. Use it only if the bug strikes
            every such call, and otherwise give `blocked_by` to each case that it stops.
        blocks_after, blocks_from_size: It blocks only a process that has made one of these calls, or only a
            call on a buffer of at least this size. That must show in the worker's log, which has the first
            128 and the last 384 calls of each thread.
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
        drm_before: str | None = None,
        variant: str | None = None,
        intermittent: bool = False,
        depends_on_driver: bool = False,
        deliberate: bool = False,
        target: Iterable[str] = (),
        build: str | None = None,
        checked_to: str | None = None,
        blocks: Iterable[Symptom] = (),
        blocks_after: Iterable[str] = (),
        blocks_from_size: int = 0,
        due_to: Iterable[str] = (),
        trigger: When | Iterable[When] = (),
        after_effects: Iterable[Symptom] = (),
        introduced_by: str | None = None,
        unpromised: bool = False,
        title: str | None = None,
        where: str | None = None,
    ) -> None:
        self.symptoms = checked_symptoms(symptoms)
        self.since = None if since is None else checked_release(since)
        self.fixed_in = None if fixed_in is None else checked_release(fixed_in)
        self.introduced_by = introduced_by
        self.fix = fix
        self.fix_promised = fix_promised
        self.title = title
        self.cause = cause
        self.where = where
        self.seen_virtual = _releases(seen_virtual)
        self.seen_hardware = _releases(seen_hardware)
        self.reported_on = as_tuple(reported_on)  # as the report words it
        self.ipc_mode = one_of("ipc_mode", ipc_mode, IpcMode)
        self.driver = one_of("driver", driver, AMD_DRIVERS)
        self.drm_before = checked_limit(drm_before)
        self.variant = variant
        self.intermittent = intermittent
        self.depends_on_driver = depends_on_driver
        self.deliberate = deliberate
        self.unpromised = unpromised
        self.target = _targets(target)
        self.build = one_of("build", build, Build)
        self.checked_to = None if checked_to is None else checked_release(checked_to)
        self.blocks = _blocking((blocks,) if isinstance(blocks, Symptom) else tuple(blocks))
        self.blocks_after = tuple(map(_function, as_tuple(blocks_after)))
        self.blocks_from_size = blocks_from_size
        self.due_to = as_tuple(due_to)
        self.triggers = _triggers(trigger)
        self.after_effects = _after_effects(after_effects)
        self._is_succeeded = False
        if type(blocks_from_size) is not int or blocks_from_size < 0:
            raise UsageError(f"blocks_from_size is {blocks_from_size!r}; give bytes, as in 2 * GiB")
        if introduced_by is not None and not str(introduced_by).startswith("https://"):
            raise UsageError(
                f"introduced_by is {introduced_by!r}; give the commit's address, "
                "as in https://github.com/ROCm/rocm-systems/commit/HASH"
            )
        if (self.blocks_after or blocks_from_size) and not self.blocks:
            raise UsageError("blocks_after and blocks_from_size narrow `blocks`; name its symptoms")
        if self.checked_to and (self.fixed_in or not self._spans(self.checked_to)):
            raise UsageError("checked_to is a release inside an open range; drop it, or fixed_in")
        if self.since and self.fixed_in and self.since >= self.fixed_in:
            raise UsageError(
                f"the version range is empty: since={since!r} must come before fixed_in={fixed_in!r}"
            )
        for release in (*self.seen_virtual, *self.seen_hardware):
            if not self._spans(release):
                raise UsageError(f"the bug was seen on {release}, outside its version range; widen the range")

    @property
    def is_difference(self) -> bool:
        """Whether it is only a difference, and so is not counted as a bug."""
        return self.deliberate or self.unpromised

    @property
    def stated_releases(self) -> list[Release]:
        """The releases in which its case says that the bug was found."""
        reported = (re.match(_REPORTED, str(text)) for text in self.reported_on)
        found = [self.checked_to, *(Release.parse(match[1]) for match in reported if match)]
        return [*filter(None, found), *self.seen_virtual, *self.seen_hardware]

    @property
    def all_symptoms(self) -> list[Symptom]:
        """How it shows in its own case, and in any other program."""
        return list(dict.fromkeys((*self.symptoms, *self.blocks, *self.after_effects)))

    def shows_as(self, seen: Symptom) -> bool:
        return any(symptom.matches(seen) for symptom in self.symptoms)

    def _spans(self, release: Release) -> bool:
        """Whether the release has the bug, or may have it."""
        has_begun = self.since is None or release.includes(self.since) is not False
        return has_begun and not (self.fixed_in and release.includes(self.fixed_in))

    def _is_open_on(self, release: Release | None) -> bool:
        """Whether the range leaves open if the release has the bug, as for a nightly of the fix's cycle."""
        ends = filter(None, (self.since, self.fixed_in))
        return bool(release and self._spans(release) and None in map(release.includes, ends))


def link_successors(bugs: tuple[Bug, ...]) -> None:
    """Where one range begins as another ends, an upgrade is no cure, and must not be offered as one."""
    for bug in bugs:
        alongside = [other for other in bugs if not bug.variant or other.variant in (None, bug.variant)]
        bug._is_succeeded = any(other.since and other.since == bug.fixed_in for other in alongside)


def applies(bug: Bug, traits: StackTraits) -> bool:
    """Also where it only may, as on a pre-release of a release at which its range begins or ends."""
    return (
        traits.release is not None
        and bug._spans(traits.release)
        and bug.ipc_mode in (None, traits.ipc_mode)
        and bug.driver in (None, traits.driver)
        and is_before(traits.drm, bug.drm_before)
        and bug.build in (None, traits.build)
        and (not bug.target or traits.target in bug.target)
    )


def bugs_of(known: Iterable[Bug], variant: Variant) -> list[Bug]:
    return [bug for bug in known if not variant.is_control and bug.variant in (None, *variant.labels)]


def checked_symptoms(symptoms: tuple[Symptom, ...]) -> tuple[Symptom, ...]:
    if not symptoms or not all(isinstance(symptom, Symptom) for symptom in symptoms):
        raise UsageError('name at least one symptom, such as Leak("vram") or Hang("hipFreeAsync")')
    for symptom in symptoms:
        if isinstance(symptom, Leak):
            _check_choice("a leak's resource", symptom.resource, RESOURCES)
    return symptoms


def one_of(name: str, value: str | None, words: Iterable[Chosen]) -> Chosen | None:
    _check_choice(name, value, tuple(words))
    return next((word for word in words if word == value), None)


def as_tuple(texts: Iterable[str]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str | float) else tuple(texts)


def _check_choice(name: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value not in (None, *choices):
        raise UsageError(f"{name} is {value!r}; choose from {', '.join(choices)}")


def _blocking(symptoms: tuple[Symptom, ...]) -> tuple[Symptom, ...]:
    """These excuse failures of every case, so none may be a wildcard."""
    for symptom in symptoms:
        if (
            not isinstance(symptom, Error | Hang | Crash)
            or not symptom.call
            or getattr(symptom, "code", 0) is None
        ):
            raise UsageError(
                "`blocks` takes Error(call, code), Hang(call) or Crash(call); "
                "for anything wider, use `blocked_by` on the case that is blocked"
            )
    return symptoms


def _triggers(given: When | Iterable[When]) -> tuple[When, ...]:
    triggers = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(trigger, When) for trigger in triggers):
        raise UsageError(
            'a trigger is a When or a list of them, as in When("hipFree", after="hipIpcGetMemHandle")'
        )
    return cast(tuple[When, ...], triggers)


def _after_effects(given: Iterable[Symptom]) -> tuple[Symptom, ...]:
    """A wildcard would give the bug's name to whatever fails after its trigger."""
    symptoms = (given,) if isinstance(given, Symptom) else tuple(given)
    for symptom in symptoms and checked_symptoms(symptoms):
        if not any(getattr(symptom, name) for name in symptom.identity):
            raise UsageError(
                f"the after-effect {symptom.kind!r} is too wide; name its call, code, signal or value"
            )
    return symptoms


def _function(name: str) -> str:
    if not str(name).startswith(("hip", "hsa_")) or not hasattr(HipCalls, name):
        raise UsageError(f"blocks_after names {name!r}, which is not among the workers' calls; check it")
    return name


def _targets(texts: Iterable[str]) -> tuple[str, ...]:
    targets = as_tuple(texts)
    for target in targets:
        if not re.fullmatch(r"gfx[0-9a-f]{3,4}", str(target)):
            raise UsageError(f'target is {target!r}; name a GPU as the compiler does, as in "gfx942"')
    return targets


def _releases(texts: Iterable[str]) -> tuple[Release, ...]:
    return tuple(sorted(map(checked_release, as_tuple(texts))))


def checked_release(text: object) -> Release:
    if not isinstance(text, str):
        raise UsageError(f"malformed version range: write the release {text!r} in quotes")
    try:
        return Release.parse(text)
    except ValueError as error:
        raise UsageError(f"malformed version range: {error}") from None
