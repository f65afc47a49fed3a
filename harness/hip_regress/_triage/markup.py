"""Markdown in which text stays text."""

import re
from collections.abc import Iterable, Sequence

from hip_regress._catalogue.wording import link_name
from hip_regress._reports.terminal import printable


def plain(text: str) -> str:
    """One line that renders as written."""
    line = re.sub(
        r"([\\`*\[\]|~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9]))", r"\\\1", printable(" ".join(text.split()))
    )
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # GitHub would notify whoever has the name after an @.
    line = re.sub(r"(?<!\w)@(?=\w)", "@<!-- -->", line)
    return re.sub(r"^[#+=-]|(?<=^[0-9])[.)](?= )", r"\\\g<0>", line)


def block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def link(url: str) -> str:
    is_address = re.fullmatch(r"https?://[^\s<>()|\\]+", url)
    return f"[{plain(link_name(url))}]({url})" if is_address else plain(url)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
