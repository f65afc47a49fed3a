"""Compares two sides of which one at least is a release, and says of each change what is known of it."""

import contextlib
from dataclasses import dataclass, replace

from hip_regress._catalogue.bug import Bug, StackTraits
from hip_regress._catalogue.catalogue import Catalogue, id_order
from hip_regress._catalogue.wording import BUILDS, describe_fix
from hip_regress._comparison.changes import Change, ChangeKind, Comparison, compare
from hip_regress._errors import Reason
from hip_regress._release import Release
from hip_regress._results.harm import harm_rank
from hip_regress._results.model import Run, VariantResult, WorkloadResult
from hip_regress._results.nights import Column, Night, pair
from hip_regress._verdicts.observation import Observed


@dataclass(frozen=True)
class Upgrade:
    old: Column
    new: Column
    comparison: Comparison  # of what both sides have
    uncompared: list[str]  # the IDs that only one side has
    unfixed: set[str]  # the IDs whose bug the new release still has, whether or not it shows

    @property
    def is_expected(self) -> bool:
        return any(side.basis and side.basis.is_expected for side in (self.old, self.new))

    @property
    def workloads(self) -> list[tuple[WorkloadResult, WorkloadResult]]:
        """All that both sides have, also those that stay as they are. The worst comes first."""
        old = {workload.name: workload for workload in self.old.run.workloads}
        both = [(old[new.name], new) for new in self.new.run.workloads if new.name in old]
        return sorted(both, key=lambda sides: (sides[1].rank, sides[0].verdict.severity))

    @property
    def fixed(self) -> list[Change]:
        return [change for change in self._gone if change.id not in self.unfixed]

    @property
    def avoided(self) -> list[Change]:
        """They no longer fail, though their bug is not fixed, as with another IPC mode."""
        return [change for change in self._gone if change.id in self.unfixed]

    @property
    def _gone(self) -> list[Change]:
        return sorted(filter(_is_gone, self.comparison.changes), key=lambda change: _harm(change.old))

    @property
    def worse(self) -> list[Change]:
        changes = (change for change in self.comparison.changes if change.worse)
        return sorted(changes, key=lambda change: _harm(change.new))

    @property
    def other(self) -> list[Change]:
        return [change for change in self.comparison.changes if not change.worse and not _is_gone(change)]


def upgrades(catalogue: Catalogue, old: Night, new: Night) -> list[Upgrade]:
    """Empty if both sides are runs."""
    if not any(column.basis for column in (*old.columns, *new.columns)):
        return []
    return [_upgrade(catalogue, before, after) for before, after in pair(old, new) if before and after]


def _upgrade(catalogue: Catalogue, old: Column, new: Column) -> Upgrade:
    common = _tried(old.run) & _tried(new.run)
    (found,) = compare(
        *(Night(side.folder, [replace(side, run=_only(side.run, common))]) for side in (old, new))
    )
    before, after = _traits(old), _traits(new)
    changes = [_annotated(catalogue, change, before, after) for change in found.changes]
    unfixed = {
        change.id
        for change in changes
        if any(_lasts(bug, after) for bug in _bugs_behind(catalogue, change, before, after))
    }
    lacking = (old.run.cases.keys() | new.run.cases.keys()) - {id for id, _ in common}
    return Upgrade(
        old, new, replace(found, old=old, new=new, changes=changes), sorted(lacking, key=id_order), unfixed
    )


def _tried(run: Run) -> set[tuple[str, str]]:
    """What was not tried on one side, as for want of --allow-harmful, has neither improved nor worsened."""
    return {
        (case.id, variant.name)
        for case in run.results
        for variant in case.variants
        if variant.reason not in (Reason.HARMFUL, Reason.SKIPPED) and not variant.note.startswith("needs ")
    }


def _only(run: Run, wanted: set[tuple[str, str]]) -> Run:
    cases = {
        case.id: replace(case, variants=variants)
        for case in run.results
        if (variants := [variant for variant in case.variants if (case.id, variant.name) in wanted])
    }
    return replace(run, cases=cases)


def _is_gone(change: Change) -> bool:
    return change.kind is ChangeKind.FIXED and bool(change.old and change.old.observed is Observed.FAILED)


def _harm(result: VariantResult | None) -> tuple[bool, int]:
    """The worst has the lowest. What AMD intends goes last."""
    return bool(result and result.deliberate), harm_rank(result.symptoms if result else ())


def _bugs_behind(catalogue: Catalogue, change: Change, before: StackTraits, after: StackTraits) -> list[Bug]:
    """Those that explain its failure on the new side, or else the one on the old side."""
    failure, stack = (change.new, after) if _fails_now(change) else (change.old, before)
    entry = catalogue.get(change.id)
    found = [
        bug
        for bug in (entry.known if entry else ())
        if stack.release and bug._spans(stack.release) and bug.ipc_mode in (None, stack.ipc_mode)
        if failure and any(map(bug.shows_as, failure.symptoms))
    ]
    return [bug for bug in found if _lasts(bug, stack)] or found


def _fails_now(change: Change) -> bool:
    return bool(change.new and change.new.symptoms)


def _lasts(bug: Bug, stack: StackTraits) -> bool:
    return bool(stack.release and bug._spans(stack.release) and not bug._is_open_on(stack.release))


def _annotated(catalogue: Catalogue, change: Change, before: StackTraits, after: StackTraits) -> Change:
    """A failure may come or go with the IPC mode or the build, though neither release has changed in that."""
    entry = catalogue.get(change.id)
    # The usual note advises more runs, which nobody can add to a record.
    own = "the difference may be luck" if change.kind is ChangeKind.CHANCE else change.note
    notes = [own, f"it concerns only {entry.needed_driver}" if entry and entry.needed_driver else ""]
    for bug in _bugs_behind(catalogue, change, before, after):
        if bug.ipc_mode and before.ipc_mode != after.ipc_mode:
            notes.append(f"it shows only with {bug.ipc_mode} IPC")
        if bug.build and before.build != after.build:
            notes.append(f"it shows only {BUILDS[bug.build]}")
        if bug.intermittent:
            notes.append("it comes and goes")
        if _fails_now(change) and bug.fixed_in and after.release and bug.fixed_in < after.release:
            notes.append(f"ROCm {after.release} was branched before the fix that {bug.fixed_in} has")
        elif _fails_now(change) or bug.deliberate or _lasts(bug, after):
            notes.append(describe_fix(bug))
    others = tuple(_annotated(catalogue, other, before, after) for other in change.others)
    return replace(change, note="; ".join(dict.fromkeys(filter(None, notes))), others=others)


def _traits(column: Column) -> StackTraits:
    """A stored run need not tell its release."""
    get, release = column.run.environment.get, None
    with contextlib.suppress(ValueError):
        release = Release.parse(str(get("rocm_version")))
    return StackTraits(str(get("device")), release, get("ipc_mode"), str(get("driver")), build=get("build"))
