"""What we have put in the cache, by part, and its removal. The folder may hold other people's files too."""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hip_regress._cache import cache_root, lock_of, marker_of

PARTS = {
    "runtimes": "ROCm releases, and unpacked archives",
    "tools": "hipcc, headers, and libraries that some cases need",
    "software": "real software, for --real",
    "downloads": "the packages that those were installed from",
    "kernels": "compiled kernels, ours and those of programs",
    "builds": "the virtual GPU, and our other compiled code",
}
# The part of each folder that `cached` is given.
FOLDERS = {
    **dict.fromkeys(("runtimes", "wheels", "archives", "links", "sdk"), "runtimes"),
    "hipcc": "tools",
    "software": "software",
    "packages": "downloads",
    "kernels": "kernels",
    **dict.fromkeys(("virtual-gpu", "virtual-gpu/objects", "follower", "handover"), "builds"),
    **dict.fromkeys(("crash-stack", "dropped-files", "tests"), "builds"),
}
COMGR = "comgr"  # the folder in which ROCm's compiler keeps what it made, by itself
_RELEASE = r"[0-9]+\.[0-9]+\.[0-9]+[^-]*"
_NAME = re.compile(rf"(?:.+-)?[0-9a-f]{{8,}}|{_RELEASE}")


class Item(NamedTuple):
    path: Path
    part: str
    release: str | None = None


def items() -> Iterator[Item]:
    """An entry is ours if it has the place and the name of one, and our marker or lock."""
    for folder, part in FOLDERS.items():
        for path in _inside(folder):
            is_marked = os.path.isfile(marker_of(path)) or os.path.isfile(lock_of(path))
            if _NAME.fullmatch(path.name) and path.is_dir() and is_marked:
                release = re.match(_RELEASE, path.name) if part == "runtimes" else None
                is_tool = folder == "runtimes" and not release
                yield Item(path, "tools" if is_tool else part, release[0] if release else None)
    for path in _inside(COMGR):
        if re.fullmatch(r"llvmcache(-[0-9a-f]+|\.timestamp)", path.name) and path.is_file():
            yield Item(path, "kernels")


def size_of(chosen: Iterable[Item]) -> int:
    """The room that they take on the disk. A run may be changing them meanwhile."""
    blocks: dict[int, int] = {}
    waiting = [str(item.path) for item in chosen]
    for path in waiting:
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            blocks[status.st_ino] = status.st_blocks
            if stat.S_ISDIR(status.st_mode):
                waiting += [f"{path}/{name}" for name in os.listdir(path)]
    return 512 * sum(blocks.values())


def remove(item: Item) -> None:
    """Only within `unused_cache`. What an interruption leaves is not whole, and is still known as ours."""
    if item.path.is_dir():
        lock_of(item.path).touch()
        marker_of(item.path).unlink(missing_ok=True)
        shutil.rmtree(item.path)
        lock_of(item.path).unlink()
    else:
        item.path.unlink(missing_ok=True)


def _inside(name: str) -> list[Path]:
    """What a link leads to may belong to another cache, whose runs we would not see."""
    root = Path(os.path.realpath(cache_root()))
    folder = root / name
    if not os.path.isdir(folder) or os.path.realpath(folder) != str(folder):
        return []
    return sorted(cache_root() / name / entry.name for entry in os.scandir(folder) if not entry.is_symlink())
