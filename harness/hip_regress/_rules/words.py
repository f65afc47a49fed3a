"""How a breach names what a call was given."""

from hip_regress._calls.effects import Sort
from hip_regress._state.objects import Hold
from hip_regress._state.process import POINTER
from hip_regress._state.reach import Reach
from hip_regress._units import format_bytes

_NOUNS = {
    "Allocation": "an allocation handle",
    "Pool": "a pool",
    "Stream": "a stream",
    "Event": "an event",
    "Graph": "a graph",
    "GraphExec": "an executable graph",
    "Array": "an array",
    "ExternalMemory": "external memory",
    "mapping": "a mapping",
    "fd": "a descriptor",
}


def noun(hold: Hold) -> str:
    if hold.kind != POINTER:
        return _NOUNS.get(hold.kind, "a handle")
    size = f"{format_bytes(hold.size)} of " if hold.size else ""
    what = "addresses" if hold.object.sort is Sort.RESERVATION else "memory"
    return f"{size}{what} from {hold.made_by.function}" if hold.made_by else size + what


def verb(reach: Reach) -> str:
    return "gives its kernel" if reach.is_kernel else "writes to" if reach.writes else "reads from"


def ender(hold: Hold) -> str:
    return hold.ended_by.function if hold.ended_by else "a call"
