"""Runs one variant of a case to its result, with no need of pytest.

with open_stack(StackOptions(runtime="6.1.0")) as stack:
    finished = VariantRunner(stack, catalogue).run(entry, entry.variants[0])
"""

import inspect
import traceback
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

from hip_regress._calls.ledger import require_ran
from hip_regress._calls.symptoms import Crash, Hang
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.variants import Variant
from hip_regress._devices.base import Needs
from hip_regress._errors import HarnessError, Reason, UnsupportedError
from hip_regress._program.vocabulary import WORKER_FIXTURES
from hip_regress._results.baseline import Baseline
from hip_regress._results.model import VariantResult
from hip_regress._results.tally import Tally
from hip_regress._session.confirm import Attempt, Plan, observe
from hip_regress._session.interpret import interpret
from hip_regress._session.meter import MeasurementError
from hip_regress._session.resemblance import with_resemblance
from hip_regress._session.session import Session
from hip_regress._session.stack import Stack, gpu_trouble
from hip_regress._session.testbed import Testbed
from hip_regress._session.workers import Workers
from hip_regress._verdicts.expectation import expectation
from hip_regress._verdicts.observation import Evidence, Observation
from hip_regress._words import DeviceKind


@dataclass(frozen=True)
class Body:
    """The steps of a case. `call` runs once for each attempt, and raises a failure or gives it to `fail`."""

    call: Callable[[Session], None]
    fixtures: Collection[str] = ()  # the names of those that it uses
    path: Path | None = None  # the file in which to look for the line that failed
    refusal: str | None = None  # why the steps cannot be run, which is then the result


@dataclass(frozen=True)
class Finished:
    result: VariantResult
    evidence: Evidence | None
    halt: str | None  # why no further case may run on this machine
    stale_entry: str | None  # how the baseline's entry for it is out of date


@dataclass(frozen=True)
class VariantRunner:
    stack: Stack
    catalogue: Catalogue  # whose bugs may block a case
    baseline: Baseline | None = None
    repeat: int = 1
    allow_harmful: bool = False

    def run(self, entry: Entry, variant: Variant, body: Body | None = None) -> Finished:
        """Without a `body`, it calls the entry's function with our fixtures and the variant's arguments."""
        start = monotonic()
        body = body or body_of(entry, variant)
        recorded = expectation(self.catalogue, entry, variant, self.stack.traits)
        tally = Tally(entry.id, variant, recorded, self.baseline or Baseline(), self.repeat)
        while tally.wants_more:
            tally.add(self._observe(entry, body))
        result = tally.result(monotonic() - start)
        vram = self.stack.testbed.device.info.vram_total
        result = with_resemblance(result, tally.decisive, entry, self.catalogue, self.stack.traits, vram)
        return Finished(result, tally.evidence, tally.halt, tally.stale_entry(result))

    def _observe(self, entry: Entry, body: Body) -> Observation:
        if body.refusal:
            return Observation(error=body.refusal)
        try:
            needs = _needs_of(entry, self.stack, "vram" in body.fixtures, self.allow_harmful)
        except UnsupportedError as error:
            return interpret(error, under_test=False)
        return observe_body(self.stack.testbed, needs, body)


def _needs_of(entry: Entry, stack: Stack, measures_vram: bool, allow_harmful: bool) -> Needs:
    """What the case asks of the device. Raises UnsupportedError if this stack cannot give it."""
    traits = stack.traits
    if traits.device == DeviceKind.CUDA and entry.no_cuda_reference:
        raise UnsupportedError(f"CUDA is no reference: {entry.no_cuda_reference}", Reason.SKIPPED)
    is_harmful = stack.testbed.is_hardware and entry.may_harm(traits)
    if is_harmful and not allow_harmful:
        raise UnsupportedError(
            f"runs on a real GPU only with --allow-harmful: {entry.harmful}", Reason.HARMFUL
        )
    depends_on_mode = entry.ipc_mode or any(bug.ipc_mode for bug in entry.known)
    if depends_on_mode and stack.testbed.runtime and not traits.ipc_mode:
        raise UnsupportedError(
            "its verdict depends on the IPC mode, which cannot be told; give --ipc-mode", Reason.SKIPPED
        )
    if entry.ipc_mode not in (None, traits.ipc_mode):
        raise UnsupportedError(f"needs {entry.ipc_mode} IPC")
    # A case that fills the card must not do so beside others.
    exclusive = measures_vram or entry.vram is not None or is_harmful
    return Needs(
        entry.gpus,
        driver=entry.driver,
        drm_before=entry.drm_before,
        vram=entry.vram,
        exclusive=exclusive,
        harm_allowed=allow_harmful,
    )


def observe_body(testbed: Testbed, needs: Needs, body: Body) -> Observation:
    """What the steps do, confirmed where that is needed, before anything is expected of them."""
    cards: set[str] = set()

    def attempt(plan: Plan) -> Attempt:
        try:
            session = Session(testbed, needs, "resources" in body.fixtures, plan)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a caller's time limit too
            return Attempt(interpret(error, under_test=False), noisy=isinstance(error, MeasurementError))
        with session:
            cards.update(session.lease.cards)
            try:
                with session.watching(body.path):
                    body.call(session)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # sys.exit too
                session.fail(error, location_of(error, body.path))
            return session.conclude()

    return _with_health(observe(attempt, testbed.is_hardware), testbed, sorted(cards))


def body_of(entry: Entry, variant: Variant) -> Body:
    parameters = inspect.signature(entry.function).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    fixtures = [name for name in names if name not in variant.arguments]

    def call(session: Session) -> None:
        given = {name: fixture(session, name) for name in fixtures}
        require_ran(entry.function(**given, **variant.arguments), "the case")

    return Body(call, fixtures, entry.path)


def fixture(session: Session, name: str) -> object:
    if name in WORKER_FIXTURES:
        return session.spawn(name)
    if name == "workers":
        return Workers(session)
    if name == "resources":
        return session.resources
    if name != "vram":
        raise unknown_fixture(name)
    if session.vram is None:
        raise HarnessError(
            "name `vram` among the case's arguments: the GPU must be reserved before it starts"
        )
    return session.vram


def unknown_fixture(name: str | None) -> HarnessError:
    return HarnessError(f"the case asks for {name!r}, which is neither a fixture nor a variant")


def location_of(error: BaseException, path: Path | None) -> str:
    """The last line of the case's file that the error passed through."""
    name = path and path.name
    frames = [
        frame_summary
        for frame_summary in traceback.extract_tb(error.__traceback__)
        if Path(frame_summary.filename).name == name
    ]
    return f"{name}:{frames[-1].lineno}: {frames[-1].line}" if frames else ""


def _with_health(seen: Observation, testbed: Testbed, cards: list[str]) -> Observation:
    """A virtual GPU is thrown away with its case, and has no cards. A real one may be left wedged."""
    stops = [failure.symptom for failure in seen.failures if isinstance(failure.symptom, Hang | Crash)]
    if seen.halt or not (seen.error or stops):
        return seen
    event = f"a {stops[0].kind}" if stops else "an error"
    troubles = (gpu_trouble(testbed, card) for card in cards)
    return replace(seen, halt=next((f"after {event}, {trouble}" for trouble in troubles if trouble), None))
