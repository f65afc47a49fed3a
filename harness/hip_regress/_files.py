"""Writes every file that a command leaves for the user, and never over something of theirs.

A name may be written if it is free, or if its file is empty, already has the new content, or is sealed: it
ends with a checksum of ours that still fits, so nobody has edited it.
"""

import contextlib
import hashlib
import itertools
import os
import re
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from hip_regress._errors import HarnessError, UsageError

MARKUP_COMMENT, CPP_COMMENT = "<!-- {} -->\n", "// {}\n"
_SEAL = "hip-regress checksum "
_LARGEST_SEALED = 1 << 30


def sealed(text: str, comment: str) -> str:
    """The text with a last line by which a later command knows that it may replace the file."""
    return text + comment.format(_SEAL + _checksum(_encoded(text)))


def write_file(path: Path, content: str | bytes, replace: bool = False) -> None:
    """Writes to a path that the user has named, which may be a link or a stream such as /dev/stdout."""
    try:
        if path.is_fifo() or path.is_char_device():
            path.write_bytes(_encoded(content))
            return
        if path.is_dir() or not path.parent.is_dir():
            trouble = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
            raise UsageError(f"cannot write {path}: {trouble}; name another file with -o")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; name another file with -o") from error
    target = Path(os.path.realpath(path)) if path.is_symlink() else path
    write_files(target.parent, {target.name: content}, replace)


def write_files(folder: Path, files: Mapping[str, str | bytes], replace: bool = False) -> None:
    """Each file appears whole or not at all, even across a power cut. If one is refused, none is written.

    `replace` is for files that the caller knows to be its own, such as those of the run that it continues.
    """
    contents = {name: _encoded(content) for name, content in files.items()}
    for name, content in contents.items():
        _check(folder, name, content, replace)
    for name, content in contents.items():
        _write_whole(folder / name, content)


def check_free(folder: Path, names: Iterable[str]) -> None:
    """Refuses, before any work is done, names under which files or folders will be written later."""
    for path in (folder / name for name in names):
        is_empty_folder = path.is_dir() and not path.is_symlink() and not any(path.iterdir())
        if os.path.lexists(path) and not is_empty_folder:
            raise UsageError(f"{path} exists, and would be written over; move it, or choose a new folder")


def keep_unsealed(path: Path, signature: str) -> Path | None:
    """Moves aside a file of ours that has no seal, since only a seal would show that it is unedited."""
    content = _content_of(path)
    if content is None or signature.encode() not in content[:1000] or _SEAL.encode() in content:
        return None
    names = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))


def _check(folder: Path, name: str, content: bytes, replace: bool) -> None:
    path = folder / name
    for place in (folder / parent for parent in Path(name).parents if parent.name):
        if place.is_symlink() or place.is_file():
            raise UsageError(f"{place} is in the way of {name}; move it, or write somewhere else")
    if not os.path.lexists(path) or (replace and stat.S_ISREG(path.lstat().st_mode)):
        return
    present = _content_of(path)
    if present is None or not (present in (b"", content) or _is_sealed(present)):
        raise UsageError(
            f"{path} exists, and may be your own or hold your edits; move it, or write elsewhere"
        )


def _content_of(path: Path) -> bytes | None:
    """None unless it is a plain file that can be read."""
    with contextlib.suppress(OSError):
        status = path.lstat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_SEALED:
            return path.read_bytes()
    return None


def _is_sealed(content: bytes) -> bool:
    seal = re.search(rf"(?:<!--|//) {_SEAL}(\w+)(?: -->)?\n\Z".encode(), content)
    return seal is not None and seal[1].decode() == _checksum(content[: seal.start()])


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _encoded(content: str | bytes) -> bytes:
    return content if isinstance(content, bytes) else content.encode(errors="backslashreplace")


def _write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(f".hip-regress-partial-{_checksum(os.fsencode(path.name))}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)  # A command that was killed may have left it.
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            if content.startswith(b"#!"):  # Whoever may read a script may run it.
                mode = partial.stat().st_mode
                with contextlib.suppress(OSError):  # Some file systems have no modes.
                    partial.chmod(mode | (mode & 0o444) >> 2)
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise HarnessError(
            f"cannot write {path}: {error.strerror}; check that folder's free space and permissions"
        ) from error
    with contextlib.suppress(OSError):  # Some network file systems cannot sync a folder.
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
