"""conda-forge as a source of packages."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hip_regress._errors import HarnessError
from hip_regress._runtimes.pin import Pin, named_mirror

ORIGIN = "conda-forge"
MIRROR_VARIABLE = "HIP_REGRESS_CONDA_CHANNEL"
INSTALLER = "rattler", "py-rattler"  # the module, and the distribution that has it


@dataclass(frozen=True, kw_only=True)
class Package(Pin):
    build: str
    subdir: str
    extension: str

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version}-{self.build}.{self.extension}"

    def urls(self) -> list[str]:
        return [f"{channel_url()}/{self.subdir}/{self.file_name}"]


def channel_url() -> str:
    import rattler

    return named_mirror(MIRROR_VARIABLE, ORIGIN) or rattler.Channel(ORIGIN).base_url.rstrip("/")


def unpack(packages: Sequence[Package], archives: Sequence[Path], prefix: Path) -> None:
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
        for package, archive in zip(packages, archives, strict=True)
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
