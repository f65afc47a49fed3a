"""Tries replays of one failure on one stack, and shrinks them. It runs none that breaks a rule."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from time import monotonic

from hip_regress._blame.leak_checks import released_by, with_check
from hip_regress._blame.trial import Trial, impatient, observe, try_out
from hip_regress._calls.call import Call
from hip_regress._calls.constants import Code
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import function_named
from hip_regress._calls.program import Program, Step, walk
from hip_regress._calls.sameness import may_be
from hip_regress._calls.symptoms import Crash, Error, Hang, Leak, Symptom
from hip_regress._catalogue.bug import Bug, applies
from hip_regress._catalogue.entry import Entry
from hip_regress._matching.history import History
from hip_regress._matching.ranking import Match, rank, triggers_of
from hip_regress._matching.sighting import Sighting
from hip_regress._program.rehearsal import rehearse, rehearse_each
from hip_regress._program.shrinking import shrink, without
from hip_regress._program.vocabulary import ENDINGS
from hip_regress._rules.breaches import breaches_of
from hip_regress._rules.piles import pile_up
from hip_regress._rules.rule import Breach, Rule
from hip_regress._session.stack import Stack
from hip_regress._session.testbed import Testbed
from hip_regress._state.moment import Visibility
from hip_regress._state.state import State
from hip_regress._state.verbs import apply
from hip_regress._verdicts.observation import Observation

_MOST_RUNS, _MOST_SECONDS = 60, 60  # after which a replay is as short as it will get
_MOST_MENDED = 100  # steps, before a replay is given up
_MOST_OBSTACLES = 4  # other failures on the way to the one that is looked for


@dataclass
class Experiment:
    """Its programs lack a leak's check and the opening of their gates, which `as_case` adds."""

    stack: Stack
    symptom: Symptom
    gpus: int
    is_fault: bool = False  # of the GPU, which shows as an error or an abort, in whatever call
    excused: Rule | None = None  # the failing call may break it, since HIP should then refuse the call
    is_round_trip: bool = False  # how a leak is measured
    on_run: Callable[[], None] = lambda: None
    replay: Program = field(default=Program(()), init=False)
    suspects: list[Entry] = field(default_factory=list, init=False)  # whose triggers the whole replay meets
    _candidates: list[Entry] = field(default_factory=list)  # that have such a symptom on this stack
    _trials: dict[Program, Trial] = field(default_factory=dict)
    _doubted: set[Rule] = field(default_factory=set)  # that the whole replay may break
    _endings: dict[str | None, Step] = field(default_factory=dict)
    _last_rehearsed: tuple[Program | None, list[Match] | None] = None, None
    _began: float = field(default_factory=monotonic)

    def begin(self, replay: Program, entries: Iterable[Entry]) -> bool:
        """Whether the replay can be made to break no rule."""
        self._endings = {step.process: step for step in replay.steps if step.operation in ENDINGS}
        self.consider(entries)
        self.replay = self._mended(replay) or self.replay
        self._doubted = self._doubts_of(self.replay)
        self.suspects = [match.entry for match in self.met_by(self.replay) or ()]
        return bool(self.replay.steps)

    def consider(self, entries: Iterable[Entry]) -> bool:
        """Whether any of them has such a symptom on this stack."""
        self._candidates = [entry for entry in entries if any(map(self._may_be, entry.known))]
        return bool(self._candidates)

    def triggered_by(self, case: Program) -> list[Match]:
        """The known bugs that a rehearsal of the case meets, the best first."""
        history = History.of(self._calls_of(case), triggers_of(self._candidates), self._view)
        sighting = Sighting(self.symptom, history, self.stack.traits, has_own_code=False)
        return [match for match in rank(self._candidates, sighting) if match.is_known]

    def as_case(self, program: Program) -> Program | None:
        """None if the steps cannot show the failure."""
        if isinstance(self.symptom, Leak):
            return with_check(program, self.symptom, self.is_round_trip)
        gates = [step for step in program.steps if step.operation == "hold"]
        return Program((*program.steps, *(Step(step.process, "release", step.results) for step in gates)))

    def _mended(self, program: Program) -> Program | None:
        """Calls that were left out may have ordered the others. A wait stands in, or else the step goes.

        A free that came too soon is put last, where a leak may still show.
        """
        tried: Counter[int] = Counter()
        for _ in range(_MOST_MENDED):
            if not (step := self._first_breaking(program)):
                return program
            place = next(place for place, other in enumerate(program.steps) if other is step)
            tried[id(step)] += 1
            if tried[id(step)] == 1 and step.operation != "hipDeviceSynchronize":
                wait = Step(
                    next(filter(None, (inner.process for inner in walk([step])))), "hipDeviceSynchronize"
                )
                program = Program((*program.steps[:place], wait, *program.steps[place:]))
            elif tried[id(step)] == 2 and self._may_wait(step):
                program = Program((*(other for other in program.steps if other is not step), step))
            elif step.body is None:
                program = without(program, lambda other: other is step)
            else:
                break
        return None

    def reproduced(self, program: Program) -> Program | None:
        """The program, less any steps that fail in another way first, if the failure comes back."""
        for _ in range(_MOST_OBSTACLES):
            if self.fails(program):
                return program
            trial = self._trials.get(program)
            if not (trial and trial.symptom and trial.serial):
                break
            obstacle = str(trial.serial)
            if isinstance(trial.symptom, Hang):  # A host function that has long returned may look pending.
                obstacle = next((step.location for step in program if step.operation == "hold"), obstacle)
            program = without(program, lambda step: step.location == obstacle)  # noqa: B023
        return None

    def meeting(self, suspect: Entry) -> Program:
        """The fewest of the replay's steps that meet that bug's trigger. Nothing is run for this."""

        def still_meets(part: Program) -> bool:
            return self._is_true(part) and any(match.entry is suspect for match in self.met_by(part) or ())

        return shrink(self.replay, still_meets)

    def shrunk(self, program: Program, keeps_a_trigger: bool = False) -> Program:
        def still_fails(part: Program) -> bool:
            return self._is_true(part) and bool(self.met_by(part) or not keeps_a_trigger) and self.fails(part)

        return shrink(program, still_fails)

    def is_valid(self, program: Program) -> bool:
        return not self._breaches(self._calls_of(program))

    def fails(self, program: Program) -> bool:
        if program not in self._trials:
            is_spent = (
                len(self._trials) >= _MOST_RUNS or monotonic() - self._began > _MOST_SECONDS * self._scale
            )
            if is_spent or not (case := self._sound_case(program)):
                return False
            self._trials[program] = self.try_on(self.stack, case)
        return self.is_the_failure(self._trials[program].symptom)

    def try_on(self, stack: Stack, case: Program) -> Trial:
        self.on_run()
        return try_out(self.testbed_of(stack), case, self.gpus)

    def observe_on(self, stack: Stack, case: Program) -> Observation | None:
        """The failure, if it shows when the steps are run with a case's full care."""
        self.on_run()
        seen = observe(self.testbed_of(stack), case, self.gpus)
        failures = () if seen.error else seen.failures
        return next((failure for failure in failures if self.is_the_failure(failure.symptom)), None)

    def testbed_of(self, stack: Stack) -> Testbed:
        return impatient(stack.testbed) if isinstance(self.symptom, Hang) else stack.testbed

    def is_the_failure(self, seen: Symptom | None) -> bool:
        """Memory that was spoilt may end a process by either signal."""
        if seen is None:
            return False
        if self.is_fault:
            return any(fault.matches(seen) for fault in FAULTS)
        wanted = self.symptom.pattern()
        return may_be(replace(wanted, signal=None) if isinstance(wanted, Crash) else wanted, seen)

    @property
    def most_memory(self) -> int:
        """That the replay holds of one GPU at a time."""
        state, most = State(), 0
        for call in rehearse(self.replay):
            apply(state, call)
            most = max(most, *state.held.values(), 0)
        return most

    @property
    def _scale(self) -> float:
        return self.stack.testbed.timeout_scale * (5 if self.stack.testbed.is_hardware else 1)

    @property
    def _view(self) -> Visibility:
        return Visibility(True, True, self.stack.testbed.device.info.vram_total, self.gpus)

    def _may_wait(self, step: Step) -> bool:
        is_a_free = Verb.RELEASES in function_named(step.operation).verbs
        return is_a_free and isinstance(self.symptom, Leak) and step.process not in self._endings

    def _may_be(self, bug: Bug) -> bool:
        return applies(bug, self.stack.traits) and any(may_be(its, self.symptom) for its in bug.all_symptoms)

    def _is_true(self, part: Program) -> bool:
        """Leaving a step out can lead to a bug that the program never met, or to a call that may be wrong."""
        met = self.met_by(part)
        is_another_bug = met is None or any(match.entry not in self.suspects for match in met)
        return not is_another_bug and self._doubts_of(part) <= self._doubted

    def _doubts_of(self, program: Program) -> set[Rule]:
        breaches = breaches_of(self._calls_of(program), self._view, is_wary=True)
        return {breach.rule for breach in breaches} - {pile_up}

    def met_by(self, program: Program) -> list[Match] | None:
        """The known bugs that a rehearsal meets, the best first. None if it is no sound case."""
        if self._last_rehearsed[0] is not program:
            case = self._sound_case(program)
            self._last_rehearsed = program, self.triggered_by(case) if case else None
        return self._last_rehearsed[1]

    def _sound_case(self, program: Program) -> Program | None:
        tested = [step for step in program.steps if step.operation == "under_test"]
        if not isinstance(self.symptom, Leak) and not (tested and _is_whole(tested[0])):
            return None
        # Were a process to live on, memory might leak in it that its end has freed.
        endings = (self._endings.get(step.process) for step in program.steps if step.operation == "spawn")
        if isinstance(self.symptom, Leak) and not all(end in program.steps for end in filter(None, endings)):
            return None
        if Leak("files").matches(self.symptom) and self._forgets_a_release(program):
            return None
        case = self.as_case(program)
        return case if case and self.is_valid(case) else None

    def _forgets_a_release(self, part: Program) -> bool:
        """What is never destroyed may leave its files on any ROCm."""
        made = {thing for step in part.steps for thing in step.makes}
        return not made.isdisjoint(released_by(self.replay.steps) - released_by(part.steps))

    def _first_breaking(self, program: Program) -> Step | None:
        calls = list(rehearse_each(program.steps))
        breaking = {id(breach.call) for breach in self._breaches([call for own in calls for call in own])}
        pairs = zip(program.steps, calls, strict=True)
        return next((step for step, own in pairs if not breaking.isdisjoint(map(id, own))), None)

    def _breaches(self, calls: list[Call]) -> list[Breach]:
        return [
            breach
            for breach in breaches_of(calls, self._view)
            if not (breach.rule.is_presumed or breach.rule is pile_up)
            if not (breach.only_explains and breach.rule is self.excused)
        ]

    def _calls_of(self, case: Program) -> list[Call]:
        """Up to the failure, which the last of them has."""
        calls: list[Call] = []
        for step, own in zip(case.steps, rehearse_each(case.steps), strict=True):
            calls += own
            if step.operation == "under_test" and own and not isinstance(self.symptom, Leak):
                code = self.symptom.code if isinstance(self.symptom, Error) else None
                return [*calls[:-1], replace(calls[-1], code=code, results={})]
        return calls


FAULTS = (Error(None, Code.hipErrorIllegalAddress), Crash(None, "SIGABRT"))


def _is_whole(tested: Step) -> bool:
    """A read needs what was written before it, and any other step is under test alone."""
    operations = [step.operation for step in walk(tested.body or ())]
    return bool(operations) and ("host_fill" in operations) == ("host_expect" in operations)
