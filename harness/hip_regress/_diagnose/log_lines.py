"""Takes off what terminals, launchers, web pages and log collectors have put around a program's lines."""

import html
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

LONGEST_LINE = 4096  # as in ROCm's own logger; a longer one is read in pieces

_COLOUR = re.compile(r"(?:\x1b|\^\[|\\x1b|\\u001b|[\\#]033|\\e|\ufffd|\u241b)?\[[0-9;]{1,12}m")
# torchrun, srun, mpirun, Ray and vLLM, docker compose; each may follow a time stamp.
_LAUNCHER = re.compile(
    r"\[(?:rank|default)\d+\]|\[\d+,\d+\](?=<std)|\([\w.:\- ]{1,60} pid=\d+[^)]{0,40}\)"
    r"|^\s*\d{1,6}:(?=\s)|^[\w.-]{1,60}\s+\|"
)
# Where one line holds several: an escaped line end, the next value in JSON, or HTML's break.
_BOUNDARY = re.compile(
    r"(?<!\\)\\{1,4}n|(?<=\}),\s?(?=\{\")|<br ?/?>"
    r"""|(?<!\\)",\s?(?="(?!(?:msg|message|err\w*|code|call|func\w*|status|result|reason)"))"""
)
_JSON_START = re.compile(r"""^[\[{ ]*"(?:([\w.@-]{1,60})" ?: ?")?""")
_JSON_END = re.compile(r"""\"[}\] ]{0,9},?$""")
_ESCAPE = re.compile(r"""\\{1,8}(?:u([0-9a-fA-F]{4})|(["'/])|[rt])""")
_FILLER = re.compile(
    r"""\W*(?:"(?!log"|msg|message|text|err|call)[\w.@-]{1,60}" ?: ?"?[\w.:+-]{1,60}\W{0,9})?"""
)
# vLLM puts this before each line of a traceback.
_VLLM_LOGGER = re.compile(r"\bERROR \d\d-\d\d \d\d:\d\d:\d\d \[[\w./]{1,80}:\d{1,6}\](?= (?:File|[a-z^~)]))")
_HEADER = re.compile(r":[0-6]:[\w.]{1,40} {0,30}: ?\d{1,5} {0,4}: ?\d{1,19}d? us:")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"", "\0\u200b\ufeff")


class Said(NamedTuple):
    line: int
    text: str
    source: str = ""  # the launcher's name for the process

    def __str__(self) -> str:
        return f"line {self.line}: {self.text[:200]}"


def lines_in(pieces: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each line as the program printed it, with the number of the line that holds it."""
    number, rest = 1, ""
    for piece in pieces:
        text, is_whole = (rest + piece).replace("\xa0", " "), piece.endswith("\n")
        if is_whole and not ('"' in text or "\\" in text or "<br" in text) and text.count("us:") < 2:
            rest = ""
            yield number, text
        else:
            parts = [line for part in _BOUNDARY.split(text) for line in _unjoined(part)]
            rest = "" if is_whole or len(parts[-1]) > LONGEST_LINE else parts.pop()
            yield from ((number, _unescaped(part)) for part in parts)
        number += is_whole
    if rest:
        yield number, _unescaped(rest)


def plain(text: str) -> str:
    words = " ".join(html.unescape(_COLOUR.sub("", text)).translate(_TYPOGRAPHY).split())
    words = _VLLM_LOGGER.sub("", words)
    return _JSON_START.sub(
        lambda start: f"{start[1]}: " if start[1] else "", _JSON_END.sub("", words)
    ).strip()


def is_filler(text: str) -> bool:
    """A blank line, or the time stamp and the like that a collector puts between two of the program's."""
    return bool(_FILLER.fullmatch(text))


@lru_cache(maxsize=1024)
def source_of(prefix: str) -> str:
    return " ".join(launcher.strip(" :|") for launcher in _LAUNCHER.findall(_COLOUR.sub("", prefix)))


def _unjoined(text: str) -> list[str]:
    """ROCm's lines run together where a form has dropped their ends."""
    starts = [header.start() for header in _HEADER.finditer(text)]
    return [text[start:end] for start, end in pairwise([0, *starts[1:], len(text)])]


def _unescaped(text: str) -> str:
    """No JSON parser would take a document that is cut off at both ends, or that is larger than memory."""
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else found[2] or " ", text)
