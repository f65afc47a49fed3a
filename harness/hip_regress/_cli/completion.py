"""Prints the script with which Tab completes commands, options, IDs, workloads and releases.

The script holds all its words, so Tab starts no program. Write it again after an upgrade. For bash and zsh,
load the file from your ~/.bashrc, or from your ~/.zshrc after compinit: `source ~/.hip-regress.bash`.
"""

import argparse
import re
from collections.abc import Mapping, Sequence

import shtab

from hip_regress._calls.constants import Code
from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.records import records
from hip_regress._catalogue.steps import hip_functions
from hip_regress._cli.commands import COMMANDS, parser_of
from hip_regress._cli.parser import COMMAND, PROGRAM, Parser
from hip_regress._cli.shared import add_options
from hip_regress._runtimes import LATEST, PINNED
from hip_regress._runtimes.cache_contents import PARTS
from hip_regress._runtimes.hipcc import HIPCC
from hip_regress._session.options import Options
from hip_regress._words import DeviceKind

EXAMPLES = {
    "bash": "hip-regress completion bash > ~/.hip-regress.bash",
    "zsh": "hip-regress completion zsh > ~/.hip-regress.zsh",
    "fish": "hip-regress completion fish > ~/.config/fish/completions/hip-regress.fish",
}

# By shell: a function that offers some words, and what it adds for files, for folders and for a command.
_FUNCTIONS = {
    "bash": "{name}() {{\n  local word\n  for word in {words}; do\n"
    '    [[ ${{word,,}} == "${{1,,}}"* ]] && echo "$word"\n  done\n  {paths}\n}}',
    "zsh": "{name}() {{\n  local expl\n"
    "  _wanted values expl value compadd -M 'm:{{a-z}}={{A-Z}}' -- {words}\n  {paths}\n}}",
    "fish": "function {name}\n  string join \\n -- {words}\n  {paths}\nend",
}
_FILES = {"bash": 'compgen -f -- "$1"', "zsh": "_files", "fish": "__fish_complete_path (commandline -ct)"}
_FOLDERS = {"bash": 'compgen -d -- "$1"', "zsh": "_files -/", "fish": "__fish_complete_directories"}
_PROGRAMS = {
    "bash": 'if [[ ${COMP_WORDS[COMP_CWORD-1]} == -- && $1 != */* ]]; then compgen -c -- "$1"; '
    'else compgen -f -- "$1"; fi',
    "zsh": "if [[ $LBUFFER == *' -- '$PREFIX ]]; then _command_names -e; else _files; fi",
    "fish": "if test (commandline -opc)[-1] = --; __fish_complete_command; else; "
    "__fish_complete_path (commandline -ct); end",
}
_PATHS = {"FILE": _FILES, "PATH": _FILES, "DIR": _FOLDERS, "OLD_DIR": _FOLDERS, "NEW_DIR": _FOLDERS}
_PATHS |= {"OLD": _FOLDERS, "NEW": _FOLDERS, COMMAND: _PROGRAMS}


def configure(parser: Parser) -> None:
    parser.add_argument("shell", choices=_FUNCTIONS, help="your shell")
    add_options(parser, ["cases"], cases="also complete the IDs of your own reproducers (repeatable)")


def execute(arguments: argparse.Namespace) -> int:
    print(script(arguments.shell, Catalogue(Options.read(arguments).cases)))
    return 0


def script(shell: str, catalogue: Catalogue) -> str:
    """An argument's metavar tells what it can be."""
    vocabulary = _vocabulary(catalogue)
    root = argparse.ArgumentParser(PROGRAM)
    root.add_argument("--version", action="version", help="show the version")
    commands = root.add_subparsers()
    for name, summary in COMMANDS.items():
        own = parser_of(name)
        parser = commands.add_parser(name, help=summary, description=summary, parents=[own], add_help=False)
        # In zsh and fish, shtab takes an option's second value for an argument.
        several = [action for action in own.arguments if action.option_strings and action.nargs in ("*", "+")]
        further = [kind for action in several for kind in _kinds(action) if shell != "bash"]
        if own.takes_command:
            parser.add_argument("rest", nargs="*", metavar=COMMAND, help="your command")
        elif further and not any(map(_is_list_of_arguments, own.arguments)):
            parser.add_argument("further", nargs="*", help="another value")
        for action in parser._actions:
            kinds = _kinds(action) + further * _is_list_of_arguments(action)
            if action.dest == "help":
                action.help = "show the options and examples"
            elif name == "help":
                action.choices = [*COMMANDS]
            elif not action.choices and action.nargs != 0 and (offer := _completer(shell, kinds, vocabulary)):
                action.complete = offer  # type: ignore[attr-defined]
    text = shtab.complete(root, shell)
    # shtab's script for zsh cannot be loaded by `source`, and completes only the first word of a list.
    text = text.replace("$zsh_eval_context[-1] == eval", "$zsh_eval_context[-1] == (eval|file)")
    return re.sub(r'^  "\(\*\)::?', '  "*:', text, flags=re.MULTILINE)


def _kinds(action: argparse.Action) -> list[str]:
    return str(action.metavar or action.dest.upper()).split("|")


def _is_list_of_arguments(action: argparse.Action) -> bool:
    return not action.option_strings and action.nargs in ("*", "+")


def _vocabulary(catalogue: Catalogue) -> dict[str, list[str]]:
    entries = list(catalogue)
    recorded = [
        str(record.release) if record.release.is_prerelease else str(record.release).removesuffix(".0")
        for record in records(DeviceKind.VIRTUAL)
        if str(record.release) not in PINNED
    ]
    return {
        "ID": [entry.id for entry in entries],
        "GROUP": [entry.group for entry in entries],
        "WORKLOAD": [entry.workload.name for entry in entries if entry.workload],
        "VERSION": [*PINNED, LATEST],
        **{kind: [*PINNED, *recorded] for kind in ("RELEASE", "OLD", "NEW", "X.Y[.Z]")},
        "FUNCTION": sorted(hip_functions()),
        "CODE": [*Code.__members__],
        "PART": [*PARTS],
        HIPCC: [HIPCC],
    }


def _completer(shell: str, kinds: Sequence[str], vocabulary: Mapping[str, list[str]]) -> shtab.CompleteType:
    words = dict.fromkeys(word for kind in kinds for word in vocabulary.get(kind, ()))
    paths = next((_PATHS[kind][shell] for kind in kinds if kind in _PATHS), "")
    if not words and not paths:
        return {}
    # From "_file" in the name, shtab's script for bash knows to quote, and to end a folder in a slash.
    name = re.sub(r"\W", "_", "_".join(["_hip_regress", *kinds]).lower())
    name += "_files" if paths else ""
    function = _FUNCTIONS[shell].format(name=name, words=" ".join(words), paths=paths)
    return {shell: f"({name})" if shell == "fish" else name, "preamble": {shell: function}}
