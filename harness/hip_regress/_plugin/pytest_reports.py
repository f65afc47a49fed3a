"""A verdict in pytest's terms, so that its summary, `-x` and `--junitxml` work as usual."""

from typing import Any, Literal

import pytest

from hip_regress._plugin.message import Message, Start
from hip_regress._reports.evidence import essentials
from hip_regress._reports.terminal import printable
from hip_regress._results.policy import Policy
from hip_regress._results.stacks import label
from hip_regress._results.verdict import Outcome


def opening_report(item: pytest.Item, start: Start) -> pytest.TestReport:
    """Sent before the case runs, so that a machine that goes down has said what it was doing."""
    report = pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "setup")
    start.attach_to(report)
    return report


def reports_for(item: pytest.Item, message: Message, policy: Policy) -> list[pytest.TestReport]:
    result = message.result
    words = printable(f"{message.id} {result.outcome}: {result.summary}")
    details = printable("\n".join([words, *(essentials(message.evidence) if message.evidence else [])]))

    def report(
        when: Literal["setup", "call", "teardown"],
        outcome: Literal["passed", "failed", "skipped"] = "passed",
        longrepr: Any = None,
        **extra: Any,
    ) -> pytest.TestReport:
        properties = [*item.user_properties, ("id", message.id), ("outcome", result.outcome.value)]
        properties += [("stack", label(message.environment))]
        keywords: dict[str, Literal[1]] = dict.fromkeys(item.keywords, 1)
        return pytest.TestReport(
            item.nodeid, item.location, keywords, outcome, longrepr, when, user_properties=properties, **extra
        )

    if result.outcome is Outcome.ERROR:
        verdict = report("setup", "failed", details)
    elif policy.rejects(message.id, result.outcome):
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
