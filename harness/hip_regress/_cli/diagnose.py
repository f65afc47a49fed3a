"""Finds how a program misbehaves, whose fault that is, and which known bug it meets.

Give it a command to run, a process that is stuck (--pid), or a log (--log). Only a command allows the
experiments that confirm a bug.
"""

import argparse
import contextlib
import os
import shlex
import shutil

from hip_regress._blame.blame import Party
from hip_regress._blame.conclusion import Conclusion, conclusion_of
from hip_regress._blame.examination import examined
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import select_one
from hip_regress._cli.parser import COMMAND, Parser
from hip_regress._cli.shared import add_gpu_count, add_json, add_options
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

EXAMPLES = {
    "Run a program, and keep its reproducer": "hip-regress diagnose --out seen -- python train.py",
    "Look into a process that is stuck": "hip-regress diagnose --pid 4242",
    "Read an error message or ROCm's log": "hip-regress diagnose --log error.txt --rocm-version 6.4.3",
}
EXIT_STATUSES = {
    0: "no symptom was seen, whatever the program's own status was",
    1: "there is a symptom, or the program broke a rule of the manual",
    3: "there is no verdict",
}


def configure(parser: Parser) -> None:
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
    add_json(parser, f"what {DIAGNOSIS} holds; the program's output goes to standard error")
    parser.take_rest(COMMAND)


def execute(arguments: argparse.Namespace) -> int:
    if [arguments.rest or None, arguments.log, arguments.pid].count(None) != 2:
        raise UsageError(
            "give either --log FILE, --pid PID or a program, as in: hip-regress diagnose -- ./my_program"
        )
    if arguments.symptom and arguments.log is None:
        raise UsageError("--symptom goes with --log; drop it, since a running program shows its own")
    if len(arguments.rest) == 1:
        _check_is_no_log_or_process(arguments.rest[0])
    options = Options.read(arguments)
    catalogue = Catalogue(options.cases)
    catalogue.with_real()  # A bad case is refused before a folder is made.
    with contextlib.ExitStack() as cleanup:
        if options.out:
            cleanup.enter_context(hold(options.out))
            if os.path.lexists(options.out / DIAGNOSIS) or runs_in(options.out):
                raise UsageError(f"--out {options.out} already holds results; choose a new folder")
            check_free(options.out, [EVIDENCE, CASES])
        diagnosis, conclusion = _examine(arguments, options, catalogue, cleanup)
        arguments.answer(diagnosis.to_json(conclusion.symptom, conclusion.keys))
        return _finish(diagnosis, conclusion, options)


def _check_is_no_log_or_process(word: str) -> None:
    if (word.isdecimal() or os.path.isfile(word)) and not (shutil.which(word) or os.access(word, os.X_OK)):
        cure = f"a process, give --pid {word}" if word.isdecimal() else f"a log, give --log {word}"
        raise UsageError(f"cannot run {word}, which is no executable file; for {cure}")


def _examine(
    arguments: argparse.Namespace, options: Options, catalogue: Catalogue, cleanup: contextlib.ExitStack
) -> tuple[Diagnosis, Conclusion]:
    triggers = triggers_of(catalogue)
    if arguments.log is not None:
        log = read_log(arguments.log, triggers, arguments.symptom)
        named = cleanup.enter_context(open_stack(options.stack)) if _names_a_stack(options) else None
        return _suspect(log.diagnosis(named, options.rocm_version), named, options, catalogue)
    if arguments.pid:
        release = stated_release(options.rocm_version)
        diagnosis = look_at(arguments.pid, options.stack.timeout_scale, release, triggers)
        if _names_a_stack(options):
            return _suspect(
                diagnosis, stack_of_process(diagnosis, options.stack, cleanup), options, catalogue
            )
        if diagnosis.sightings:
            diagnosis.lines.append("To try the bugs that fit on its stack, add --runtime or `--device amd`.")
        return _suspect(diagnosis, None, options, catalogue)
    stack = cleanup.enter_context(open_stack(options.stack))
    inquiry = cleanup.enter_context(examined(stack, options, arguments.rest, arguments.gpus, catalogue))
    inquiry.look_behind_ends()
    _say_what_was_seen(inquiry.diagnosis)
    return inquiry.diagnosis, conclusion_of(inquiry, catalogue)


def _names_a_stack(options: Options) -> bool:
    """A log may come from anywhere, and a stuck process may need its GPU, so cases run only if asked for."""
    return bool(options.runtime or options.device != "auto")


def _suspect(
    diagnosis: Diagnosis, stack: Stack | None, options: Options, catalogue: Catalogue
) -> tuple[Diagnosis, Conclusion]:
    """A log or a look at a process allows no replay, and so only suspects."""
    _say_what_was_seen(diagnosis)
    found = suspects(catalogue, diagnosis.sightings, stack, options.allow_harmful, diagnosis.elsewhere)
    chief = found.sighting.symptom if found.sighting else None
    keys = {"blame": chief and Party.UNKNOWN.value, "matches": found.to_json()}
    return diagnosis, Conclusion(found.lines(), chief, keys)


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
                source = export_source(
                    select_one(Catalogue([options.out / CASES]), REPLAY), file=REPLAY_SOURCE
                )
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
