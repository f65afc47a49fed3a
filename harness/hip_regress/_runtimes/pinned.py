"""Install the packages that lock.json pins. Nothing is solved, and no script of theirs runs."""

import functools
import hashlib
import importlib.util
import json
import os
import sys
import tempfile
from pathlib import Path

from hip_regress._cache import cached, is_cached
from hip_regress._errors import HarnessError
from hip_regress._runtimes.download import Package, channel_url, fetch
from hip_regress._runtimes.runtime import CONDA_FORGE
from hip_regress._units import format_bytes

PINNED: tuple[str, ...] = ("6.0.2", "6.1.0", "6.3.3")
DEFAULT = "6.3.3"
LOCK_FILE = Path(__file__).with_name("lock.json")


def is_installed(version: str) -> bool:
    return version in _lock() and is_cached(_folder_name(version))


def install_tool(name: str) -> Path:
    """The executable of a pinned tool. It is a Python script: run it with our own interpreter."""
    return install(name) / "bin" / name


def install(entry: str) -> Path:
    """The prefix of one entry of the lock file."""
    return cached(_folder_name(entry), lambda prefix: _fill(prefix, entry))


@functools.cache
def _lock() -> dict[str, list[Package]]:
    entries = json.loads(LOCK_FILE.read_bytes())
    return {entry: [Package(**fields) for fields in packages] for entry, packages in entries.items()}


def _folder_name(entry: str) -> str:
    digest = hashlib.sha256("".join(package.sha256 for package in _lock()[entry]).encode())
    return f"runtimes/{entry}-{digest.hexdigest()[:8]}"


def _fill(prefix: Path, entry: str) -> None:
    title = f"ROCm {entry}" if entry in PINNED else entry
    if os.uname().machine != "x86_64":
        raise HarnessError(f"conda-forge builds {title} for x86-64 only; name your own with --runtime PATH")
    if importlib.util.find_spec("rattler") is None:
        raise HarnessError(f"installing {title} needs py-rattler; run: pip install 'hip-regress[virtual]'")
    import rattler

    packages = _lock()[entry]
    channel = channel_url(rattler.Channel(CONDA_FORGE).base_url)
    size = format_bytes(sum(package.size for package in packages))
    print(f"hip-regress: installing {title} from {CONDA_FORGE} ({size}, once)", file=sys.stderr, flush=True)
    archives = _download(packages, channel)
    print(f"hip-regress: unpacking into {prefix}", file=sys.stderr, flush=True)
    _unpack(archives, prefix)


def _download(packages: list[Package], channel: str) -> dict[Package, Path]:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), DownloadColumn(binary_units=True), TransferSpeedColumn()
    archives: dict[Package, Path] = {}
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=sum(package.size for package in packages))

        def show(received: int) -> None:
            bar.update(task, completed=sum(package.size for package in archives) + received)

        for package in packages:
            bar.update(task, description=package.name)
            archives[package] = fetch(package, channel, show)
    return archives


def _unpack(archives: dict[Package, Path], prefix: Path) -> None:
    import asyncio

    import rattler
    from rattler.exceptions import InstallerError

    records = [
        rattler.RepoDataRecord(
            rattler.PackageRecord(
                package.name,
                package.version,
                rattler.BuildString(package.build),
                build_number=0,
                subdir=package.subdir,
                sha256=bytes.fromhex(package.sha256),
            ),
            package.file_name,
            archive.as_uri(),
            archive.parent.as_uri(),
        )
        for package, archive in archives.items()
    ]
    # Inside the prefix, so that files are linked rather than copied, and an interrupted install leaves none.
    with tempfile.TemporaryDirectory(dir=prefix) as staging:
        try:
            asyncio.run(
                rattler.install(
                    records, prefix, Path(staging), execute_link_scripts=False, show_progress=False
                )
            )
        except InstallerError as error:
            raise HarnessError(
                f"cannot unpack into {prefix}: {' '.join(str(error).split())}; free some space, "
                "or set HIP_REGRESS_CACHE to a folder with 1 GiB to spare"
            ) from error
