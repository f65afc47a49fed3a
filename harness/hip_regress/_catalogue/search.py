"""Finds reproducers from what someone saw: "a hang in hipFreeAsync on 6.1"."""

import difflib
import re
from dataclasses import dataclass

from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import Bug
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.steps import calls_of, hip_functions
from hip_regress._errors import UsageError
from hip_regress._release import Release

_LAST_PATCH = 999


@dataclass(frozen=True)
class Query:
    """What is left as None matches anything. The rest must hold of one and the same bug."""

    call: str | None = None
    symptom: str | None = None
    releases: tuple[Release, Release] | None = None  # the first and the last that it may have been

    @classmethod
    def parse(cls, call: str | None, symptom: str | None, release: str | None) -> "Query":
        return cls(
            None if call is None else _function(call), symptom, None if release is None else _span(release)
        )

    def fits(self, entry: Entry) -> bool:
        like_it = (self._overlaps(bug) and any(map(self._resembles, bug.symptoms)) for bug in entry.known)
        if (self.symptom or self.releases) and not any(like_it):
            return False
        return not self.call or self.call in calls_of(entry)  # last, since it records the case

    def _overlaps(self, bug: Bug) -> bool:
        if self.releases is None:
            return True
        first, last = self.releases
        return (bug.since is None or bug.since <= last) and (bug.fixed_in is None or first < bug.fixed_in)

    def _resembles(self, symptom: Symptom) -> bool:
        if not self.symptom:
            return True
        call = getattr(symptom, "call", None)
        return symptom.kind == self.symptom and (not self.call or call in (None, self.call))


def _function(text: str) -> str:
    """HIP's name for a call in any letter case, with or without the prefix, or by CUDA's name."""
    by_stem = {name.removeprefix("hip").lower(): name for name in hip_functions()}
    stem = text.strip().removesuffix("()").lower()
    for candidate in (stem, re.sub(r"^(hip|cuda|cu)", "", stem)):
        if candidate in by_stem:
            return by_stem[candidate]
    close = difflib.get_close_matches(candidate, by_stem, n=1)
    cure = (
        f"did you mean {by_stem[close[0]]}?" if close else "`hip-regress list --json` gives each one's calls"
    )
    raise UsageError(f"no reproducer calls {text!r}; {cure}")


def _span(text: str) -> tuple[Release, Release]:
    """ "6.1" stands for every 6.1.x, and "7" for every 7.x."""
    bare = re.sub(r"^(rocm[- ]?|v)|(\.x)+$", "", text.strip().lower())
    try:
        first = Release.parse(bare if "." in bare else f"{bare}.0")
    except ValueError:
        raise UsageError(f"--release {text!r} is not a ROCm release; write it as 6.2 or 6.2.4") from None
    given = bare.count(".") + 1
    return first, Release(*first[:given], *[_LAST_PATCH] * (3 - given))
