"""Writes small helpers out where the steps call them, which spares a long program their declarations."""

import re
from collections.abc import Iterator

from hip_regress._export.layout import MARK, arguments_in
from hip_regress._export.support import Definition, Support, support_names
from hip_regress._export.text import RESERVED, words_in

# Those that disturb the steps least come first. None has a return statement, or changes a parameter.
_HELPERS = (
    "write_stamps",
    "write_bytes",
    "expect_vram",
    "expect_vram_kept",
    "expect_given_back",
    "expect_bytes",
    "expect_on_host",
    "expect_stamps",
)
_MOST_CALLS = 2


def with_fewer_helpers(steps: str, support: Support) -> Iterator[str]:
    """The steps as they are, and then with one helper after another written out."""
    yield steps
    for name in _HELPERS:
        has_other_callers = any(
            name in words_in(other.code) for other in support.needed_by(steps) if other.name != name
        )
        if not has_other_callers and (shorter := _without(support.definition(name), steps)):
            yield (steps := shorter)


def _without(helper: Definition, steps: str) -> str | None:
    call = re.compile(rf"(?m)^( +){helper.name}\((.*)\);({re.escape(MARK)})?$")
    if not 0 < len(call.findall(steps)) <= _MOST_CALLS:
        return None
    while found := call.search(steps):
        before, after = steps[: found.start()], steps[found.end() :]
        body = _body(helper, arguments_in(found[2]), _variables_in(steps))
        if not body or re.search(r"for \(.*\)\n\Z", before):  # That loop has no braces.
            return None
        failing = next((at for at, line in enumerate(body) if re.search(r"FAIL\(|expect_", line)), -1)
        body[failing] += found[3] or ""
        steps = before + "\n".join(found[1] + line for line in body) + after
    return steps


def _body(helper: Definition, arguments: list[str], taken: set[str]) -> list[str] | None:
    """None, if it would declare a name that is taken, or needs a byte that only the run can give."""
    given: dict[str, str] = {}
    declared = []
    for at, parameter in enumerate(arguments_in(helper.code[helper.code.index("(") + 1 :].split(") {\n")[0])):
        declaration, _, default = parameter.partition(" = ")
        name, value = re.findall(r"\w+", declaration)[-1], arguments[at] if at < len(arguments) else default
        if declaration.startswith("uint8_t") and not re.fullmatch("0x..", value):
            return None
        if declaration.startswith("int64_t ") and "(*" not in declaration:  # The value may be unsigned.
            declared.append(f"{name} = {value}")
        else:
            given[name] = value
    code = "\n".join(helper.body)
    if (_variables_in(code) - given.keys()) & taken:
        return None

    def filled_in(word: re.Match[str]) -> str:
        value = given.get(word[0], word[0])
        stands_alone = code.endswith(("(", ", "), 0, word.start()) and code[word.end()] in ",)"
        is_tight = re.fullmatch(r"\w+( \* \w+)?", value)  # No helper divides by a parameter.
        return value if word[0] not in given or stands_alone or is_tight else f"({value})"

    lines = re.sub(r'"[^"]*"|//.*|(?<!\.)\b\w+', filled_in, code).split("\n")
    lines = [re.sub(r'%s(: [^"]*"), "bytes"', r"bytes\1", line) for line in lines]
    return [f"const int64_t {', '.join(declared)};"] * bool(declared) + lines


def _variables_in(code: str) -> set[str]:
    words = words_in(re.sub(r"(\.|std::)\w+", "", code)) - RESERVED - support_names()
    return {word for word in words if word.islower() and not re.fullmatch(r"size_t|u?int\d+_t", word)}
