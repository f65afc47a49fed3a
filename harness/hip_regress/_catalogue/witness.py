"""Answers questions about a sighting: yes, no, or None where what was seen cannot tell."""

import re
from collections.abc import Collection
from functools import cached_property

from hip_regress._calls.constants import Code
from hip_regress._calls.symptoms import Error
from hip_regress._catalogue.facts import Fact, History, Quality, allocates, devices_of, family, is_input
from hip_regress._catalogue.sighting import Sighting
from hip_regress._units import TiB

_IN_ROCM = re.compile(r"libamdhip64|libhsa-runtime|libhsakmt|libamd_comgr|\b(amd|roc|rocr|hip)::")
_IN_SYSTEM = re.compile(r"\b(libc|libpthread|libstdc\+\+|libgcc_s|ld-linux[\w-]*|vdso|libhip-regress)[.\]-]")
_ADDRESS_SPACE = 64 * TiB  # half of a process's; no reservation that large is likely to find room
_FULL = 0.9  # of a GPU's memory; the runtime takes some of the rest


def is_gpu_call(name: str | None) -> bool:
    return bool(name and name.startswith(("hip", "hsa_")))


class Witness:
    def __init__(self, sighting: Sighting) -> None:
        self.sighting = sighting
        self.symptom = sighting.symptom
        self._names: dict[re.Pattern[str], set[str]] = {}

    @cached_property
    def history(self) -> History:
        return History(self.sighting.calls, is_whole=self.sighting.complete and not self.sighting.gaps)

    @cached_property
    def crashed_in_rocm(self) -> bool | None:
        """By the innermost frame that is not the C library's. ROCm may have called the program back."""
        if not self.sighting.has_own_code:
            return is_gpu_call(call := getattr(self.symptom, "call", None)) or call in (None, "exit")
        own = next((each for each in self.sighting.frames if not _IN_SYSTEM.search(each)), None)
        return None if own is None else bool(_IN_ROCM.search(own))

    def crashed_on(self, made: Collection[Fact]) -> bool | None:
        """Whether the crash was on a buffer from one of those calls."""
        if self.sighting.address is None:
            return None if self.sighting.has_own_code else True
        buffer = self.history.buffer_at(self.sighting.address)
        return bool(buffer and buffer.maker and Fact(Quality.CALLED, buffer.maker) in made)

    def names(self, shape: re.Pattern[str]) -> set[str]:
        """Those in its stacks and its output."""
        if shape not in self._names:
            self._names[shape] = set(shape.findall("\n".join([*self.sighting.frames, self.sighting.output])))
        return self._names[shape]

    def places_of(self, function: str | None) -> list[int]:
        """Of the calls of that function, those that may be the one that failed."""
        calls, symptom = self.sighting.calls, self.symptom
        found = [place for place, call in enumerate(calls) if family(call.function) == function]
        if isinstance(symptom, Error):
            return [place for place in found if calls[place].code == symptom.code][:1] or found[-1:]
        return [place for place in found if calls[place].code is None] or found

    def shows(self, fact: Fact, facts: set[Fact]) -> bool | None:
        """Whether some call shows it. `facts` are those of the part of the history in which it should be."""
        if fact in facts or not self.sighting.complete:
            return fact in facts or None
        if fact.quality is Quality.PEER:  # each of a program's processes may see its own GPU as the first
            return None if self.sighting.has_own_code and self.sighting.gpus != 1 else False
        if fact.quality is Quality.KEEPS:
            return None if self.sighting.gaps else False
        if fact.quality in (Quality.CALLED, Quality.FAILS, Quality.THREADS):
            return False
        return Fact(Quality.CALLED, fact.function) in facts and self.call_shows(fact, facts)

    def call_shows(self, fact: Fact, facts: set[Fact]) -> bool | None:
        """Whether the call that has these `facts` shows it."""
        quality, function, argument, _ = fact
        if fact in facts:
            return True
        if quality is Quality.NULL and facts and self.sighting.complete and not is_input(function, argument):
            return False  # an output or a struct is mentioned only if it is null
        if quality in (Quality.NULL, Quality.VALUE, Quality.SIZE):
            return False if Fact(Quality.GIVEN, function, argument) in facts else None
        return False if Fact(Quality.TRACED, function, argument or "pointer") in facts else None

    def is_own_fault(self, place: int, allowed: Collection[Fact]) -> bool:
        """Whether that call was bound to fail, in a way other than those `allowed`."""
        if any(each.is_misuse and each not in allowed for each in self.history.of_call[place]):
            return True
        call, capacity = self.sighting.calls[place], self.sighting.capacity
        size, gpus = call.arguments.get("size", 0), self.sighting.gpus
        if gpus and not all(0 <= each < gpus for each in devices_of(call)):
            return True
        if call.code != Code.hipErrorOutOfMemory:
            return False
        if not allocates(call.function):
            return bool(size >= _ADDRESS_SPACE)
        wanted = size + self.history.held[place]
        limits = [each.limit for each in self.history.things[place] if each.limit]
        return any(wanted > each for each in (*limits, *([_FULL * capacity] if capacity else [])))
