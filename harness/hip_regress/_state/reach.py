"""The addresses that a call reads or writes."""

from enum import Enum, auto
from typing import NamedTuple

from hip_regress._calls.call import Call
from hip_regress._calls.effects import Verb
from hip_regress._calls.functions import CFunction

KERNEL = "hipModuleLaunchKernel"  # the family of all launches
_PAGE = 4096
# The bytes of an element. The width of a row is taken for bytes, which is the least that it can mean.
_ELEMENTS = (("D16", 2), ("D32", 4))


class Side(Enum):
    """Whose memory the call says that an address is."""

    GPU = auto()
    HOST = auto()
    EITHER = auto()


class Reach(NamedTuple):
    address: int
    size: int  # 0 if only the address is known
    writes: bool = False
    side: Side = Side.GPU
    is_kernel: bool = False  # which may read there, write there, or do neither


# The source and the destination of a copy, by its kind or by a part of its function's name.
_SIDES: dict[int | str, tuple[Side, Side]] = {
    0: (Side.HOST, Side.HOST),
    **dict.fromkeys([1, "Hto"], (Side.HOST, Side.GPU)),
    **dict.fromkeys([2, "toH"], (Side.GPU, Side.HOST)),
    **dict.fromkeys([3, "toD", "Dto", "Peer"], (Side.GPU, Side.GPU)),
}


def reaches_of(call: Call, function: CFunction) -> list[Reach]:
    given = call.arguments
    if function.family == KERNEL:
        return [Reach(address, 0, is_kernel=True) for address in given.get("pointers", ())]
    if given.get("size") == 0 or given.get("width") == 0 or given.get("height") == 0:
        return []
    return [
        Reach(given[name], given.get("size") or _extent(call, name), verb is Verb.WRITES, _side(call, name))
        for verb, name in function.touches
        if name in given
    ]


def _extent(call: Call, name: str) -> int:
    """Of rows. Those that lie a page or more apart may skip what is not mapped, and have none."""
    given = call.arguments
    element = (
        1 if "D2D" in call.function else next((size for part, size in _ELEMENTS if part in call.function), 1)
    )
    row, gaps = given.get("width", 0) * element, given.get("height", 1) - 1
    pitch = given.get(f"{name}_pitch", row)
    return gaps * pitch + row if row and pitch - row < _PAGE else 0


def _side(call: Call, name: str) -> Side:
    if name == "pointer":
        # A prefetch takes the system's own memory too, where the GPU can reach that.
        is_either = call.function.startswith(("hipMemPrefetch", "hipStreamAttach"))
        return Side.HOST if call.function == "read" else Side.EITHER if is_either else Side.GPU
    kind = call.arguments.get("kind")
    if kind is None:
        kind = next((part for part in _SIDES if isinstance(part, str) and part in call.function), "")
    return _SIDES[kind][name == "destination"] if kind in _SIDES else Side.EITHER
