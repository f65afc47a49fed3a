"""A known bug, in words."""

import re
from collections.abc import Iterable

from hip_regress._catalogue.bug import Bug
from hip_regress._catalogue.entry import Entry
from hip_regress._catalogue.records import our_builds, seen_gone, seen_on
from hip_regress._release import Release
from hip_regress._units import format_bytes
from hip_regress._words import DeviceKind

BUILDS = {"assertions": "in a build with assertions on", "release": "in a build without assertions"}


def short(release: Release) -> str:
    return str(release) if release.suffix else str(release).removesuffix(".0")


def describe_sources(releases: Iterable[Release]) -> list[str]:
    """A sentence for each of these recorded releases that is our own build."""
    sources = our_builds()
    return [f"{release} is {sources[release]}." for release in sorted(set(releases) & sources.keys())]


def name_recorded(releases: Iterable[Release], whose: str = "our") -> str:
    """As in "7.2.4, and our builds of AMD's source for 7.11.0, 7.13.0"."""
    releases, sources = list(releases), our_builds()
    pinned = ", ".join(str(release) for release in releases if release not in sources)
    built = [str(release) for release in releases if release in sources]
    ours = f"{whose} build{'s' * (len(built) > 1)} of AMD's source for {', '.join(built)}" if built else ""
    return ", and ".join(filter(None, [pinned, ours]))


def describe_fix(bug: Bug) -> str:
    if bug.deliberate:
        return "a deliberate difference from CUDA"
    if bug.unpromised:
        end = f", until ROCm {short(bug.fixed_in)}" if bug.fixed_in else ""
        return f"a difference that HIP's manual does not rule out{end}"
    if bug.fixed_in and bug._is_succeeded:
        return f"from ROCm {short(bug.fixed_in)} it fails another way"
    if bug.fixed_in:
        return f"fixed in ROCm {short(bug.fixed_in)}"
    if bug.fix_promised:
        return f"a fix is promised for ROCm {bug.fix_promised}"
    return "a fix exists upstream, in no release that we know" if bug.fix else "no fix is known"


def describe_range(bug: Bug) -> str:
    ends = [f"from {short(bug.since)}"] if bug.since else []
    ends += [f"before {short(bug.fixed_in)}"] if bug.fixed_in else []
    text = f"ROCm {' to '.join(ends)}" if ends else "every ROCm release"
    text += f" with {bug.ipc_mode} IPC" if bug.ipc_mode else ""
    text += f" on the {bug.driver} driver" if bug.driver else ""
    text += f" with DRM before {bug.drm_before}" if bug.drm_before else ""
    text += f" on {' or '.join(bug.target)}" if bug.target else ""
    return text + (f" {BUILDS[bug.build]}" if bug.build else "")


def describe_sightings(entry: Entry, bug: Bug) -> str:
    def listed(label: str, releases: Iterable[object]) -> list[str]:
        names = ", ".join(map(str, releases))
        return [f"{label} {names}"] if names else []

    virtual = name_recorded(seen_on(DeviceKind.VIRTUAL, entry, bug))
    parts = [f"seen on the virtual GPU with {virtual}"] if virtual else []
    parts += listed("seen on hardware with", seen_on(DeviceKind.AMD, entry, bug))
    parts += listed("reported on" if parts else "only reported, on", bug.reported_on)
    parts = parts or ["only reported" + (", or read in the source" if bug.cause else "")]
    return "; ".join(parts + ([f"read or reported up to {short(bug.checked_to)}"] if bug.checked_to else []))


def describe_cure(entry: Entry, bug: Bug) -> str:
    """Whether a run backs the end of its range. Empty if that has no end, or another bug follows."""
    if not bug.fixed_in or bug._is_succeeded:
        return ""
    if gone := seen_gone(entry, bug):
        return f"seen gone with {name_recorded([gone])}"
    return "only read or reported"


def describe_blocking(bug: Bug) -> str:
    text = " or ".join(map(str, bug.blocks))
    text += f" after {' or '.join(bug.blocks_after)}" if bug.blocks_after else ""
    return text + (f", on {format_bytes(bug.blocks_from_size)} or more" if bug.blocks_from_size else "")


def describe_symptoms(bug: Bug) -> str:
    text = " or ".join(map(str, bug.symptoms))
    text += f" in the variant {bug.variant!r}" if bug.variant else ""
    text += ", intermittently" if bug.intermittent else ""
    return text + (", depending on the driver" if bug.depends_on_driver else "")


def link_name(url: str) -> str:
    """ROCm/hip#3580 for that issue's address."""
    if match := re.match(r"https://github\.com/([^/]+/[^/]+)/(?:issues|pull)/([0-9]+)", url):
        return f"{match[1]}#{match[2]}"
    if match := re.match(r"https://github\.com/([^/]+/[^/]+)/commit/([0-9a-f]{7,9})", url):
        return f"{match[1]}@{match[2]}"
    return re.split(r"[#?]", url)[0].rstrip("/").rpartition("/")[2]


def describe_trigger(bug: Bug) -> str:
    later = f". It may also show as: {'; '.join(map(str, bug.after_effects))}" if bug.after_effects else ""
    return f"a program {', or '.join(map(str, bug.triggers))}{later}"
