"""Picks from support/ the definitions that a program uses.

Those files hold one definition a paragraph, each after all that it needs.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hip_regress._export.text import words_in

_FOLDER = Path(__file__).with_name("support")
_FILES = ("calls", "processes", "threads", "host", "leaks")

# Each header, and the names that call for it.
_HEADERS = {
    "dirent.h": "opendir",
    "fcntl.h": "fcntl",
    "malloc.h": "malloc_trim",
    "pthread.h": "pthread_barrier_t",
    "sched.h": "SCHED_OTHER unshare",
    "semaphore.h": "sem_t",
    "sys/ioctl.h": "ioctl",
    "sys/mman.h": "mmap",
    "sys/prctl.h": "prctl",
    "sys/resource.h": "rlimit getpriority",
    "sys/socket.h": "socketpair",
    "sys/syscall.h": "syscall",
    "sys/wait.h": "waitpid",
    "unistd.h": "fork",
    "algorithm": "find min max mismatch fill_n max_element",
    "array": "array",
    "atomic": "atomic",
    "cctype": "isdigit tolower",
    "cerrno": "errno",
    "chrono": "chrono",
    "cinttypes": "uint64_t",
    "cmath": "abs",
    "condition_variable": "condition_variable",
    "csignal": "SIGKILL",
    "cstdarg": "va_list",
    "cstdio": "printf",
    "cstdlib": "exit",
    "cstring": "strerror",
    "fstream": "ifstream",
    "functional": "function",
    "mutex": "mutex",
    "numeric": "accumulate",
    "random": "random_device",
    "string": "string",
    "thread": "thread",
    "utility": "exchange",
    "vector": "vector",
}


@dataclass(frozen=True)
class _Definition:
    text: str
    names: set[str]


def support_for(code: str) -> list[str]:
    """The definitions that `code` needs, in an order that compiles."""
    needed = words_in(code)
    chosen = []
    for definition in reversed(_definitions()):
        if definition.names & needed:
            chosen.append(definition.text)
            needed |= words_in(definition.text)
    return chosen[::-1]


def includes_for(code: str) -> list[str]:
    words = words_in(code)
    return [f"#include <{header}>" for header, names in _HEADERS.items() if words & set(names.split())]


@cache
def _definitions() -> list[_Definition]:
    texts = (text for name in _FILES for text in (_FOLDER / f"{name}.inc").read_text().strip().split("\n\n"))
    return [_Definition(text, _names_defined(text)) for text in texts]


def _names_defined(text: str) -> set[str]:
    code = re.sub(r"(?m)^(//|template).*\n|^__attribute__\S* \S* \S*|^\[\[noreturn\]\]", "", text)
    if code.startswith("enum"):
        return set(re.findall(r"\b[A-Za-z]\w*", code)) - {"enum"}
    first = re.search(r"(\w+)(?:\(| =| \{|\[)", code)
    assert first is not None
    return {first[1], *re.findall(r"\} (\w+);\Z", code)}
