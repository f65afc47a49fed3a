"""The state of a program's processes: how a call's values are looked up, and how holds begin and end."""

from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from hip_regress._calls.call import Call
from hip_regress._calls.description import Blob
from hip_regress._calls.effects import DEVICE_MEMORY, Sort
from hip_regress._calls.functions import PER_THREAD, CFunction, function_named
from hip_regress._state.objects import Gpu, Hold, Object
from hip_regress._state.order import Clock, Piece, Queue, is_finished
from hip_regress._state.process import POINTER, Holds, Process
from hip_regress._state.reach import Reach, reaches_of

HOST = "host"  # in place of a GPU
_THREADS_OWN_STREAM = 2  # hipStreamPerThread; 0 and 1 are the null stream
_BY_NAME = ("fd", "message")  # plain numbers, which are told apart by their names
MAPPING = "mapping"


@dataclass(slots=True)
class MemoryChange:
    """The device memory that one call has brought into being, and that which has lost its last holder."""

    taken: list[Object] = field(default_factory=list)
    released: list[Object] = field(default_factory=list)


class State:
    def __init__(self) -> None:
        self.processes: dict[str, Process] = {}
        self.held: Counter[Gpu] = Counter()  # the bytes of each GPU's memory that have a holder
        self.shared = Holds()  # IPC handles, and descriptors in flight, which mean the same to every process
        # The waits for interprocess events that stop their streams, if a wait follows the newest record.
        self.early_waits: dict[Object, Clock] = {}  # before the first record
        self.overtaken_waits: Clock = {}
        self.change = MemoryChange()  # by the last call
        self.call = Call("")  # that is being applied
        self._last_stream = self.call, Object(None, "")

    def process(self, name: str) -> Process:
        if name not in self.processes:
            self.processes[name] = Process(name)
        return self.processes[name]

    def hold_of(self, call: Call, name: str) -> Hold | None:
        """What that argument stands for. Inside a reservation, that is the reservation."""
        if name not in call.arguments:
            return None
        holds, kind = self._place_of(call, name)
        return holds.find(kind, call.arguments[name])

    def hold_given_by(self, call: Call, result: str) -> Hold | None:
        """Ask once the call has been applied."""
        holds, kind = self._place_of(call, result, is_result=True)
        return holds.find(kind, call.results[result])

    @staticmethod
    def mapping_at(hold: Hold, address: Any) -> Hold | None:
        reservation = hold.object
        if not reservation.starts or not (place := bisect_right(reservation.starts, address)):
            return None
        mapping = reservation.mappings[reservation.starts[place - 1]]
        return mapping if address - mapping.value < (mapping.size or 1) else None

    @staticmethod
    def mappings_in(hold: Hold, start: int, size: int) -> list[Hold]:
        starts, mappings = hold.object.starts, hold.object.mappings
        if not starts:
            return []
        near = starts[max(0, bisect_right(starts, start) - 1) : bisect_left(starts, start + (size or 1))]
        return [mappings[value] for value in near if start - value < (mappings[value].size or 1)]

    def reaches_of(self, call: Call, function: CFunction) -> list[Reach]:
        """A kernel may be given a range as two pointers, and its end is no use of what lies there."""
        reaches = reaches_of(call, function)
        if len(reaches) < 2 or not reaches[0].is_kernel:
            return reaches
        return [reach for reach in reaches if not self._is_an_end(call, reach.address)]

    def _is_an_end(self, call: Call, address: int) -> bool:
        before = self.process(call.process).holds.find(POINTER, address - 1)
        if not before or not before.count:
            return False
        last = self.mapping_at(before, address - 1) or before
        return address == last.value + last.size and any(
            before.value <= start < address for start in call.arguments["pointers"]
        )

    def used_by(self, hold: Hold, reach: Reach) -> list[Hold]:
        """A kernel that is given a reservation's start may use any of its mappings, and none for sure."""
        if not reach.size and reach.address == hold.value and len(hold.object.starts) > 1:
            return [hold]
        return self.mappings_in(hold, reach.address, reach.size) or [hold]

    def gpu_of(self, call: Call) -> Gpu:
        """The one that the call names, or else its stream's, or else its thread's."""
        process = self.process(call.process)
        if "device" in call.arguments:
            return process.gpu(call.arguments["device"])
        stream = self.hold_of(call, "stream")
        return stream.object.gpu if stream else process.current_gpu(call.thread)

    def stream_of(self, call: Call) -> Object:
        if self._last_stream[0] is not call:  # rules and effects each ask
            self._last_stream = call, self._find_stream(call)
        return self._last_stream[1]

    def _find_stream(self, call: Call) -> Object:
        process, value = self.process(call.process), call.arguments.get("stream", 0)
        gpu = process.current_gpu(call.thread)
        device = process.device(gpu)
        if value > _THREADS_OWN_STREAM:
            if not (hold := self.hold_of(call, "stream")):
                hold = Hold(call.process, "Stream", value, self.new_stream(call, gpu, is_blocking=False))
                hold.object.is_foreign = True
                self.add(process.holds, hold)
            return hold.object
        if value == _THREADS_OWN_STREAM or (value == 0 and call.function.endswith(PER_THREAD)):
            if call.thread not in device.of_threads:
                device.of_threads[call.thread] = self.new_stream(call, gpu, is_blocking=True)
            return device.of_threads[call.thread]
        return device.null_stream

    def implied_before(self, stream: Object) -> list[Queue]:
        """The null stream waits for the blocking streams of its device, and they wait for it."""
        device = self.process(stream.process).device(stream.gpu)
        if stream is device.null_stream:
            return [queue for queue in map(queue_of, device.streams) if queue.is_blocking]
        return [queue_of(device.null_stream)] if queue_of(stream).is_blocking else []

    def ahead_of(self, stream: Object) -> list[Clock]:
        """The work that comes before the next on that stream."""
        return [queue.clock for queue in (queue_of(stream), *self.implied_before(stream))]

    def is_ahead(self, piece: Piece, stream: Object) -> bool:
        return piece.number <= piece.queue.done or any(
            clock.get(piece.queue, 0) >= piece.number for clock in self.ahead_of(stream)
        )

    def pool_of(self, call: Call) -> Object:
        hold = self.hold_of(call, "pool")
        return hold.object if hold else self.process(call.process).device(self.gpu_of(call)).pool

    def _place_of(self, call: Call, name: str, is_result: bool = False) -> tuple[Holds, str]:
        is_shared, kind = _kind_of(call.function, name, is_result)
        return self.shared if is_shared else self.process(call.process).holds, kind

    def subject(self, call: Call, name: str) -> Hold:
        """The mapping, for an address that is mapped. What no call that we saw has made is taken in now."""
        if not call.arguments.get(name):
            raise UnknownValueError
        if not (hold := self.hold_of(call, name)):
            holds, kind = self._place_of(call, name)
            hold = Hold(
                call.process, kind, call.arguments[name], Object(None, call.process, self.gpu_of(call))
            )
            self.add(holds, hold)
        return self.mapping_at(hold, call.arguments[name]) or hold

    def name_result(
        self, call: Call, function: CFunction, result: str, object: Object, via: Hold | None = None
    ) -> Hold:
        """Gives the process the hold that a result of the call is."""
        holds, kind = self._place_of(call, result, is_result=True)
        if result not in call.results:  # it may have the value of one that was given back
            self.process(call.process).untold.add(kind)
            holds.forget_given_back(kind)
            raise UnknownValueError
        makers = (*(via.makers if via and via.process == call.process else ()), function.family)
        known = holds.find(kind, call.results[result])
        if known and known.count and known.object is object and known.value == call.results[result]:
            known.count += kind not in _BY_NAME
            known.makers = tuple(dict.fromkeys((*known.makers, *makers)))
            return known
        size = call.arguments.get("size", 0) if via else 0
        hold = Hold(call.process, kind, call.results[result], object, makers, size or object.size)
        hold.since_ns, hold.made_by, hold.made_at = call.end_ns, call, self.process(call.process).uses
        hold.is_doubtful = bool(via and via.is_doubtful and via.process != call.process)
        self.add(holds, hold, keeps=function.outputs[result].kind.ctype is not Blob)
        return hold

    def add(self, holds: Holds, hold: Hold, keeps: bool = True) -> None:
        if keeps:
            hold.object.holders.add(hold)
        else:
            hold.object.handles.append(hold)
        for replaced in holds.add(hold):  # if it was still held, we have missed its end
            hold.is_doubtful |= bool(replaced.count)
            self.end(replaced)
            replaced.is_doubtful = True

    def end(self, hold: Hold) -> None:
        object, hold.count = hold.object, 0
        if hold not in object.holders:
            return
        object.holders.remove(hold)
        process, hold.ended_by = self.process(hold.process), self.call
        if object.handles and hold.process == object.process and hold.kind not in ("fd", "message"):
            is_kept = any(
                other.process == hold.process and other.kind == hold.kind for other in object.holders
            )
            object.freed_by = None if is_kept else self.call
        if hold.made_by:
            process.tidy.add((hold.made_by.function, hold.made_by.origin))
        if hold.kind != MAPPING:
            (self.shared if hold.kind == "message" else process.holds).remember(hold)
        if object.holders:
            return
        while object.handles:
            self.shared.remember(object.handles.pop())
        process.emptied.discard(object)
        self._release_memory(object)
        for name, reservation in object.mapped_in.items():
            if reservation.holders:
                self.process(name).emptied.add(reservation)
        if object.sort is Sort.POOL and (device := process.device(object.gpu)).pool is object:
            device.pool = device.default_pool
        if object.queue:
            self.forget_idle_streams(process, object.gpu)

    def take_memory(self, object: Object) -> None:
        object.is_backed = True
        if object.sort in DEVICE_MEMORY:
            self.held[object.gpu] += object.size
            self.change.taken.append(object)
            if object.parent:
                object.parent.used += object.size
                object.parent.peak = max(object.parent.peak, object.parent.used)

    def _release_memory(self, object: Object) -> None:
        if object.sort in DEVICE_MEMORY and object.is_backed:
            object.is_backed = False
            self.held[object.gpu] -= object.size
            self.change.released.append(object)
            if object.parent:
                object.parent.used -= object.size

    def new_stream(self, call: Call, gpu: Gpu, is_blocking: bool) -> Object:
        stream = Object(Sort.STREAM, call.process, gpu, given=call.arguments, queue=Queue(is_blocking))
        self.process(call.process).device(gpu).streams.append(stream)
        return stream

    @staticmethod
    def forget_idle_streams(process: Process, gpu: Gpu) -> None:
        device = process.device(gpu)
        of_threads = set(device.of_threads.values())
        device.streams = [
            stream
            for stream in device.streams
            if stream.holders or stream in of_threads or not is_finished(queue_of(stream).clock)
        ]


@cache
def _kind_of(function: str, name: str, is_result: bool) -> tuple[bool, str]:
    """Whether a value means the same to every process, and the kind of hold that it is."""
    described = function_named(function)
    kind = (described.outputs[name] if is_result else described.inputs[name]).kind
    return kind.ctype is Blob or name == "message", name if name in _BY_NAME else kind.python


class UnknownValueError(Exception):
    """A value that an effect needs was not seen."""


def queue_of(stream: Object) -> Queue:
    stream.queue = stream.queue or Queue(is_blocking=False)
    return stream.queue
