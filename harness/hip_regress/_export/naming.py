"""Gives the variables in a function's body their names."""

import re
from collections import Counter

from hip_regress._export.listing import Listing, numbers_in
from hip_regress._export.support import support_names
from hip_regress._export.text import RESERVED, identifier, words_in
from hip_regress._export.values import PLACEHOLDER

_READS_A_MEMBER = re.compile(rf" *const auto {PLACEHOLDER.pattern} = {PLACEHOLDER.pattern}\.[\w.]+;")


def named(listing: Listing, lines: list[str]) -> list[str]:
    mentions = Counter(numbers_in(lines))

    def is_needed(line: str) -> bool:
        return not (found := _READS_A_MEMBER.fullmatch(line)) or mentions[int(found[1])] > 1

    lines = list(filter(is_needed, lines))
    names = _names(listing, lines)

    def finished(line: str) -> str:
        declared = numbers_in([line])[:1]
        if declared and mentions[declared[0]] == 1 and " = " in line:
            line = f"{' ' * _depth(line)}[[maybe_unused]] {line.lstrip()}"
        return PLACEHOLDER.sub(lambda match: names[int(match[1])], line)

    return list(map(finished, lines))


def _names(listing: Listing, lines: list[str]) -> dict[int, str]:
    """Variables of different blocks may share a name."""
    # So may a variable and a member of a struct or of std, which the 0 hides.
    code = PLACEHOLDER.sub("0", "\n".join(lines)).replace(".", ".0").replace("::", "::0")
    reserved = RESERVED | support_names() | words_in(code)
    scopes: dict[int, range] = {}
    for at, line in enumerate(lines):
        scopes |= {number: _scope(lines, at) for number in numbers_in([line]) if number not in scopes}
    names: dict[int, str] = {}
    # The case's own names have first pick.
    for number in sorted(scopes, key=lambda number: not listing.variables[number].own_name):
        variable, scope = listing.variables[number], scopes[number]
        near = {names[other] for other in names if scopes[other][0] in scope or scope[0] in scopes[other]}
        names[number] = identifier(variable.own_name or variable.hint, reserved | near)
    return names


def _scope(lines: list[str], at: int) -> range:
    """The lines of the block that declares what this line does."""
    is_loop = lines[at].lstrip().startswith("for (")
    depth = _depth(lines[at]) + is_loop
    outside = [other for other, line in enumerate(lines) if line and _depth(line) < depth]
    start = max((other for other in outside if other <= at), default=0)
    return range(start, min((other for other in outside if other > at), default=len(lines)))


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
