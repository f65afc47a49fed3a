"""Finds the calls that a failure may depend on, among however many a program has made."""

import pickle
import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from hip_regress._calls.call import Call
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import function_named
from hip_regress._state.objects import Gpu, Hold, Object
from hip_regress._state.order import Queue
from hip_regress._state.process import POINTER
from hip_regress._state.state import State, queue_of
from hip_regress._state.verbs import apply

_MOST_CALLS = 600
_RECENT = 250  # calls before the failure, which count whatever they are about
_ALIKE = 40  # of one function's calls on one object, at each end of that object's life
_TIDY_EVERY = 20_000  # calls; by then the state has forgotten the holds that were given back
_CLEANING = {Verb.RELEASES, Verb.UNMAPS, Verb.TRIMS, Verb.FINISHES, Verb.MAY_FINISH, Verb.TELLS}
_GATES = {Verb.CALLS_BACK, Verb.AWAITS_OTHERS, Verb.LAUNCHES}


class Source(NamedTuple):
    """The call that gave a value."""

    serial: int
    result: str
    offset: int = 0  # of an address, from the one that the call gave


class Linked(NamedTuple):
    """A call, with what the state knew of its values."""

    serial: int
    function: str
    process: str
    thread: int
    code: int | None
    arguments: dict[str, Any]
    sources: dict[str, Source]  # by argument; a kernel's pointers are "pointers.0" and so on
    size: int  # of what it made
    device: int  # its thread's
    objects: tuple[int, ...]  # that it is about, or has made
    gates: tuple[int, ...]  # if it never returned, the calls whose work may still have held up a stream


class Lineage:
    """It reads the calls once, into a database that lies in a temporary file."""

    def __init__(self, calls: Iterable[Call]) -> None:
        self.gpus: dict[str, dict[int, Gpu]] = {}  # that each process sees, by its own numbers
        self._database = sqlite3.connect("")
        self._database.executescript("""
            CREATE TABLE calls (serial INTEGER PRIMARY KEY, process, linked);
            CREATE TABLE uses (object, function, serial, PRIMARY KEY (object, function, serial))
                WITHOUT ROWID;
        """)
        self._firsts: dict[tuple[str, str], int] = {}  # by process and function
        linker = _Linker()
        for call in calls:
            if call.function == "see":
                self.gpus.setdefault(call.process, {})[call.arguments["device"]] = call.arguments["gpu"]
            linked = linker.link(call)
            self._firsts.setdefault((call.process, call.function), call.serial)
            row = call.serial, call.process, pickle.dumps(tuple(linked))
            self._database.execute("INSERT INTO calls VALUES (?, ?, ?)", row)
            uses = [(object, call.function, call.serial) for object in linked.objects]
            self._database.executemany("INSERT INTO uses VALUES (?, ?, ?)", uses)

    def close(self) -> None:
        self._database.close()

    def end_of(self, serial: int) -> int:
        """The last call on what that call is about, or the end of a process that then still held it."""
        objects = self._call(serial).objects
        query = f"SELECT max(serial) FROM uses WHERE object IN ({', '.join('?' * len(objects))})"
        return self._database.execute(query, objects).fetchone()[0] or serial

    def end_of_cleaning(self, serial: int) -> int:
        """The last of the calls after that one with which the program goes on giving things back."""
        following = "SELECT serial FROM calls WHERE serial > ? LIMIT ?"
        for (later,) in self._database.execute(following, (serial, _ALIKE)).fetchall():
            function = self._call(later).function
            if function != "send" and not function_named(function).verbs <= _CLEANING:
                break
            serial = later
        return serial

    def leading_to(self, serials: Sequence[int], end: int) -> list[Linked]:
        """These calls and the lives of their objects up to `end`, and then what else their processes did."""
        found: dict[int, Linked] = {}
        seen: set[int] = set()
        self._gather(serials, end, found, seen)
        processes = {linked.process for linked in found.values()}
        marks = ", ".join("?" * len(processes))
        recent = self._database.execute(
            f"SELECT serial FROM calls WHERE serial <= ? AND process IN ({marks}) "
            "ORDER BY serial DESC LIMIT ?",
            (end, *processes, _RECENT),
        )
        firsts = [
            first for (process, _), first in self._firsts.items() if process in processes and first <= end
        ]
        for serial in (*firsts, *(serial for (serial,) in recent.fetchall())):
            if len(found) < _MOST_CALLS:
                self._gather([serial], end, found, seen)
        return [found[serial] for serial in sorted(found)]

    def _gather(self, serials: Iterable[int], end: int, found: dict[int, Linked], seen: set[int]) -> None:
        """The nearest come first. Once there are enough, it adds only the calls that gave their values."""
        waiting = deque(serials)
        while waiting:
            if (serial := waiting.popleft()) in found:
                continue
            linked = found[serial] = self._call(serial)
            waiting += [*(source.serial for source in linked.sources.values()), *linked.gates]
            for object in linked.objects:
                if object not in seen and len(found) + len(waiting) < _MOST_CALLS:
                    seen.add(object)
                    waiting += self._life_of(object, end)

    def _life_of(self, object: int, end: int) -> Iterator[int]:
        function = ""
        following = "SELECT min(function) FROM uses WHERE object = ? AND function > ?"
        while function := self._database.execute(following, (object, function)).fetchone()[0]:
            for order, most in (("DESC", _ALIKE), ("ASC", 2)):
                rows = self._database.execute(
                    "SELECT serial FROM uses WHERE object = ? AND function = ? AND serial <= ? "
                    f"ORDER BY serial {order} LIMIT ?",
                    (object, function, end, most),
                )
                yield from (serial for (serial,) in rows.fetchall())

    def _call(self, serial: int) -> Linked:
        (row,) = self._database.execute("SELECT linked FROM calls WHERE serial = ?", (serial,)).fetchone()
        return Linked(*pickle.loads(row))


class _Linker:
    def __init__(self) -> None:
        self._state = State()
        self._numbers: dict[Object, int] = {}
        self._aged: set[Object] = set()  # those that had no holder at the last tidying
        self._next_number = count(1)
        self._gates: dict[Queue, int] = {}

    def link(self, call: Call) -> Linked:
        state, function = self._state, function_named(call.function)
        process = state.process(call.process)
        sources: dict[str, Source] = {}
        objects: set[Object] = set()
        for name, value, hold in self._holds_in(call):
            inherited = (other.made_by for other in hold.object.holders if call.function == "read")
            if maker := hold.made_by or next(filter(None, inherited), None):
                result = next((its for its, given in maker.results.items() if given == hold.value), "pointer")
                sources[name] = Source(
                    maker.serial, result, value - hold.value if hold.kind == POINTER else 0
                )
            if name in function.subjects or name.startswith("pointers."):
                mapped = (
                    state.mappings_in(hold, value, call.arguments.get("size", 1))
                    if hold.object.mappings
                    else ()
                )
                objects.update([mapping.object for mapping in mapped] or [hold.object])
        device = process.current.get(call.thread, 0)
        gates = () if call.code is not None else tuple(self._live_gates().values())
        objects.update(apply(state, call).released)
        size = 0
        for hold in self._holds_from(call):
            objects.add(hold.object)
            size = hold.object.size
        if call.code == 0 and function.verbs & _GATES and Verb.QUEUES in function.verbs:
            queue = queue_of(state.stream_of(call))
            if queue.gated == queue.last:
                self._gates[queue] = call.serial
        numbers = tuple(self._numbers.setdefault(object, next(self._next_number)) for object in objects)
        if call.serial % _TIDY_EVERY == 0:
            self._tidy()
        seen = call.serial, call.function, call.process, call.thread, call.code, dict(call.arguments)
        return Linked(*seen, sources, size, device, numbers, gates)

    def _holds_in(self, call: Call) -> Iterator[tuple[str, Any, Hold]]:
        for name, given in function_named(call.function).inputs.items():
            is_held = given.kind.is_handle or name in ("fd", "message")
            if is_held and (hold := self._state.hold_of(call, name)):
                yield name, call.arguments[name], hold
        holds = self._state.process(call.process).holds
        for place, pointer in enumerate(call.arguments.get("pointers", ())):
            if hold := holds.find(POINTER, pointer):
                yield f"pointers.{place}", pointer, hold

    def _holds_from(self, call: Call) -> Iterator[Hold]:
        for effect in function_named(call.function).effects:
            if effect.result in call.results and (hold := self._state.hold_given_by(call, effect.result)):
                yield hold

    def _live_gates(self) -> dict[Queue, int]:
        return {queue: serial for queue, serial in self._gates.items() if queue.done < queue.gated}

    def _tidy(self) -> None:
        self._gates = self._live_gates()
        self._numbers = {
            object: number for object, number in self._numbers.items() if object not in self._aged
        }
        self._aged = {object for object in self._numbers if not object.holders}
