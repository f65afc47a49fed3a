"""A hunt's folder: findings.json, a case for each finding, and what the hunt needs to go on."""

import contextlib
import json
import os
import re
import textwrap
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from hip_regress._calls.sameness import same_failure
from hip_regress._calls.symptoms import Symptom
from hip_regress._errors import UsageError
from hip_regress._export.python import python_case
from hip_regress._export.text import WIDTH
from hip_regress._files import write_files
from hip_regress._hunt.corpus import CORPUS, Corpus
from hip_regress._hunt.investigation import Discovery, Suspicion, is_in_exit, shows_late
from hip_regress._hunt.move import MOVES
from hip_regress._hunt.steering import Lessons
from hip_regress._reports.terminal import describe_stack
from hip_regress._results.migrations import hunt_progress
from hip_regress._results.stored import read_json
from hip_regress._saved_text import as_text
from hip_regress._variables import settings_of

FINDINGS = "findings.json"
_STATE = "state.json"
_CASE = "cases/test_hunt_{:03}.py"
_UNNUMBERED = "HUNT-000"
_FORMAT = 1
_STACK = ("device", "gpu", "driver", "rocm_version", "cuda_version", "ipc_mode", "library_hashes")


@dataclass
class Finding:
    id: Annotated[str, msgspec.Meta(pattern=r"^HUNT-[0-9]{1,9}$")]
    symptom: dict[str, Any]
    known_as: str | None
    steps: int
    failures: int  # of `runs`, each in fresh processes
    runs: int
    case: str  # its file, in the folder
    rule: str  # of the model, which the runtime broke
    cites: str
    moves: list[str]
    marks: list[str] = field(default_factory=list)

    def has_the_cause_of(self, other: "Finding") -> bool:
        if self.known_as or other.known_as:
            return self.known_as == other.known_as
        symptom = Symptom.from_json(other.symptom)
        if not same_failure(Symptom.from_json(self.symptom), symptom):
            return False
        if shows_late(symptom):
            return set(self.moves) <= set(other.moves) or set(other.moves) <= set(self.moves)
        return self.moves[-1:] == other.moves[-1:]


@dataclass
class Summary:
    """As findings.json holds it."""

    format: int
    environment: dict[str, Any]
    seed: int
    seconds: float = 0
    programs: int = 0
    calls: int = 0
    unconfirmed: int = 0  # failures that did not come again
    without_verdict: dict[str, int] = field(default_factory=dict)  # programs, by the reason
    findings: list[Finding] = field(default_factory=list)
    against: dict[str, Any] | None = None  # the environment that the hunt compares with
    not_new: list[str] = field(default_factory=list)  # the causes of failures whose steps do not pass there

    @property
    def stack(self) -> str:
        against = f", against {describe_stack(self.against)}" if self.against else ""
        return describe_stack(self.environment) + against

    def is_on(self, environment: dict[str, Any], against: dict[str, Any] | None) -> bool:
        return all(
            settings_of(one) == settings_of(other) and all(one.get(key) == other.get(key) for key in _STACK)
            for one, other in ((self.environment, environment), (self.against or {}, against or {}))
        )


def read_summary(folder: Path, cure: str) -> Summary:
    try:
        summary = msgspec.convert(read_json(folder / FINDINGS), Summary)
        if summary.format != _FORMAT:
            raise ValueError(f"it has format {summary.format}, which needs a newer hip-regress")
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise UsageError(f"cannot read {folder / FINDINGS}: {error}; {cure}") from error
    return summary


@dataclass
class Progress:
    """Only the hunt reads it. One from another version is dropped, and no finding is lost by that."""

    version: str
    drawn: int = 0  # programs, including those that were never run
    lessons: Lessons = field(default_factory=Lessons)
    fruitless: dict[str, int] = field(default_factory=dict)  # investigations, by the suspicion's key
    open: list[Suspicion] = field(default_factory=list)


class Folder:
    def __init__(
        self,
        path: Path,
        environment: dict[str, Any],
        seed: int | None,
        new_seed: int,
        against: dict[str, Any] | None = None,
    ) -> None:
        self.path = path
        self.summary = Summary(_FORMAT, environment, new_seed if seed is None else seed, against=against)
        self.state = Progress(environment.get("hip_regress", ""))
        self.corpus = Corpus()
        self.is_resumed = (path / FINDINGS).exists()
        if self.is_resumed:
            self._resume(seed)
        elif any(not child.name.startswith(".") for child in path.iterdir()):
            raise UsageError(f"--out {path} holds files that are no hunt's; choose a new or empty folder")

    def _resume(self, seed: int | None) -> None:
        wanted, self.summary = self.summary, read_summary(self.path, "choose a new --out")
        if not self.summary.is_on(wanted.environment, wanted.against):
            raise UsageError(
                f"--out {self.path} holds a hunt on another stack ({self.summary.stack}); "
                "give the options that it had, or choose a new folder"
            )
        if seed not in (None, self.summary.seed):
            raise UsageError(
                f"--out {self.path} holds a hunt with seed {self.summary.seed}; "
                "leave --seed out to go on with it, or choose a new folder"
            )
        self.state.drawn = self.summary.programs
        with contextlib.suppress(UsageError):  # No finding is lost with it.
            self.corpus = Corpus.read(self.path / CORPUS)
        try:
            state = msgspec.convert(hunt_progress(read_json(self.path / _STATE)), Progress)
        except (OSError, ValueError, msgspec.ValidationError):
            return
        names = {turn.name for suspicion in state.open for turn in suspicion.recipe}
        if state.version == self.state.version and names <= MOVES.keys():
            self.state = state

    def save(self) -> None:
        stored = msgspec.to_builtins(self.summary)
        unused = () if self.summary.against or self.summary.not_new else ("against", "not_new")
        summary = json.dumps({key: stored[key] for key in stored if key not in unused}, indent=1) + "\n"
        state = json.dumps(msgspec.to_builtins(self.state))
        files = {FINDINGS: summary, _STATE: state, CORPUS: msgspec.json.encode(self.corpus).decode()}
        write_files(self.path, files, replace=True)

    def add(self, discovery: Discovery) -> Finding | None:
        """None if an earlier finding has the same cause."""
        move = MOVES[discovery.moves[-1]]
        is_late = is_in_exit(discovery.symptom)
        finding = Finding(
            _UNNUMBERED,
            discovery.symptom.to_json(),
            discovery.known_as,
            discovery.program.length,
            discovery.failures,
            discovery.runs,
            "",
            "A process can exit, whatever it still holds." if is_late else move.rule,
            "cudaDeviceReset" if is_late else move.cites,
            list(discovery.moves),
            list(discovery.marks),
        )
        text = self._story(finding, discovery.symptom)
        return self.adopt(finding, python_case(discovery.program, finding.id, text, **discovery.needs))

    def adopt(self, finding: Finding, case: str | None) -> Finding | None:
        """Gives it the next ID, unless an earlier finding has the same cause."""
        findings = self.summary.findings
        if any(earlier.has_the_cause_of(finding) for earlier in findings):
            return None
        number = 1 + max(map(_number_of, findings), default=0)
        while os.path.lexists(self.path / _CASE.format(number)):  # The user may have put a case there.
            number += 1
        if case is not None:
            renamed = re.sub(rf"(?i)(?<=hunt[-_]){_number_of(finding):03}\b", f"{number:03}", case)
            write_files(self.path, {_CASE.format(number): renamed})
        findings.append(replace(finding, id=f"HUNT-{number:03}", case=_CASE.format(number)))
        self.save()
        return findings[-1]

    def case_of(self, finding: Finding) -> str | None:
        """None if the user has moved it to their own reproducers."""
        path = self.path / _CASE.format(_number_of(finding))
        return as_text(path.read_bytes()) if path.is_file() else None

    def _story(self, finding: Finding, symptom: Symptom) -> str:
        title, _, rest = finding.rule.partition(". ")
        manual = "HIP's" if finding.cites.startswith("hip") else "CUDA's"
        story = [
            rest,
            f"The rule comes from the page on {finding.cites} in {manual} manual.",
            f"A hunt on {describe_stack(self.summary.environment)} saw this in {finding.failures} of "
            f"{finding.runs} runs: {symptom}.",
            f"That is {finding.known_as}." if finding.known_as else "",
        ]
        return f"{title.removesuffix('.')}.\n\n{textwrap.fill(' '.join(filter(None, story)), WIDTH)}"


def _number_of(finding: Finding) -> int:
    return int(finding.id.rpartition("-")[2])
