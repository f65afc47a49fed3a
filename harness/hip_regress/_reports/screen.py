"""Fits text to a terminal. In a pipe or a file the width is None, and every line stays whole, for grep."""

import os
import re
import shutil
import sys
from typing import TextIO

from rich.cells import cell_len

from hip_regress._progress import aside
from hip_regress._text import one_line, printable

_NARROWEST = 40
# What people copy is never cut: a word (so an ID or a URL), a `quoted command`, a path after its label.
_PROSE_WORD = re.compile(r" *(?:`[^`]*`|\d [KMGT]iB|[^ ])+")
_LABELLED_PATH = re.compile(r" *(?:evidence:|results:|cache:|wrote) \S")
_SHELL_WORD = re.compile(r""" *(?:--[\w-]+ (?!-))?(?:'[^']*'|"[^"]*"|[^ ])+""")
_COMMAND = re.compile(
    r"""(?:^|  |again: |detail: )(?=(?:\w+=(?:'[^']*'|"[^"]*"|[^ '"])* )*hip-regress [a-z])"""
)
_CONTINUED = " \\"


def width_of(stream: TextIO) -> int | None:
    return max(shutil.get_terminal_size().columns, _NARROWEST) if stream.isatty() else None


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(text: str, stream: TextIO | None = None) -> None:
    """How a command prints anything that is meant for people."""
    stream = stream or sys.stdout
    with aside():
        print(fit(text, width_of(stream)), file=stream, flush=True)


def fit(text: str, width: int | None) -> str:
    """Escapes `text`, and breaks its long lines. A broken command can still be pasted into a shell."""
    lines = printable(text).split("\n")
    return "\n".join(lines if width is None else (_fit_line(line, width) for line in lines))


def row(head: str, title: str, detail: str, width: int | None) -> str:
    """One ID's line. On a terminal, `detail` has a line of its own below the title."""
    title, detail = one_line(title), one_line(detail)
    if width is None:
        return f"{head}{title} -- {detail}" if detail else head + title
    indent = min(len(head), width // 2)
    lines = _fill(head, _PROSE_WORD.findall(title), indent, width)
    if detail:
        lines += _fill(f"{'':{indent}}-- ", _PROSE_WORD.findall(detail), indent + 3, width)
    return "\n".join(lines)


def _fit_line(line: str, width: int) -> str:
    if cell_len(line.expandtabs()) <= width or _LABELLED_PATH.match(line):
        return line
    if command := _COMMAND.search(line):
        head, words = line[: command.end()], _SHELL_WORD.findall(line, command.end())
        indent = min(len(head) + 2, width // 3)
        return f"{_CONTINUED}\n".join(_fill(head, words, indent, width - len(_CONTINUED)))
    line = line.expandtabs()
    # Go on under the last column, or else a little to the right of the line's start.
    columns = [gap.end() for gap in re.finditer(r"(?<=\S)  +", line) if gap.end() <= width // 3]
    indent = columns[-1] if columns else min(len(line) - len(line.lstrip()) + 2, width // 3)
    return "\n".join(_fill("", _PROSE_WORD.findall(line), indent, width))


def _fill(head: str, words: list[str], indent: int, width: int) -> list[str]:
    """Each word begins with the spaces that stand before it."""
    lines = [head + "".join(words[:1])]
    for word in words[1:]:
        if cell_len(lines[-1] + word) <= width:
            lines[-1] += word
        else:
            word = word.lstrip(" ")
            room = width - cell_len(word)
            lines.append(" " * (min(indent, room) if room >= 0 else indent) + word)
    return lines
