"""A run in progress. What it is doing, and all that it has found, is always on disk."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from hip_regress._catalogue.catalogue import Catalogue, id_order
from hip_regress._catalogue.entry import ID_PATTERN
from hip_regress._errors import UsageError
from hip_regress._files import check_free, write_files
from hip_regress._results import alibis, folder, stacks
from hip_regress._results.model import CaseResult, Environment, Run, Slot, VariantResult, WorkloadResult
from hip_regress._results.nights import night_of
from hip_regress._results.workloads import judge_workloads
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome

_CUT_OFF = (
    "it was running when the run was cut off, and may be the cause, so it was not run again; "
    "--resume --rerun-interrupted does that"
)


class Journal:
    def __init__(self, out: Path | None = None, earlier: Run | None = None) -> None:
        self.out = out
        self.resumed = earlier is not None
        self.run = earlier or Run(started=_now())
        self.is_provisional = False  # only `announce` has written the file
        self._case_texts: dict[str, str] = {}
        self._positions: dict[tuple[str, str], int] = {}

    @property
    def done(self) -> list[Slot]:
        return [
            Slot(case.id, variant.name, variant.machine)
            for case in self.run.results
            for variant in case.variants
        ]

    def take_over(self, catalogue: Catalogue, rerun_interrupted: bool) -> list[Slot]:
        """Settles, and returns, what an earlier process left running. Nothing is written yet."""
        run, interrupted = self.run, list(self.run.running)
        run.halted = None
        for slot in interrupted:
            self.add_lost(slot, catalogue, _CUT_OFF)
        for case in run.results if rerun_interrupted else ():
            case.variants[:] = [variant for variant in case.variants if variant.runs]
            if not case.variants:
                del run.cases[case.id]
        return interrupted

    def announce(self) -> None:
        """Puts a new run's options on disk, so that --resume finds them however early it is cut off."""
        if not self.resumed:
            self.save()
            self.is_provisional = True

    def plan(
        self,
        slots: Iterable[Slot],
        required: Mapping[str, list[str]],
        excluded: Iterable[str],
        spared: Iterable[Sequence[str]] = (),
    ) -> None:
        """Adds to the plan. A required ID needs all its variants, whichever of them are to run."""
        run = self.run
        whole = (Slot(id, name) for id, names in required.items() for name in names)
        for slot in (*whole, *slots):
            if slot.variant not in (names := run.planned_variants.setdefault(slot.id, [])):
                names.append(slot.variant)
        others = frozenset((id, variant) for id, variant in spared)
        run.policy = replace(run.policy, required=run.policy.required.union(required), spared=others)
        left_out = {*run.excluded, *excluded}
        run.excluded = sorted(left_out, key=id_order)
        run.planned = sorted({*run.planned, *run.planned_variants} - left_out, key=id_order)
        run.planned_variants = {id: run.planned_variants.get(id, []) for id in run.planned}

    def plan_workloads(self, workloads: Iterable[WorkloadResult]) -> None:
        """Adds those whose replay is in the plan."""
        run = self.run
        named = {workload.name: workload for workload in (*run.workloads, *workloads)}.values()
        run.workloads = [
            workload for workload in named if workload.replay and workload.replay.id in run.planned
        ]

    def meet(self, machine: str, environment: Environment) -> None:
        run = self.run
        if machine:
            run.machines = dict(sorted({machine: environment, **run.machines}.items()))
        run.environment = stacks.shared(run.machines.values()) if machine else run.environment or environment

    def begin(self, slot: Slot) -> None:
        self.run.finished = None
        self.run.running.append(slot)

    def add(self, id: str, title: str, result: VariantResult, position: int) -> CaseResult:
        with contextlib.suppress(ValueError):
            self.run.running.remove(Slot(id, result.name, result.machine))
        case = self.run.cases.setdefault(id, CaseResult(id, title, []))
        self._case_texts.pop(id, None)
        self._positions[id, result.name] = position
        case.variants.append(result)
        case.variants.sort(key=lambda variant: (variant.machine, self._positions.get((id, variant.name), -1)))
        case.environment = self.run.machines.get(case.decisive.machine)
        return case

    def add_lost(self, slot: Slot, catalogue: Catalogue, note: str) -> CaseResult:
        """An error for a variant that began and never ended."""
        entry = catalogue.get(slot.id)
        variants = entry.variants if entry else ()
        position = next((i for i, variant in enumerate(variants) if variant.name == slot.variant), 0)
        control = bool(variants) and variants[position].is_control
        result = VariantResult(
            slot.variant, control, Outcome.ERROR, Observed.ERROR, note=note, runs=0, machine=slot.machine
        )
        return self.add(slot.id, entry.title if entry else "", result, position)

    def withdraw_excuses(self) -> list[tuple[CaseResult, VariantResult]]:
        changed = list(alibis.withdraw_excuses(self.run))
        for case, _ in changed:
            self._case_texts.pop(case.id, None)
        return changed

    def finish(self) -> None:
        """A run that lacks a result is not finished, so that --resume can still get it."""
        self.run.finished = None if self.run.missing else self.run.finished or _now()

    def save(self, evidence: Mapping[str, str] | None = None) -> None:
        self.is_provisional = False
        self._judge_workloads()
        if self.out:
            try:
                write_files(self.out, evidence or {}, replace=True)
            finally:
                folder.write_run(self.out, self.run, self._case_texts)

    def _judge_workloads(self) -> None:
        """Results from different stacks never add up to one verdict, so the run has its worst stack's."""
        if self.run.workloads:
            by_stack = (judge_workloads(column.run) for column in night_of(self.run).columns)
            self.run.workloads = [
                max(rivals, key=lambda result: (result.verdict.severity, len(result.unchecked)))
                for rivals in zip(*by_stack, strict=True)
            ]


@contextlib.contextmanager
def open_journal(out: Path | None, resume: bool) -> Iterator[Journal]:
    if out is None:
        if resume:
            raise UsageError("--resume needs --out, the folder of the run to finish")
        yield Journal()
        return
    with folder.hold(out):
        used = os.path.lexists(out / folder.RESULTS)
        if used and not resume and not _is_only_announced(out):
            raise UsageError(
                f"--out {out} already holds a run; choose a new folder, or finish it with --resume"
            )
        journal = Journal(out, folder.read_run(out) if used and resume else None)
        # Evidence goes into folders that are named after IDs, so all such names must be the run's own.
        ids = {path.name for path in out.iterdir() if re.fullmatch(ID_PATTERN, path.name)}
        check_free(out, sorted(ids - {*journal.run.planned, *journal.run.cases}))
        try:
            yield journal
        except KeyboardInterrupt:
            journal.is_provisional = False
            raise
        finally:
            if journal.is_provisional:  # it was refused, or had nothing to run
                (out / folder.RESULTS).unlink(missing_ok=True)


def _is_only_announced(out: Path) -> bool:
    with contextlib.suppress(UsageError):
        run = folder.read_run(out)
        return not (run.planned or run.cases or run.finished)
    return False


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")
