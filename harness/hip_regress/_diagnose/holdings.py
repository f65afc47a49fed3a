"""How much of each card's memory a program may fairly have: what it holds, and what HIP may cache.

Where HIP may keep memory for the program, as a pool does, this errs towards saying that it is held.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from hip_regress._calls.call import Call
from hip_regress._calls.effects import DEVICE_MEMORY, Sort, Verb
from hip_regress._calls.functions import function_named, is_gpu_call
from hip_regress._state.objects import Gpu, Object
from hip_regress._state.order import Clock, is_finished
from hip_regress._state.state import MemoryChange, State
from hip_regress._units import MiB

_BLOCK = 2 * MiB  # ROCr packs smaller buffers into blocks of this size, and caches two for each in use
_PINNED_BY_A_BUFFER = 64 * MiB  # a pool maps chunks, and cannot release those that a live buffer touches
_MOST_GIVERS = 256
_DESCRIPTORS = ("fd", "message")


def card_of(gpu: Gpu) -> str:
    """A card's partitions differ in the last number of their PCI address. It is empty without an address."""
    return str(gpu).rpartition(".")[0].lower()


@dataclass(eq=False)
class Share:
    """What the program has of one card's memory."""

    held: int = 0
    given_back: int = 0  # in all
    given_by_calls: int = 0  # which leaves out what the end of a process frees
    last_giver: Call = field(default_factory=lambda: Call(""))
    # With their bytes, since the last reading.
    givers: deque[tuple[Call, int]] = field(default_factory=lambda: deque(maxlen=_MOST_GIVERS))
    is_used: bool = False

    def credit(self, call: Call, size: int) -> None:
        self.last_giver = call
        self.givers.append((call, size))


@dataclass(eq=False)
class _Cache:
    """Freed memory that a pool, the graphs or ROCr's blocks may keep for one process."""

    process: str
    share: Share
    buffers: int = 0  # that are in use
    cached: int = 0
    pending: list[tuple[int, Clock]] = field(default_factory=list)  # frees that may not have completed
    is_gone: bool = False


class Holdings:
    def __init__(self, state: State) -> None:
        self.shares: defaultdict[str, Share] = defaultdict(Share)  # by card
        self.calls = 0
        self.unsized: set[str] = set()  # the functions that gave memory of an unknown size, such as an array
        # Shared memory whose last holder ended while the program went on. No reading can tell its fate.
        self.freed_by_ends = self._ended_with = 0
        self._state = state
        self._call = Call("")  # the last
        self._caches: dict[Hashable, _Cache] = {}  # by their pools, or by sort, process and GPU
        self._blocks: dict[Object, Hashable] = {}  # of the small buffers
        self._in_block: Counter[Hashable] = Counter()
        self._twins: Counter[Object] = (
            Counter()
        )  # bytes that the runtime took beside one, and must free with it
        self._just_created: Object | None = None
        self._exported: dict[Object, Call] = {}  # with the last HIP call that let go of each
        self._importers: defaultdict[Object, set[tuple[str, Object]]] = defaultdict(
            set
        )  # pools that may keep one

    @property
    def behind_descriptors(self) -> list[Object]:
        """The program gives these back with close(), which is no HIP call."""
        return [
            memory for memory in self._exported if all(hold.kind in _DESCRIPTORS for hold in memory.holders)
        ]

    def add(self, call: Call, change: MemoryChange) -> None:
        """The state must have taken the call already."""
        function = function_named(call.function)
        if function.verbs <= {Verb.TELLS, Verb.SEES} and function.verbs:
            return
        self.calls += is_gpu_call(call.function)
        if is_gpu_call(call.function):
            self.freed_by_ends = self._ended_with
        elif Verb.ENDS in function.verbs:
            self._ended_with += sum(memory.size for memory in change.released if _was_imported(memory))
        self._call, self._just_created = call, None
        for memory in change.taken:
            self._take(memory)
        for memory in change.released:
            # A descriptor is seen to be closed only some time later, and by no call of HIP's.
            last_call = self._exported.pop(memory, call)
            self._call = last_call if call.function in ("close", "discard") else call
            if memory not in self._importers:
                self._release(memory)
        self._call = call
        if self._exported and Verb.RELEASES in function.verbs and is_gpu_call(call.function):
            for hold in filter(None, (self._state.hold_of(call, name) for name in function.subjects)):
                if hold.object in self._exported:
                    self._exported[hold.object] = call
        if call.code == 0 and Verb.ENDS in function.verbs:
            self._end(call.process)
        elif call.has_failed and function.allocates and Verb.QUEUES in function.verbs:
            self._fail_to_take(call)
        elif call.code == 0:
            self._follow(call, function.verbs)

    def may_be_free(self, share: Share) -> int:
        """What counts as held, but may go at any time."""
        cached = sum(cache.cached for cache in self._caches.values() if cache.share is share)
        return cached + sum(
            memory.size for memory in self.behind_descriptors if self._share(memory.gpu) is share
        )

    def charge_to_last_call(self, share: Share, taken: int) -> None:
        """It took this much more than it was asked for. Its allocation over again is no overhead."""
        memory = self._just_created
        if memory and self._share(memory.gpu) is share and abs(taken - memory.size) <= memory.size // 64:
            self._twins[memory] += taken
            share.held += taken

    def summary(self, process: str) -> Counter[str]:
        """The bytes that a process holds, by what gave them."""
        holds = [hold for hold in self._state.process(process).holds if hold.kind not in _DESCRIPTORS]
        holds += [mapping for hold in holds for mapping in hold.object.mappings.values()]
        makers = {hold.object: hold.makers[0] for hold in holds if hold.object.sort in DEVICE_MEMORY}
        found: Counter[str] = Counter()
        for memory, maker in makers.items():
            found[f"from {maker}"] += memory.size * memory.is_backed
        pools = (cache for key, cache in self._caches.items() if isinstance(key, Object))
        found["kept by its pools"] = sum(cache.cached for cache in pools if cache.process == process)
        found["behind descriptors"] = sum(memory.size for memory in self.behind_descriptors)
        return +found

    def _follow(self, call: Call, verbs: frozenset[Verb]) -> None:
        state, pool = self._state, self._state.hold_of(call, "pool")
        if "fd" in call.results and (
            hold := state.process(call.process).holds.find("fd", call.results["fd"])
        ):
            self._exported |= {hold.object: call} if hold.object.sort in DEVICE_MEMORY else {}
        elif Verb.IMPORTS in verbs and pool and (handle := state.hold_of(call, "handle")):
            self._importers[handle.object].add((call.process, pool.object))
        elif Verb.RELEASES in verbs and pool:
            self._let_importers_go(call.process, pool.object)
            if pool.object.process == call.process:
                self._trim(self._caches.get(pool.object), 0)
        elif Verb.TRIMS in verbs and pool:
            self._trim(self._caches.get(pool.object), call.arguments.get("size", 0))
        elif Verb.TRIMS in verbs:
            self._shrink(self._cache_of(Sort.GRAPH_MEMORY, call.process, state.gpu_of(call)), 0)
        elif verbs == {Verb.FINISHES} and "event" not in call.arguments:
            for key, cache in self._caches.items():
                is_near = isinstance(key, Object) and (key.process, key.gpu) == (
                    call.process,
                    state.gpu_of(call),
                )
                if is_near and isinstance(key, Object) and not key.is_destroyed:
                    self._trim(cache, key.threshold)

    def _share(self, gpu: Gpu) -> Share:
        return self.shares[card_of(gpu)]

    def _cache_of(self, source: Object | Sort, process: str, gpu: Gpu) -> _Cache:
        key = source if isinstance(source, Object) else (source, process, gpu)
        if key not in self._caches:
            self._caches[key] = _Cache(process, self._share(gpu))
        return self._caches[key]

    def _cache_for(self, memory: Object) -> _Cache | None:
        is_cached = memory.parent or memory.sort is Sort.GRAPH_MEMORY or memory in self._blocks
        source = memory.parent or memory.sort
        return self._cache_of(source, memory.process, memory.gpu) if is_cached and source else None

    def _take(self, memory: Object) -> None:
        share, size = self._share(memory.gpu), memory.size
        share.is_used = True
        if not size:
            self.unsized.add(self._call.function)
        if memory.sort is Sort.ALLOCATION:
            self._just_created = memory
        elif memory.sort is Sort.BUFFER and size <= _BLOCK:
            block = self._blocks[memory] = memory.process, self._call.results["pointer"] // _BLOCK
            self._in_block[block] += 1
            if self._in_block[block] > 1:
                return
            size = _BLOCK
        if cache := self._cache_for(memory):
            reused = min(size, cache.cached)
            cache.buffers, cache.cached, size = cache.buffers + 1, cache.cached - reused, size - reused
        share.held += size

    def _release(self, memory: Object) -> None:
        cache, size = self._cache_for(memory), memory.size + self._twins.pop(memory, 0)
        if block := self._blocks.pop(memory, None):
            self._in_block[block] -= 1
            if self._in_block[block]:
                return
            del self._in_block[block]
            size = _BLOCK
        if not cache or cache.is_gone:
            self._give_back(self._share(memory.gpu), size)
            return
        cache.buffers, cache.cached = cache.buffers - 1, cache.cached + size
        if block:
            self._shrink(cache, 2 * _BLOCK * cache.buffers)
        elif memory.parent:
            cache.pending = [*_unfinished(cache.pending), (size, memory.work)]

    def _fail_to_take(self, call: Call) -> None:
        """Whatever it got is due back, unless the runtime may have needed that for starting up."""
        pool = self._state.pool_of(call)
        share = self._share(pool.gpu)
        if share.is_used and not pool.threshold:
            share.given_back += call.arguments.get("size", 0)
            share.credit(call, call.arguments.get("size", 0))

    def _let_importers_go(self, process: str, pool: Object | None = None) -> None:
        """A pool that has imported a pointer may keep its memory until the pool goes."""
        for memory, importers in list(self._importers.items()):
            importers -= {(name, its) for name, its in importers if name == process and pool in (None, its)}
            if not importers:
                del self._importers[memory]
                if not memory.holders:
                    self._release(memory)

    def _end(self, process: str) -> None:
        self._let_importers_go(process)
        for cache in (cache for cache in self._caches.values() if cache.process == process):
            self._shrink(cache, 0)
            cache.is_gone = True

    def _trim(self, cache: _Cache | None, keep: int) -> None:
        if cache:
            cache.pending = _unfinished(cache.pending)
            self._shrink(
                cache, keep + sum(size for size, _ in cache.pending) + cache.buffers * _PINNED_BY_A_BUFFER
            )

    def _shrink(self, cache: _Cache, most: int) -> None:
        released = max(0, cache.cached - most)
        cache.cached -= released
        self._give_back(cache.share, released)

    def _give_back(self, share: Share, size: int) -> None:
        share.held, share.given_back = share.held - size, share.given_back + size
        if size and Verb.ENDS not in function_named(self._call.function).verbs:
            share.given_by_calls += size
            share.credit(self._call, size)


def _was_imported(memory: Object) -> bool:
    return any(Verb.IMPORTS in function_named(family).verbs for family in memory.uses)


def _unfinished(pending: list[tuple[int, Clock]]) -> list[tuple[int, Clock]]:
    """Frees on the same streams are joined, so that a program which never waits does not pile them up."""
    joined: dict[frozenset[object], tuple[int, Clock]] = {}
    for size, clock in pending:
        if not is_finished(clock):
            joined[frozenset(clock)] = size + joined.get(frozenset(clock), (0, clock))[0], clock
    return list(joined.values())
