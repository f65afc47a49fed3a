"""Whose fault a failure is, with the grounds, for people and for diagnosis.json."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from hip_regress._blame.naming import Name
from hip_regress._blame.reproducer import Reproducer
from hip_regress._calls.call import Call
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import StackTraits
from hip_regress._diagnose.setup_causes import SetupCause
from hip_regress._export.python import python_steps
from hip_regress._rules.rule import Breach
from hip_regress._text import counted

_MOST_SHOWN = 24  # lines of a replay


class Party(str, Enum):
    ROCM = "rocm"
    PROGRAM = "program"
    SETUP = "setup"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Blame:
    party: Party
    symptom: Symptom | None  # None if a rule was broken, and nothing failed
    call: Call | None = None  # of the program's, at which it shows
    reason: str = ""  # where none of the following speaks for itself
    breach: Breach | None = None
    cause: SetupCause | None = None
    name: Name | None = None
    reproducer: Reproducer | None = None

    @property
    def id(self) -> str | None:
        return self.name.match.id if self.name else None

    @property
    def culprit(self) -> Call | None:
        """The call that the user should look at."""
        return self.breach.call if self.breach else self.call

    def summary(self) -> Iterator[str]:
        yield f"{self._heading} {self.reason}".strip()
        if self.cause:
            yield from self.cause.lines()

    def lines(self) -> Iterator[str]:
        yield from self.summary()
        if self.breach:
            yield from breach_lines(self.breach)
        if self.name:
            yield from self._named(self.name)
        if self.call and not self.breach and (place := place_of(self.call)):
            yield f"    where:       {place}"
        if self.reproducer:
            program, steps = self.reproducer.program, python_steps(self.reproducer.program)
            length = counted(program.length, "step")
            yield f"    replay:      it fails alike without your program, in {length}:"
            yield from (f"        {line}" for line in steps[:_MOST_SHOWN] if line)
            yield from ["        ..."] * (len(steps) > _MOST_SHOWN)

    def to_json(self) -> dict[str, Any]:
        culprit = self.culprit
        return {
            "blame": self.party.value,
            "id": self.id,
            "rule": self.breach and self.breach.rule.name,
            "setup": self.cause and self.cause.to_json(),
            "call": culprit and culprit.function,
            "where": culprit and culprit.origin.where,
            "steps": self.reproducer and self.reproducer.program.length,
        }

    @property
    def _heading(self) -> str:
        return {
            Party.ROCM: f"The fault is ROCm's, and it is {'a known' if self.name else 'no known'} bug.",
            Party.PROGRAM: "The fault is the program's.",
            Party.SETUP: "The fault is in the set-up.",
            Party.UNKNOWN: "Whose fault it is, is not known.",
        }[self.party]

    def _named(self, name: Name) -> Iterator[str]:
        match = name.match
        yield f"{match.id:<9}  confirmed  {match.entry.title}"
        yield f"    why:         {match.reason}"
        if name.passes_on:
            yield f"    elsewhere:   the replay passes on {describe(name.passes_on)}, which lacks this bug"
        else:
            yield "    elsewhere:   no release that lacks this bug could run the replay"
        yield f"    status:      {match.fix}"
        if match.entry.workaround:
            yield f"    workaround:  {match.entry.workaround}"


def breach_lines(breach: Breach) -> Iterator[str]:
    rule, often = breach.rule, f" It does so {breach.count} times." if breach.count > 1 else ""
    yield f"{rule.name}: {breach.words}{often}"
    yield f"    call:        {breach.call}"
    if place := place_of(breach.call):
        yield f"    where:       {place}"
    if breach.earlier:
        place = place_of(breach.earlier)
        yield f"    earlier:     {breach.earlier}" + (f", at {place}" if place else "")
    yield f"    rule:        {rule.sentence} {rule.page.url}"
    yield f"    cure:        {rule.cure}"


def place_of(call: Call) -> str:
    """Many programs make every call through one wrapper, so the lines that called it are given too."""
    lines = ", from ".join(place.where for place in call.origin.places[:3])
    return ", in ".join(filter(None, [lines, call.origin.test]))


def describe(stack: StackTraits) -> str:
    return f"ROCm {stack.release}" + (f" with {stack.ipc_mode} IPC" if stack.ipc_mode else "")
