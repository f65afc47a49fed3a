"""Finds reproducers from what someone saw: "a hang in hipFreeAsync on 6.1"."""

import re
from dataclasses import dataclass, replace

from hip_regress._calls.constants import Code
from hip_regress._calls.sameness import may_be
from hip_regress._calls.symptoms import Crash, Error, Hang, Symptom
from hip_regress._calls.trigger import Fact
from hip_regress._catalogue.bug import Bug
from hip_regress._catalogue.codes import MESSAGES, code_of, words_for
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.steps import calls_of, hip_functions
from hip_regress._errors import UsageError
from hip_regress._release import Release
from hip_regress._spelling import closest, did_you_mean

_LAST = 999
_ALSO_CALLED = {"hang": "stuck freeze", "crash": "segfault", "error": "fails failure"}


@dataclass(frozen=True)
class Query:
    """What is left as None matches anything. The rest must hold of one and the same bug."""

    call: str | None = None
    symptom: str | None = None
    releases: tuple[Release, Release] | None = None  # the first and the last that it may have been
    code: int | None = None
    target: str | None = None  # of the GPU, as in "gfx942"

    @classmethod
    def parse(cls, call: str | None, symptom: str | None, release: str | None, code: str | None) -> "Query":
        return cls(
            None if call is None else _function(call),
            symptom,
            None if release is None else _span(release),
            None if code is None else _code(code),
        )

    def fits(self, entry: Entry) -> bool:
        if (self.symptom or self.releases or self.target or self.code is not None) and not self.bugs(entry):
            return False
        return not self.call or self.call in calls_of(entry)  # last, since it records the case

    def bugs(self, entry: Entry) -> list[Bug]:
        return [bug for bug in entry.known if self.is_in_range(bug) and self._resembles(entry, bug)]

    def covers(self, release: Release) -> bool:
        return self.releases is None or self.releases[0] <= release <= self.releases[1]

    def is_in_range(self, bug: Bug) -> bool:
        if self.target and bug.target and self.target not in bug.target:
            return False
        if self.releases is None:
            return True
        first, last = self.releases
        has_begun = bug.since is None or last.includes(bug.since) is not False
        return has_begun and not (bug.fixed_in and first.includes(bug.fixed_in))

    def _resembles(self, entry: Entry, bug: Bug) -> bool:
        if self.code is not None:
            return self.symptom in (None, Error.kind) and _may_show(entry, bug, Error(self.call, self.code))
        if self.call and self.symptom in (Error.kind, Hang.kind, Crash.kind):
            return _may_show(entry, bug, Symptom.from_json({"kind": self.symptom, "call": self.call}))
        return not self.symptom or any(symptom.kind == self.symptom for symptom in bug.symptoms)


def mentions(entry: Entry, text: str) -> bool:
    """Whether each of the words begins a word of what is written about the case, in any letter case."""
    about = [entry.id, entry.title, entry.story, entry.workaround or ""]
    about += [entry.workload.name, entry.workload.software] if entry.workload else []
    for bug in entry.known:
        about += [bug.title or "", bug.where or "", bug.cause or "", *map(str, bug.all_symptoms)]
        about += [
            words_for(symptom.code)
            for symptom in bug.all_symptoms
            if isinstance(symptom, Error) and symptom.code
        ]
        about += [f"{symptom.kind} {_ALSO_CALLED.get(symptom.kind, '')}" for symptom in bug.symptoms]
    written = " ".join(about).casefold()
    words = [re.sub(r"(?<=\w{4})(s|ed|ing)$", "", word) for word in re.findall(r"\w+", text.casefold())]
    return bool(words) and all(re.search(rf"\b{word}", written) for word in words)


def _code(text: str) -> int:
    code = code_of(text)
    if code is None:
        cure = f"{did_you_mean(text, [*Code.__members__, *MESSAGES])}write it as 1 or hipErrorInvalidValue"
        raise UsageError(f"--code {text!r} is not an error code; {cure}")
    return code


def _function(text: str) -> str:
    """HIP's name for a call in any letter case, with or without the prefix, or by CUDA's name."""
    by_stem = {name.removeprefix("hip").lower(): name for name in hip_functions()}
    stem = text.strip().removesuffix("()").lower()
    for candidate in (stem, re.sub(r"^(hip|cuda|cu)", "", stem)):
        if candidate in by_stem:
            return by_stem[candidate]
    close = closest(candidate, sorted(by_stem))
    cure = f"did you mean {by_stem[close]}?" if close else "`hip-regress list --json` gives each one's calls"
    raise UsageError(f"no reproducer calls {text!r}; {cure}")


def _span(text: str) -> tuple[Release, Release]:
    """ "6.1" stands for every 6.1.x, and "7" for every 7.x."""
    bare = re.sub(r"^(rocm[- ]?|v)|(\.x)+$", "", text.strip().lower())
    try:
        first = Release.parse(bare if "." in bare else f"{bare}.0")
    except ValueError:
        raise UsageError(f"--release {text!r} is not a ROCm release; write it as 6.2 or 6.2.4") from None
    if first.suffix or bare.count(".") == 2:
        return first, first
    # AMD finished no 7.15, so that series begins with its earliest builds.
    first = replace(first, suffix=".dev0") if first.is_prerelease else first
    return first, Release(first.major, first.minor if "." in bare else _LAST, _LAST)


def _may_show(entry: Entry, bug: Bug, seen: Symptom) -> bool:
    """The other threads of a race stop too, in any of its calls."""
    if any(may_be(symptom, seen) for symptom in bug.all_symptoms):
        return True
    is_race = any(Fact.THREADS in trigger.facts for trigger in bug.triggers)
    hangs = any(isinstance(symptom, Hang) for symptom in bug.symptoms)
    return is_race and hangs and isinstance(seen, Hang) and seen.call in calls_of(entry)
