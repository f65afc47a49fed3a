"""Which commands there are, by the task that they serve. Only the one that is used gets imported."""

import gc
import re
import sys
from importlib import import_module
from types import ModuleType

from hip_regress._cli.parser import PROGRAM, Parser, example_lines
from hip_regress._errors import UsageError
from hip_regress._spelling import closest

TASKS = {
    "Find which bugs a stack has": {
        "run": "run reproducers, and judge them",
        "matrix": "run them on several ROCm releases and IPC modes",
        "doctor": "check this machine, and say how to cure its faults",
    },
    "See what got worse, or what an upgrade brings": {
        "diff": "compare two runs, or two ROCm releases",
        "gate": "say whether a new stack may replace an old one",
        "baseline": "write down what your site expects, from a run",
        "report": "write an HTML report, JUnit XML and a Markdown summary",
    },
    "Test your own code": {
        "check": "run your tests on each ROCm, and find its bugs and your misuse",
        "exec": "run any HIP program on the virtual GPU",
    },
    "Find whose fault a failure is": {
        "diagnose": "explain a program's hang, crash, error or leak",
        "list": "list the reproducers, or search them for what you saw",
        "show": "tell all that is known of a reproducer or a workload",
    },
    "Take a bug to someone who can fix it": {
        "bisect": "find the releases between which a behaviour changes",
        "export": "write a reproducer as standalone C++",
        "bundle": "pack a failure for an upstream report",
    },
    "Find what nobody has reported": {
        "hunt": "generate programs, and shrink those that fail",
        "record": "sum up runs on your GPU, to send to us",
    },
    "Set up": {
        "runtimes": "list or install ROCm releases, and show or clear the cache",
        "completion": "print the Tab completion for bash, zsh or fish",
        "help": "show a command's options and examples",
    },
}
COMMANDS = {name: summary for commands in TASKS.values() for name, summary in commands.items()}
_UNLISTED = ("rerun",)  # for the scripts that we write
EXAMPLES = {
    "See a real bug of ROCm 6.1.0, with no GPU": "hip-regress run VMM-001 --runtime 6.1.0",
    "What does an upgrade bring?": "hip-regress diff 6.4.3 7.2.4",
    "Why does my program hang, crash or leak?": "hip-regress diagnose -- python train.py",
}
# What people try first, from other programs.
_OTHER_WORDS = {
    "cache": "runtimes",
    "clean": "runtimes --clear",
    "compare": "diff",
    "info": "show",
    "install": "runtimes --install",
    "search": "list",
    "test": "run",
    "version": "--version",
}


def overview() -> str:
    lines = [
        f"usage: {PROGRAM} COMMAND [OPTIONS]",
        "",
        "Reproduces bugs of HIP's IPC, virtual-memory and stream-ordered allocation",
        "calls, on an AMD GPU or on a virtual one.",
    ]
    for task, commands in TASKS.items():
        lines += ["", f"{task}:", *(f"  {name:<12}{summary}" for name, summary in commands.items())]
    more = f"`{PROGRAM} help COMMAND` tells more, and `{PROGRAM} --version` the version."
    return "\n".join([*lines, "", "Examples:", *example_lines(EXAMPLES), "", more])


def parser_of(name: str) -> Parser:
    if name not in (*COMMANDS, *_UNLISTED):
        raise UsageError(f"{_not_a_command(name)}`{PROGRAM} help` lists the commands")
    command = load(name)
    parser = Parser(name, command.__doc__, getattr(command, "EXAMPLES", {}))
    parser.exit_statuses.update(getattr(command, "EXIT_STATUSES", {}))
    command.configure(parser)
    return parser


def _not_a_command(word: str) -> str:
    close = closest(word, [*COMMANDS, *_OTHER_WORDS])
    meant = _OTHER_WORDS.get(close or "", close)
    if word.startswith("-") and (close is None or close == "runtimes"):
        return f"name a command before {word}, as in `{PROGRAM} run {word} ...`; "
    if re.fullmatch(r"[A-Za-z]+-[0-9]+", word):
        meant = f"run {word}"
    return f"there is no command {word!r:.60}; " + (f"did you mean `{PROGRAM} {meant}`? " if meant else "")


def load(name: str) -> ModuleType:
    """Modules never become garbage, yet searching them for it would take a fifth of a short run's time."""
    module = f"hip_regress._cli.{name}"
    if module in sys.modules or not gc.isenabled():
        return import_module(module)
    gc.disable()
    try:
        return import_module(module)
    finally:
        gc.freeze()
        gc.enable()
