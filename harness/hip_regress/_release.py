"""ROCm release numbers. They are not HIP's version numbers, which patch releases can share."""

import re
from typing import NamedTuple


class Release(NamedTuple):
    major: int
    minor: int
    patch: int = 0

    @classmethod
    def parse(cls, text: str) -> "Release":
        match = re.fullmatch(r"([0-9]{1,3})\.([0-9]{1,3})(?:\.([0-9]{1,3}))?", text.strip())
        if match is None:
            raise ValueError(f"{text!r} is not a ROCm release; write it as 6.2 or 6.2.4")
        return cls(*(int(part or 0) for part in match.groups()))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"
