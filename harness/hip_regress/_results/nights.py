"""A run's or a matrix's folder, as columns of results that each come from one stack."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from hip_regress._catalogue.records import Record
from hip_regress._results.folder import read_run, runs_in
from hip_regress._results.model import Environment, Run
from hip_regress._results.stacks import departures, label, stack_differences
from hip_regress._results.workloads import judge_workloads


@dataclass(frozen=True)
class Basis:
    """Where the results of a release come from, when it stands in the place of a run."""

    record: Record
    is_expected: bool  # the record is only the nearest one, and nothing was run on this stack
    is_default_mode: bool


@dataclass(frozen=True, eq=False)
class Column:
    folder: Path  # where its evidence is
    run: Run  # this stack's results alone
    name: str = ""  # its folder in a matrix, or its machines
    basis: Basis | None = None

    @property
    def label(self) -> str:
        words = label(self.run.environment)
        if self.basis is None:
            return words
        recorded = "recorded on our build of AMD's source" if self.basis.record.source else "recorded"
        return f"{words}, {'expected' if self.basis.is_expected else recorded}"


@dataclass(frozen=True)
class Night:
    folder: Path
    columns: list[Column]

    @property
    def runs(self) -> list[Run]:
        return [column.run for column in self.columns]

    def heading(self, column: Column) -> str:
        """Its label, and its name where that says more."""
        twins = sum(other.label == column.label for other in self.columns) > 1
        return f"{column.label} ({column.name})" if twins or column.run.machines else column.label


def read_night(folder: Path) -> Night:
    paths = sorted(runs_in(folder), key=_natural) or [folder]
    names = {path: "" if path == folder else path.name for path in paths}
    return Night(folder, [column for path in paths for column in _columns(path, read_run(path), names[path])])


def night_of(run: Run) -> Night:
    """Makes a night of a run that is still in memory."""
    return Night(Path(), _columns(Path(), run, ""))


def _natural(path: Path) -> list[str]:
    return [part.zfill(9) if part.isdecimal() else part for part in re.split(r"([0-9]+)", path.name)]


def _columns(folder: Path, run: Run, prefix: str) -> list[Column]:
    if not run.machines:
        return [Column(folder, run, prefix)]
    return [
        Column(folder, _part(run, names), "/".join(filter(None, [prefix, "+".join(names)])))
        for names in _groups(run)
    ]


def _groups(run: Run) -> list[list[str]]:
    """Machines that shared the work of one stack make one column."""
    known = (variant.machine for case in run.results for variant in case.variants)
    each_ran_everything = _each_ran_everything(run)
    groups: list[list[str]] = []
    for name in dict.fromkeys([*run.machines, *known]):
        alike = (g for g in groups if not stack_differences(_stack(run, g[0]), _stack(run, name)))
        if each_ran_everything or (group := next(alike, None)) is None:
            groups.append([name])
        else:
            group.append(name)
    return groups


def _each_ran_everything(run: Run) -> bool:
    counts = Counter((case.id, variant.name) for case in run.results for variant in case.variants)
    return any(count > 1 for count in counts.values())


def _stack(run: Run, machine: str) -> Environment:
    return run.machines.get(machine, run.environment)


def _part(run: Run, names: list[str]) -> Run:
    cases = {
        case.id: replace(case, variants=variants, environment=None)
        for case in run.results
        if (variants := [variant for variant in case.variants if variant.machine in names])
    }
    machines = {name: _stack(run, name) for name in names}
    running = [slot for slot in run.running if slot.machine in names]
    part = replace(run, environment=machines[names[0]], cases=cases, machines=machines, running=running)
    part.workloads = judge_workloads(part)
    if _each_ran_everything(run):
        return part
    # What another machine ran is not missing here. What none ran is missing everywhere.
    plan = {id: [variant.name for variant in case.variants] for id, case in cases.items()}
    for slot in run.missing:
        plan.setdefault(slot.id, []).append(slot.variant)
    policy = replace(run.policy, required=run.policy.required.intersection(plan))
    return replace(
        part, planned=[id for id in run.planned if id in plan], planned_variants=plan, policy=policy
    )


_LIKENESSES: tuple[Callable[[Column], object], ...] = (
    lambda column: (column.name, column.label),
    lambda column: tuple(column.run.machines) or column,
    lambda column: column.label,
    lambda column: column.name or column,
    lambda column: (column.run.environment.get("ipc_mode"), departures(column.run.environment)),
    lambda column: column.run.environment.get("ipc_mode"),
    lambda column: None,
)


def pair(old: Night, new: Night) -> list[tuple[Column | None, Column | None]]:
    """Which column continues which: by machine, by stack, and then whatever alone is left of an IPC mode."""
    olds, news = list(old.columns), list(new.columns)
    partners: dict[Column, Column] = {}
    for key in _LIKENESSES:
        for column in list(news):
            rivals, found = ([c for c in side if key(c) == key(column)] for side in (news, olds))
            if len(rivals) == len(found) == 1:
                partners[column] = found[0]
                olds.remove(found[0])
                news.remove(column)
    return [*((partners.get(column), column) for column in new.columns), *((column, None) for column in olds)]
