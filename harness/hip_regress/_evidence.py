"""What is kept of a failure, as `evidence.json` stores it. Times are seconds since the case began."""

from typing import TypedDict


class Step(TypedDict):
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
    stacks: str  # of a hang; of a crash, Python's alone


class _EvidenceExtras(TypedDict, total=False):
    symptom: str
    kind: str
    culprit: str  # the process that showed the symptom
    inherited: dict[str, str]  # those of `variables` that the user had set
    system: str
    cpu: str
    private: dict[str, str]  # the user and host names that occur above, and what a bundle says instead


class Evidence(_EvidenceExtras):
    location: str  # the line of the case that failed
    timeline: list[Step]
    processes: list[Process]
    vram: list[tuple[float, int]]
    driver_log: list[str]
    variables: dict[str, str]
    command: str  # runs it again
