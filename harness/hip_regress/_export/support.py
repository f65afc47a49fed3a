"""Picks from support/ the definitions that a program uses, each in the shortest form that serves it.

Those files hold one definition a paragraph, each after all that it needs. A paragraph is a Jinja template,
with statements on lines that begin with % and values in ${}.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from hip_regress._export.text import WIDTH, words_in

_FOLDER = Path(__file__).with_name("support")
_FILES = ("verdicts", "memory", "processes", "threads", "leaks", "start")
_JINJA = jinja2.Environment(
    "<%", "%>", "${", "}", "<#", "#>", line_statement_prefix="%", undefined=jinja2.StrictUndefined
)
_UNITS = {"KiB": "1 << 10", "MiB": "1 << 20", "GiB": "1 << 30", "TiB": "1ul << 40"}

# Each header, and the names that call for it. HIP's own brings <cstdint> and <cstdlib>.
_HEADERS = {
    "hsa/hsa_ext_amd.h": r"hsa_\w+",
    "fcntl.h": "fcntl|O_RDWR",
    "malloc.h": "malloc_trim|mallopt",
    "pthread.h": "pthread_barrier_t",
    "sched.h": "unshare",
    "sys/ioctl.h": "ioctl",
    "sys/mman.h": "mmap",
    "sys/prctl.h": "prctl",
    "sys/resource.h": "rlimit",
    "sys/socket.h": "socketpair",
    "sys/wait.h": "WEXITSTATUS",
    "unistd.h": "alarm|usleep",
    "algorithm": "std::(find|min|max|mismatch)",
    "atomic": "std::atomic",
    "csignal": "SIG[A-Z]+",
    "cstdio": "printf",
    "cstring": "str(cmp|len|str|chr)|mem(set|cpy)",
    "filesystem": "std::filesystem",
    "fstream": "std::[io]fstream",
    "functional": "std::function",
    "set": "std::set",
    "sstream": "std::istringstream",
    "string": r"std::(string\w*|to_string)",
    "thread": "std::thread",
    "vector": "std::vector",
}
_BROUGHT_BY = {"fstream": ("string", "cstdio"), "thread": ("pthread.h",)}


@dataclass(frozen=True)
class Definition:
    name: str
    comment: str
    code: str

    @property
    def text(self) -> str:
        is_one_line = (
            self.comment and len(line := f"{self.code}  {self.comment}") <= WIDTH and "\n" not in line
        )
        return line if is_one_line else f"{self.comment}\n{self.code}".lstrip()

    @property
    def is_long_function(self) -> bool:
        return self.code.endswith("\n}")

    @property
    def body(self) -> list[str]:
        return [line[2:] for line in self.code.splitlines()[1:-1]]

    def declared(self) -> tuple[str, str]:
        """A function's declaration, which takes the comment if there is room, and then its definition."""
        head, _, rest = self.code.partition(" {\n")
        code = f"{re.sub(r' = [^,)]+', '', head)} {{\n{rest}"
        if self.comment and len(line := f"{head};  {self.comment}") <= WIDTH:
            return line, code
        return f"{head};", f"{self.comment}\n{code}".lstrip()


class Support:
    def __init__(self, facts: Mapping[str, Any], rewrite: Callable[[str], str] = str) -> None:
        self._facts = facts
        self._rewrite = rewrite

    def definition(self, name: str) -> Definition:
        text = _template(name).render(self._facts).strip()
        comment, _, code = text.partition("\n") if text.startswith("//") else ("", "", text)
        return Definition(name, comment, self._rewrite(code))

    def needed_by(self, code: str) -> list[Definition]:
        """In an order that compiles."""
        return list(self._reached(code, through_functions=True))[::-1]

    def around(self, steps: str) -> tuple[list[str], str]:
        """The lines that must stand above the steps, and all that follows them."""
        early = {definition.name for definition in self._reached(steps, through_functions=False)}
        above, below = [], []
        for definition in self.needed_by(f"{steps} main"):
            if definition.name in early and definition.is_long_function:
                declaration, code = definition.declared()
                above.append(declaration)
                below.append(code)
            elif definition.name in early or not re.match(r"(?s)struct|.*}$", definition.code):
                above.append(definition.text)
            else:
                below.append(definition.text)
        # A helper's own kernel stands right above it.
        return above, re.sub(r"(?m)^(__global__ .*)\n\n", r"\1\n", "\n\n".join(below))

    def _reached(self, code: str, through_functions: bool) -> Iterator[Definition]:
        needed = words_in(code)
        for name in reversed(_paragraphs()):
            if name in needed or (name == "Process" and any(word in needed for word in self._of_process)):
                yield (definition := self.definition(name))
                is_hidden = definition.is_long_function and not through_functions
                needed |= words_in(definition.code.partition("\n")[0] if is_hidden else definition.code)

    @property
    def _of_process(self) -> list[str]:
        return ["this_process", *(process.constant for process in self._facts["processes"])]


def support_names() -> set[str]:
    return {*_paragraphs(), "this_process"}


def includes_for(code: str) -> list[str]:
    bare = re.sub(r'"(?:\\.|[^"\\\n])*"|//.*', "", code)
    headers = [header for header, names in _HEADERS.items() if re.search(rf"\b({names})\b", bare)]
    brought = {inner for header in headers for inner in _BROUGHT_BY.get(header, ())}
    return [f"#include <{header}>" for header in headers if header not in brought]


def preamble_for(code: str) -> list[str]:
    """The units that it uses, and its excuse for deprecated calls."""
    words = words_in(code)
    units = ", ".join(f"{name} = {size}" for name, size in _UNITS.items() if name in words)
    lines = [f"constexpr size_t {units};"] if units else []
    if any(word.startswith("hipCtx") for word in words):
        lines.append('#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // hipCtx*')
    return lines


@cache
def _template(name: str) -> jinja2.Template:
    return _JINJA.from_string(_paragraphs()[name])


@cache
def _paragraphs() -> dict[str, str]:
    texts = (text for name in _FILES for text in (_FOLDER / f"{name}.inc").read_text().strip().split("\n\n"))
    return {_name_defined(text): text for text in texts}


def _name_defined(text: str) -> str:
    first = re.search(r"(\w+)(?:\(| =| \{|\[|;)", re.sub(r"(?m)^(//|%).*\n", "", text))
    assert first is not None
    return first[1]
