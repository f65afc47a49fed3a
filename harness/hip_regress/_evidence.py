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


class Thread(TypedDict):
    id: int
    name: str
    activity: str  # "asleep", "spinning", "in the kernel" or "stopped"
    last_call: str


class Process(TypedDict):
    name: str
    pid: int
    output: str
    libraries: list[str]
    threads: list[Thread]  # of a hang
    stacks: str  # of a hang


class Evidence(TypedDict):
    location: str  # the line of the case that failed
    timeline: list[Step]
    processes: list[Process]
    vram: list[tuple[float, int]]
    driver_log: list[str]
    variables: dict[str, str]
    command: str  # runs it again
