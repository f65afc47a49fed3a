"""A stopped program's threads, as its evidence keeps them and as the terminal shows them."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from hip_regress._diagnose.frames import runs_callback
from hip_regress._processes.backtraces import ProcessView
from hip_regress._text import counted
from hip_regress._verdicts.observation import Process, Thread

_MOST_GROUPS, _MOST_FRAMES, _WIDEST = 4, 12, 150
_IN_CALLBACK = "in a host function of the program's, for which its stream waits"
_PREAMBLE = re.compile(r" (_start$|__libc_start|start_thread|(__GI_)?_*clone)|/threading\.py:\d+ (run|_boot)")
_PARAMETERS = re.compile(r"(?<=\w)\([^()]{30,}\)")


def describe_process(
    name: str, pid: int, libraries: list[str], view: ProcessView | None, callers: Mapping[int, Thread]
) -> Process:
    """`callers` has what is known of the threads that made HIP calls. They come first, in that order."""
    process = Process(name=name, pid=pid, output="", libraries=libraries, threads=[], stacks="")
    seen = view.threads if view else {}
    blocks = []
    for id in dict.fromkeys([*callers, *sorted(seen)]):
        thread = callers.get(id) or Thread(id=id, name="", activity="", last_call="")
        if seen_thread := seen.get(id):
            activity = thread["activity"] or seen_thread.activity
            thread.update(
                {"name": seen_thread.name, "activity": activity, "kernel_wait": seen_thread.kernel_wait}
            )
        process["threads"].append(thread)
        call = f" in {thread['last_call']}" if "stuck_seconds" in thread else ""
        heading = f"Thread {id} ({thread['name']}), {thread['activity']}{call}"
        blocks.append("\n    ".join([heading, *(seen_thread.frames if seen_thread else ())]) + "\n")
    process["stacks"] = "\n".join(blocks)
    if view and view.trouble:
        process["stacks_note"] = f"no native stacks: {view.trouble}"
    return process


def show_threads(name: str, pid: int, view: ProcessView | None, doing: Mapping[int, str]) -> list[str]:
    """Those in `doing`, each with its stack. Threads that do the same in the same place are shown as one."""
    groups: defaultdict[tuple[str, Sequence[str]], list[int]] = defaultdict(list)
    callbacks = [id for id, thread in view.threads.items() if runs_callback(thread.frames)] if view else []
    for id, what in {**doing, **{id: _IN_CALLBACK for id in callbacks if id not in doing}}.items():
        groups[what, tuple(view.threads[id].frames if view and id in view.threads else ())].append(id)
    lines = []
    for (what, frames), ids in list(groups.items())[:_MOST_GROUPS]:
        who = f"thread {ids[0]}" if len(ids) == 1 else counted(len(ids), "thread")
        lines.append(f"{name} (process {pid}), {who}: {what}")
        shown = [_PARAMETERS.sub("()", frame) for frame in frames if not _PREAMBLE.search(frame)]
        if len(shown) > _MOST_FRAMES + 1:
            shown[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2] = ["..."]
        lines += [f"    {frame[:_WIDEST]}" for frame in shown]
    rest = Counter(what for (what, _), ids in list(groups.items())[_MOST_GROUPS:] for _ in ids)
    lines += [f"{name} (process {pid}), {counted(rest[what], 'more thread')}: {what}" for what in rest]
    return lines + ([f"No native stacks: {view.trouble}."] if view and view.trouble else [])
