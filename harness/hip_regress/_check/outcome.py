"""What a check has found, on each stack."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from hip_regress._blame.reproducer import Reproducer
from hip_regress._calls.origin import Origin

NEW = "new"  # stands for the ID of a bug that the catalogue lacks


class Kind(str, Enum):
    BUG = "bug"
    MISUSE = "misuse"
    EXPOSURE = "exposure"


@dataclass
class Finding:
    kind: Kind
    name: str  # the bug's ID, or the rule's name
    title: str
    origin: Origin
    words: str  # what happened
    advice: str = ""
    link: str = ""
    reproducer: Reproducer | None = None
    is_past: bool = False  # an exposure to a bug that only older releases have
    accepted: str | None = None  # the user's reason

    @property
    def fails(self) -> bool:
        return self.kind is not Kind.EXPOSURE and self.accepted is None

    def to_json(self) -> dict[str, Any]:
        is_rule = self.kind is Kind.MISUSE
        return {
            "kind": self.kind.value,
            "id": None if is_rule or self.name == NEW else self.name,
            "rule": self.name if is_rule else None,
            "test": self.origin.test,
            "where": self.origin.where,
            "callers": [place.where for place in self.origin.callers],
            "title": self.title,
            "message": self.words,
            "advice": self.advice or None,
            "accepted": self.accepted,
        }


@dataclass
class Run:
    """Of the command, on one stack."""

    runtime: str  # the release that its processes really loaded
    exit_status: int | None  # None if we ended it
    environment: dict[str, Any]
    tests: dict[str, str] = field(default_factory=dict)  # each one's outcome
    findings: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # why a run with no finding would be no all-clear
    notes: list[str] = field(default_factory=list)

    @property
    def status(self) -> int:
        if self.exit_status != 0 or any(finding.fails for finding in self.findings):
            return 1
        return 3 if self.gaps else 0

    def findings_of(self, test: str | None) -> list[Finding]:
        """Without the exposures."""
        own = (finding for finding in self.findings if finding.origin.test == test)
        return [finding for finding in own if finding.kind is not Kind.EXPOSURE]

    def to_json(self) -> dict[str, Any]:
        return {
            "runtime": self.runtime,
            "exit_status": self.exit_status,
            "findings": [finding.to_json() for finding in self.findings],
            "tests": self.tests,
            "gaps": self.gaps,
            "notes": self.notes,
            "environment": self.environment,
        }


@dataclass
class Outcome:
    runs: list[Run]
    stale: Sequence[str] = ()  # the entries that accept nothing, in words

    @property
    def status(self) -> int:
        statuses = {run.status for run in self.runs}
        return 1 if 1 in statuses else max(statuses)

    @property
    def headings(self) -> list[str]:
        """One for each run. Two builds of one release are numbered."""
        names = [run.runtime for run in self.runs]
        return [
            f"{name} ({names[:place].count(name) + 1})" if names.count(name) > 1 else name
            for place, name in enumerate(names)
        ]

    @property
    def tests(self) -> list[str]:
        found = (finding.origin.test for run in self.runs for finding in run.findings)
        return list(dict.fromkeys(filter(None, [*(test for run in self.runs for test in run.tests), *found])))

    def grouped(self, *kinds: Kind) -> list["Group"]:
        """The findings of one name at one line, from every test and stack. Those that fail come first."""
        groups: dict[object, Group] = {}
        for heading, run in zip(self.headings, self.runs, strict=True):
            for finding in (finding for finding in run.findings if finding.kind in kinds):
                line = None if finding.kind is Kind.EXPOSURE else finding.origin.where
                group = groups.setdefault(
                    (finding.kind, finding.name, line, finding.accepted), Group(finding)
                )
                group.stacks[heading] = group.tests[finding.origin.test] = None
        return sorted(groups.values(), key=lambda group: not group.first.fails)

    @property
    def exposures(self) -> list[Finding]:
        """One for each ID, but for those that a run has shown to be a bug."""
        met = {group.first.name for group in self.grouped(Kind.BUG)}
        return [group.first for group in self.grouped(Kind.EXPOSURE) if group.first.name not in met]


@dataclass
class Group:
    first: Finding
    stacks: dict[str, None] = field(default_factory=dict)
    tests: dict[str | None, None] = field(default_factory=dict)
