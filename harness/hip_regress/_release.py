"""ROCm's versions, as AMD spells them. They are not HIP's version numbers, which releases can share."""

import re
from dataclasses import dataclass, field
from functools import cached_property, total_ordering

# What follows the numbers in AMD's wheels and tarballs, and after a tilde in its deb and rpm packages.
_NIGHTLY = r"(?:a[0-9]{1,8}|~[0-9]{8})(?:[+.]bkc\.[0-9]{8})?"
_CANDIDATE = r"(?:~?rc|~pre)[0-9]{1,3}"
_DEVELOPMENT = r"\.dev[0-9]{1,3}(?:[+-][0-9a-f]{6,40})?|~dev[0-9]{8}|~[0-9]{8}g[0-9a-f]{6,40}"
_SUFFIX = f"{_DEVELOPMENT}|{_NIGHTLY}|{_CANDIDATE}"
_NUMBER = "([0-9]{1,3})"
_ANY_PATCH = ".x"

# AMD renamed this cycle before it ended, so all of its builds are pre-releases of the other.
_RENAMED = {(7, 15): (10, 0)}
# These previews came out while the 7.1 and 7.2 series still went on. Each was branched before the
# release beside it, so it may lack what that one and the rest of those series brought.
_PREVIEWS = {(7, 9): (7, 1, 0), (7, 10): (7, 2, 0), (7, 11): (7, 2, 1)}


@total_ordering
@dataclass(frozen=True, eq=False)
class Release:
    """A finished release, or a build on the way to one, which sorts before it."""

    major: int
    minor: int
    patch: int = 0
    suffix: str = field(default="", kw_only=True)  # as in "a20260520", or ".x" if the patch is unknown

    @classmethod
    def parse(cls, text: str) -> "Release":
        pattern = rf"{_NUMBER}\.{_NUMBER}(?:(\.x)|(?:\.{_NUMBER})?({_SUFFIX})?)"
        match = re.fullmatch(pattern, text.strip())
        if match is None:
            raise ValueError(f"{text!r} is not a ROCm release; write it as 6.2, 6.2.4 or 7.14.0a20260520")
        major, minor, any_patch, patch, suffix = match.groups()
        return cls(int(major), int(minor), int(patch or 0), suffix=any_patch or suffix or "")

    @classmethod
    def at_start_of(cls, text: str) -> "Release | None":
        """Of a package's version or the like, which must have all three numbers."""
        match = re.match(
            rf"\s*(?:[0-9]+:)?((?:[0-9]{{1,3}}\.){{2}}[0-9]{{1,3}}(?:{_SUFFIX})?)(?![0-9])", text
        )
        return cls.parse(match[1]) if match else None

    @property
    def series(self) -> tuple[int, int]:
        return self.major, self.minor

    @cached_property
    def finished(self) -> "Release":
        """The release that this is, or that it leads to."""
        return (
            Release(*_RENAMED[self.series]) if self.series in _RENAMED else Release(*self.series, self.patch)
        )

    @property
    def is_prerelease(self) -> bool:
        return self.suffix not in ("", _ANY_PATCH) or self.series in _RENAMED

    @property
    def was_skipped(self) -> bool:
        """AMD went from 7.2 to 7.9, and from 7.15 to 10.0."""
        return (7, 2) < self.series < (7, 9) or (7, 15) < self.series < (10, 0)

    def includes(self, other: "Release") -> bool | None:
        """Whether it has a fix or a bug that came with the other. None if it may or may not.

        AMD raises the version when a cycle starts, so a nightly has only some of its release's changes.
        """
        if self.series in _PREVIEWS and Release(*_PREVIEWS[self.series]) <= other < Release(7, 3):
            return None
        if self.suffix == _ANY_PATCH and self.series == other.series and other.patch:
            return None
        if self.finished != other.finished or not self.is_prerelease:
            return self.finished >= other.finished
        if self._night and other._night:
            return self._night >= other._night
        return None

    @property
    def _night(self) -> str | None:
        match = re.fullmatch(r"[a~]([0-9]{8})", self.suffix)
        return match[1] if match else None

    @cached_property
    def _order(self) -> tuple[int, int, int, int, list[int], str]:
        """Each spelling of one build gives the same."""
        stages = (_DEVELOPMENT, _NIGHTLY, _CANDIDATE, "", re.escape(_ANY_PATCH))
        stage = next(index for index, pattern in enumerate(stages) if re.fullmatch(pattern, self.suffix))
        numbers = [int(digits) for digits in re.findall("[0-9]+", self.suffix)] if stage else []
        return *self.series, self.patch, stage, numbers, "" if stage else self.suffix

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Release) and self._order == other._order

    def __lt__(self, other: "Release") -> bool:
        return self._order < other._order

    def __hash__(self) -> int:
        return hash((self.series, self.patch))

    def __str__(self) -> str:
        patch = "" if self.suffix == _ANY_PATCH else f".{self.patch}"
        return f"{self.major}.{self.minor}{patch}{self.suffix}"
