"""What a process must know to run reproducers. The controlling process tells its xdist nodes."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import Choice, choose
from hip_regress._devices.choice import choose_kind
from hip_regress._errors import UsageError
from hip_regress._package import CASES
from hip_regress._results import baseline_file
from hip_regress._results.baseline import Baseline
from hip_regress._results.journal import Journal
from hip_regress._results.model import Environment, Slot
from hip_regress._results.stacks import stack_differences
from hip_regress._runtimes import LATEST
from hip_regress._session.options import Options
from hip_regress._software.copies import SOFTWARE
from hip_regress._verdicts.verdict import Policy
from hip_regress._words import DeviceKind

_NOT_KEPT = ("out", "resume", "rerun_interrupted")


@dataclass
class Job:
    options: Options
    cases: tuple[Path, ...]  # where the --cases folders are on this machine
    covers_catalogue: bool = False  # it runs what the catalogue holds, not the paths that pytest was given
    baseline_text: str | None = None  # of --baseline, which a remote node cannot read
    machine: str = ""  # this node's name, in a run with --tx
    done: list[Slot] = field(default_factory=list)
    resumed: bool = False
    earlier: dict[str, Environment] = field(default_factory=dict)  # each machine's stack, before --resume
    interrupted: list[Slot] = field(default_factory=list)

    @classmethod
    def plan(cls, options: Options, journal: Journal, covers_catalogue: bool = False) -> "Job":
        run = journal.run
        if options.rerun_interrupted and not options.resume:
            raise UsageError("--rerun-interrupted goes with --resume; add that")
        if journal.resumed:
            before = Options.parse(run.options, f"the options recorded in {journal.out}")
            if run.cases and options.baseline not in (None, before.baseline):
                raise UsageError(
                    f"cannot resume {journal.out} with another --baseline, which would not judge the results "
                    "that it has; choose a new --out"
                )
            options = _continued(before, options)
        elif options.resume and not (options.runtime or options.device in (DeviceKind.AMD, DeviceKind.CUDA)):
            # A job that names its stack may always say --resume. Nobody meant to start our default one.
            raise UsageError(
                f"--out {journal.out} holds no run to resume; check the path, or drop --resume to start one"
            )
        if options.real and not journal.resumed:
            options = _on_the_softwares_rocm(options)
        run.options = options.arguments(names=(f.name for f in fields(options) if f.name not in _NOT_KEPT))
        run.policy = replace(run.policy, fail_on_known=options.fail_on_known, strict=options.strict)
        journal.announce()
        baseline_text = baseline_file.read_text(options.baseline) if options.baseline else None
        job = cls(options, options.cases, covers_catalogue, baseline_text, resumed=journal.resumed)
        if journal.resumed:
            job.interrupted = journal.take_over(job.catalogue, options.rerun_interrupted)
            job.done = journal.done
            job.earlier = dict(run.machines) or ({"": run.environment} if run.environment else {})
        return job

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.cases)

    def choice(self) -> Choice:
        """Of the catalogue as it is now: under plain pytest, collecting adds to it."""
        options = self.options
        return choose(self.catalogue.with_real(), options.id, options.require, options.exclude, options.real)

    def folders(self) -> list[Path]:
        return [CASES, *(folder.resolve() for folder in self.cases)]

    def files(self) -> set[Path]:
        """The files that hold the chosen cases."""
        return {path for entry in self.choice().chosen for path in self.catalogue.files_of(entry.id)}

    @cached_property
    def policy(self) -> Policy:
        choice = self.choice()
        required = frozenset(entry.id for entry in choice.required)
        return Policy(self.options.fail_on_known, self.options.strict, required, frozenset(choice.spared))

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
        return [f"resuming {self.options.out}", *cut_off] if self.resumed else []

    def to_node(self, machine: str, runs_everything: bool) -> dict[str, Any]:
        return {
            "options": self.options.arguments(),
            "covers_catalogue": self.covers_catalogue,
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
        return cls(
            options,
            folders,
            covers_catalogue=data["covers_catalogue"] or cases is not None,
            baseline_text=data["baseline"],
            machine=data["machine"],
            done=[Slot(*slot) for slot in data["done"]],
            earlier=data["earlier"],
        )


def _on_the_softwares_rocm(options: Options) -> Options:
    """Unless a runtime is named, it is the one that the user's software loads."""
    own = options.on_this_machine()
    if own.runtime or own.device == DeviceKind.CUDA:
        return options
    cases = Job(options, options.cases).choice().chosen
    names = dict.fromkeys(case.software for case in cases if case.software)
    if brought := next(filter(None, (SOFTWARE[name].own_rocm() for name in names)), None):
        return replace(options, runtime=str(brought))
    # The pinned software is built for the latest pinned release.
    is_virtual = bool(names) and choose_kind(options.stack.device) == DeviceKind.VIRTUAL
    return replace(options, runtime=LATEST) if is_virtual else options


def _continued(before: Options, given: Options) -> Options:
    """What is given with --resume replaces what the run had, but nothing that it was asked for is dropped."""

    def both(name: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*getattr(before, name), *getattr(given, name))))

    ids = both("id") if before.id else ()
    return replace(given.with_defaults(before), id=ids, require=both("require"), exclude=both("exclude"))
