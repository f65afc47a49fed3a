"""docs/reference/commands.md: every command and pytest's flags, from their parsers."""

import argparse
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from hip_regress._cli.commands import TASKS, parser_of
from hip_regress._cli.parser import Parser, example_lines, invocation
from hip_regress._reports.markdown import table
from hip_regress._session.options import PYTEST_PREFIX, STACK_OPTIONS, declarations
from tools.docs import ROOT
from tools.typed_api import NOTICE

_INTRODUCTION = f"""\
# Commands

<!-- {NOTICE} -->

This page has what `hip-regress help COMMAND` prints, for every command."""

_CONVENTIONS = """\
Bad usage exits with status 2, and a failure of hip-regress itself with 3. If you repeat an option that takes
a list, the lists are combined. If you repeat one that takes a single value, the last is used, and a line on
standard error says so.

With `--json`, the standard output has one JSON document, all else goes to standard error, and the exit status
stays the same. If the command fails, the document is an object with the message in `error`.

You may leave out the `--` before your own command, unless that has an option with the name of one of ours."""

_STACK, _RUN = "Options that choose the stack", "Options of a run"
_ABOUT = {
    _STACK: "The stack is the GPU and the software under test. A variable gives its option's default.",
    _RUN: "These say which cases to run, and how to judge them.",
}
_PYTEST = f"""\
## pytest's flags

Under plain pytest, each option of a run or of the stack begins with `--{PYTEST_PREFIX}`.
`--{PYTEST_PREFIX}id` names an ID, a group, a workload or a report to run, and can be repeated.

```sh
pytest cases/ --hip-id IPC-001 --hip-runtime 6.1.0 -x
```"""


def commands_file() -> dict[Path, str]:
    shared = _shared_options()
    tasks = ([task, ", ".join(f"[`{name}`](#{name})" for name in names)] for task, names in TASKS.items())
    parts = [_INTRODUCTION, table(["Task", "Commands"], tasks), _CONVENTIONS]
    for name in (name for names in TASKS.values() for name in names):
        parts += _command(parser_of(name), shared)
    for title, actions in shared.items():
        headings, rows = ["Option", "Meaning"], [*map(_row, actions)]
        if title == _STACK:
            headings.append("Variable")
            rows = [[*_row(action), f"`HIP_REGRESS_{action.dest.upper()}`"] for action in actions]
        parts += [f"## {title}", _ABOUT[title], table(headings, rows)]
    flags = ", ".join(f"`{flag}`" for flag, _ in declarations(PYTEST_PREFIX))
    parts += [_PYTEST, f"The flags are {flags}."]
    return {ROOT / "docs/reference/commands.md": "\n\n".join(parts) + "\n"}


def _shared_options() -> dict[str, list[argparse.Action]]:
    parser = argparse.ArgumentParser()
    actions = [parser.add_argument(flag, **settings) for flag, settings in declarations() if flag != "--id"]
    return {
        _STACK: [action for action in actions if action.dest in STACK_OPTIONS],
        _RUN: [action for action in actions if action.dest not in STACK_OPTIONS],
    }


def _command(parser: Parser, shared: dict[str, list[argparse.Action]]) -> Iterator[str]:
    yield f"## {parser.name}"
    yield f"```text\n{parser.synopsis}\n```"
    yield "\n\n".join(map(_prose, (parser.description or "").split("\n\n")))
    yield "\n".join(["```sh", *(line.strip() for line in example_lines(parser.examples)), "```"])
    rows = [_row(action) for action in sorted(parser.arguments, key=lambda one: bool(one.option_strings))]
    common = [_row(action) for actions in shared.values() for action in actions]
    if own := [row for row in rows if row not in common]:
        yield table(["Argument", "Meaning"], own)
    if also := [*_references(rows, shared)]:
        yield f"It also takes {', and '.join(also)}."
    if len(parser.exit_statuses) > 1:
        statuses = sorted(parser.exit_statuses.items())
        yield table(["Exit status", "Meaning"], ([str(status), _cell(text)] for status, text in statuses))


def _references(rows: list[list[str]], shared: dict[str, list[argparse.Action]]) -> Iterator[str]:
    for title, actions in shared.items():
        link = f"the [{title.lower()}](#{title.lower().replace(' ', '-')})"
        taken = [action for action in actions if _row(action) in rows]
        others = [action for action in actions if action not in taken]
        if len(taken) > len(others):
            yield f"{link} other than {_flags(others)}" if others else link
        elif taken:
            yield f"{_flags(taken)} of {link}"


def _flags(actions: Iterable[argparse.Action]) -> str:
    *first, last = (f"`{action.option_strings[0]}`" for action in actions)
    return f"{', '.join(first)} and {last}" if first else last


def _row(action: argparse.Action) -> list[str]:
    # A bar in code would end the cell.
    return [f"`{invocation(action)}`".replace("|", r"\|"), _cell((action.help or "").replace("%%", "%"))]


def _cell(text: str) -> str:
    return _prose(text).replace("|", r"\|")


def _prose(text: str) -> str:
    """Options, variables and paths become code, where no character is markup, and -- stays two hyphens."""
    literal = r"(?<![\w-])(?:--?[a-z][\w-]*|--(?= ))|[$~][\w/.-]*\w|\b[A-Z]+_[A-Z_]+\b"
    pieces = " ".join(text.split()).split("`")
    pieces[::2] = [re.sub(literal, r"`\g<0>`", piece).replace("<", r"\<") for piece in pieces[::2]]
    return "`".join(pieces)
