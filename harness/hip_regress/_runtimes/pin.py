"""A pinned package, and the mirrors that may hold it."""

import os
import urllib.parse
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from hip_regress._errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Pin(ABC):
    name: str
    version: str
    size: int
    sha256: str

    @property
    @abstractmethod
    def file_name(self) -> str: ...

    @abstractmethod
    def urls(self) -> list[str]:
        """Where it may be, in the order to try."""


def named_mirror(variable: str, original: str) -> str | None:
    """The URL of the mirror that the user has named, if any."""
    chosen = os.environ.get(variable, "").strip()
    if not chosen:
        return None
    if chosen.lower().startswith(("http://", "https://", "file://")):
        try:
            _ = urllib.parse.urlsplit(chosen).port  # a password with a bare / is taken for one
        except ValueError:
            raise UsageError(
                f"{variable} is not a well-formed URL; in a password, write / as %2F, # as %23 and ? as %3F"
            ) from None
        return chosen.rstrip("/")
    if os.path.isdir(folder := os.path.expanduser(chosen)):
        return Path(folder).absolute().as_uri()
    raise UsageError(f"{variable} must be the http(s) URL or the folder of a copy of {original}")


def local_path(url: str) -> Path | None:
    parts = urllib.parse.urlsplit(url)
    return Path(os.fsdecode(urllib.parse.unquote_to_bytes(parts.path))) if parts.scheme == "file" else None
