"""The rule on what piles up. It is judged when a process ends, from what that still holds."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import pairwise

from hip_regress._calls.call import Call
from hip_regress._calls.effects import DEVICE_MEMORY, Sort, Verb
from hip_regress._calls.functions import function_named, is_gpu_call
from hip_regress._calls.origin import Origin
from hip_regress._rules import manuals
from hip_regress._rules.rule import Breach, Evidence, rule
from hip_regress._rules.scene import Scene
from hip_regress._state.objects import Hold
from hip_regress._state.process import POINTER, Process
from hip_regress._units import format_bytes

# How many make a pile. docs/reference/rules.md tells what each word means.
ORPHANED, SPENT, IDLE = 4, 16, 100
# A pile is one line's, or else one whole stack's, where a wrapper has tidy callers too.
_SITES: tuple[Callable[[Origin], Hashable], ...] = (lambda origin: origin.where, lambda origin: origin.places)
_NOUNS = {"fd": "descriptors", "Allocation": "allocation handles", "Event": "events", "Stream": "streams"}


@rule("pile-up", manuals.MEMORY, lambda function: False)
def pile_up(scene: Scene) -> Evidence | None:
    """What a line makes again and again must be given back once the program is done with it.

    Give each back after its last use: free a buffer, close an import or a descriptor, and both release a
    handle and free its addresses after hipMemUnmap.
    """
    return None


def piles_of(process: Process, holds: Iterable[Hold]) -> Iterator[Breach]:
    by_function: defaultdict[str, list[Hold]] = defaultdict(list)
    for hold in holds:
        if hold.made_by and is_gpu_call(hold.made_by.function) and hold in hold.object.holders:
            by_function[hold.made_by.function].append(hold)
    for function, left in by_function.items():
        if len(left) < SPENT and sum(map(_is_orphaned, left)) < ORPHANED:
            continue  # lines take long to look up
        for site_of in _SITES:
            by_site: defaultdict[Hashable, list[Hold]] = defaultdict(list)
            for hold in left:
                by_site[site_of(_maker(hold).origin)].append(hold)
            left = []
            for site, group in by_site.items():
                group.sort(key=lambda hold: hold.made_at)
                tidy_sites = (site_of(origin) for maker, origin in process.tidy if maker == function)
                if _is_a_pile(process, group) and site not in tidy_sites:
                    yield _breach(group)
                else:
                    left += group


def _maker(hold: Hold) -> Call:
    assert hold.made_by is not None
    return hold.made_by


def _is_import(hold: Hold) -> bool:
    return Verb.IMPORTS in function_named(_maker(hold).function).verbs


def _is_orphaned(hold: Hold) -> bool:
    """A handle whose only mapping is gone, with the addresses. A cache of handles would map them again."""
    memory, reservation = hold.object, hold.object.mapped_in.get(hold.process)
    is_alone = hold.kind == "Allocation" and memory.holders == {hold} and memory.uses["hipMemMap"] == 1
    return is_alone and reservation is not None and not reservation.holders


def _is_left_over(process: Process, hold: Hold) -> bool:
    """A descriptor or addresses, when the process has given back the memory that they were for."""
    if hold.kind == "fd":
        return all(other is hold or other.process != process.name for other in hold.object.holders)
    return hold.object in process.emptied and not hold.object.mappings


def _is_a_pile(process: Process, group: list[Hold]) -> bool:
    if sum(map(_is_orphaned, group)) >= ORPHANED:
        return True
    if len(group) < SPENT or any(map(_may_serve_others, group)):
        return False
    # Weights and caches are used again, long after they were made.
    if any(old.used_at > new.made_at for old, new in zip(group, group[len(group) // 4 :], strict=False)):
        return False
    if all(_is_left_over(process, hold) for hold in group):
        return True
    # They also stop growing, and the work goes on, perhaps through pointers that we miss.
    test = _maker(group[-1]).origin.test
    end = process.uses_by_test.get(test, 0) if test else process.uses
    if end - group[-1].made_at > 2 * max(new.made_at - old.made_at for old, new in pairwise(group)):
        return False
    spent = sum(hold.was_read or _is_import(hold) for hold in group)
    return spent >= SPENT or sum(not hold.was_loaded for hold in group) >= IDLE


def _may_serve_others(hold: Hold) -> bool:
    """The uses of a handle's mapping, and those in another process, are not counted as the hold's."""
    if hold.kind == "Allocation" and any(other.reservation for other in hold.object.holders):
        return True
    memories = [hold.object, *(mapping.object for mapping in hold.object.mappings.values())]
    is_exported = any(made.handles or made.uses["hipMemExportToShareableHandle"] for made in memories)
    return is_exported and hold.kind != "fd" and not _is_import(hold)


def _breach(group: list[Hold]) -> Breach:
    last, objects = group[-1], frozenset(hold.object for hold in group)
    what = (
        "reservations"
        if last.object.sort is Sort.RESERVATION
        else "buffers"
        if last.kind == POINTER
        else "objects"
    )
    what = "imports" if _is_import(last) else _NOUNS.get(last.kind, what)
    size = sum(made.size for made in objects if made.sort in (*DEVICE_MEMORY, Sort.HOST_MEMORY))
    amount = f", which hold {format_bytes(size)}" if size else ""
    words = f"{_maker(last).function} made {len(group)} {what}{amount}, and none was given back."
    return Breach(pile_up, _maker(last), words, objects, _maker(group[0]), count=len(group))
