"""Runs each reproducer item, as often as its verdict needs, in the process that collected it."""

import contextlib
import traceback
from collections.abc import Generator
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

import pytest
from _pytest.runner import runtestprotocol

from hip_regress._calls.symptoms import Crash, Hang
from hip_regress._errors import HarnessError, HipRegressError, Reason, UnsupportedError
from hip_regress._plugin.collection import PLANNED, Planned
from hip_regress._plugin.fixtures import SESSION, WORKER_FIXTURES
from hip_regress._plugin.message import Message, Start, opening_report, reports_for
from hip_regress._results.chance import intermittent_symptoms
from hip_regress._results.expectation import expectation
from hip_regress._results.model import Slot
from hip_regress._results.observation import Observation
from hip_regress._results.tally import Tally
from hip_regress._results.verdict import Outcome
from hip_regress._session.confirm import Attempt, Plan, observe
from hip_regress._session.interpret import interpret
from hip_regress._session.job import Job
from hip_regress._session.needs import needs_of
from hip_regress._session.session import Session
from hip_regress._session.stack import Stack, gpu_trouble
from hip_regress._session.vram import MeasurementError


@dataclass
class _Current:
    plan: Plan
    following: pytest.Item | None
    cleanup: contextlib.ExitStack
    refusal: BaseException | None = None  # why no session could be opened


class Runner:
    def __init__(self, job: Job, stack: Stack) -> None:
        self._job = job
        self._options = job.options
        self._policy = job.policy
        self._baseline = job.baseline
        self._stack = stack
        self._current: _Current | None = None
        self._cards: tuple[str, ...] = ()  # that the last attempt used

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if PLANNED not in item.stash:
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        planned = item.stash[PLANNED]
        start = Start(
            Slot(planned.entry.id, planned.variant.name, self._job.machine), self._stack.environment
        )
        item.ihook.pytest_runtest_logreport(report=opening_report(item, start))
        message = self._run(item, nextitem, planned)
        for report in reports_for(item, message, self._policy):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        if message.halt:
            item.session.shouldstop = message.halt
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._current is None:
            return
        assert isinstance(item, pytest.Function)
        stack, fixtures = self._stack, item.fixturenames
        needs = needs_of(item.stash[PLANNED].entry, stack, "vram" in fixtures, self._options.allow_harmful)
        session = Session(stack.testbed, needs, "resources" in fixtures, self._current.plan)
        item.stash[SESSION] = self._current.cleanup.enter_context(session)
        # What runs next is this item again, or the one after it.
        upcoming = {*fixtures, *getattr(self._current.following, "fixturenames", ())}
        session.prepare_successor([name for name in WORKER_FIXTURES if name in upcoming])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if self._current is not None and call.excinfo is not None:
            error = _translated(call.excinfo.value)
            if SESSION in item.stash:
                item.stash[SESSION].fail(error, _location(call.excinfo.value, item.stash[PLANNED].entry.path))
            else:
                self._current.refusal = error
            # This report is never shown, and rendering its traceback is slow.
            call.excinfo = None if call.when != "setup" else call.excinfo
        return (yield)

    def _run(self, item: pytest.Item, nextitem: pytest.Item | None, planned: Planned) -> Message:
        entry, variant, stack, job = planned.entry, planned.variant, self._stack, self._job
        tally = Tally(variant, self._options.repeat)
        start = monotonic()
        traits = stack.traits
        expected = expectation(job.catalogue, entry, variant, traits)
        intermittent = intermittent_symptoms(expected)
        slot, rule = self._baseline.rule_for(entry.id, variant) or (None, None)
        if rule:
            expected, intermittent = rule.override(expected), rule.symptoms if rule.intermittent else ()
        while tally.wants_more:
            seen = observe(lambda plan: self._attempt(item, nextitem, plan), stack.testbed.is_hardware)
            tally.add(_with_health(seen, stack, self._cards), expected)
        if evidence := tally.evidence:
            evidence["command"] = replace(self._options, device=traits.device).command_for(entry.id)
        result = tally.result(monotonic() - start)
        if result.outcome is Outcome.NOT_REPRODUCED:  # a race that always failed here has passed by luck
            intermittent += tuple(
                each for known in expected.known if known.certain for each in known.symptoms
            )
        result = replace(result, intermittent=intermittent, machine=job.machine)
        notes = self._baseline.notes(job.catalogue, stack.environment)
        if slot and rule:
            result = rule.review(result)
            if why := rule.outdated_by(result):
                notes.append(self._baseline.stale(slot, why))
        return Message(
            entry.id,
            entry.title,
            result,
            planned.position,
            planned.siblings,
            stack.environment,
            evidence,
            tally.halt,
            notes,
        )

    def _attempt(self, item: pytest.Item, nextitem: pytest.Item | None, plan: Plan) -> Attempt:
        with contextlib.ExitStack() as cleanup:
            current = self._current = _Current(plan, nextitem, cleanup)
            try:
                reports = runtestprotocol(item, log=False, nextitem=nextitem)
            finally:
                self._current = None
            if SESSION not in item.stash:
                assert current.refusal is not None
                seen = interpret(current.refusal, under_test=False)
                return Attempt(seen, noisy=isinstance(current.refusal, MeasurementError))
            session = item.stash[SESSION]
            del item.stash[SESSION]
            if not any(report.when == "call" for report in reports):
                session.fail(HarnessError("pytest did not call the case; drop --setup-only or --setup-plan"))
            self._cards = session.lease.cards
            return session.conclude()


def _with_health(seen: Observation, stack: Stack, cards: tuple[str, ...]) -> Observation:
    """A virtual GPU is thrown away with its case, and has no cards. A real one may be left wedged."""
    if seen.halt or not (seen.error or isinstance(seen.symptom, Hang | Crash)):
        return seen
    event = f"a {seen.symptom.kind}" if seen.symptom else "an error"
    troubles = (gpu_trouble(stack.testbed, card) for card in cards)
    return replace(seen, halt=next((f"after {event}, {trouble}" for trouble in troubles if trouble), None))


def _translated(error: BaseException) -> BaseException:
    if isinstance(error, pytest.skip.Exception):
        return UnsupportedError(error.msg or "skipped", Reason.SKIPPED)
    if isinstance(error, pytest.FixtureLookupError):
        return HipRegressError(
            f"the case asks for {error.argname!r}, which is neither a fixture nor a variant"
        )
    return error


def _location(error: BaseException, path: Path) -> str:
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).name == path.name
    ]
    return f"{path.name}:{frames[-1].lineno}: {frames[-1].line}" if frames else ""
