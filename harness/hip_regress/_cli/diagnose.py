"""Finds how a program misbehaves, and which IDs fit: hip-regress diagnose -- COMMAND."""

import argparse
import contextlib
import os
import shlex
import sys

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.shared import add_options
from hip_regress._devices.virtual.config import MAX_GPUS
from hip_regress._diagnose.diagnosis import DIAGNOSIS, EVIDENCE, Diagnosis, Verdict
from hip_regress._diagnose.log import STATED, read_log
from hip_regress._diagnose.own_rocm import stack_of_process, stack_of_program
from hip_regress._diagnose.program import run_program
from hip_regress._diagnose.stuck import look_at
from hip_regress._diagnose.suspects import suspects
from hip_regress._errors import HarnessError, UsageError
from hip_regress._files import check_free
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
        out=f"write {DIAGNOSIS} and evidence here",
    )
    parser.add_argument(
        "--log", metavar="FILE", help="read ROCm's log or an error message; - is the standard input"
    )
    parser.add_argument(
        "--symptom", type=str.lower, choices=STATED, help="with --log, what you saw the program do"
    )
    parser.add_argument("--pid", type=positive_count, help="look at a process that is already stuck")
    parser.add_argument(
        "--gpus", type=int, choices=range(1, MAX_GPUS + 1), help="how many virtual GPUs (default: 1)"
    )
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
            check_free(options.out, [EVIDENCE])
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
        flags = options.on_this_machine().arguments(names=STACK_OPTIONS)
        if arguments.gpus and stack.testbed.is_hardware:
            raise UsageError("--gpus sets up virtual GPUs; choose among real ones with --gpu")
        flags += [f"--gpus={arguments.gpus}"] if arguments.gpus else []
        again = shlex.join(["hip-regress", "diagnose", *flags, "--", *arguments.rest])
        diagnosis = run_program(
            stack, arguments.rest, again, lambda text: say(text, sys.stderr), triggers, arguments.gpus
        )
        return _conclude(
            diagnosis, stack_of_program(diagnosis, stack, options.stack, cleanup), options, catalogue
        )


def _names_a_stack(options: Options) -> bool:
    """A log may come from anywhere, and a stuck process may need its GPU, so cases run only if asked for."""
    return bool(options.runtime or options.device != "auto")


def _conclude(diagnosis: Diagnosis, stack: Stack | None, options: Options, catalogue: Catalogue) -> int:
    heading = (
        [f"hip-regress: {describe_stack(diagnosis.environment)}"] if "gpu" in diagnosis.environment else []
    )
    say("\n".join([*heading, *diagnosis.report]))
    found = suspects(catalogue, diagnosis.sightings, stack, options.allow_harmful, diagnosis.elsewhere)
    if lines := found.lines():
        say("\n".join(["", *lines]))
    if options.out:
        diagnosis.write(options.out, found.sighting, found.to_json())
        say(f"wrote {options.out / DIAGNOSIS}")
    if diagnosis.verdict is Verdict.SYMPTOM:
        return 1
    if number := diagnosis.details.get("interrupted_by"):
        return 128 + int(number)
    return HarnessError.exit_status if diagnosis.verdict is Verdict.NONE else 0
