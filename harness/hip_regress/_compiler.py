"""The machine's C++ compiler, with which we build our native libraries on first use."""

import errno
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from hip_regress._errors import HarnessError, describe_fault

_CURE = "install g++ 10 or later (Debian and Ubuntu: `apt install g++`), or name a compiler in CXX"


class Compiler:
    """`product` is what it builds, as messages name it."""

    def __init__(self, product: str) -> None:
        self._product = product
        if chosen := os.environ.get("CXX", "").strip():
            self._command = [chosen] if shutil.which(chosen) else shlex.split(chosen)
        elif found := next(filter(None, map(shutil.which, ("g++", "c++", "clang++"))), None):
            self._command = [found]
        else:
            raise HarnessError(f"{product} is built on first use, and there is no C++ compiler; {_CURE}")

    def run(self, arguments: Sequence[str], folder: Path | None = None) -> str:
        # A killed compiler leaves its temporary files, and the next build clears `folder`.
        environment = {**os.environ, "TMPDIR": str(folder)} if folder else None
        name = self._command[0]
        try:
            done = subprocess.run(
                [*self._command, *arguments],
                env=environment,
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
            )
        except OSError as error:
            is_a_limit = error.errno in (errno.EMFILE, errno.EAGAIN, errno.ENOMEM)
            why = describe_fault(error) if is_a_limit else f"{error.strerror}; {_CURE}"
            raise HarnessError(f"cannot run the C++ compiler {name}: {why}") from error
        if done.returncode != 0:
            lines = done.stderr.strip().splitlines()
            errors = [line for line in lines if "error" in line or "cannot" in line]
            cause = "\n".join(errors[:5] or lines[-5:])
            cure = "free some disk space" if "No space left" in done.stderr else _CURE
            raise HarnessError(f"{name} cannot build {self._product}; {cure}\n{cause}".rstrip())
        return done.stdout
