"""Takes user names, host names, local paths and whatever may be a secret out of what leaves the machine."""

import contextlib
import os
import pwd
import re
import socket
import sys
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from hip_regress._cache import cache_root

_SOMEONES_HOME = r"/(?:home|Users)/[\w.@-]+"
# The runtime names the files at the top of /dev/shm, but a folder there is somebody's own.
_PUBLIC = r"/(?:usr|lib(?:64)?|s?bin|etc|proc|sys|dev(?!/shm/[^\s/]+/)|opt/(?:rocm|amdgpu)[-\d.]*)(?![\w.-])"
_SHARED = ("/", "/tmp", "/dev/shm")
_PATH_BEGINS = r"(?:(?<![\w.~/)}<*-])|(?<=file://)|(?<=-[IL]))(?!/\*)"
_PART = r"""/(?:[^\s/:;,'"`()<>\[\]{}|\\]|\\_)+"""  # Markdown escapes an underscore
_SOMEWHERE = "..."
_SHOWN_INSIDE = ("cases", "hip_regress", "ROCM")  # what lies where in these is no secret
_INSTALLED = ("PYTHON", "ROCM", _SOMEWHERE)  # these keep a path such as /usr or /opt/rocm
# Shorter names, such as "vm" or "ci", also occur inside other words.
_DISTINCTIVE = 5
WITHHELD = "WITHHELD"
_SHORTEST_SECRET = 6
# Small numbers, masks, switches, targets, and the few words that ROCm's variables take.
_PLAIN_WORD = re.compile(
    r"-?[0-9]{0,4}|0x[0-9a-f]{1,8}|gfx[0-9a-f]{3,4}|(?:xnack|sramecc)[+]?|true|false|on|off|yes|no"
    r"|amd|clang|rocclr|lazy|eager|pci_bus_id|fastest_first",
    re.IGNORECASE,
)
_NAMES_A_PATH = re.compile(r"(?:HIP|HSA|ROCM|AMD|CUDA)_\w*(?:PATH|HOME|DIR|LIB)")


def private_names() -> dict[str, str]:
    """This user's and this machine's names, each with what stands in for it."""
    users = [os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")]
    homes = [os.environ.get("HOME", "")]
    with contextlib.suppress(KeyError):  # a container's user need not have an account
        account = pwd.getpwuid(os.getuid())
        users.append(account.pw_name)
        homes.append(account.pw_dir)
    hosts = [socket.gethostname(), os.environ.get("HOSTNAME", "")]
    hosts += [host.partition(".")[0] for host in hosts]
    names = {spelling: "HOST" for host in hosts for spelling in (host, host.lower(), host.upper())}
    names |= dict.fromkeys(users, "USER") | dict.fromkeys((home.rstrip("/") for home in homes), "~")
    return {name: stand_in for name, stand_in in names.items() if name.lower() not in ("", "localhost")}


def private_places() -> dict[str, str]:
    """This machine's folders, likewise. Any other path is recognised too, but only up to a space."""
    places = {sys.base_prefix: "PYTHON", sys.prefix: "PYTHON", str(cache_root()): "CACHE"}
    with contextlib.suppress(OSError):  # either may be gone
        places = {os.getcwd(): _SOMEWHERE, tempfile.gettempdir(): "TEMP"} | places
    return places | {os.path.dirname(__file__): "hip_regress"}


def is_public_path(path: str) -> bool:
    """Whether it is the same on every machine."""
    return bool(re.match(_PUBLIC, path))


def public_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """A value is kept only if it is of a form that ROCm's settings have, and that a secret has not."""

    def is_plain(name: str, value: str) -> bool:
        is_size = re.fullmatch("[0-9]{1,15}", value) and int(value) % 1024 == 0
        is_path = _NAMES_A_PATH.fullmatch(name) and re.fullmatch("/[^:@=?]*", value)
        return bool(is_size or is_path) or all(map(_PLAIN_WORD.fullmatch, re.split("[,.:; -]", value)))

    return {name: value if is_plain(name, value) else WITHHELD for name, value in variables.items()}


def secrets_in(text: str, given: Iterable[str], inherited: Iterable[str]) -> list[str]:
    """What a text repeats of the words that a program was given, or of the values of its variables."""
    words = [word for word in given if not word.startswith("/")]  # Paths are shortened anyway.
    parts = (part for word in words for part in re.split(r"""[\s=:@/?&,;'"()]+""", word))
    candidates = {*words, *parts, *(value for value in inherited if not value.startswith("/"))}
    repeated = (word for word in candidates if len(word) >= _SHORTEST_SECRET and word in text)
    return sorted(word for word in repeated if not re.fullmatch(r"hip[A-Z]\w+|hsa_\w+", word))


class Anonymiser:
    """Of a local path it keeps the last name, and what the folder was for if that is known."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names
        longest_first = sorted(names, key=len, reverse=True)
        words = [_pattern(name) for name in longest_first if name and not name.startswith("/")]
        installed = [name for name in names if names[name] in _INSTALLED and is_public_path(name)]
        places = [
            place for place in longest_first if place[:1] == "/" and place not in (*_SHARED, *installed)
        ]
        known = "|".join([*map(re.escape, places), _SOMEONES_HOME])
        self._words = re.compile("|".join(words) or "(?!)")
        self._paths = re.compile(
            rf"{_PATH_BEGINS}(?:({known})(?![\w-]|\.\w)((?:{_PART})*)|(?!{_PUBLIC})(?:{_PART}){{2,}})"
        )

    def text(self, text: str) -> str:
        return self._without_names(self._paths.sub(self._shortened, text))

    def source(self, text: str) -> str:
        """Code must still run, and in it "/kernels/a.cu" may be the end of a path, or "/tmp/a" a new file."""

        def shortened(path: re.Match[str]) -> str:
            _, first, *rest = path[0].split("/")
            is_local = path[1] or (os.path.isdir(f"/{first}") and (first, len(rest)) != ("tmp", 1))
            return self._shortened(path) if is_local else path[0]

        return self._without_names(self._paths.sub(shortened, text))

    def data(self, data: Any) -> Any:
        """JSON data, with every value cleaned."""
        if isinstance(data, dict):
            return {key: self.data(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.data(value) for value in data]
        return self.text(data) if isinstance(data, str) else data

    def _without_names(self, text: str) -> str:
        return self._words.sub(lambda match: self._names[match[0]], text)

    def _shortened(self, path: re.Match[str]) -> str:
        start, rest = (self._names.get(path[1], "~"), path[2]) if path[1] else (_SOMEWHERE, path[0])
        if "/site-packages/" in rest:
            return f"PYTHON/{rest.rpartition('/site-packages/')[2]}"
        if start not in _SHOWN_INSIDE and rest.count("/") > 1:
            between = "" if start == _SOMEWHERE else f"/{_SOMEWHERE}"
            rest = f"{between}/{rest.rpartition('/')[2]}"
        return start + rest


def _pattern(name: str) -> str:
    if len(name) >= _DISTINCTIVE:
        return re.escape(name)
    return rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])"
