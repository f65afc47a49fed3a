"""Finds how a program misbehaves, and whose fault that is: hip-regress diagnose -- COMMAND."""

import argparse
import contextlib
import os
import shlex

from hip_regress._blame.blame import Party
from hip_regress._blame.conclusion import Conclusion, conclusion_of
from hip_regress._blame.examination import examined
from hip_regress._blame.inquiry import Inquiry
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import select_one
from hip_regress._cli.shared import add_gpu_count, add_options
from hip_regress._diagnose.diagnosis import (
    CASES,
    DIAGNOSIS,
    EVIDENCE,
    REPLAY,
    REPLAY_SOURCE,
    Diagnosis,
    Verdict,
)
from hip_regress._diagnose.log import STATED, read_log
from hip_regress._diagnose.own_rocm import stack_of_process
from hip_regress._diagnose.stuck import look_at
from hip_regress._diagnose.suspects import suspects
from hip_regress._errors import HarnessError, UsageError
from hip_regress._export import NotExportableError, export_source
from hip_regress._files import check_free, write_files
from hip_regress._matching.ranking import triggers_of
from hip_regress._reports.screen import say
from hip_regress._reports.terminal import describe_stack
from hip_regress._results.folder import hold, runs_in
from hip_regress._runtimes.find import stated_release
from hip_regress._session.options import STACK_OPTIONS, Options, positive_count
from hip_regress._session.stack import Stack, open_stack


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(
        parser,
        [*STACK_OPTIONS, "rocm_log", "cases", "allow_harmful", "out"],
        rocm_log="turn ROCm's own logging on; it goes to the program's standard error",
        out=f"write {DIAGNOSIS}, evidence and the reproducer here",
    )
    parser.add_argument(
        "--log", metavar="FILE", help="read ROCm's log or an error message; - is the standard input"
    )
    parser.add_argument(
        "--symptom", type=str.lower, choices=STATED, help="with --log, what you saw the program do"
    )
    parser.add_argument("--pid", type=positive_count, help="look at a process that is already stuck")
    add_gpu_count(parser)
    parser.set_defaults(rest=[])


def execute(arguments: argparse.Namespace) -> int:
    if [arguments.rest or None, arguments.log, arguments.pid].count(None) != 2:
        raise UsageError(
            "give either --log FILE, --pid PID or a program, as in: hip-regress diagnose -- ./my_program"
        )
    if arguments.symptom and arguments.log is None:
        raise UsageError("--symptom goes with --log; drop it, since a running program shows its own")
    options = Options.read(arguments)
    catalogue = Catalogue(options.cases)
    triggers = triggers_of(catalogue)
    with contextlib.ExitStack() as cleanup:
        if options.out:
            cleanup.enter_context(hold(options.out))
            if os.path.lexists(options.out / DIAGNOSIS) or runs_in(options.out):
                raise UsageError(f"--out {options.out} already holds results; choose a new folder")
            check_free(options.out, [EVIDENCE, CASES])
        if arguments.log is not None:
            log = read_log(arguments.log, triggers, arguments.symptom)
            named = cleanup.enter_context(open_stack(options.stack)) if _names_a_stack(options) else None
            return _conclude(log.diagnosis(named, options.rocm_version), named, options, catalogue)
        if arguments.pid:
            diagnosis = look_at(
                arguments.pid, options.stack.timeout_scale, stated_release(options.rocm_version), triggers
            )
            if _names_a_stack(options):
                return _conclude(
                    diagnosis, stack_of_process(diagnosis, options.stack, cleanup), options, catalogue
                )
            if diagnosis.sightings:
                diagnosis.lines.append(
                    "To try the bugs that fit on its stack, add --runtime or `--device amd`."
                )
            return _conclude(diagnosis, None, options, catalogue)
        stack = cleanup.enter_context(open_stack(options.stack))
        inquiry = cleanup.enter_context(examined(stack, options, arguments.rest, arguments.gpus, catalogue))
        return _conclude_inquiry(inquiry, options, catalogue)


def _names_a_stack(options: Options) -> bool:
    """A log may come from anywhere, and a stuck process may need its GPU, so cases run only if asked for."""
    return bool(options.runtime or options.device != "auto")


def _conclude(diagnosis: Diagnosis, stack: Stack | None, options: Options, catalogue: Catalogue) -> int:
    """A log or a look at a process allows no replay, and so only suspects."""
    _say_what_was_seen(diagnosis)
    found = suspects(catalogue, diagnosis.sightings, stack, options.allow_harmful, diagnosis.elsewhere)
    chief = found.sighting.symptom if found.sighting else None
    keys = {"blame": chief and Party.UNKNOWN.value, "matches": found.to_json()}
    return _finish(diagnosis, Conclusion(found.lines(), chief, keys), options)


def _conclude_inquiry(inquiry: Inquiry, options: Options, catalogue: Catalogue) -> int:
    inquiry.look_behind_ends()
    _say_what_was_seen(inquiry.diagnosis)
    return _finish(inquiry.diagnosis, conclusion_of(inquiry, catalogue), options)


def _say_what_was_seen(diagnosis: Diagnosis) -> None:
    heading = (
        [f"hip-regress: {describe_stack(diagnosis.environment)}"] if "gpu" in diagnosis.environment else []
    )
    say("\n".join([*heading, *diagnosis.report]))


def _finish(diagnosis: Diagnosis, conclusion: Conclusion, options: Options) -> int:
    if conclusion.lines:
        say("\n".join(["", *conclusion.lines]))
    if options.out:
        diagnosis.write(options.out, conclusion.symptom, conclusion.keys, conclusion.cases)
        say(f"wrote {options.out / DIAGNOSIS}")
        if conclusion.cases:
            with contextlib.suppress(NotExportableError):
                source = export_source(select_one(Catalogue([options.out / CASES]), REPLAY))
                write_files(options.out, {REPLAY_SOURCE: source})
            flags = options.on_this_machine().arguments(names=STACK_OPTIONS)
            run = shlex.join(["hip-regress", "run", REPLAY, f"--cases={options.out / CASES}", *flags])
            say(f"The replay is a case. To run it again: {run}")
    elif conclusion.cases:
        say("With --out DIR, the replay is kept as a case.")
    if diagnosis.verdict in (Verdict.SYMPTOM, Verdict.MISUSE):
        return 1
    if number := diagnosis.details.get("interrupted_by"):
        return 128 + int(number)
    return HarnessError.exit_status if diagnosis.verdict is Verdict.NONE else 0
