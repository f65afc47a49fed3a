"""Runs a failure again, and tells whether it is still there. Every rerun.sh calls this."""

import argparse
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from hip_regress import _runtimes
from hip_regress._cli.parser import Parser
from hip_regress._comparison.sought import Answer, Sought, State
from hip_regress._diagnose.diagnosis import DIAGNOSIS
from hip_regress._errors import HarnessError, UsageError
from hip_regress._processes.workspace import Workspace
from hip_regress._reports.rerun_script import OWN_BUILD, SHOWS
from hip_regress._reports.screen import say
from hip_regress._results.folder import RESULTS, check_unused, read_run
from hip_regress._results.stored import read_json
from hip_regress._session.options import PYTEST_PREFIX, Options, declarations
from hip_regress._text import counted
from hip_regress._words import DeviceKind

_DECIDED_HERE = ("device", "model", "driver", "runtime", "rocm_version", "ipc_mode", "repeat", "out")
_STATUSES = {State.GONE: 0, State.SHOWS: SHOWS, State.UNKNOWN: HarnessError.exit_status}


@dataclass(frozen=True)
class _Command:
    """A `run`, a `diagnose` or a pytest, with the options that are decided here taken out."""

    head: list[str]
    options: Options
    tail: list[str]  # from the -- on

    @classmethod
    def of(cls, words: list[str]) -> "_Command":
        end = words.index("--") if "--" in words else len(words)
        parser = argparse.ArgumentParser("rerun.sh", add_help=False, allow_abbrev=False)
        for flag, settings in declarations(names=_DECIDED_HERE):
            parser.add_argument(flag, flag.replace("--", f"--{PYTEST_PREFIX}"), **settings)
        parsed, head = parser.parse_known_args(words[:end])
        return cls(head, Options.read(parsed), words[end:])

    @property
    def is_diagnosis(self) -> bool:
        return self.head[:2] == ["hip-regress", "diagnose"]

    def words(self, repeat: int, out: Path) -> list[str]:
        is_ours = self.head[0] == "hip-regress"
        flags = replace(self.options, repeat=repeat, out=out).arguments("" if is_ours else PYTEST_PREFIX)
        head = [sys.executable, "-m", "hip_regress", *self.head[1:]] if is_ours else self.head
        return [*head, *flags, *self.tail]


def configure(parser: Parser) -> None:
    parser.add_argument("--command", required=True, help="the command that met the failure")
    parser.add_argument("--failure", required=True, metavar="JSON", help="what counts as the same failure")
    parser.add_argument("--in", dest="folder", type=Path, metavar="DIR", help="where the command runs")
    parser.add_argument("--rocm-path-was", metavar="PATH", help="ROCM_PATH, as that run had it")
    parser.take_rest("ARGS")


def execute(arguments: argparse.Namespace) -> int:
    try:
        sought, recorded = Sought.read(arguments.failure), _Command.of(shlex.split(arguments.command))
    except (ValueError, TypeError, KeyError) as error:
        raise UsageError(
            f"rerun.sh is damaged, or newer than this hip-regress ({error!r}); upgrade"
        ) from None
    given = _Command([], Options(), arguments.rest) if recorded.is_diagnosis else _Command.of(arguments.rest)
    options = _options(recorded.options, given.options, sought, arguments.rocm_path_was)
    command = _Command([*recorded.head, *given.head], options, [*recorded.tail, *given.tail])
    if options.out:
        check_unused(options.out)
    passed = 0
    with Workspace() as workspace, workspace.owning():
        for count in _batches(command, sought.runs):
            if passed == 1:
                say(
                    f"hip-regress: it passed once, perhaps by luck; it must pass {sought.runs} times in a row"
                )
            out = options.out or workspace.new_scratch() / "out"
            status = _run(command.words(count, out), arguments.folder, workspace.path)
            if (answer := _answer(sought, out, status)).state is not State.GONE:
                break
            passed += count
    reason = answer.reason or f"it passed {counted(passed, 'run')}"
    say(f"hip-regress: {answer.state.value}: {reason}")
    return _STATUSES[answer.state]


def _options(recorded: Options, given: Options, sought: Sought, rocm_path_was: str | None) -> Options:
    """Those of the first run, on the caller's own build and device if any are named."""
    # Left to itself, a machine without a GPU would answer for one that has it.
    recorded = replace(recorded.with_defaults(Options(device=sought.device)), repeat=1)
    if given.device not in (Options.device, recorded.device):
        recorded = replace(recorded, model=None, driver=None)
    if recorded.device == DeviceKind.CUDA:
        return given.with_defaults(recorded)
    # The default mode differs between releases, and a bug of one mode is not gone in the other.
    recorded = replace(recorded, ipc_mode=recorded.ipc_mode or sought.needs.get("ipc_mode", [None])[0])
    rocm_path = os.environ.get("ROCM_PATH") if os.environ.get("ROCM_PATH") != rocm_path_was else None
    here = given.on_this_machine()
    if build := here.runtime or (rocm_path and os.path.abspath(rocm_path)):
        runtime, version = _own_build(build, here.rocm_version, sought)
        return replace(given.with_defaults(recorded), runtime=runtime, rocm_version=version)
    if recorded.runtime == OWN_BUILD.strip('"'):
        raise UsageError(
            f"the failure was seen with the sender's own tree of ROCm {sought.rocm_version}; "
            "name yours with --runtime PATH, or in ROCM_PATH"
        )
    if recorded.device == DeviceKind.AMD:
        recorded = recorded.with_defaults(
            Options(runtime=None if "ROCM_PATH" in os.environ else rocm_path_was)
        )
    say("hip-regress: no build of your own is tested; to name one, see the top of this script")
    return given.with_defaults(recorded)


def _own_build(spec: str, stated: str | None, sought: Sought) -> tuple[str, str | None]:
    """As --runtime and --rocm-version take it. One that states no release is taken for the first run's."""
    runtime, version = _runtimes.resolve(spec, stated), stated
    if runtime.release is None:
        version = sought.rocm_version
        runtime = _runtimes.resolve(spec, version)
    if runtime.base and not stated:
        raise UsageError(
            f"{runtime.root} has no ROCr, so a pinned one would be tested in its place; "
            f"install yours there, or allow that with --rocm-version {runtime.release}"
        )
    taken = "" if version == stated else f", which states no release and is taken for ROCm {version}"
    say(f"hip-regress: this tests {runtime.library}{taken}")
    return (os.path.abspath(os.path.expanduser(spec)) if runtime.origin == "path" else spec), version


def _batches(command: _Command, needed: int) -> Iterator[int]:
    """They grow, since most bugs show at once. Results that the caller keeps or counts are of one run."""
    if command.is_diagnosis:
        yield from [1] * needed
    elif command.options.out or command.options.repeat > 1:
        yield max(needed, command.options.repeat)
    else:
        count = 1
        while needed > 0:
            yield min(count, needed)
            needed, count = needed - count, count * 9


def _run(words: list[str], folder: Path | None, scratch: Path) -> int:
    """Its output is passed on, but for the lines that point to results which will be gone."""
    sys.stdout.flush()
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE) as process:
        assert process.stdout
        for line in process.stdout:
            if os.fsencode(scratch) not in line:
                sys.stdout.buffer.write(line)
                sys.stdout.flush()
    return process.returncode


def _answer(sought: Sought, out: Path, status: int) -> Answer:
    if (out / DIAGNOSIS).exists():
        return sought.in_diagnosis(read_json(out / DIAGNOSIS))
    run = read_run(out) if (out / RESULTS).exists() else None
    if run and run.halted:
        return Answer(State.UNKNOWN, f"{run.halted}; have the GPU checked before you go on")
    if run is None or run.finished is None:
        return Answer(State.UNKNOWN, f"the run ended early, with status {status}")
    if len(run.results) != 1:
        return Answer(State.UNKNOWN, "the arguments chose other reproducers; give only options")
    return sought.in_results(run.results[0].variants, run.results[0].environment or run.environment)
