"""One command's parser: its help, its errors, and where the user's own command begins."""

import argparse
import inspect
import re
import shlex
import shutil
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

from hip_regress._errors import UsageError
from hip_regress._reports.repeats import notice_repeats
from hip_regress._spelling import did_you_mean, not_among

PROGRAM = "hip-regress"
COMMAND = "COMMAND"  # stands for the user's own
_HELP = {"-h", "--help"}
_OTHER_NAMES = {"--runtime": "--release", "--release": "--runtime", "--jobs": "-n", "-j": "-n"}
_WIDEST = 100
# A release's library or archive may have the executable bit, but is no command.
_RUNTIME_FILE = re.compile(r".*\.(so[.0-9]*|whl|tar|tgz|gz|xz)")


class Parser(argparse.ArgumentParser):
    """It never drops a repeated option quietly, as argparse would, and each of its errors is one line."""

    def __init__(self, name: str, description: str | None, examples: Mapping[str, str]) -> None:
        super().__init__(
            f"{PROGRAM} {name}",
            description=inspect.cleandoc(description or ""),
            allow_abbrev=False,
            add_help=False,
            formatter_class=_Formatter,
        )
        notice_repeats(self)
        self.add_argument(*sorted(_HELP, key=len), action="help", help=argparse.SUPPRESS)
        self._positionals.title = "arguments"
        self.name, self.examples = name, examples
        self.exit_statuses = {UsageError.exit_status: "bad usage"}
        self._rest, self._needs_rest = "", False

    def take_rest(self, metavar: str, required: bool = False) -> None:
        """What follows -- becomes `arguments.rest`. Before a `COMMAND`, the -- may be left out."""
        self._rest, self._needs_rest = metavar, required

    @property
    def takes_command(self) -> bool:
        return self._rest == COMMAND

    @property
    def arguments(self) -> list[argparse.Action]:
        return [action for action in self._actions if action.help != argparse.SUPPRESS]

    def takes(self, flag: str) -> bool:
        return flag in self._option_string_actions

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        end = words.index("--") if "--" in words else len(words)
        own, rest = words[:end], words[end + 1 :]
        if self.takes_command and (start := self._start_of_command(own)) is not None:
            own, rest = words[:start], words[start:]
            self._check_is_all_theirs(own, rest)
        if _HELP.intersection(own):
            self.parse_args(["--help"])
        for flag in filter(None, map(self._unknown_flag, own)):
            place = f"put -- before {self._rest}, or " if self._rest and end == len(words) else ""
            other = _OTHER_NAMES.get(flag, "")
            close = did_you_mean(other if self.takes(other) else flag, self._option_string_actions)
            self.error(f"{self.name} has no option {flag}; {close}{place}{self._see_help}")
        arguments, strays = self.parse_known_intermixed_args(own)
        if strays:
            self.error(f"{self.name} has no use for {shlex.join(strays)}; usage: {self.synopsis}")
        if rest and not self._rest:
            self.error(f"{self.name} takes nothing after --; usage: {self.synopsis}")
        if self._needs_rest and not rest:
            self.error(f"name the program after --, as in: {next(iter(self.examples.values()))}")
        arguments.rest = list(rest)
        return arguments

    def _start_of_command(self, words: Sequence[str]) -> int | None:
        """The first word that is neither an option nor an option's value."""
        needs_value = takes_more = False
        for index, word in enumerate(words):
            if word.startswith("-") and word != "-":
                if self._unknown_flag(word):
                    return None
                action = self._option_string_actions.get(word)
                needs_value = bool(action and action.nargs != 0)
                takes_more = bool(action and action.nargs == argparse.ONE_OR_MORE)
            elif needs_value:
                needs_value = False
            elif not takes_more or (shutil.which(word) and not _RUNTIME_FILE.fullmatch(word)):
                return index
        return None

    def _check_is_all_theirs(self, own: Sequence[str], command: Sequence[str]) -> None:
        """Without --, a word that we know too could be meant for either, and a guess could be wrong."""
        if word := next((word for word in command if word == "--" or self.takes(_flag_of(word))), None):
            self.error(
                f"cannot tell whether {_flag_of(word)} is for {PROGRAM} or for {command[0]}; put our options "
                f"first, and -- before the command, as in: {self.prog} {shlex.join([*own, '--', *command])}"
            )

    def _unknown_flag(self, word: str) -> str | None:
        flag = _flag_of(word)
        is_flag = re.fullmatch(r"--\S+|-[^\d\s.-]\S*", flag)
        short = self._option_string_actions.get(word[:2])  # as in -n4
        return flag if is_flag and not self.takes(flag) and not (short and short.nargs != 0) else None

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            raise argparse.ArgumentError(action, not_among(str(value), [*map(str, action.choices)]))

    def error(self, message: str) -> NoReturn:
        """argparse's own messages name no cure."""
        message = re.sub(r"^argument (?=\S+: )", "", message)
        message = message.replace("the following arguments are required:", f"{self.name} needs")
        if "; " in message or ", as in: " in message:
            raise UsageError(message)
        raise UsageError(f"{message}; {self._see_help}")

    @property
    def _see_help(self) -> str:
        return f"see `{PROGRAM} help {self.name}`"

    @property
    def synopsis(self) -> str:
        options = [action for action in self.arguments if action.option_strings]
        words = [self.prog, *(invocation(action) for action in options if action.required)]
        words += ["[OPTIONS]"] if options else []
        words += [invocation(action) for action in self.arguments if not action.option_strings]
        if self._rest:
            words.append(f"-- {self._rest}" if self._needs_rest else f"[-- {self._rest}]")
        return " ".join(words)

    def format_help(self) -> str:
        self.usage = self.synopsis
        lines = [super().format_help()]
        if len(self.exit_statuses) > 1:
            lines += ["exit status:", *self._status_lines(), ""]
        return "\n".join([*lines, "examples:", *example_lines(self.examples), ""])

    def _status_lines(self) -> Iterator[str]:
        for status, meaning in sorted(self.exit_statuses.items()):
            yield from _wrap(meaning, _width(), initial_indent=f"  {status:<5}", subsequent_indent=" " * 7)


def invocation(action: argparse.Action) -> str:
    """As in "-o, --output FILE" or "[ID ...]"."""
    value = "|".join(map(str, action.choices)) if action.choices else action.dest.upper()
    shapes: dict[object, str] = {0: "", "?": "[{}]", "*": "[{} ...]", "+": "{} ..."}
    shape = shapes.get(action.nargs, "{}").format(action.metavar or value)
    return f"{', '.join(action.option_strings)} {shape}".strip()


def example_lines(examples: Mapping[str, str]) -> Iterator[str]:
    for purpose, command in examples.items():
        yield from (f"  # {purpose}", f"  {command}")


def _flag_of(word: str) -> str:
    return word.partition("=")[0]


def _width() -> int:
    return max(min(shutil.get_terminal_size().columns, _WIDEST) - 1, 40)


def _wrap(text: str, width: int, **indents: Any) -> list[str]:
    """An option's name is never broken at a hyphen."""
    return textwrap.wrap(
        " ".join(text.split()), width, break_on_hyphens=False, break_long_words=False, **indents
    )


class _Formatter(argparse.HelpFormatter):
    def __init__(self, prog: str, **settings: Any) -> None:
        super().__init__(prog, width=_width(), **settings)

    def _format_action_invocation(self, action: argparse.Action) -> str:
        return invocation(action)

    def _split_lines(self, text: str, width: int) -> list[str]:
        return _wrap(text, width)

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        paragraphs = ("\n".join(_wrap(paragraph, width)) for paragraph in text.split("\n\n"))
        return textwrap.indent("\n\n".join(paragraphs), indent)
