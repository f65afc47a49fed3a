"""Finds the descriptors and the pinned pages that the runtime keeps in a process for what was given back.

Only what changes while a thread is inside a call can be told from the program's own, so the follower holds
the thread before and after those calls.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hip_regress._calls.call import Call
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import family_of, function_named
from hip_regress._diagnose.debts import SMALLEST_LEAK
from hip_regress._state.objects import Object
from hip_regress._state.state import State
from hip_regress._units import KiB, MiB

# A dma-buf, the virtual GPU's stand-in for one, or the shared memory of an event or a pool. The runtime opens
# its sockets and devices once, and another thread may open any ordinary file meanwhile.
_OF_AN_OBJECT = re.compile(r"^/dmabuf:|^anon_inode:dmabuf|/gpu-[^/]+/buffers/|^/dev/shm/(hip_|0x)")
_FEWEST_DESCRIPTORS = 2  # The runtime may keep one for its next use.
_ALIGNMENT = 2 * MiB
_MOST_GIVERS = 64

_Descriptor = tuple[int, int]  # its number and inode
_Span = tuple[int, int]


@dataclass(frozen=True)
class Remnant:
    resource: str
    amount: int
    givers: tuple[Call, ...]


@dataclass
class _Opened:
    object: Object | None  # None if the call failed
    giver: Call  # the last that let go of it, or else the one that opened it


class Remnants:
    def __init__(self, state: State) -> None:
        self.found: list[Remnant] = []
        self._state = state
        self._before: dict[int, set[_Descriptor]] = {}  # by the thread that is in such a call
        self._calls: dict[int, Call] = {}
        self._opened: dict[str, dict[_Descriptor, _Opened]] = {}  # by process
        self._pinned: dict[str, dict[_Span, tuple[int, Call]]] = {}  # with the bytes that stayed

    def begin(self, pid: int, thread: int) -> None:
        self._before[thread] = _descriptors_of(pid)

    def add(self, call: Call) -> None:
        """The state must have taken the call already."""
        if call.thread in self._before:
            self._calls[call.thread] = call
        if opened := self._opened.get(call.process):
            objects = self._objects_of(call, Verb.RELEASES, Verb.UNMAPS)
            programs = {**call.arguments, **call.results}.get("fd")
            for descriptor, known in list(opened.items()) if objects or programs is not None else ():
                known.giver = call if known.object in objects else known.giver
                if descriptor[0] == programs:
                    del opened[descriptor]
        if "pointer" in call.results and (pinned := self._pinned.get(call.process)):
            for span in [span for span in pinned if span[0] <= call.results["pointer"] < span[1]]:
                del pinned[span]  # The runtime had kept it to use it again.

    def end(self, pid: int, thread: int) -> None:
        before, call = self._before.pop(thread, None), self._calls.pop(thread, None)
        if before is None or call is None:
            return
        if family_of(call.function) == "hipHostFree":
            self._look_at_pages(pid, call)
            return
        object = next(iter(self._objects_of(call, Verb.EXPORTS, Verb.IMPORTS)), None)
        # A pool may keep a buffer that was freed, with all that goes with it.
        if call.code or (object and not object.parent):
            opened = self._opened.setdefault(call.process, {})
            for descriptor in _descriptors_of(pid) - before:
                if descriptor[0] != call.results.get("fd"):
                    opened[descriptor] = _Opened(None if call.code else object, call)

    def conclude(self, pid: int, process: str) -> None:
        """The process is about to end."""
        opened, pinned = self._opened.pop(process, {}), self._pinned.pop(process, {})
        still_open = _descriptors_of(pid) if opened else set()
        givers = [
            known.giver
            for descriptor, known in opened.items()
            if descriptor in still_open
            and not (known.object and any(hold.process == process for hold in known.object.holders))
        ]
        if len(givers) >= _FEWEST_DESCRIPTORS:
            self._report("descriptors", len(givers), givers)
        resident = dict(_resident(pid)) if pinned else {}
        for resource, is_shared in (("memory", False), ("shared memory", True)):
            kept = [
                (min(size, resident[span][0]), giver)
                for span, (size, giver) in pinned.items()
                if span in resident and resident[span][1] == is_shared
            ]
            if (amount := sum(size for size, _ in kept)) >= SMALLEST_LEAK:
                self._report(resource, amount, [giver for _, giver in kept])

    def _report(self, resource: str, amount: int, givers: list[Call]) -> None:
        """Of the processes that leak the same, the one that leaks most is kept."""
        calls = sorted({id(call): call for call in givers}.values(), key=lambda call: call.end_ns)
        rivals = [remnant for remnant in self.found if remnant.resource == resource]
        rivals.append(Remnant(resource, amount, tuple(calls[-_MOST_GIVERS:])))
        self.found = [remnant for remnant in self.found if remnant.resource != resource]
        self.found.append(max(rivals, key=lambda remnant: remnant.amount))

    def _objects_of(self, call: Call, *verbs: Verb) -> list[Object]:
        subjects = [
            effect.subject for effect in function_named(call.function).effects if effect.verb in verbs
        ]
        holds = ((self._state.hold_of(call, subject), call.arguments.get(subject)) for subject in subjects)
        return [(self._state.mapping_at(hold, value) or hold).object for hold, value in holds if hold]

    def _look_at_pages(self, pid: int, call: Call) -> None:
        """Its very mapping must still be there, since another thread may map anything in its place."""
        hold = self._state.hold_of(call, "pointer")
        if call.code or not hold or not re.search(rf"^0*{hold.value:x}-", _read(pid, "maps"), re.MULTILINE):
            return
        for (start, end), (size, _) in _resident(pid):
            if size and start == hold.value and 0 <= end - start - hold.size < _ALIGNMENT:
                self._pinned.setdefault(call.process, {})[start, end] = size, call


def _descriptors_of(pid: int) -> set[_Descriptor]:
    found = set()
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                if _OF_AN_OBJECT.search(os.readlink(entry.path)):
                    found.add((int(entry.name), entry.stat().st_ino))
    return found


def _resident(pid: int) -> Iterator[tuple[_Span, tuple[int, bool]]]:
    """Each mapping, with its bytes in memory and whether it is shared."""
    mappings = re.findall(
        r"^(\w+)-(\w+) ...(.) .*?^Rss: *(\d+)", _read(pid, "smaps"), re.MULTILINE | re.DOTALL
    )
    for start, end, sharing, size in mappings:
        yield (int(start, 16), int(end, 16)), (int(size) * KiB, sharing == "s")


def _read(pid: int, name: str) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    return ""
