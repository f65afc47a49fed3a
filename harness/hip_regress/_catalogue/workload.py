"""A workload: what one feature of some software asks of HIP, with the case that replays it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.version import InvalidVersion, Version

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
    must_free: bool = False  # giving memory back is the feature's job, so a leak breaks it
    leaks: str | None = None  # when it loses what its replay loses, as in "for each buffer that is shared"
    to_leak_less: str | None = None
    package: str | None = None  # the software's name on PyPI
    # The label of the variant that replays the software from each version on, the oldest first.
    versions: Mapping[str, str] = field(default_factory=dict)
    newest: str | None = None  # the last version whose calls were read
    unaffected_by: Mapping[str, str] = field(default_factory=dict)  # why, for IDs whose trigger it meets

    def host_matters_on(self, release: Release | None) -> bool:
        if self.depends_on_host_before is None:
            return bool(self.depends_on_host)
        return release is not None and release < checked_release(self.depends_on_host_before)

    def check(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(_NAME, self.name):
            raise UsageError(
                f"{self.name!r} is not a workload's name; use small letters and hyphens, as in acme-loader"
            )
        optional = (self.commit, self.source, self.turn_off, self.depends_on_host, self.package)
        given = (text for text in (*optional, self.leaks, self.to_leak_less) if text is not None)
        for text in (self.software, *self.workarounds, *self.unaffected_by.values(), *given):
            if not isinstance(text, str) or not text.strip():
                raise UsageError(f"the workload {self.name} is given {text!r}; write some text in quotes")
        if self.depends_on_host_before is not None:
            checked_release(self.depends_on_host_before)
            if not self.depends_on_host:
                raise UsageError("depends_on_host_before narrows `depends_on_host`; say there what differs")
        self._check_versions()

    def _check_versions(self) -> None:
        if bool(self.versions) != bool(self.newest):
            raise UsageError(f"the workload {self.name} needs both `versions` and `newest`, or neither")
        try:
            versions = [Version(text) for text in (*self.versions, self.newest) if text is not None]
        except (InvalidVersion, TypeError):
            raise UsageError(f'the workload {self.name} has a malformed version; write it as "1.2"') from None
        if versions != sorted(versions):
            raise UsageError(f"the versions of {self.name} must rise, and `newest` must come before none")
