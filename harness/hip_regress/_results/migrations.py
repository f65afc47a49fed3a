"""All that opens the files of earlier releases: old names, and what those files left unsaid."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.entry import ID_PATTERN, Entry
from hip_regress._errors import Reason
from hip_regress._verdicts.observation import Observed
from hip_regress._verdicts.verdict import Outcome

# Private cases could once have the prefixes of our other groups, so stored IDs with those may not be ours.
ALWAYS_OURS = ("IPC", "EVENT", "VMM", "POOL")

# Before `must_free` was stored, this was the one workload whose job is to give memory back.
ALWAYS_HAD_TO_FREE = "vllm-sleep"

_RENAMED_VARIANTS = {("POOL-026", "40 MiB in"): "a chunk in"}

# How the notes began before the reason had a field. A case's own words could be a skip's or a `require`'s.
_NOTES = {
    Reason.BLOCKED: rf"blocked by (?P<id>{ID_PATTERN})",
    Reason.HARMFUL: r"runs on (a real GPU|an APU) only with --allow-harmful",
    Reason.SKIPPED: r"CUDA is no reference|its verdict depends on the IPC mode|skipped$|unconditional skip$",
    Reason.ABSENT: r"this runtime has no |needs (\d+ GPUs|the \S+ driver|\w+ IPC$)",
}


def variant_name(id: str, stored: str) -> str:
    return _RENAMED_VARIANTS.get((id, stored), stored)


def observed_for(outcome: Outcome) -> Observed:
    if outcome in (Outcome.UNSUPPORTED, Outcome.ERROR):
        return Observed(outcome.value)
    return Observed.CORRECT if outcome.is_correct else Observed.FAILED


def waiver_in(outcome: Outcome, note: str) -> str | None:
    """Before it had a field, only the note told that a baseline's entry had accepted a result."""
    if outcome in (Outcome.KNOWN_BUG, Outcome.UNSUPPORTED) and note.startswith("baseline: "):
        return note.removeprefix("baseline: ")
    return None


def reason_in(note: str) -> tuple[Reason | None, str | None]:
    """The reason and the blocking ID, as far as the note of an unsupported variant tells them."""
    for reason, beginning in _NOTES.items():
        if match := re.match(f"(now unsupported: )?(baseline: )?({beginning})", note):
            return reason, match.groupdict().get("id")
    return None, None


def may_only_leak(workload: Mapping[str, Any]) -> bool:
    """Before there was a verdict for it, a workload that worked and lost memory was called broken."""
    return workload.get("verdict") == "broken" and "must_free" not in workload


def names_a_virtual_gpu(environment: Mapping[str, Any]) -> bool:
    """Before `injected` was stored, only the GPU's name told of a run under `hip-regress exec`."""
    return str(environment.get("gpu")).startswith("virtual ")


def hunt_progress(stored: Any) -> Any:
    """state.json, whose keys `lessons` and `limits` had other names."""
    with contextlib.suppress(TypeError, KeyError, AttributeError):  # It has today's, or is damaged.
        stored["lessons"] = stored.pop("lore")
        for suspicion in stored["open"]:
            suspicion["limits"] = suspicion.pop("ground")
    return stored


def gave(entry: Entry, title: str) -> bool:
    """Whether a stored result with this entry's ID and that title is its own, and not a private case's."""
    return not entry.is_ours or entry.group in ALWAYS_OURS or title == entry.title


def case_that_gave(catalogue: Catalogue, id: str, title: str) -> Entry | None:
    entry = catalogue.get(id)
    return entry if entry and gave(entry, title) else None
