"""What a rule is shown: a call, the state before it, and what the call's arguments stand for."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from hip_regress._calls.call import Call
from hip_regress._calls.effects import Sort, Verb
from hip_regress._calls.functions import CFunction, function_named
from hip_regress._calls.trigger import Fact
from hip_regress._state.moment import Moment, Visibility
from hip_regress._state.objects import Hold, Object
from hip_regress._state.process import POINTER
from hip_regress._state.reach import KERNEL, Reach
from hip_regress._state.state import State

# The arguments whose values all come from described calls.
_FOLLOWED = ("pointer", "handle", "pool", "event", "graph", "executable", "memory", "array", "fd", "stream")
# These change a thread's device unseen, and with it the null stream that it means.
_CONTEXT_CALLS = ("hipCtxCreate", "hipCtxSetCurrent", "hipCtxPushCurrent", "hipSetValidDevices")


class Crash(NamedTuple):
    address: int | None  # that could not be read or written
    may_be_a_fault: bool  # of the GPU's, for which a thread of ROCr's own aborts the process


class Scene:
    """A hold that began or ended while the call ran is left out, since nothing says which came first."""

    __slots__ = ("call", "crash", "function", "named", "process", "reached", "state", "view")

    def __init__(self, state: State, view: Visibility, call: Call, crash: Crash | None = None) -> None:
        self.state, self.view, self.call, self.crash = state, view, call, crash
        self.function, self.process = function_named(call.function), state.process(call.process)
        self.named: dict[str, Hold] = {}  # by argument, but for the memory that it reads or writes
        self.reached: list[tuple[Reach, Hold]] = []
        for name in names_of(self.function):
            if (hold := state.hold_of(call, name)) and self.is_settled(hold):
                self.named[name] = hold
        for reach in self.reaches if reaches_memory(self.function) else ():
            if (hold := self.process.holds.find(POINTER, reach.address)) and self.is_settled(hold):
                self.reached.append((reach, hold))

    @property
    def reaches(self) -> Sequence[Reach]:
        """A graph's memory is left out of its launch, which may itself allocate that."""
        if Verb.LAUNCHES not in self.function.verbs:
            return self.state.reaches_of(self.call, self.function)
        graph = self.named.get("executable")
        if not graph or self.process.edits_graphs:
            return ()
        holds = ((reach, self.process.holds.find(POINTER, reach.address)) for reach in graph.object.reaches)
        return [reach for reach, hold in holds if hold and hold.object.sort is not Sort.GRAPH_MEMORY]

    @property
    def stream(self) -> Object:
        return self.state.stream_of(self.call)

    @property
    def knows_the_order(self) -> bool:
        knows_the_device = self.view.gpus == 1 or self.process.called.isdisjoint(_CONTEXT_CALLS)
        return self.view.has_all_values and knows_the_device

    @property
    def is_captured(self) -> bool:
        """Such a call does nothing yet, and is judged when its graph is launched."""
        return bool(self.process.captures and Verb.QUEUES in self.function.verbs and self.stream.capture)

    @property
    def objects(self) -> set[Object]:
        """Those that the call is about. A stream is one only where nothing else is."""
        holds = [hold for name, hold in self.named.items() if name != "stream"]
        for reach, hold in self.reached:
            holds += [hold, *self.state.mappings_in(hold, reach.address, reach.size)]
        if pointer := self.named.get("pointer"):
            given = self.call.arguments
            holds += self.state.mappings_in(pointer, given["pointer"], given.get("size", 1))
        return {hold.object for hold in holds or self.named.values()}

    def makers_of(self, hold: Hold) -> tuple[str, ...]:
        mapping = self.state.mapping_at(hold, self.call.arguments.get("pointer", 0))
        return (mapping or hold).makers

    def is_settled(self, hold: Hold) -> bool:
        changed_ns = hold.ended_by.end_ns if hold.ended_by else hold.since_ns
        return not 0 < self.call.start_ns < changed_ns

    def showing(self, fact: Fact) -> Iterator[Moment]:
        moments = Moment.all_of(self.state, self.view, self.call)
        return (moment for moment in moments if moment.shows(fact))


@cache
def names_of(function: CFunction) -> tuple[str, ...]:
    """Memory that is being registered comes from no call."""
    others = {name for _, name in function.touches}
    others |= {effect.subject for effect in function.effects if effect.sort and not effect.result}
    return tuple(name for name in _FOLLOWED if name in function.inputs and name not in others)


@cache
def reaches_memory(function: CFunction) -> bool:
    return bool(function.touches) or function.family == KERNEL or Verb.LAUNCHES in function.verbs
