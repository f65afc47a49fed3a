"""What one run of a case did, before anything is expected of it, and what is kept of a failure.

`Evidence` is laid out as `evidence.json` stores it. Its times are seconds since the case began.
"""

from dataclasses import dataclass, field, replace
from typing import TypedDict

from hip_regress._calls.call import Call
from hip_regress._calls.symptoms import Symptom
from hip_regress._errors import Reason
from hip_regress._words import Word


class TimelineRow(TypedDict):
    time: float
    seconds: float | None  # None if it never returned
    process: str  # empty for the harness's own steps
    thread: int  # 0 is the main thread; a race counts from 1
    call: str  # the HIP function; empty if the step is not a GPU call
    text: str
    result: str


class _ThreadExtras(TypedDict, total=False):
    number: int  # as in the timeline, if it made any call
    stuck_seconds: float  # how long its last call has lasted, if that never returned
    kernel_wait: str  # the kernel function in which it sleeps


class Thread(_ThreadExtras):
    id: int
    name: str
    activity: str  # "asleep", "spinning", "in the kernel" or "stopped"
    last_call: str


class _ProcessExtras(TypedDict, total=False):
    ending: str  # "SIGSEGV" or "exit 0", if it had ended
    stacks_note: str  # why they are less than the full ones
    libraries_note: str  # likewise


class Process(_ProcessExtras):
    name: str
    pid: int
    output: str
    libraries: list[str]
    threads: list[Thread]  # of a hang
    stacks: str  # of a hang or a crash


class _SourcesExtras(TypedDict, total=False):
    pytest: str  # the case's file, if plain pytest ran it
    import_from: list[str]  # and then the folders from which it imported


class Sources(_SourcesExtras):
    """A private case as it ran. Its files are named as in a bundle."""

    files: dict[str, str]
    lacks: list[str]  # what it uses, but is not among them
    folders: list[str]  # where they were


class _EvidenceExtras(TypedDict, total=False):
    symptom: str
    kind: str
    culprit: str  # the process that showed the symptom
    inherited: dict[str, str]  # those of `variables` that the user had set
    system: str
    cpu: str
    private: dict[str, str]  # the names and folders that occur above, and what a bundle says instead
    given: list[str]  # what the processes were given and is repeated above; a bundle leaves it out
    kernels: list[str]  # the files of the case's own kernels, until `sources` has them
    sources: Sources


class Evidence(_EvidenceExtras):
    location: str  # the line of the case that failed
    timeline: list[TimelineRow]
    processes: list[Process]
    vram: list[tuple[float, int]]
    driver_log: list[str]
    variables: dict[str, str]
    command: str  # runs it again


@dataclass(frozen=True)
class Lead:
    """What led up to a failure, as far as it tells whether another case's bug was at work."""

    calls: frozenset[str] = frozenset()  # that the failing process had made with success
    size: int = 0  # of the buffer that the failing call was about, if that is known
    history: tuple[Call, ...] = field(default=(), compare=False)  # of all workers
    has_gaps: bool = field(default=False, compare=False)
    has_programs: bool = field(default=False, compare=False)  # whose calls are not logged


class Observed(Word):
    """What a case did, whatever was expected."""

    CORRECT = "correct"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"
    ERROR = "error"

    @property
    def is_verdict(self) -> bool:
        return self in (Observed.CORRECT, Observed.FAILED)


@dataclass(frozen=True)
class Observation:
    """Correct behaviour, unless one of `symptom`, `unsupported` and `error` is set."""

    symptom: Symptom | None = None
    under_test: bool = False  # the symptom came from the step under test, not from set-up
    unsupported: str | None = None
    error: str | None = None
    raced: bool = False
    software: str = ""  # the version and origin of the real software that the case ran
    evidence: Evidence | None = None
    lead: Lead = Lead()
    halt: str | None = None  # why no further case may run on this machine
    reason: Reason = Reason.ABSENT  # why it is unsupported, if it is
    further: tuple["Observation", ...] = ()  # other failures of the same run, which do not follow from it

    @property
    def failures(self) -> tuple["Observation", ...]:
        """Each on its own."""
        return tuple(replace(failure, further=()) for failure in (self, *self.further) if failure.symptom)

    @property
    def state(self) -> Observed:
        if self.error:
            return Observed.ERROR
        if self.unsupported:
            return Observed.UNSUPPORTED
        return Observed.FAILED if self.symptom else Observed.CORRECT
