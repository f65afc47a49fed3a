"""Unpacks AMD's wheels and tarballs. An archive can write nothing outside its own folder."""

import contextlib
import gzip
import hashlib
import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from hip_regress._cache import cached
from hip_regress._errors import UsageError
from hip_regress._progress import counting_bytes, notice
from hip_regress._units import GiB, MiB, format_bytes

SUFFIXES = (".whl", ".tar", ".tar.gz", ".tgz", ".tar.xz")
MOST_BYTES, MOST_FILES = 64 * GiB, 500_000
_TREE = "tree"  # inside the cache's entry, so that no file of the archive can pass for the cache's marker
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError)


class _Member(NamedTuple):
    name: str
    size: int = 0
    is_executable: bool = False
    open: Callable[[], IO[bytes] | None] | None = None
    link: str | None = None
    is_hard_link: bool = False


def unpacked(archive: Path) -> Path:
    """Its files, in the cache. An archive that is replaced is unpacked again."""
    status = archive.stat()
    key = hashlib.sha256(os.fsencode(f"{archive.resolve()} {status.st_size} {status.st_mtime_ns}"))
    return cached_tree(f"archives/{key.hexdigest()[:16]}", partial(unpack, archive))


def cached_tree(name: str, fill: Callable[[Path], None]) -> Path:
    return cached(name, lambda entry: fill(entry / _TREE)) / _TREE


def unpack(archive: Path, folder: Path) -> None:
    """If it fails, it leaves nothing behind."""
    if not os.access(archive, os.R_OK):
        raise UsageError(f"cannot read {archive}; check its permissions")
    notice(f"unpacking {archive.name} into {folder}")
    try:
        try:
            with contextlib.closing(_members(archive)) as members:
                _write(members, folder)
        except (*_DAMAGE, NotImplementedError, RuntimeError, UnicodeError) as error:
            raise UsageError(f"{archive} is damaged, or no archive ({error}); download it again") from None
        except (
            ValueError,
            FileExistsError,
            FileNotFoundError,
            NotADirectoryError,
            IsADirectoryError,
        ) as error:
            raise UsageError(
                f"will not unpack {archive}: {error}; if you trust it, unpack it yourself"
            ) from None
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _members(archive: Path) -> Generator[_Member, None, None]:
    with archive.open("rb") as file, counting_bytes(archive.stat().st_size) as progress:
        for member in _wheel_members(file) if archive.suffix == ".whl" else _tar_members(file):
            yield member
            progress.reach(file.tell())


def _wheel_members(archive: IO[bytes]) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as wheel:
        files = [info for info in wheel.infolist() if not info.is_dir()]
        _check_limits(sum(info.file_size for info in files), len(files))
        for info in files:
            is_executable = bool(info.external_attr >> 16 & 0o100)
            yield _Member(info.filename, info.file_size, is_executable, partial(wheel.open, info))


def _tar_members(archive: IO[bytes]) -> Iterator[_Member]:
    with tarfile.open(fileobj=archive) as tarball:
        for info in tarball:
            if info.isfile():
                yield _Member(
                    info.name, info.size, bool(info.mode & 0o100), partial(tarball.extractfile, info)
                )
            elif info.issym() or info.islnk():
                yield _Member(info.name, link=info.linkname, is_hard_link=info.islnk())
            else:
                yield _Member(info.name)  # It is only counted, since folders are made for their files.
        while tarball.fileobj and tarball.fileobj.read(MiB):  # The checksum comes at the very end.
            pass


def _write(members: Iterator[_Member], folder: Path) -> None:
    """Symbolic links come last, so that no file is written through one."""
    folder.mkdir()
    links: dict[Path, str] = {}
    size = 0
    for count, member in enumerate(members, 1):
        _check_limits(size := size + member.size, count)
        path = _inside(folder, member.name)
        if member.open or member.link:
            path.parent.mkdir(parents=True, exist_ok=True)
        if member.link and member.is_hard_link and (target := _inside(folder, member.link)) in links:
            links[path] = links[target]
        elif member.link and member.is_hard_link:
            path.hardlink_to(target)
        elif member.link:
            links[path] = member.link
        elif member.open and (source := member.open()):
            with source, path.open("wb") as file:
                shutil.copyfileobj(source, file)
            path.chmod(0o755 if member.is_executable else 0o644)
    for path, link in links.items():
        path.symlink_to(link)
    for path in links:
        if not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
            raise ValueError(f"its link {path.relative_to(folder)} leads outside it")


def _inside(folder: Path, name: str) -> Path:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"its file {name} lies outside it")
    return folder / path


def _check_limits(size: int, count: int) -> None:
    if size > MOST_BYTES or count > MOST_FILES:
        raise ValueError(f"it holds more than {format_bytes(MOST_BYTES)} or {MOST_FILES:,} files")
