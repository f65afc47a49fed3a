"""The pinned wheels of real software. pip fetches them, from the index that the user has set."""

import hashlib
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from hip_regress._cache import cached
from hip_regress._errors import HarnessError
from hip_regress._progress import notice
from hip_regress._units import format_bytes


@dataclass(frozen=True)
class Wheel:
    name: str
    version: str
    size: int
    hashes: tuple[str, ...]  # of each build that may be chosen
    build: tuple[str, ...] = ()  # pip's options that choose one, where any Python can load its libraries

    def install(self) -> Path:
        """The folder into which it is unpacked, without the packages that it asks for."""
        key = hashlib.sha256(f"{self.hashes} {self.build or sys.implementation.cache_tag}".encode())
        return cached(f"software/{self.name}-{key.hexdigest()[:8]}", self._fill)

    def _fill(self, folder: Path) -> None:
        title, size = f"{self.name} {self.version}", format_bytes(self.size)
        notice(f"installing {title} with pip ({size}, once)")
        pin = folder / "pin.txt"
        pin.write_text(" --hash=sha256:".join([f"{self.name}=={self.version}", *self.hashes]))
        options = "--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", *self.build
        command = [sys.executable, "-m", "pip", "install", *options, f"--target={folder}", f"-r{pin}"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            why = done.stderr.strip().rpartition("\n")[2]
            raise HarnessError(f"cannot install {title}: {why}; cure that, or install {self.name} yourself")


MOONCAKE = Wheel(
    "mooncake-transfer-engine-rocm",
    "0.3.14",
    38_802_439,
    (  # for Python 3.10 to 3.14
        "f5a3725bae80917ea50a78fe45931605587e2c94946844d6ee2f2c3094d56d22",
        "f62943f7e3b9256eacdafbe627064cf04cc22fc62750d87a3eb44c0ea11ec4ec",
        "83f27c66d25cffe4db9e87cf2eb0bf1b3b228e4476db357c6ab1a2f45e968a19",
        "23e71d3504bd15fb0aa4edbf8ecd3d6119d7c4cc0a9bd2d316f8ff3a3ad4fdfc",
        "090eca35ae244000f45dcd064c1790c24cc67b95bbc21c25024be6199c6fd0fc",
    ),
)
MORI = Wheel(
    "amd-mori",
    "1.2.4",
    9_025_519,
    ("52dd1ee81e3f0485e4ddc90e99b42dba64ceb2500ee08564a7ba2f9d1a5ef98c",),
    ("--python-version=3.12", "--platform=manylinux_2_39_x86_64"),
)
