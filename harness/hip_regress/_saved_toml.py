"""Reads a TOML file that a person has written, however they have saved or pasted it."""

import contextlib
import re
from pathlib import Path
from typing import Any

import rtoml

from hip_regress._errors import UsageError
from hip_regress._saved_text import as_text
from hip_regress._units import MiB, format_bytes

_LARGEST = MiB


def read_settings(path: Path, noun: str, cure: str) -> str:
    """`noun` says what the file is, and `cure` what to do if it cannot be read."""
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise UsageError(f"cannot read the {noun} {path}: {error.strerror}; {cure}") from error
    if len(data) > _LARGEST:
        raise UsageError(f"{path} is too large for a {noun} (over {format_bytes(_LARGEST)}); check the path")
    with contextlib.suppress(UnicodeError):
        if "\0" not in (text := as_text(data)):
            return text
    raise UsageError(f"{path} is not a text file; save the {noun} as UTF-8")


def tables_in(name: str, text: str) -> dict[str, Any]:
    text = re.sub(r"\r+\n?", "\n", text)
    with contextlib.suppress(rtoml.TomlParsingError):
        return rtoml.loads(text)
    try:
        return rtoml.loads(text.replace("\xa0", " "))  # Web pages and chats paste spaces as no-break ones.
    except rtoml.TomlParsingError as error:
        line = re.search(r"at line ([0-9]+)", str(error))
        above = "\n".join(text.split("\n")[: int(line[1]) if line else 0])
        headers = re.findall(r"^[ \t]*(\[[^\]\n]{1,100}\])", above, re.MULTILINE)
        where = f"{name}, entry {headers[-1]}" if headers else name
        raise UsageError(f"{where}: not valid TOML: {error!s:.200}") from None
