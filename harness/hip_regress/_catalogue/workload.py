"""A workload: what one feature of some software asks of HIP, with the case that replays it."""

import re
from dataclasses import dataclass

from hip_regress._catalogue.bug import checked_release
from hip_regress._errors import UsageError
from hip_regress._release import Release

_NAME = r"[a-z][a-z0-9]*(?:-[a-z0-9]+)*"


@dataclass(frozen=True)
class Workload:
    name: str
    software: str
    commit: str | None = None  # of the software, in which its calls were read
    source: str | None = None  # the address or path of what was read
    depends_on: tuple[str, ...] = ()
    turn_off: str | None = None
    workarounds: tuple[str, ...] = ()
    depends_on_host: str | None = None
    depends_on_host_before: str | None = None  # the first release on which the host no longer matters

    def host_matters_on(self, release: Release | None) -> bool:
        if self.depends_on_host_before is None:
            return bool(self.depends_on_host)
        return release is not None and release < checked_release(self.depends_on_host_before)

    def check(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(_NAME, self.name):
            raise UsageError(
                f"{self.name!r} is not a workload's name; use small letters and hyphens, as in acme-loader"
            )
        optional = (self.commit, self.source, self.turn_off, self.depends_on_host)
        texts = (self.software, *self.workarounds, *(t for t in optional if t is not None))
        for text in texts:
            if not isinstance(text, str) or not text.strip():
                raise UsageError(f"the workload {self.name} is given {text!r}; write some text in quotes")
        if self.depends_on_host_before is not None:
            checked_release(self.depends_on_host_before)
            if not self.depends_on_host:
                raise UsageError("depends_on_host_before narrows `depends_on_host`; say there what differs")
