"""Lays out C++ as a person would: declarations together, no needless braces, and no line too long."""

import re
from collections.abc import Iterator

from hip_regress._export.text import WIDTH

_DECLARATION = re.compile(r" *(\w[\w ]*?)(\*?) (\w+)\{\};")
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//.*|.""")
_STEP = "    "
MARK = "  // <-- fails here"


def tidied(lines: list[str]) -> list[str]:
    """The body of a function."""
    return _without_braces(_declared_first(lines))


def _declared_first(lines: list[str]) -> list[str]:
    """A block's plain variables are declared at its top, so that its calls follow one another."""
    indent = lines[0][: -len(lines[0].lstrip())] if lines else ""
    names: dict[tuple[str, str], list[str]] = {}
    rest: list[str] = []
    inner: list[str] = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if line.startswith(f"{indent} ") or (inner and not line):
            inner.append(line)
            continue
        rest += _declared_first(inner)
        inner = []
        found = _DECLARATION.fullmatch(line)
        if found and not following.lstrip().startswith(f"{found[3]}."):  # A struct stays with its members.
            names.setdefault((found[1], found[2]), []).append(f"{found[2]}{found[3]}{{}}")
        else:
            rest.append(line)
    declarations = [
        f"{indent}{kind} {', '.join(group)};"
        if len(group) > 1
        else f"{indent}{kind}{star} {group[0].lstrip('*')};"
        for (kind, star), group in names.items()
    ]
    return declarations + rest


def _without_braces(lines: list[str]) -> list[str]:
    return re.sub(r"(?m)^( *)(for .*) \{\n( +[^ /\n].*)\n\1\}$", r"\1\2\n\3", "\n".join(lines)).splitlines()


def filled(code: str) -> str:
    """With each line that is too long broken."""
    return "\n".join(piece for line in code.split("\n") for piece in _broken(line))


def _broken(line: str, hanging: str = "") -> list[str]:
    if len(line) <= WIDTH or line.lstrip().startswith(("//", "#")) or line.endswith("\\"):
        return [line]
    indent = line[: -len(line.lstrip())]
    hanging = hanging or indent + _STEP
    places = list(_outside_strings(line))
    if line.lstrip().startswith(("if (", "for (")):
        end = next((at for at, letter, depth in places if letter == ")" and depth == 0), len(line)) + 1
        if end < len(line) and line[end:] != " {":
            return [*_broken(line[:end]), *_broken(f"{indent}  {line[end:].lstrip()}")]
    for endings in ((",", " &&", " ||"), (" +", " -")):
        ends = [
            at + 1
            for at, _, _ in places
            if line.endswith(endings, 0, at + 1) and line[at + 1 : at + 2] == " "
        ]
        if breaks := [end for end in ends if len(hanging) < end <= WIDTH]:
            return [line[: breaks[-1]], *_broken(hanging + line[breaks[-1] :].lstrip(), hanging)]
    for literal in _TOKEN.finditer(line):
        space = line.rfind(" ", literal.start(), min(literal.end(), WIDTH - 1))
        if literal[0].startswith('"') and literal.end() > WIDTH - 2 and space > len(hanging) + 1:
            return [f'{line[: space + 1]}"', *_broken(f'{hanging}"{line[space + 1 :]}', hanging)]
    return [line]


def arguments_in(code: str) -> list[str]:
    """Of what stands between a call's brackets."""
    commas = [at for at, letter, depth in _outside_strings(code) if letter == "," and depth == 0]
    return [code[start + 1 : end].strip() for start, end in zip([-1, *commas], [*commas, None], strict=True)]


def _outside_strings(code: str) -> Iterator[tuple[int, str, int]]:
    """Each character that is in no string or comment: its place, itself, and the brackets around it."""
    depth = 0
    for token in _TOKEN.finditer(code):
        if len(token[0]) == 1:
            depth -= token[0] in ")]}"
            yield token.start(), token[0], depth
            depth += token[0] in "([{"
