"""Runs reproducers on each runtime, in each IPC mode that it has, and prints the grid of ID by stack."""

import argparse
import os
import sys
from collections.abc import Iterator
from dataclasses import fields, replace

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import choose
from hip_regress._cli.parser import Parser
from hip_regress._cli.run import add_parallelism, add_selection, add_verbose
from hip_regress._cli.shared import (
    add_json,
    add_options,
    add_runtimes,
    compared,
    stack_options,
)
from hip_regress._errors import UsageError
from hip_regress._plugin.front import run_cases
from hip_regress._progress import counting
from hip_regress._reports.grid import grid_lines
from hip_regress._reports.screen import say, wants_colour, width_of
from hip_regress._results import folder
from hip_regress._results.model import Run
from hip_regress._results.nights import read_night
from hip_regress._results.stacks import folder_name
from hip_regress._runtimes import LATEST, PINNED
from hip_regress._runtimes.targets import pinned_for
from hip_regress._session.options import Options
from hip_regress._session.stack import open_stack
from hip_regress._verdicts.verdict import Outcome
from hip_regress._words import IPC_MODES, DeviceKind

EXAMPLES = {
    "Everything, on every pinned release": "hip-regress matrix -n auto --out all",
    "One group on two releases": "hip-regress matrix IPC --runtime 6.4.3 7.2.4 --out ipc",
    "Finish a matrix that was cut off": "hip-regress matrix --resume --out all",
}
EXIT_STATUSES = {
    0: "nothing unexpected happened on any stack",
    1: "a verdict was unexpected",
    3: "a verdict is missing",
}


def configure(parser: Parser) -> None:
    add_selection(parser)
    add_runtimes(parser, f"run on each of these (default: {' '.join(PINNED)})")
    stack_options(parser).add_argument(
        "--ipc-mode",
        dest="modes",
        action="append",
        choices=IPC_MODES,
        help="only this mode (default: each that a runtime has)",
    )
    add_options(
        parser,
        (field.name for field in fields(Options) if field.name not in ("id", "runtime", "ipc_mode")),
        out="write each stack's results in a folder here (required)",
    )
    add_parallelism(parser)
    add_verbose(parser)
    add_json(parser, "each stack's results, as results.json has them")


def execute(arguments: argparse.Namespace) -> int:
    # --runtime takes several values, so IDs that follow it land there.
    words = list(dict.fromkeys(arguments.runtimes))
    runtimes = [word for word in words if word == words[0] or _is_runtime(word)]
    options = Options.read(arguments)
    options = replace(options, id=(*options.id, *(word for word in words if word not in runtimes)))
    if (out := options.out) is None:
        raise UsageError("matrix needs --out DIR; each stack's results go in a folder under it")
    if options.on_this_machine().device == DeviceKind.CUDA:
        raise UsageError("matrix compares ROCm runtimes; for CUDA, use `hip-regress run --device cuda`")
    choose(Catalogue(options.cases), options.id, options.require, options.exclude)
    statuses, runs = [], []
    with folder.hold(out):
        if folder.runs_in(out) and (not options.resume or (out / folder.RESULTS).exists()):
            raise UsageError(f"--out {out} already holds a run; choose a new folder, or --resume its matrix")
        runtimes = runtimes or pinned_for(options.stack.device.config.description.target)
        stacks = dict(_stacks(options, runtimes, arguments.modes or IPC_MODES))
        if not stacks:
            raise UsageError("none of these runtimes has that --ipc-mode; leave it out")
        with counting("stacks", len(stacks)) as progress:
            for number, (name, chosen) in enumerate(stacks.items(), 1):
                is_tree = os.path.exists(os.path.expanduser(chosen.runtime or ""))
                say(f"\n[{number}/{len(stacks)}] {name}" + f" ({chosen.runtime})" * is_tree, sys.stderr)
                status = run_cases(
                    replace(chosen, out=out / name),
                    sys.stderr,
                    arguments.processes,
                    verbose=arguments.verbose,
                )
                run = folder.read_run(out / name)
                statuses.append(None if status == 3 and _merely_unsupported(run) else status)
                runs.append({"folder": str(out / name)} | run.to_json())
                if run.halted:  # the next stack would meet the same GPU, or the same disk
                    break
                progress.advance()
    arguments.answer({"runs": runs})
    print(file=sys.stderr, flush=True)
    for line in grid_lines(read_night(out), wants_colour(sys.stdout), width_of(sys.stdout)):
        print(line)
    say(f"\nresults: {out}")
    return 1 if 1 in statuses else max((status for status in statuses if status is not None), default=3)


def _is_runtime(word: str) -> bool:
    is_report = "#" in word or "://" in word
    return word == LATEST or os.path.exists(word) or (not is_report and (word[:1].isdigit() or "/" in word))


def _stacks(
    options: Options, runtimes: list[str], modes: list[str] | tuple[str, ...]
) -> Iterator[tuple[str, Options]]:
    """Each stack's folder name and options. Only trying tells which modes a runtime has."""
    seen: dict[str, list[object]] = {}
    for own in compared(runtimes, options):
        with open_stack(replace(own.stack, ipc_mode=None)) as stack:
            environment = stack.environment
        release, builds = environment["rocm_version"], seen.setdefault(environment["rocm_version"], [])
        if environment["library"] in builds:
            continue
        builds.append(environment["library"])
        for mode in dict.fromkeys(modes):
            in_mode = replace(own, ipc_mode=mode)
            if mode == environment["ipc_mode"] or _opens(in_mode):
                name = folder_name(environment | {"ipc_mode": mode})
                yield f"{name}-{len(builds)}" if len(builds) > 1 else name, in_mode
            else:
                say(f"hip-regress: ROCm {release} has no {mode} IPC", sys.stderr)


def _opens(options: Options) -> bool:
    try:
        with open_stack(options.stack):
            return True
    except UsageError:
        return False


def _merely_unsupported(run: Run) -> bool:
    """An old release that lacks the feature is an ordinary column."""
    return bool(run.finished) and all(case.outcome is Outcome.UNSUPPORTED for case in run.results)
