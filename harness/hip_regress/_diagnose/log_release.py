"""Which ROCm a text is from."""

import re

from hip_regress._release import Release

_HIP = re.compile(r"HIP [Vv]ersion *: *([0-9]{1,2}\.[0-9]{1,2})\.[0-9]")
_VERSION = r"([0-9]{1,2}(?:\.[0-9]{1,2}){1,2})"
# The most trustworthy first. PyTorch's wheels bring their own ROCm, whatever is under /opt.
_RELEASES = (
    re.compile(r"ROCm [Vv]ersion *: *([0-9]{1,2}\.[0-9]{1,2}\.[0-9]{1,2}(?![0-9])\S*)"),
    re.compile(rf"/(?:rocm-|rocm/core-){_VERSION}/\S{{0,80}}?lib(?:amdhip64|hsa-runtime)"),
    re.compile(rf"[0-9]\+rocm{_VERSION}"),
    # Later ones name no release: HIP 7.1 is also in ROCm 7.9, 7.2 in ROCm 7.11, and 7.15 in ROCm 10.0.
    re.compile(r"HIP [Vv]ersion *: *([56]\.[0-9]|7\.0)\.[0-9]{5}"),
)
_MENTION = re.compile(rf"\bROCm:? v?{_VERSION}\b")
_OF_ANOTHER_TIME = re.compile(r"work|fine|before|since|grad|fixed|require|support", re.IGNORECASE)


class Versions:
    def __init__(self) -> None:
        self.hip: str | None = None  # as in "7.2"
        self._printed: dict[int, Release] = {}
        self._mentioned: set[Release] = set()

    @property
    def release(self) -> Release | None:
        """As a program printed it. It is only a series, such as 6.4.x, if there is no patch number."""
        return self._printed[min(self._printed)] if self._printed else None

    @property
    def mentioned(self) -> Release | None:
        """As a person wrote it, if they wrote of no other."""
        return next(iter(self._mentioned)) if len(self._mentioned) == 1 else None

    def read(self, text: str) -> None:
        if not self.hip and (found := _HIP.search(text)):
            self.hip = found[1]
        for trust, pattern in enumerate(_RELEASES):
            if found := pattern.search(text):
                self._printed.setdefault(trust, _release(found[1]))
        if len(self._mentioned) < 2 and not _OF_ANOTHER_TIME.search(text):
            self._mentioned.update(map(_release, _MENTION.findall(text)))


def _release(text: str) -> Release:
    return Release.at_start_of(text) or Release.parse(f"{text}.x")
