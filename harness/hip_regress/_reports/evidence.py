"""A failure's evidence, for people: its files, and the few lines that the terminal shows."""

import json
import re
import shlex
from typing import Any

from hip_regress._processes.crash_stack import HEADING
from hip_regress._reports.terminal import describe_stack, shown_environment
from hip_regress._text import printable, printable_command
from hip_regress._units import format_bytes
from hip_regress._verdicts.observation import Evidence, Process, Thread, TimelineRow

_MOST_THREADS, _LAST_STEPS, _LAST_OUTPUT = 8, 4, 3
_LOG_VARIABLE = "AMD_LOG_LEVEL"


def evidence_files(evidence: Evidence, environment: dict[str, Any]) -> dict[str, str]:
    """By name. A file that would be empty is left out."""
    processes = evidence["processes"]
    texts = {
        "summary.txt": _lines(
            [describe_stack(environment), evidence.get("symptom", ""), *essentials(evidence)]
        ),
        "timeline.txt": _lines([_timeline_line(step) for step in evidence["timeline"]]),
        "stacks.txt": "\n".join(filter(None, map(_backtraces, processes))),
        "libraries.txt": "\n".join(_libraries(process) for process in processes if process["libraries"]),
        "vram.csv": _lines(["seconds,bytes", *(f"{time},{used}" for time, used in evidence["vram"])]),
        "driver.log": _lines(evidence["driver_log"]),
    }
    for process in processes:
        name = re.sub(r"[^A-Za-z0-9]+", "-", process["name"]).strip("-")[:60]
        name += f"-{process['pid']}" if f"output-{name}.txt" in texts else ""
        texts[f"output-{name}.txt"] = process["output"]
    whole_environment = shown_environment(environment) | {"variables": evidence["variables"]}
    return {
        **{name: printable(text) for name, text in texts.items() if text},
        "environment.json": json.dumps(whole_environment, indent=1) + "\n",
        "evidence.json": json.dumps(evidence) + "\n",
    }


def essentials(evidence: Evidence) -> list[str]:
    offers_log = "ROCM_PATH" in evidence["variables"] and _LOG_VARIABLE not in evidence["variables"]
    return [
        *findings(evidence),
        f"again: {rerun_command(evidence)}",
        *(["       (--rocm-log adds ROCm's own log to the evidence)"] if offers_log else []),
    ]


def findings(evidence: Evidence) -> list[str]:
    """What the evidence shows, in a few lines."""
    culprit = next(
        (process for process in evidence["processes"] if process["name"] == evidence.get("culprit")), None
    )
    lines = [f"at {evidence['location']}"] if evidence["location"] else []
    lines += _stuck_threads(evidence, culprit) or _last_steps(evidence)
    if evidence.get("kind") == "leak" and evidence["vram"] and evidence["vram"][-1][1]:
        levels = [used for _, used in evidence["vram"]]
        peak, end = format_bytes(max(levels)), format_bytes(levels[-1])
        lines.append(f"VRAM in use: {peak} at the peak, {end} at the end")
    if culprit:
        lines += [f"{culprit['name']} said: {line[:200]}" for line in _last_words(culprit)]
        lines += [culprit["stacks_note"]] if "stacks_note" in culprit else []
    return lines + [f"driver: {line}" for line in evidence["driver_log"][:2]]


def rerun_command(evidence: Evidence) -> str:
    return printable_command(" ".join([*assignments(evidence.get("inherited", {})), evidence["command"]]))


def assignments(variables: dict[str, str]) -> list[str]:
    return [f"{name}={shlex.quote(value)}" for name, value in variables.items() if name.isidentifier()]


def _stuck_threads(evidence: Evidence, culprit: Process | None) -> list[str]:
    stuck = [
        f"{_who(process['name'], thread['number'])}: {_doing(thread)}"
        for process in evidence["processes"]
        for thread in process["threads"]
        if "stuck_seconds" in thread
    ]
    if len(stuck) > _MOST_THREADS:
        stuck[_MOST_THREADS - 1 :] = [f"and {len(stuck) - _MOST_THREADS + 1} more threads"]
    if stuck or not culprit or not culprit["threads"]:
        return stuck
    activities = [thread["activity"] for thread in culprit["threads"]]
    counts = ", ".join(f"{activities.count(activity)} {activity}" for activity in sorted(set(activities)))
    return [*_last_steps(evidence), f"{culprit['name']} is in no traced call; its threads: {counts}"]


def _last_steps(evidence: Evidence) -> list[str]:
    steps = evidence["timeline"]
    unfinished = [step for step in steps if step["seconds"] is None][-_MOST_THREADS:]
    chosen = unfinished if len(unfinished) > 1 else steps[-_LAST_STEPS:]
    names = [_who(step["process"], step["thread"]) for step in chosen]
    width = max(map(len, names), default=0)
    return [f"{name:<{width}}  {_step_words(step)}" for name, step in zip(names, chosen, strict=True)]


def _last_words(process: Process) -> list[str]:
    """The end of its output, without the backtraces that it prints as it dies."""
    said = process["output"].partition("Fatal Python error")[0].partition(HEADING)[0]
    return [line for line in said.splitlines() if line.strip()][-_LAST_OUTPUT:]


def _doing(thread: Thread) -> str:
    if "stuck_seconds" in thread:
        return f"{thread['activity']}, {thread['stuck_seconds']} s into {thread['last_call']}"
    return thread["activity"] + (f", after {thread['last_call']}" if thread["last_call"] else "")


def _backtraces(process: Process) -> str:
    if not (process["threads"] or process["stacks"] or "stacks_note" in process):
        return ""
    lines = [_heading(process), process.get("stacks_note", "")]
    for thread in process["threads"]:
        name = _who(process["name"], thread["number"]) if "number" in thread else thread["name"]
        wait = f" [{thread['kernel_wait']}]" if thread.get("kernel_wait") else ""
        lines.append(f"{thread['id']:>8}  {name:<16}  {_doing(thread)}{wait}")
    return _lines(lines) + (f"\n{process['stacks']}" if process["stacks"] else "")


def _libraries(process: Process) -> str:
    return _lines([_heading(process), process.get("libraries_note", ""), *process["libraries"]])


def _heading(process: Process) -> str:
    ending = f", ended by {process['ending']}" if "ending" in process else ""
    return f"== {process['name']} (process {process['pid']}{ending})"


def _who(process: str, thread: int) -> str:
    return f"{process}/{thread}" if thread else process


def _step_words(step: TimelineRow) -> str:
    return f"{step['text']} -> {step['result']}" if step["call"] else step["text"]


def _timeline_line(step: TimelineRow) -> str:
    took = f"  [{step['seconds'] * 1000:.3f} ms]" if step["call"] and step["seconds"] else ""
    return f"{step['time']:10.6f}  {_who(step['process'], step['thread']):<12}  {_step_words(step)}{took}"


def _lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines if line)
