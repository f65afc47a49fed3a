"""Which releases of ROCm know a GPU. One that does not finds no device, and says nothing of why."""

from hip_regress._errors import UsageError
from hip_regress._release import Release
from hip_regress._runtimes.pinned import PINNED

# Of the virtual GPU's targets, those that are newer than the oldest pinned release.
FIRST_RELEASES = {"gfx950": Release(7, 0)}


def knows(release: Release, target: str) -> bool:
    return target not in FIRST_RELEASES or release.series >= FIRST_RELEASES[target].series


def pinned_for(target: str) -> list[str]:
    return [version for version in PINNED if knows(Release.parse(version), target)]


def check_knows(release: Release, target: str) -> None:
    if not knows(release, target):
        raise UsageError(
            f"ROCm {release} does not know {target}, which came with {FIRST_RELEASES[target]}; "
            f"choose a later release, such as {PINNED[-1]}, or another --model"
        )
