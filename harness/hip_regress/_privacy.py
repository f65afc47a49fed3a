"""Takes user and host names out of what leaves the machine."""

import contextlib
import os
import pwd
import re
import socket
from collections.abc import Mapping
from typing import Any

_SOMEONES_HOME = r"(?<![\w.~-])/(?:home|Users)/[\w.@-]+"
# Shorter names, such as "vm" or "ci", also occur inside other words.
_DISTINCTIVE = 5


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


class Anonymiser:
    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names
        patterns = [_pattern(name) for name in sorted(names, key=len, reverse=True)]
        self._search = re.compile("|".join([*patterns, _SOMEONES_HOME]))

    def text(self, text: str) -> str:
        return self._search.sub(lambda match: self._names.get(match[0], "~"), text)

    def data(self, data: Any) -> Any:
        """JSON data, with every value cleaned."""
        if isinstance(data, dict):
            return {key: self.data(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.data(value) for value in data]
        return self.text(data) if isinstance(data, str) else data


def _pattern(name: str) -> str:
    if name.startswith("/"):
        return rf"(?<![\w.~-]){re.escape(name)}(?![\w.-])"
    if len(name) >= _DISTINCTIVE:
        return re.escape(name)
    return rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])"
