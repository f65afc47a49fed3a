"""What a process must know to run reproducers. The controlling process tells its workers."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import select
from hip_regress._errors import UsageError
from hip_regress._results import baseline_file
from hip_regress._results.baseline import Baseline
from hip_regress._results.journal import Journal
from hip_regress._results.model import Environment, Slot
from hip_regress._results.stacks import stack_differences
from hip_regress._results.verdict import Policy
from hip_regress._session.options import Options

_NOT_KEPT = ("out", "resume", "rerun_interrupted")


@dataclass
class Job:
    options: Options
    cases: tuple[Path, ...]  # where the --cases folders are on this machine
    baseline_text: str | None = None  # of --baseline, which a remote worker cannot read
    machine: str = ""  # this worker's name, in a run with --tx
    done: list[Slot] = field(default_factory=list)
    earlier: dict[str, Environment] = field(default_factory=dict)  # each machine's stack, before --resume
    interrupted: list[Slot] = field(default_factory=list)

    @classmethod
    def plan(cls, options: Options, journal: Journal) -> "Job":
        run = journal.run
        if options.rerun_interrupted and not options.resume:
            raise UsageError("--rerun-interrupted goes with --resume; add that")
        if journal.resumed:
            before = Options.parse(run.options, f"the options recorded in {journal.out}")
            ids = tuple(dict.fromkeys((*before.id, *options.id))) if before.id else ()
            options = replace(options.with_defaults(before), id=ids)
        run.options = options.arguments(names=(f.name for f in fields(options) if f.name not in _NOT_KEPT))
        job = cls(
            options,
            options.cases,
            baseline_file.read_text(options.baseline) if options.baseline else None,
        )
        run.policy = job.policy
        if journal.resumed:
            job.interrupted = journal.take_over(job.catalogue, options.rerun_interrupted)
            job.done, job.earlier = journal.done, dict(run.machines) or {"": run.environment}
        return job

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.cases)

    @cached_property
    def policy(self) -> Policy:
        required = select(self.catalogue, self.options.require) if self.options.require else []
        return Policy(self.options.fail_on_known, self.options.strict, frozenset(e.id for e in required))

    @cached_property
    def baseline(self) -> Baseline:
        path = self.options.on_this_machine().baseline
        if path is None:
            return Baseline()
        text = baseline_file.read_text(path) if self.baseline_text is None else self.baseline_text
        return baseline_file.parse(str(path), text, self.catalogue)

    def check_stack(self, environment: Environment) -> None:
        """One folder never mixes the results of a stack with those of its successor."""
        if self.earlier and ("" in self.earlier) != (not self.machine):
            raise UsageError(f"cannot resume {self.options.out} on other machines; give --tx as the run did")
        if differences := stack_differences(self.earlier.get(self.machine, {}), environment):
            raise UsageError(
                f"cannot resume {self.options.out}: it is from another stack "
                f"({', '.join(map(str, differences))}); go back to that stack, or choose a new --out"
            )

    def resumption(self) -> list[str]:
        fate = "it runs again" if self.options.rerun_interrupted else "it is not run again"
        cut_off = [f"{slot} was running when the run was cut off; {fate}" for slot in self.interrupted]
        return [f"resuming {self.options.out}", *cut_off] if self.earlier else []

    def to_worker(self, machine: str, runs_everything: bool) -> dict[str, Any]:
        return {
            "options": self.options.arguments(),
            "baseline": self.baseline_text,
            "machine": machine,
            "done": [list(slot) for slot in self.done if slot.machine == machine or not runs_everything],
            "earlier": self.earlier,
        }

    @classmethod
    def from_controller(cls, data: dict[str, Any], cases: list[Path] | None) -> "Job":
        """`cases` are this machine's copies of the --cases folders, if it has been sent them."""
        options = Options.parse(data["options"], "the controlling process's options")
        folders = options.cases if cases is None else tuple(cases)
        done = [Slot(*slot) for slot in data["done"]]
        return cls(options, folders, data["baseline"], data["machine"], done, data["earlier"])
