"""The version of the kernel driver's interface on a render node, which AMD's reports call the DRM version."""

import re
from typing import NamedTuple

from hip_regress._errors import UsageError


class DrmVersion(NamedTuple):
    major: int
    minor: int

    @classmethod
    def parse(cls, text: object) -> "DrmVersion":
        if match := isinstance(text, str) and re.fullmatch(r"([0-9]{1,4})\.([0-9]{1,4})", text):
            return cls(int(match[1]), int(match[2]))
        raise ValueError(f'{text!r} is not a DRM version, such as "3.64"')

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    @property
    def previous(self) -> "DrmVersion":
        return DrmVersion(self.major, self.minor - 1)


def is_before(version: DrmVersion | None, limit: DrmVersion | None) -> bool:
    """Every version is before no limit, and an unknown one is before no other."""
    return limit is None or (version is not None and version < limit)


def checked_limit(text: str | None) -> DrmVersion | None:
    """A case's or a bug's `drm_before`."""
    if text is None:
        return None
    if not isinstance(text, str) or not re.fullmatch(r"3\.[1-9][0-9]{0,3}", text):
        raise UsageError(f'drm_before is {text!r}; give a version of amdgpu\'s interface, as in "3.64"')
    return DrmVersion.parse(text)
