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
from hip_regress._calls.symptoms import Crash, Error, Symptom, Wrong
from hip_regress._catalogue.bug import StackTraits, applies
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._session.resemblance import known_as

_INVALID = Code.hipErrorInvalidValue


@dataclass(frozen=True)
class Signature:
    id: str
    features: tuple[str, ...]  # moves, or ways of making them, as often as they are needed
    symptom: Symptom | None = None  # none for a bug that corrupts the runtime, and may then show in any way

    def fits(self, features: Counter[str], symptom: Symptom) -> bool:
        return Counter(self.features) <= features and (not self.symptom or self.symptom.matches(symptom))


SIGNATURES = (
    Signature("EVENT-004", ("export_event", "record times"), Error("hipStreamWaitEvent", _INVALID)),
    Signature("EVENT-009", ("export_event", "wait_for_event"), Error("hipStreamWaitEvent", _INVALID)),
    Signature("VMM-004", ("retain", "release")),
    Signature("VMM-006", ("ask_range",), Crash("hipMemGetAddressRange", "SIGSEGV")),
    Signature("VMM-010", ("map_into", "map_into", "set_access"), Error("hipMemSetAccess", _INVALID)),
    Signature("VMM-021", ("free_mapped_addresses",), Error("hipMemAddressFree", Code.hipErrorUnknown)),
    Signature("VMM-035", ("race",), Crash("hipMemAddressFree", "SIGSEGV")),
    Signature("VMM-037", ("free_a_mapping",), Wrong("hipFree")),
    Signature("VMM-037", ("free_part_of_the_addresses",), Wrong("hipMemAddressFree")),
    Signature("VMM-039", ("map_over_a_mapping",), Wrong("hipMemMap")),
    Signature("POOL-025", ("export_pool", "export_pool")),
    Signature("POOL-028", ("share_with_peer",) * 2, Error("hipMemPoolSetAccess", Code.hipErrorInvalidDevice)),
    Signature("GRAPH-005", ("instantiate free on launch", "launch_graph", "launch_graph")),
    Signature("GRAPH-006", ("launch_graph", "launch_graph"), Error("hipGraphLaunch", _INVALID)),
)


def name_of(
    program: Program, features: Counter[str], symptom: Symptom, catalogue: Catalogue, stack: StackTraits
) -> str | None:
    """A signature counts only on a stack that is known to have its bug."""
    entries = (catalogue.get(each.id) for each in SIGNATURES if each.fits(features, symptom))
    present = (each.id for each in entries if each and any(applies(bug, stack) for bug in each.known))
    return known_as(catalogue, program, symptom, stack) or next(present, None)
