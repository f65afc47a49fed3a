"""What a program must do to meet a bug. `_state/` judges it against any program's calls."""

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from functools import cached_property

from hip_regress._calls.functions import FUNCTIONS, family_of, function_named
from hip_regress._errors import UsageError
from hip_regress._units import format_bytes

Names = str | Iterable[str]


class Fact(Enum):
    """Something that may be true of a call. Each reads as a phrase after "calls hipFree"."""

    # Of its process
    THREADS = "while several threads use HIP"
    FORKED = "in a forked child"
    CAPTURING = "while another stream is being captured"
    RELAXED = "on a thread whose mode of capture is relaxed"
    OWN_STREAM_HELD = "while its stream is held up"
    ANY_STREAM_HELD = "while a stream is held up"
    BLOCKING_STREAM_HELD = "while a blocking stream is held up"
    NON_BLOCKING_STREAM_HELD = "while a non-blocking stream is held up"
    NULL_STREAM_HELD = "while the null stream is held up"
    EARLY_WAIT = "while a stream waits for an exported event that had no record yet"
    OVERTAKEN_WAIT = "while a stream waits for an interprocess event whose later record is held up"
    IMPORT_OPEN = "while it has another process's buffer open"
    ADDRESSES_KEPT = "while the addresses of released memory are still reserved"
    STILL_MAPPED = "while memory is still mapped"
    GRAPH_MEMORY_LIVE = "while another graph's memory is in use"
    PID_OF_AN_EXPORTER = "while an exporter in its network namespace has the same PID"
    # Of the call
    FAILS = "in vain"
    CAPTURED = "on a stream that is being captured"
    PAST_THE_PEAK = "for more than its pool's limit leaves above the pool's peak use"
    SEVERAL_DESCRIPTORS = "with several access descriptors"
    BY_VALUE = "with the descriptor itself, and not its address"
    # Of what it is about
    INSIDE = "on an address inside a range"
    FAR_INSIDE = "on an address that is 32 MiB or more inside a range"
    UNPITCHED_ROWS = "on several rows of memory that hipMallocPitch has not made"
    PART_OF_A_MAPPING = "on only a part of a mapping"
    PART = "on only a part of a reservation"
    MAPPED = "on addresses that are mapped"
    SEVERAL_MAPPINGS = "on a range with several mappings"
    SEVERAL_RESERVATIONS = "on a range that goes on into the next reservation"
    OVERLAPPING = "for a range that overlaps another buffer in that external memory"
    BETWEEN_GPUS = "from one GPU's memory to another's"
    WITHIN_A_GPU = "from one GPU's memory to more of the same GPU's"
    BETWEEN_MAPPINGS = "from one mapping to another"
    UNEQUAL_MAPPINGS = "in a reservation whose mappings differ in size"
    HIDDEN_FROM_OWNER = "on a mapping to which the memory's own GPU has no access"
    HIDDEN_FROM_CURRENT = "on a mapping to which the current GPU has no access"
    READ_ONLY_TO_OWNER = "into a mapping that the memory's own GPU may only read"
    PEER_AFTER_OWNER = "for a peer, on a mapping to which the memory's own GPU has access"
    OTHER_GPU = "about another GPU than the current one"
    PEER = "for another GPU than the one whose memory that is"
    SECOND_GPU = "about a GPU other than the first"
    UNSEEN_GPU = "about a GPU that the process does not see"
    NUMBER_UNKNOWN = "on a handle that was made with a current device whose number this process lacks"
    SAME_PID = "on what another process with the same PID has made"
    OTHER_NETWORK = "on what was made in another network namespace"
    OTHER_STREAM = "on memory that another stream has used"
    ALREADY_OPEN = "on what the process has open already"
    OWNER_LET_GO = "on what its maker no longer holds"
    LAST_HOLDER = "on the last hold on that memory"
    PENDING = "on an event whose work may not be complete"
    RECORD_HELD = "on an event whose last record is held up"
    MARK_RESET = "on a pool that holds more than it has taken since its high-water mark was reset"
    STREAM_GONE = "on an event whose stream was destroyed"
    POOL_GONE = "on memory whose pool was destroyed"
    POOL_MEMORY = "on a pool's memory"
    GRAPH_MEMORY = "on a graph's memory"
    ALLOCATES = "on a graph that allocates"
    FREES_ITS_OWN = "on a graph that frees memory which it allocates"
    LEAVES_MEMORY = "on a graph that leaves memory to the program"
    FREES_ANOTHERS = "on a graph that frees another graph's memory"
    FREED_OUTSIDE = "on a graph whose memory was freed outside it"
    # Mistakes, which the runtime should refuse
    GIVEN_BACK = "on what was already given back"
    STRAY = "on what no call has given it"
    OVERRUN = "on a range that is not all allocated or mapped"
    IMPOSSIBLE = "with an impossible value"
    NO_ROOM = "for more memory than there is room for"


class When:
    """A bug's trigger, as in `When("hipFree", after="hipIpcGetMemHandle")`. All must be true of one call.

    Args:
        functions: A function or a list. Each stands for those that are like it too, so `hipMalloc` covers
            `hipMallocPitch`. It may also be `exit`, `close` for a descriptor, or `read` for the CPU's access.
        facts: Any of the `Fact`s.
        given: It has these arguments, as in `{"stream": 0}`. A flag may be one among others.
        nonzero: This argument is not 0.
        made_by, made_with: It is about what one of these functions gave, or what had these arguments.
        after, never: One of these functions was called on the same object in any process, or none was.
        earlier: Its process has called one of these functions on anything, or has met this `When`.
        times: `after` or `earlier` has happened at least so often.
        size_from, size_below: It is about so many bytes or more, or about fewer.
        unseen: A further condition, in words, that no call shows. A match is then only `possible`.
    """

    def __init__(
        self,
        functions: Names,
        *facts: Fact,
        given: Mapping[str, int] | None = None,
        nonzero: str = "",
        made_by: Names = (),
        made_with: Mapping[str, int] | None = None,
        after: Names = (),
        never: Names = (),
        earlier: "Names | When" = (),
        times: int = 1,
        size_from: int = 0,
        size_below: int = 0,
        unseen: str = "",
    ) -> None:
        self.functions = _families(functions)
        self.facts = facts
        self.given = dict(given or {})
        self.nonzero = nonzero
        self.made_by = _families(made_by)
        self.made_with = dict(made_with or {})
        self.after = _families(after)
        self.never = _families(never)
        self.earlier = earlier if isinstance(earlier, When) else When(earlier) if earlier else None
        self.times = times
        self.size_from, self.size_below = size_from, size_below
        self.unseen = unseen
        if not self.functions or not all(isinstance(fact, Fact) for fact in facts):
            raise UsageError("When takes a function or a list of them, and then facts, as in Fact.THREADS")
        for name in filter(None, (*self.given, nonzero)):
            if not any(_takes(function, name) for function in self.functions):
                raise UsageError(f"{self.functions[0]} has no argument {name!r}; see docs/reference/calls.md")

    @cached_property
    def implied_facts(self) -> frozenset[Fact]:
        """Its own, and what is true of a null that it asks for."""
        kinds = function_named(self.functions[0]).inputs
        nulls = [name for name, value in self.given.items() if value == 0 and name != "stream"]
        passes_null = any(name not in kinds or kinds[name].kind.is_handle for name in nulls)
        return frozenset([*self.facts, *([Fact.STRAY, Fact.IMPOSSIBLE] if passes_null else [])])

    @cached_property
    def conditions(self) -> list[tuple[str, object, str]]:
        """The keyword, the value and the words of each."""
        return list(self._conditions())

    def _conditions(self) -> Iterator[tuple[str, object, str]]:
        yield from (("fact", fact, fact.value) for fact in self.facts)
        for name, value in self.given.items():
            yield "given", (name, value), f"with {_value(name, value, self.functions)} as its {name}"
        for name, value in self.made_with.items():
            yield "made_with", (name, value), f"on what was made with {_value(name, value, ())} as its {name}"
        often = f" {self.times} times" if self.times > 1 else ""
        worded = {
            "nonzero": f"with an argument `{self.nonzero}` other than 0",
            "made_by": f"on what {_either(self.made_by)} gave",
            "after": f"after{often} {_either(self.after)} on the same object",
            "never": f"before any {_either(self.never)} on that object",
            "earlier": f"after it{often} {self.earlier}",
            "size_from": f"on {format_bytes(self.size_from)} or more",
            "size_below": f"on less than {format_bytes(self.size_below)}",
            "unseen": self.unseen,
        }
        yield from (
            (name, getattr(self, name), words) for name, words in worded.items() if getattr(self, name)
        )

    @property
    def action(self) -> str:
        return _ACTIONS.get(self.functions[0]) or f"calls {_either(self.functions)}"

    def __str__(self) -> str:
        return " ".join([self.action, ", ".join(words for *_, words in self.conditions)]).strip()


_ACTIONS = {"exit": "exits", "read": "reads memory on the CPU"}


def _families(names: Names) -> tuple[str, ...]:
    listed = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in listed if name not in FUNCTIONS]:
        raise UsageError(f"a trigger names {unknown[0]!r}, which is not among the described calls; check it")
    return tuple(dict.fromkeys(map(family_of, listed)))


def _takes(family: str, name: str) -> bool:
    alike = (function for function in FUNCTIONS.values() if function.family == family)
    operations = (operation for function in alike for operation in function.operations)
    return any(
        name in (*operation.nulls, *(given.name for given in operation.inputs)) for operation in operations
    )


def _value(name: str, value: int, families: Iterable[str]) -> str:
    kinds = [function_named(family).kinds.get(name) for family in families]
    return getattr(value, "name", None) or next(
        (kind.show(value) for kind in kinds if kind), str(value or "NULL")
    )


def _either(names: tuple[str, ...]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
