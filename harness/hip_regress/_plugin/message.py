"""What a process that runs cases tells the one that records them: its agenda, then each start and result.

Results are pytest's reports, so that its summary, `-x` and `--junitxml` work. Our own data rides on reports
as plain text, so xdist carries it.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import pytest

from hip_regress._plugin import KEY
from hip_regress._reports.evidence import essentials
from hip_regress._reports.outcomes import variant_summary
from hip_regress._results.model import Slot, VariantResult
from hip_regress._results.stacks import label
from hip_regress._results.stored import variant_from
from hip_regress._text import printable
from hip_regress._verdicts.observation import Evidence
from hip_regress._verdicts.verdict import Outcome, Policy

_ATTRIBUTE, _START_ATTRIBUTE = "hip_regress_result", "hip_regress_start"


@dataclass(frozen=True)
class Agenda:
    slots: dict[str, list[str]] = field(default_factory=dict)  # each item's ID and variant, by its node ID
    required: dict[str, list[str]] = field(default_factory=dict)  # all the variants of each required ID
    excluded: list[str] = field(default_factory=list)
    workloads: list[dict[str, Any]] = field(default_factory=list)  # those of the chosen replays, as stored
    spared: list[list[str]] = field(default_factory=list)  # as in `Policy`


@dataclass(frozen=True)
class Refusal:
    """Why a process cannot run anything."""

    words: str
    exit_status: int


def report_of(notice: Agenda | Refusal) -> pytest.CollectReport:
    """xdist sends on only those collection reports that did not pass, and each reason only once."""
    text = json.dumps(asdict(notice))
    if isinstance(notice, Refusal):
        report = pytest.CollectReport("", "failed", notice.words, None)
    else:
        report = pytest.CollectReport(KEY, "skipped", ("", 0, text), None)
    setattr(report, KEY, text)
    return report


def notice_in(report: pytest.CollectReport) -> Agenda | Refusal:
    data = json.loads(getattr(report, KEY))
    if report.failed:
        return Refusal(**data)
    report.outcome = "passed"  # so that pytest counts no skipped file
    return Agenda(**data)


@dataclass(frozen=True)
class Start:
    slot: Slot
    environment: dict[str, Any]

    def attach_to(self, report: pytest.TestReport) -> None:
        setattr(report, _START_ATTRIBUTE, json.dumps([self.slot, self.environment]))

    @classmethod
    def take_from(cls, report: pytest.TestReport) -> "Start | None":
        if (text := vars(report).pop(_START_ATTRIBUTE, None)) is None:
            return None
        slot, environment = json.loads(text)
        return cls(Slot(*slot), environment)


@dataclass(frozen=True)
class Message:
    id: str
    title: str
    result: VariantResult
    position: int  # among the variants of this ID
    siblings: int  # how many of them this run has
    environment: dict[str, Any]
    evidence: Evidence | None = None
    halt: str | None = None
    baseline_notes: list[str] = field(default_factory=list)

    def attach_to(self, report: pytest.TestReport) -> None:
        setattr(report, _ATTRIBUTE, json.dumps(asdict(self) | {"result": self.result.to_json()}))

    @classmethod
    def take_from(cls, report: pytest.TestReport) -> "Message | None":
        """pytest keeps every report to the end, so the evidence comes off it."""
        if (text := vars(report).pop(_ATTRIBUTE, None)) is None:
            return None
        data = json.loads(text)
        return cls(**data | {"result": variant_from(data["result"])})


def opening_report(item: pytest.Item, start: Start) -> pytest.TestReport:
    """Sent before the case runs, so that a machine that goes down has said what it was doing."""
    report = pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "setup")
    start.attach_to(report)
    return report


def reports_for(item: pytest.Item, message: Message, policy: Policy) -> list[pytest.TestReport]:
    result = message.result
    words = printable(f"{message.id} {result.outcome}: {variant_summary(result)}")
    details = printable("\n".join([words, *(essentials(message.evidence) if message.evidence else [])]))

    def report(
        when: Literal["setup", "call", "teardown"],
        outcome: Literal["passed", "failed", "skipped"] = "passed",
        longrepr: Any = None,
        **extra: Any,
    ) -> pytest.TestReport:
        properties = [*item.user_properties, ("id", message.id), ("outcome", result.outcome.value)]
        properties += [("stack", printable(label(message.environment)))]
        properties += [("reason", result.reason.value)] if result.reason else []
        keywords: dict[str, Literal[1]] = dict.fromkeys(item.keywords, 1)
        return pytest.TestReport(
            item.nodeid, item.location, keywords, outcome, longrepr, when, user_properties=properties, **extra
        )

    if result.outcome is Outcome.ERROR:
        verdict = report("setup", "failed", details)
    elif policy.rejects(message.id, result.outcome, result.name):
        verdict = report("call", "failed", details)
    elif result.outcome is Outcome.UNSUPPORTED:
        verdict = report("call", "skipped", (str(item.path), (item.location[1] or 0) + 1, words))
    elif result.outcome is Outcome.KNOWN_BUG:
        verdict = report("call", "skipped", details, wasxfail=words)
    elif result.outcome is Outcome.FIXED:
        verdict = report("call", wasxfail=words)
    else:
        verdict = report("call")
    verdict.duration = result.seconds
    message.attach_to(verdict)
    return [verdict, report("teardown")]
