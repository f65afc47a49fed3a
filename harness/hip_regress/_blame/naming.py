"""The one rule by which a failure gets the ID of a known bug. `diagnose`, `check` and `hunt` all ask here.

The bug's trigger must fire on the failure's steps, its symptom must be theirs, and its case must fail on this
stack. The steps must then pass on a stack where that case passes, if such a stack can be had.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hip_regress._blame.experiment import Experiment
from hip_regress._calls.program import Program
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import StackTraits, applies, bugs_of
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.records import records
from hip_regress._catalogue.variants import Variant
from hip_regress._errors import HarnessError, HipRegressError
from hip_regress._matching.ranking import Match
from hip_regress._runtimes import PINNED, is_installed
from hip_regress._session.resemblance import matches_of
from hip_regress._session.stack import Stack, StackOptions, open_stack
from hip_regress._session.variant import VariantRunner
from hip_regress._verdicts.observation import Observation, Observed
from hip_regress._words import DeviceKind

_MOST_SUSPECTS, _MOST_STACKS = 3, 3


class Other(NamedTuple):
    """A stack that differs from the one at hand only in these."""

    release: str | None  # None for the very same runtime
    ipc_mode: str | None


@dataclass(frozen=True)
class Name:
    match: Match
    reproduced: bool | None  # by its own case; None if that gave no verdict, or fails only by chance
    passes_on: StackTraits | None  # None if no stack without the bug could take the steps


class Lab:
    """The stack at hand, and the others that experiments have needed. Close it after use."""

    def __init__(
        self, stack: Stack, options: StackOptions, catalogue: Catalogue, allow_harmful: bool
    ) -> None:
        self.stack, self.catalogue, self.allow_harmful = stack, catalogue, allow_harmful
        self._options = options
        self._others: dict[Other, Stack | None] = {}
        self._cases: dict[tuple[str, str], tuple[Observed, tuple[Symptom, ...]]] = {}  # by ID and variant
        self._cleanup = contextlib.ExitStack()

    def close(self) -> None:
        self._cleanup.close()

    def name(
        self,
        experiment: Experiment,
        seen: Observation,
        case: Program,
        suspects: Sequence[Match] = (),
    ) -> Name | None:
        """`seen` is the case's failure. By default, the suspects are the bugs whose triggers it has met."""
        suspects = suspects or self._known(seen, self.stack)
        for match in suspects[:_MOST_SUSPECTS]:
            is_chancy = match.bug.intermittent or seen.raced
            reproduced = None if is_chancy else self._shows_in_its_case(experiment, match)
            if reproduced is False:
                continue
            passes_on, is_refuted = self._follow(experiment, match, case)
            if passes_on or not (is_refuted or self._fails_a_control(experiment, match)):
                return Name(match, reproduced, passes_on)
        return None

    def other(self, other: Other) -> Stack | None:
        """None if it cannot be had, as when its release is not installed and the machine is offline."""
        if other not in self._others:
            here = self.stack.environment
            runtime, release = (
                (other.release, None) if other.release else (here["library"], here["rocm_version"])
            )
            options = replace(self._options, runtime=runtime, rocm_version=release, ipc_mode=other.ipc_mode)
            self._others[other] = None
            with contextlib.suppress(HipRegressError):
                self._others[other] = self._cleanup.enter_context(open_stack(options))
        return self._others[other]

    def _known(self, seen: Observation, stack: Stack) -> list[Match]:
        matches = matches_of(seen, self.catalogue, stack.traits, stack.testbed.device.info.vram_total)
        return [match for match in matches if match.is_known]

    def _follow(self, experiment: Experiment, match: Match, case: Program) -> tuple[StackTraits | None, bool]:
        """A stack without the bug on which the steps pass, or else whether they failed alike on one."""
        is_refuted = False
        for stack in filter(None, map(self.other, list(self._without(match))[:_MOST_STACKS])):
            trial = experiment.try_on(stack, case)
            if trial.has_passed:
                return stack.traits, False
            if experiment.is_the_failure(trial.symptom) and (seen := experiment.observe_on(stack, case)):
                is_refuted |= not self._known(seen, stack)
        return None, is_refuted

    def _without(self, match: Match) -> Iterator[Other]:
        """The other IPC mode comes first, then what is installed, and then the newest."""
        here, entry = self.stack.traits, match.entry
        known = bugs_of(entry.known, match.variant)
        mode = {"legacy": "dmabuf", "dmabuf": "legacy"}.get(match.bug.ipc_mode or "")
        if mode and not any(applies(bug, replace(here, ipc_mode=mode)) for bug in known):
            yield Other(None, mode)
        modes: dict[str, str | None] = {}  # by release
        for record in sorted(
            records(DeviceKind.VIRTUAL), key=lambda one: one.traits.ipc_mode != here.ipc_mode
        ):
            measured, there = record.of(entry, match.variant), replace(record.traits, target=here.target)
            has_passed = bool(measured and measured.runs and not measured.failures) or not entry.is_ours
            is_clear = (
                has_passed and there.driver == here.driver and not any(applies(bug, there) for bug in known)
            )
            if is_clear and str(record.release) in PINNED and record.release != here.release:
                modes.setdefault(str(record.release), there.ipc_mode)
        for release in sorted(modes, key=lambda name: (not is_installed(name), -PINNED.index(name))):
            yield Other(release, modes[release])

    def _shows_in_its_case(self, experiment: Experiment, match: Match) -> bool | None:
        if not match.entry.has_its_driver(self.stack.traits):
            return False  # The virtual GPU would take on that driver, which the steps did not have.
        observed, symptoms = self._run(experiment, match, match.variant)
        if any(map(match.bug.shows_as, symptoms)):
            return True
        return False if observed is Observed.CORRECT else None

    def _fails_a_control(self, experiment: Experiment, match: Match) -> bool:
        controls = (variant for variant in match.entry.variants if variant.is_control)
        symptoms = (symptom for control in controls for symptom in self._run(experiment, match, control)[1])
        return any(map(experiment.is_the_failure, symptoms))

    def _run(
        self, experiment: Experiment, match: Match, variant: Variant
    ) -> tuple[Observed, tuple[Symptom, ...]]:
        if (match.id, variant.name) not in self._cases:
            stack = replace(self.stack, testbed=experiment.testbed_of(self.stack))
            finished = VariantRunner(stack, self.catalogue, allow_harmful=self.allow_harmful).run(
                match.entry, variant
            )
            if finished.halt:
                raise HarnessError(finished.halt)
            self._cases[match.id, variant.name] = finished.result.observed, tuple(finished.result.symptoms)
        return self._cases[match.id, variant.name]
