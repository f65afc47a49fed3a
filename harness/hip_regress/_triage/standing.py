"""How each case stands on each stack that was measured, by the catalogue."""

from dataclasses import dataclass

from hip_regress._catalogue.bug import Bug, Conditions, applies, was_seen
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.expectation import blockers
from hip_regress._release import Release
from hip_regress._symptoms import Error, Symptom
from hip_regress._triage.steps import needs_later_hip, needs_vmm

MEASURED = (Release(6, 0, 2), Release(6, 1, 0), Release(6, 3, 3))
_FIRST_WITH_VMM = Release(6, 1)
_FIRST_WITH_DMABUF = Release(6, 3)

STACKS = tuple(
    (release, mode)
    for release in MEASURED
    for mode in (("legacy", "dmabuf") if release >= _FIRST_WITH_DMABUF else ("legacy",))
)


@dataclass(frozen=True)
class Standing:
    state: str  # "correct", "bug", "difference", "not reproduced", "blocked" or "unsupported"
    words: str


def stack_name(release: Release, mode: str) -> str:
    return str(release) + (f" {mode}" if release >= _FIRST_WITH_DMABUF else "")


def standing(catalogue: Catalogue, entry: Entry, release: Release, mode: str) -> Standing:
    conditions = _conditions(entry, release, mode)
    bugs = [bug for bug in entry.known if applies(bug, conditions)]
    if entry.ipc_mode not in (None, mode):
        return Standing("unsupported", "n/a")
    if seen := [bug for bug in bugs if was_seen(bug, conditions)]:
        state = "difference" if all(bug.deliberate for bug in seen) else "bug"
        return Standing(state, "; ".join(dict.fromkeys(map(_brief, seen))))
    if needs_later_hip(entry) or (needs_vmm(entry) and release < _FIRST_WITH_VMM):
        return Standing("unsupported", "n/a")
    for other, occasional in _blockers(catalogue, entry, conditions):
        if not occasional:
            return Standing("blocked", f"blocked by {other.id}")
    return Standing("not reproduced", "not reproduced") if bugs else Standing("correct", "ok")


def occasional_blockers(catalogue: Catalogue, entry: Entry, release: Release, mode: str) -> list[str]:
    """The IDs whose bugs stop the case now and then, which its standing leaves out."""
    found = _blockers(catalogue, entry, _conditions(entry, release, mode))
    return [other.id for other, occasional in found if occasional]


def _blockers(catalogue: Catalogue, entry: Entry, conditions: Conditions) -> list[tuple[Entry, bool]]:
    found = (each for each in blockers(catalogue, entry) if applies(each.bug, conditions))
    return [(each.entry, each.bug.intermittent or each.entry.id not in entry.blocked_by) for each in found]


def _conditions(entry: Entry, release: Release, mode: str) -> Conditions:
    return Conditions("virtual", release, mode, entry.driver or "amdgpu-dkms")


def evidence_kinds(bug: Bug) -> list[str]:
    kinds = ["seen on the virtual GPU"] * bool(bug.seen_virtual) + ["seen on hardware"] * bool(
        bug.seen_hardware
    )
    return kinds or ["only reported"]


def _brief(bug: Bug) -> str:
    text = " or ".join(dict.fromkeys(map(_kind, bug.symptoms)))
    return ("differs: " if bug.deliberate else "") + text + " (intermittent)" * bug.intermittent


def _kind(symptom: Symptom) -> str:
    if isinstance(symptom, Error) and symptom.code is not None:
        return f"error {int(symptom.code)}"
    return "wrong result" if symptom.kind == "wrong" else symptom.kind
