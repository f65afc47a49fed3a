"""What a call does to memory and to the order of work, as the manual has it.

An effect names the argument that it acts on and the result that it gives. `_state/` applies it.
"""

from enum import Enum, auto
from typing import NamedTuple


class Sort(Enum):
    """The sort of object that a call makes."""

    BUFFER = auto()
    POOL_MEMORY = auto()
    GRAPH_MEMORY = auto()
    ALLOCATION = auto()  # of VMM
    ARRAY = auto()
    MANAGED_MEMORY = auto()
    HOST_MEMORY = auto()
    RESERVATION = auto()
    POOL = auto()
    STREAM = auto()
    EVENT = auto()
    GRAPH = auto()
    EXECUTABLE = auto()


DEVICE_MEMORY = (Sort.BUFFER, Sort.POOL_MEMORY, Sort.GRAPH_MEMORY, Sort.ALLOCATION, Sort.ARRAY)
MEMORY = (*DEVICE_MEMORY, Sort.MANAGED_MEMORY, Sort.HOST_MEMORY)


class Verb(Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python, and every call looks verbs up.

    CREATES = auto()
    RETAINS = auto()  # it gives the process one more hold on the subject
    RELEASES = auto()
    MAPS = auto()
    UNMAPS = auto()
    GRANTS = auto()  # access to a mapping
    EXPORTS = auto()
    IMPORTS = auto()
    READS = auto()
    WRITES = auto()
    QUEUES = auto()  # work on its stream, or on the null stream if it names none
    CALLS_BACK = auto()  # that work is a function of the program's
    AWAITS_OTHERS = auto()  # that work waits for a value or a signal from outside the stream
    RECORDS = auto()
    AWAITS = auto()  # its stream waits for the subject, an event
    FINISHES = auto()  # once it has succeeded, the subject's work is done, or else that of the whole device
    MAY_FINISH = auto()  # a program may count on it to wait for the subject's work, or else for all
    SIGNALS = auto()  # that work tells the host or another stream that the stream has come so far
    HIDES = auto()  # it gives addresses of memory that no described call has made
    BEGINS_CAPTURE = auto()
    ENDS_CAPTURE = auto()
    ADDS_FREE = auto()  # to a graph
    LAUNCHES = auto()
    UPDATES = auto()  # the subject, an executable graph, now does the work of the call's graph
    SELECTS = auto()  # the thread's device
    SWAPS_MODE = auto()  # the thread's mode of capture, which it writes over its argument
    FINDS_DEFAULT_POOL = auto()
    FINDS_POOL = auto()
    CHOOSES_POOL = auto()
    CONFIGURES = auto()
    TRIMS = auto()  # the subject, or else the device's memory for graphs
    RESETS = auto()
    TELLS = auto()  # it only answers a question, and takes no memory
    SEES = auto()
    UNSHARES = auto()
    FORKS = auto()
    ENDS = auto()


class Effect(NamedTuple):
    verb: Verb
    subject: str = ""
    result: str = ""
    sort: Sort | None = None
    extent: tuple[str, ...] = ()  # the arguments and results whose product is the size of what it creates


Effects = tuple[Effect, ...]


def does(verb: Verb, subject: str = "", result: str = "") -> Effects:
    return (Effect(verb, subject, result),)


def creates(sort: Sort, result: str, *extent: str, within: str = "") -> Effects:
    """`within` is the pool, the graph or the host memory from which it comes."""
    return (Effect(Verb.CREATES, within, result, sort, extent),)


def releases(subject: str) -> Effects:
    return does(Verb.RELEASES, subject)


def exports(subject: str, result: str) -> Effects:
    return does(Verb.EXPORTS, subject, result)


def imports(subject: str, result: str) -> Effects:
    return does(Verb.IMPORTS, subject, result)


TELLS = does(Verb.TELLS)
QUEUES = does(Verb.QUEUES)
FILLS = QUEUES + does(Verb.WRITES, "pointer")
COPIES = QUEUES + does(Verb.READS, "source") + does(Verb.WRITES, "destination")
WAITS = does(Verb.FINISHES, "stream")
MAY_WAIT = does(Verb.MAY_FINISH, "stream")
MAY_WAIT_FOR_ALL = does(Verb.MAY_FINISH)
SIGNALS = does(Verb.SIGNALS)
HIDES = does(Verb.HIDES)
