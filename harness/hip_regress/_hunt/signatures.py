"""Names the known bug behind a shrunk program.

The catalogue's matching knows a bug by the steps and the symptom of its case. A hunt also reaches bugs by
shorter ways, and sees their after-effects. Those whose cause we have traced are listed here. A shrunk program
makes only the moves that its failure needs, so a few of them are enough to tell. The generator never reads
this.
"""

from collections import Counter
from dataclasses import dataclass

from hip_regress._calls.constants import Code
from hip_regress._calls.program import Program
from hip_regress._calls.symptoms import Crash, Error, Hang, Leak, Symptom, Wrong
from hip_regress._catalogue.bug import StackTraits, applies
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._session.resemblance import known_as

_INVALID = Code.hipErrorInvalidValue
_INVALID_DEVICE = Code.hipErrorInvalidDevice


@dataclass(frozen=True)
class Signature:
    id: str
    features: tuple[str, ...]  # moves, or ways of making them, as often as they are needed
    symptom: Symptom | None = None  # none for a bug that corrupts the runtime, and may then show in any way

    def fits(self, features: Counter[str], symptom: Symptom) -> bool:
        if isinstance(self.symptom, Leak) and self.symptom.after not in (
            None,
            getattr(symptom, "after", None),
        ):
            return False
        return Counter(self.features) <= features and (not self.symptom or self.symptom.matches(symptom))

    def is_on(self, stack: StackTraits, catalogue: Catalogue) -> bool:
        """Whether the stack is known to have its bug. Of an ID's several, that is one with this symptom."""
        entry = catalogue.get(self.id)
        bugs = entry.known if entry else ()
        alike = [bug for bug in bugs if self.symptom and any(map(self.symptom.matches, bug.symptoms))]
        return any(applies(bug, stack) for bug in alike or bugs)


SIGNATURES = (
    Signature("EVENT-001", ("export_event", "hold"), Wrong("bytes")),
    Signature("EVENT-003", ("export_event", "destroy_event held"), Hang("hipEventDestroy")),
    Signature("EVENT-004", ("export_event", "record times"), Error("hipStreamWaitEvent", _INVALID)),
    Signature("EVENT-009", ("export_event", "wait_for_event"), Error("hipStreamWaitEvent", _INVALID)),
    Signature("VMM-002", ("unmap_a_part",), Wrong("hipMemUnmap")),
    Signature("VMM-002", ("unmap with the next",)),  # everything stays mapped
    Signature("VMM-004", ("retain", "release")),
    Signature("VMM-006", ("ask_range",), Crash("hipMemGetAddressRange", "SIGSEGV")),
    Signature("VMM-009", ("unmap",), Leak("vram", after="hipMemUnmap")),  # the addresses are still reserved
    Signature("VMM-010", ("map_into", "map_into", "set_access"), Error("hipMemSetAccess", _INVALID)),
    # An import is put on the importer's current device, and so is every mapping of it.
    *(
        Signature("VMM-015", ("import_allocation",), Wrong(what))
        for what in ("the pointer's device", "DEVICE_ORDINAL")
    ),
    Signature("VMM-021", ("free_mapped_addresses",), Error("hipMemAddressFree", Code.hipErrorUnknown)),
    Signature("VMM-034", ("create current",)),
    Signature("VMM-035", ("race",), Crash("hipMemAddressFree", "SIGSEGV")),
    Signature("VMM-036", ("switch_peer_access", "ask_access"), Wrong("access")),
    Signature("VMM-036", ("copy", "ask_access"), Wrong("access")),
    Signature("VMM-037", ("free_a_mapping",), Wrong("hipFree")),
    Signature("VMM-037", ("free_part_of_the_addresses",), Wrong("hipMemAddressFree")),
    Signature("VMM-039", ("map_over_a_mapping",), Wrong("hipMemMap")),
    Signature("VMM-039", ("map_more_than_there_is",), Wrong("hipMemMap")),  # ROCr refuses this too
    Signature("VMM-041", ("create device", "copy"), Error(code=Code.hipErrorIllegalAddress)),
    Signature("VMM-041", ("create device", "copy"), Crash(signal="SIGABRT")),
    Signature("VMM-038", ("create device",), Crash("hipMemcpy", "SIGABRT")),
    # The same function takes a mapping for host memory, and moves a copy onto the other buffer's GPU.
    Signature("VMM-038", ("switch_peer_access", "copy"), Crash(signal="SIGABRT")),
    Signature("POOL-011", ("malloc_async", "free_now"), Leak("vram")),
    Signature("POOL-019", ("create_pool device", "import_pool")),
    Signature("POOL-032", ("destroy_pool", "free_async held"), Hang("hipFreeAsync")),
    Signature("POOL-032", ("destroy_pool", "free_async"), Crash("hipFreeAsync", "SIGSEGV")),
    # A free may unmap a chunk, and waits for that as an allocation waits for its mapping.
    Signature("POOL-020", ("free_async held",), Hang("hipFreeAsync")),
    Signature("POOL-025", ("export_pool", "export_pool")),
    # The chunk that is taken for the allocation is on no device.
    *(
        Signature("POOL-026", (move,), Wrong(what))
        for move in ("malloc_async", "malloc_from_pool")
        for what in ("the range's base", "the range's size", "the pointer's device", "DEVICE_ORDINAL")
    ),
    *(
        Signature("POOL-028", ("share_with_peer", again), Error("hipMemPoolSetAccess", _INVALID_DEVICE))
        for again in ("share_with_peer", "descriptors_return")  # the latter repeats the earlier moves
    ),
    Signature("POOL-029", ("reset_mark",), Wrong("most reserved")),
    Signature("POOL-029", ("reset_mark",), Wrong("most used")),
    Signature("POOL-030", ("allocate_from_an_import",), Wrong("hipMallocFromPoolAsync")),
    Signature("POOL-030", ("allocate_from_an_import",), Wrong("hipDeviceSetMemPool")),
    Signature("POOL-031", ("export_pool",), Leak("files")),
    Signature("POOL-033", ("switch_peer_access", "share_with_peer"), Error(code=Code.hipErrorIllegalAddress)),
    Signature("POOL-033", ("switch_peer_access", "share_with_peer"), Crash(signal="SIGABRT")),
    Signature("GRAPH-004", ("launch_graph",), Leak("vram")),
    Signature("GRAPH-005", ("instantiate free on launch", "launch_graph", "launch_graph")),
    Signature("GRAPH-006", ("launch_graph", "launch_graph"), Error("hipGraphLaunch", _INVALID)),
)


def name_of(
    program: Program, features: Counter[str], symptom: Symptom, catalogue: Catalogue, stack: StackTraits
) -> str | None:
    fitting = (each for each in SIGNATURES if each.fits(features, symptom))
    present = (each.id for each in fitting if each.is_on(stack, catalogue))
    return known_as(catalogue, program, symptom, stack) or next(present, None)
