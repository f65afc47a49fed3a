"""Reads and writes the TOML files that people edit, however an editor saved them and at a bounded cost."""

import logging
import re
import sys
from itertools import accumulate
from typing import Any

from hip_regress._text import printable

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# The parser's time and memory grow with the square of a key's depth and of a number's length, and each
# table costs it a kilobyte.
DEEPEST = 16
LONGEST_WORD = 200
MOST_TABLES = 100_000

# Every closing quote is optional, so that no text is scanned twice.
_STRING_OR_COMMENT = re.compile(
    r"""
      "{3} [^"\\]* (?: (?: \\[^\xa0] | "(?!"") ) [^"\\]* )* "{0,5}
    | '{3} [^']* (?: '(?!'') [^']* )* '{0,5}
    | " [^"\\\n]* (?: \\. [^"\\\n]* )* "?
    | ' [^'\n]* '?
    | \# .*
    """,
    re.VERBOSE,
)


class InvalidError(Exception):
    def __init__(self, message: str, header: str | None = None) -> None:
        super().__init__(message)
        self.header = header  # of the table that holds the mistake


def decode(data: bytes) -> str:
    """By its BOM, or else in the first encoding that fits. Latin-1 fits anything, so nothing is guessed."""
    from bs4.dammit import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of damage in an empty file
    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def loads(text: str) -> dict[str, Any]:
    """Raises InvalidError."""
    text = re.sub(r"\r+\n?", "\n", text)
    # Web pages and chats paste every space as a no-break one, in strings too. In strings alone it is meant.
    if "\xa0" in _structure(text):
        text = text.replace("\xa0", " ")
    if excess := _excess(_structure(text)):
        raise InvalidError(f"{excess}; check that this is the right file")
    try:
        return dict(tomllib.loads(text))
    except ValueError as error:
        line = re.search(r"at line ([0-9]+)", str(error))
        above = "\n".join(text.split("\n")[: int(line[1]) if line else None])
        headers = re.findall(r"^[ \t]*(\[[^\]\n]{1,100}\])", above, re.MULTILINE)
        raise InvalidError(f"not valid TOML: {error!s:.200}", headers[-1] if headers else None) from None


def dumps(tables: dict[str, Any]) -> str:
    """What would mislead a reader is escaped. TOML has no escape for half of a surrogate pair."""
    import tomli_w

    text = tomli_w.dumps(tables, indent=2).encode(errors="replace").decode()
    return "".join(each if printable(each) == each else f"\\u{ord(each):04x}" for each in text)


def _structure(text: str) -> str:
    """With one letter in the place of each string and comment."""
    return _STRING_OR_COMMENT.sub("s", text)


def _excess(structure: str) -> str | None:
    if re.search(rf"(?<![\w-])[\w-]{{{LONGEST_WORD + 1}}}", structure):
        return f"a number or an unquoted key is longer than the limit of {LONGEST_WORD} characters"
    if re.search(rf"(?:\.[ \t]*[\w-]+[ \t]*){{{DEEPEST}}}", structure):
        return f"a dotted key has more than the limit of {DEEPEST} parts"
    depths = accumulate(1 if each in "[{" else -1 for each in re.findall(r"[][{}]", structure))
    if any(depth > DEEPEST for depth in depths):
        return f"brackets are nested deeper than the limit of {DEEPEST} levels"
    if sum(map(structure.count, ".[{")) > MOST_TABLES:
        return f"there are more than the limit of {MOST_TABLES:,} tables and lists"
    return None
