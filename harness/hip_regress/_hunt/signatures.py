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
from hip_regress._calls.symptoms import Crash, Error, Symptom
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
    Signature("VMM-004", ("retain", "release")),
    Signature("VMM-006", ("ask_range",), Crash("hipMemGetAddressRange", "SIGSEGV")),
    Signature("VMM-010", ("map_into", "map_into", "set_access"), Error("hipMemSetAccess", _INVALID)),
    Signature("VMM-021", ("free_mapped_addresses",), Error("hipMemAddressFree", Code.hipErrorUnknown)),
)


def name_of(
    program: Program, features: Counter[str], symptom: Symptom, catalogue: Catalogue, stack: StackTraits
) -> str | None:
    """A signature counts only on a stack that is known to have its bug."""
    entries = (catalogue.get(each.id) for each in SIGNATURES if each.fits(features, symptom))
    present = (each.id for each in entries if each and any(applies(bug, stack) for bug in each.known))
    return known_as(catalogue, program, symptom, stack) or next(present, None)
