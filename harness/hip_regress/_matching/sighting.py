"""A failure as someone saw it, with the history that led to it: the question that `ranking` answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from hip_regress._calls.functions import is_gpu_call
from hip_regress._calls.symptoms import Symptom
from hip_regress._catalogue.bug import StackTraits
from hip_regress._matching.frame_owner import Owner, innermost_owner
from hip_regress._matching.history import History


@dataclass(frozen=True)
class Sighting:
    symptom: Symptom
    history: History
    traits: StackTraits | None = None
    frames: Sequence[str] = ()  # native, of the threads that hung or crashed, innermost first
    output: str = ""
    has_own_code: bool = True  # which may crash by itself; a worker's steps have none
    is_supposed: bool = False  # the evidence allows this symptom, but also a program that was well

    @property
    def crashed_in_rocm(self) -> bool | None:
        """By the innermost frame that is not the C library's. ROCm may have called the program back."""
        if not self.has_own_code:
            return is_gpu_call(call := getattr(self.symptom, "call", None)) or call in (None, "exit")
        owner = innermost_owner(self.frames)
        return None if owner is Owner.UNKNOWN else owner is Owner.ROCM
