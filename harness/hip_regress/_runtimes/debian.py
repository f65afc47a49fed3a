"""Debian as a source of packages. They are unpacked into a tree of our own, and the system is left alone."""

import contextlib
import functools
import os
import platform
import subprocess
import tarfile
import urllib.parse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hip_regress._cache import cache_root
from hip_regress._progress import counting
from hip_regress._runtimes.cache_contents import COMGR
from hip_regress._runtimes.libraries import ROCM_LIBRARIES, names_of
from hip_regress._runtimes.pin import Pin, local_path, named_mirror

ORIGIN = "Debian"
MIRROR_VARIABLE = "HIP_REGRESS_DEBIAN_MIRROR"
INSTALLER = "debian", "python-debian"  # the module, and the distribution that has it
SNAPSHOT = "https://snapshot.debian.org"

_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_PACKAGE_LIST = ".info/debian-packages"
_UNUSED = ("./usr/share/doc/", "./usr/share/man/", "./usr/share/lintian/")


@dataclass(frozen=True, kw_only=True)
class Package(Pin):
    path: str  # on a mirror
    sha1: str  # its address in the snapshot archive

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]

    def urls(self) -> list[str]:
        """Mirrors drop a version once it is superseded. The snapshot archive keeps them all, and is slow."""
        return [*(self._on(mirror) for mirror in mirrors()), f"{SNAPSHOT}/file/{self.sha1}"]

    def _on(self, mirror: str) -> str:
        folder = local_path(mirror)
        is_flat = folder and not (folder / "pool").exists()
        return f"{mirror}/{urllib.parse.quote(self.file_name if is_flat else self.path)}"


def mirrors() -> list[str]:
    named = named_mirror(MIRROR_VARIABLE, "Debian's archive")
    return list(dict.fromkeys([*filter(None, [named]), *_apt_mirrors()]))


@functools.cache
def _apt_mirrors() -> list[str]:
    """Where this machine gets Debian itself from, as opposed to its security updates or others' software."""
    command = [
        "apt-get",
        "indextargets",
        "--no-release-info",
        "--format",
        "$(COMPONENT) $(RELEASE) $(REPO_URI)",
    ]
    try:
        system = platform.freedesktop_os_release()
        listing = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    if "debian" not in (system.get("ID"), system.get("ID_LIKE")) or "UBUNTU_CODENAME" in system:
        return []
    suites = (
        system.get("VERSION_CODENAME"),
        "oldstable",
        "stable",
        "testing",
        "unstable",
        "sid",
        "experimental",
    )
    sources = (line.split(maxsplit=2) for line in listing.splitlines() if line.startswith("main "))
    return [url.rstrip("/") for _, suite, source in sources if suite in suites for url in _urls_of(source)]


def _urls_of(source: str) -> Iterator[str]:
    """Cloud images name a file that lists the mirrors."""
    urls = [source]
    if source.startswith("mirror+file:"):
        with contextlib.suppress(OSError):
            urls = Path(urllib.parse.urlsplit(source).path).read_text(errors="replace").split()
    return (url for url in urls if url.startswith(("http://", "https://", "file:/")))


def unpack(packages: Sequence[Package], archives: Sequence[Path], prefix: Path) -> None:
    """Also gives the tree what a ROCm tree has: `lib`, plain library names, and its release."""
    from debian.debfile import DebFile

    with counting("packages", len(archives)) as progress:
        for archive in archives:
            with DebFile(archive) as package:
                files = package.data.tgz()
                files.extraction_filter = getattr(tarfile, "data_filter", None)  # Python has it from 3.10.12
                files.extractall(prefix, (file for file in files if not file.name.startswith(_UNUSED)))
            progress.advance()
    folder = prefix / "lib"
    folder.symlink_to(_LIBRARIES)
    for library in ROCM_LIBRARIES:
        if (names := names_of(library, folder)) and names[0].suffix != ".so":
            (folder / f"{library}.so").symlink_to(names[0].name)
    (prefix / ".info").mkdir()
    (prefix / _PACKAGE_LIST).write_text(
        "".join(f"{package.name} {package.version}\n" for package in packages)
    )
    for hip in (package for package in packages if package.name.startswith("libamdhip64-")):
        (prefix / ".info/version").write_text(f"{hip.version}\n")


def is_tree(root: Path) -> bool:
    return (root / _PACKAGE_LIST).exists()


def relocations(root: Path) -> dict[str, str]:
    """Variables that lead Debian's programs to our cache, where they would go to /usr or the home folder."""
    if not is_tree(root):
        return {}
    variables = {
        "AMDGPU_ASIC_ID_TABLE_PATHS": str(root / "usr/share/libdrm"),
        "AMD_COMGR_CACHE_DIR": os.environ.get("AMD_COMGR_CACHE_DIR") or str(cache_root() / COMGR),
    }
    if (root / "usr/bin/hipcc").exists():
        variables["HIP_PATH"] = str(root / "usr")
        variables["LIBRARY_PATH"] = str(root / "lib")
        # The machine's linker sees the machine's glibc, which lacks symbols that HIP will find at run time.
        variables["HIPCC_LINK_FLAGS_APPEND"] = "-Wl,--allow-shlib-undefined"
    return variables
