"""From the runs of one variant to its result. The worst run decides: nothing is retried until it passes.

A bug that comes and goes excuses a failure only as long as that failure comes and goes too.
"""

from dataclasses import replace

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.records import Measured
from hip_regress._catalogue.variants import Variant
from hip_regress._results.baseline import Baseline
from hip_regress._results.chance import fails_more_often, intermittent_symptoms
from hip_regress._results.model import VariantResult
from hip_regress._text import counted
from hip_regress._verdicts.expectation import Expectation, explain
from hip_regress._verdicts.observation import Evidence, Observation, Observed
from hip_regress._verdicts.verdict import Outcome, Verdict, settle

# A rare bug may stop a case this many times, or in a quarter of its runs.
_MOST_STRIKES = 4


class Tally:
    def __init__(
        self, id: str, variant: Variant, recorded: Expectation, baseline: Baseline, wanted: int
    ) -> None:
        """`recorded` is what the catalogue expects. The baseline's entry for this variant comes first."""
        self.halt: str | None = None
        self._variant = variant
        self._baseline = baseline
        self._entry = baseline.rule_for(id, variant)
        self._rule = self._entry[1] if self._entry else None
        self._expected = self._rule.override(recorded) if self._rule else recorded
        self._on_record = recorded.known
        self._wanted = wanted
        self._most_strikes = max(_MOST_STRIKES, wanted // 4)
        self._runs = self._failures = 0
        self._strikes: list[str] = []  # a note for each run that another case's rare bug has struck
        self._symptoms: dict[Symptom, Symptom] = {}  # the first of each pattern
        self._in_set_up = False
        self._software = ""
        self._worst: tuple[Observation, Verdict] | None = None

    @property
    def wants_more(self) -> bool:
        no_verdict = self._worst is not None and not self._worst[0].state.is_verdict
        return self._runs < self._wanted and not no_verdict and not self.halt

    @property
    def evidence(self) -> Evidence | None:
        return self._worst[0].evidence if self._worst else None

    @property
    def decisive(self) -> Observation:
        assert self._worst is not None
        return self._worst[0]

    def add(self, seen: Observation) -> None:
        settled, verdict = settle(seen, self._expected, self._runs + 1)
        if verdict.by_chance and not seen.halt:
            self._strikes.append(verdict.note)
            if len(self._strikes) > self._most_strikes:
                settled, verdict = self._without_rare_bugs(seen)
            elif verdict.outcome is Outcome.UNSUPPORTED:
                return  # it told nothing, so another run takes its place
            else:
                self._wanted += 1
        seen = settled
        self._runs += 1
        self._failures += bool(seen.failures)
        for failure in seen.failures:
            assert failure.symptom
            self._symptoms.setdefault(failure.symptom.pattern(), failure.symptom)
            self._in_set_up |= not failure.under_test
        self.halt = seen.halt
        self._software = seen.software or self._software
        if self._worst is None or verdict.outcome.severity > self._worst[1].outcome.severity:
            self._worst = seen, verdict

    def _without_rare_bugs(self, seen: Observation) -> tuple[Observation, Verdict]:
        rare = [known for known in self._expected.blockers if known.intermittent]
        steady = tuple(known for known in self._expected.blockers if not known.intermittent)
        settled, verdict = settle(seen, replace(self._expected, blockers=steady), self._runs + 1)
        symptoms = [failure.symptom for failure in seen.failures if failure.symptom]
        ids = {known.id: None for known in rare if any(map(known.matches, symptoms))}
        note = f"it came {len(self._strikes)} times, too often to be {' or '.join(map(str, ids))}"
        self._wanted = 0
        return settled, verdict._replace(note=f"{verdict.note}; {note}")

    def _with_frequency(self, verdict: Verdict) -> Verdict:
        on_record = next((known.rate for known in self._expected.known if known.rate), None)
        always = Measured(self._runs, self._runs)
        if verdict.outcome is not Outcome.KNOWN_BUG or self._failures < self._runs or on_record is None:
            return verdict
        if not fails_more_often(always, on_record):
            return verdict
        count = f"{on_record.failures} of {on_record.runs}"
        return Verdict(Outcome.CHANGED, f"on record for this stack: it fails in only {count} runs")

    def result(self, seconds: float) -> VariantResult:
        assert self._worst is not None
        seen, verdict = self._worst[0], self._with_frequency(self._worst[1])
        if self._strikes and verdict.outcome.is_correct:
            also = f"{counted(len(self._strikes), 'other run')} told nothing: {self._strikes[0]}"
            verdict = verdict._replace(note="; ".join(filter(None, [verdict.note, also])))
        shown = seen.symptom and seen.symptom.pattern()
        # A bug on record explains only the step under test.
        on_record = () if self._in_set_up and verdict.outcome is not Outcome.KNOWN_BUG else self._on_record
        deliberate, due_to = explain([*self._symptoms.values()], on_record)
        return VariantResult(
            name=self._variant.name,
            control=self._variant.is_control,
            outcome=verdict.outcome,
            observed=Observed.UNSUPPORTED if verdict.outcome is Outcome.UNSUPPORTED else seen.state,
            symptom=seen.symptom,
            note=verdict.note,
            reason=verdict.reason,
            blocked_by=verdict.blocked_by,
            waiver=self._rule.waiver_for(verdict.outcome) if self._rule else None,
            runs=self._runs,
            failures=self._failures,
            race=seen.raced,
            seconds=round(seconds, 3),
            under_test=not self._in_set_up,
            other_symptoms=tuple(symptom for pattern, symptom in self._symptoms.items() if pattern != shown),
            intermittent=self._intermittent(verdict),
            deliberate=deliberate,
            due_to=due_to,
            software=self._software,
        )

    def stale_entry(self, result: VariantResult) -> str | None:
        why = self._rule and self._rule.outdated_by(result)
        return self._baseline.stale(self._entry[0], why) if self._entry and why else None

    def _intermittent(self, verdict: Verdict) -> tuple[Symptom, ...]:
        symptoms = intermittent_symptoms(self._expected)
        if verdict.outcome is Outcome.NOT_REPRODUCED:  # a race that always failed here has passed by chance
            symptoms += tuple(
                symptom for known in self._expected.known if known.certain for symptom in known.symptoms
            )
        return symptoms
