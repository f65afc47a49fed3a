"""People's words as C++ strings, comments and names, where they can never become code."""

import re
import textwrap
from collections.abc import Collection

from hip_regress._text import printable
from hip_regress._units import GiB, KiB, MiB, TiB

WIDTH = 110


def in_units(size: int) -> tuple[int, str] | None:
    """As a whole number of the largest unit that divides it."""
    units = (("TiB", TiB), ("GiB", GiB), ("MiB", MiB), ("KiB", KiB))
    return next(((size // unit, name) for name, unit in units if size > 0 and size % unit == 0), None)


def string_literal(text: str) -> str:
    def escaped(byte: int) -> str:
        if chr(byte) in '"\\':
            return "\\" + chr(byte)
        return chr(byte) if 0x20 <= byte < 0x7F else f"\\{byte:03o}"

    body = "".join(map(escaped, text.encode(errors="backslashreplace")))
    return '"' + re.sub(r"(?<=\?)\?", r"\\?", body) + '"'  # ??/ is a trigraph


def comment(text: str, margin: int = 3) -> list[str]:
    """One paragraph, filled."""
    plain = printable(" ".join(text.split()))
    lines = textwrap.wrap(plain, WIDTH - margin, break_long_words=False, break_on_hyphens=False)
    # A backslash at the end would splice the next line into the comment.
    return ["// " + line + ("." if line.endswith(("\\", "??/")) else "") for line in lines]


def identifier(wish: str, taken: Collection[str]) -> str:
    """A lower-case name that is not `taken`."""
    stem = "_".join(re.findall(r"[a-z0-9]+", wish.lower()))
    stem = stem if stem[:1].isalpha() else f"value_{stem}".rstrip("_")
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    return name


def words_in(code: str) -> set[str]:
    """The names in C++ code, without those in its strings and comments."""
    return set(re.findall(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|//.*|\b([A-Za-z_]\w*)""", code)) - {""}


# Keywords, the C library's lower-case macros, and the names in our own macros.
RESERVED = words_in(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const
    consteval constexpr constinit continue decltype default delete do double else enum explicit export extern
    false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator
    or or_eq private protected public register requires return short signed sizeof static struct switch
    template this throw true try typedef typeid typename typeof union unsigned using virtual void volatile
    while xor xor_eq errno linux unix stdin stdout stderr status alarm printf snprintf"""
)
