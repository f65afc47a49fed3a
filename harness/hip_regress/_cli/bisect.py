"""Runs one reproducer on several runtimes, and names each pair of neighbours between which it changes."""

import argparse
import contextlib
import itertools
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from hip_regress import _runtimes
from hip_regress._calls.symptoms import KINDS
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.editions import NAMED
from hip_regress._catalogue.entry import ID_PATTERN, Entry
from hip_regress._catalogue.select import editions_named, normal_id, select_one
from hip_regress._catalogue.wording import describe_fix
from hip_regress._cli.main import explain
from hip_regress._cli.parser import Parser
from hip_regress._cli.shared import (
    add_json,
    add_options,
    add_runtimes,
    compared,
)
from hip_regress._comparison.behaviour import Behaviour, observe
from hip_regress._devices.choice import choose_kind
from hip_regress._errors import HarnessError, HipRegressError, UsageError
from hip_regress._processes.workspace import Workspace
from hip_regress._progress import counting
from hip_regress._release import Release
from hip_regress._reports.screen import say
from hip_regress._results.folder import check_unused, hold
from hip_regress._results.stacks import is_virtual
from hip_regress._runtimes.targets import pinned_for
from hip_regress._session.options import STACK_OPTIONS, Options, positive_count
from hip_regress._session.stack import injected
from hip_regress._verdicts.observation import Observed
from hip_regress._words import DeviceKind

EXAMPLES = {
    "Try every pinned release": "hip-regress bisect VMM-001",
    "Did my patch fix it?": "hip-regress bisect IPC-001 --runtime 7.2.4 ./install --rocm-version 7.2.4",
    "Judge one commit's build, in a script for `git bisect run`": (
        "hip-regress bisect VMM-001 --git-bisect --runtime ./install"
    ),
}
EXIT_STATUSES = {
    0: "every runtime gave a verdict; with --git-bisect, the build behaves correctly",
    1: "with --git-bisect, the build fails",
    3: "a runtime gave no verdict",
    125: "with --git-bisect, it cannot tell, so git skips the commit",
    128: "with --git-bisect, git must stop: the usage is bad, or the GPU or hip-regress failed",
}
_PASSED_ON = (*(name for name in STACK_OPTIONS if name != "runtime"), "cases", "allow_harmful", "rocm_log")
_GIT_FLAG = "--git-bisect"
# To `git bisect run` every other status up to 127 marks the commit, our usual 2 and 3 too.
_OLD, _NEW, _SKIP = 0, 1, 125


class _StopGit(HipRegressError):
    exit_status = 128


class _Point(NamedTuple):
    spec: str  # as --runtime takes it
    release: Release
    rocm_version: str | None  # if it was given for this one

    def __str__(self) -> str:
        return self.spec if self.spec == str(self.release) else f"{self.spec} ({self.release})"


def configure(parser: Parser) -> None:
    parser.add_argument("case", nargs="?", metavar="ID", help="the reproducer")
    add_runtimes(parser, "the runtimes to compare (default: the pinned releases, and the system's)")
    parser.add_argument(
        "--repeat",
        dest="runs",
        type=positive_count,
        metavar="N",
        help="runs on each runtime (default: 1, or as many as rule out a lucky pass)",
    )
    add_options(parser, [*_PASSED_ON, "out"], out="keep each runtime's results in a folder here")
    add_json(parser, "what each runtime did, and the changes, as JSON")
    git = parser.add_argument_group("for `git bisect run`, with one --runtime PATH")
    git.add_argument(_GIT_FLAG, action="store_true", help="judge one build, and exit as git expects")
    git.add_argument("--find-fix", action="store_true", help="swap 0 and 1, to find the commit that fixed it")
    git.add_argument(
        "--symptom", type=str.lower, choices=KINDS, help="only this counts as failing; any other gives 125"
    )
    if _GIT_FLAG in sys.argv:
        parser.error = _abort  # type: ignore[method-assign]


def execute(arguments: argparse.Namespace) -> int:
    if not arguments.git_bisect:
        if arguments.find_fix or arguments.symptom:
            raise UsageError(f"--find-fix and --symptom choose git's exit status; add {_GIT_FLAG}")
        return _compare(*_request(arguments), arguments)
    try:
        return _for_git(*_request(arguments), arguments)
    except Exception as error:
        _abort(explain(error))


def _abort(message: str) -> NoReturn:
    raise _StopGit(message)


def _request(arguments: argparse.Namespace) -> tuple[Entry, Options]:
    options = Options.read(arguments).on_this_machine()
    if arguments.case is None:
        # --runtime takes several values, so an ID that follows it lands there.
        if len(arguments.runtimes) < 2 or not re.fullmatch(ID_PATTERN, normal_id(arguments.runtimes[-1])):
            raise UsageError("name the reproducer first, as in: hip-regress bisect IPC-001")
        arguments.case = arguments.runtimes.pop()
    entries = Catalogue(options.cases).with_real()
    entry = select_one(entries, arguments.case)
    if any(edition.version_from == NAMED for edition in editions_named(entries, arguments.case)):
        raise UsageError(
            f"bisect follows all of {entry.id}, which replays every version; drop the version, or compare "
            f"releases with `hip-regress matrix {arguments.case}`"
        )
    if options.device == DeviceKind.CUDA:
        raise UsageError("bisect compares ROCm runtimes; drop --device cuda")
    options = replace(options, device=choose_kind(options.stack.device))
    where = "the virtual GPU (not hardware)" if _is_virtual(options) else "the AMD GPU"
    say(f"hip-regress: {entry.id} on {where}: {entry.title}")
    return entry, options


def _is_virtual(options: Options) -> bool:
    return is_virtual({"device": options.device, "injected": injected()})


def _compare(entry: Entry, options: Options, arguments: argparse.Namespace) -> int:
    if options.out:
        check_unused(options.out)
    points = _points(arguments.runtimes, options)
    width = max(len(str(point)) for point in points)
    told = []
    document = _begin_answer(entry, options, arguments)
    with _results_folder(options) as out, counting("runtimes", len(points)) as progress:
        for number, point in enumerate(points, start=1):
            progress.note = point.spec
            own = replace(options, rocm_version=point.rocm_version)
            seen = _observe(entry, own, point.spec, arguments.runs, out / f"{number}-{point.release}")
            say(f"{point!s:<{width}}  {seen}")
            document["runtimes"].append(_behaviour_json(point.spec, point.release, seen))
            progress.advance()
            if seen.halted:
                raise HarnessError("stopped: the GPU cannot be trusted after that run; have it checked")
            told += [] if seen.state is Observed.ERROR else [(point, seen)]
    changes = [pair for pair in itertools.pairwise(told) if not pair[0][1].resembles(pair[1][1])]
    say("")
    for (old, before), (new, after) in changes:
        say(f"{_change(before, after)} between {old} and {new}{_on_record(entry, old, new, after)}")
        change = _change(before, after).rstrip(",")
        document["changes"].append({"change": change, "old": old.spec, "new": new.spec})
    if not changes:
        say(
            f"no change from {told[0][0]} to {told[-1][0]}"
            if len(told) > 1
            else "too few verdicts to compare"
        )
    return 0 if len(told) == len(points) else HarnessError.exit_status


def _for_git(entry: Entry, options: Options, arguments: argparse.Namespace) -> int:
    if len(arguments.runtimes) != 1:
        raise UsageError(f"{_GIT_FLAG} judges one build; name it with one --runtime PATH")
    spec = arguments.runtimes[0]
    document = _begin_answer(entry, options, arguments)
    try:
        release = _runtimes.resolve(spec).release
    except UsageError as error:
        if not os.path.isdir(os.path.expanduser(spec)):
            raise
        say(f"cannot tell: {error}")  # this commit did not build
        document["runtimes"].append(_behaviour_json(spec, None, Behaviour(trouble=str(error))))
        return _SKIP
    with _results_folder(options) as out:
        seen = _observe(entry, options, spec, arguments.runs, Path(tempfile.mkdtemp(prefix="step-", dir=out)))
    document["runtimes"].append(_behaviour_json(spec, release, seen))
    if seen.refused or seen.halted:
        raise HarnessError(str(seen))
    if seen.state is not Observed.CORRECT and not seen.shows(arguments.symptom):
        say(f"cannot tell: {seen}")
        return _SKIP
    say(str(seen))
    return _OLD if (seen.state is Observed.CORRECT) != arguments.find_fix else _NEW


def _begin_answer(entry: Entry, options: Options, arguments: argparse.Namespace) -> dict[str, Any]:
    """It is filled as the runs end, so that it has them even if a later one stops the work."""
    document = {"id": entry.id, "virtual": _is_virtual(options), "runtimes": [], "changes": []}
    arguments.answer(document)
    return document


def _behaviour_json(spec: str, release: Release | None, seen: Behaviour) -> dict[str, Any]:
    return {
        "runtime": spec,
        "release": release and str(release),
        "observed": seen.state.value,
        "summary": str(seen),
        "variants": [variant.to_json() for variant in seen.variants],
    }


def _points(specs: list[str], options: Options) -> list[_Point]:
    """By release; builds of one release keep the order given."""
    if not specs:
        specs = pinned_for(options.stack.device.config.description.target)
        with contextlib.suppress(HipRegressError):
            specs.append(str(_runtimes.find_system(options.rocm_version).root))
    points = []
    for own in compared(specs, options):
        runtime = _runtimes.resolve(spec := str(own.runtime), own.rocm_version)
        if runtime.release is None:
            raise UsageError(f"cannot tell which ROCm release {spec} is; give --rocm-version")
        name = spec if runtime.origin == "path" else str(runtime.release)
        points.append(_Point(name, runtime.release, own.rocm_version))
    if len(set(points)) < 2:
        raise UsageError(f"name two or more runtimes to compare, or add {_GIT_FLAG} to judge one")
    return sorted(dict.fromkeys(points), key=lambda point: point.release)


def _observe(entry: Entry, options: Options, spec: str, runs: int | None, out: Path) -> Behaviour:
    return observe(entry, [*options.arguments(names=_PASSED_ON), f"--runtime={spec}"], runs, out)


@contextlib.contextmanager
def _results_folder(options: Options) -> Iterator[Path]:
    """Runs that are started in the block do not outlive this command."""
    with Workspace() as workspace, workspace.owning():
        if options.out:
            with hold(options.out):
                yield options.out
        else:
            yield workspace.new_scratch()


def _change(before: Behaviour, after: Behaviour) -> str:
    return {
        (Observed.FAILED, Observed.CORRECT): "fixed",
        (Observed.CORRECT, Observed.FAILED): "broken",
        (Observed.FAILED, Observed.FAILED): "the symptom changes",
        (Observed.UNSUPPORTED, Observed.CORRECT): "begins to work",
        (Observed.UNSUPPORTED, Observed.FAILED): "begins to run, and to fail,",
    }.get((before.state, after.state), "stops being testable" if after.state != before.state else "changes")


def _on_record(entry: Entry, old: _Point, new: _Point, after: Behaviour) -> str:
    fixed = [
        bug
        for bug in entry.known
        if bug.fixed_in
        and not old.release.includes(bug.fixed_in)
        and new.release.includes(bug.fixed_in) is not False
    ]
    if not fixed or after.state is Observed.UNSUPPORTED:
        return ""
    return f"; on record: {describe_fix(fixed[0])}" + (f" by {fixed[0].fix}" if fixed[0].fix else "")
