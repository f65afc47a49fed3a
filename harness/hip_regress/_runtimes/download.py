"""Fetches pinned packages, and trusts one only if its checksum is the pinned one."""

import base64
import hashlib
import http.client
import os
import urllib.error
import urllib.parse
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hip_regress._cache import cached
from hip_regress._errors import HarnessError, UsageError
from hip_regress._units import KiB

_STALL_SECONDS = 30
_ATTEMPTS = 3


@dataclass(frozen=True, kw_only=True)
class Package(ABC):
    name: str
    version: str
    size: int
    sha256: str

    @property
    @abstractmethod
    def file_name(self) -> str: ...

    @abstractmethod
    def urls(self) -> list[str]:
        """Where it may be, in the order to try."""


class _Failed(Exception):
    """One place did not deliver. It is no OSError, which the cache would take for a full disk."""


class _Interrupted(_Failed):
    """Another try may work."""


def named_mirror(variable: str, original: str) -> str | None:
    """The URL of the mirror that the user has named, if any."""
    chosen = os.environ.get(variable, "").strip()
    if not chosen:
        return None
    if chosen.lower().startswith(("http://", "https://", "file://")):
        try:
            urllib.parse.urlsplit(chosen)
        except ValueError:
            raise UsageError(f"{variable} is not a well-formed URL") from None
        return chosen.rstrip("/")
    if os.path.isdir(folder := os.path.expanduser(chosen)):
        return Path(folder).absolute().as_uri()
    raise UsageError(f"{variable} must be the http(s) URL or the folder of a copy of {original}")


def download(packages: Sequence[Package], mirror_variable: str) -> list[Path]:
    """Each package's archive in the cache. Runtimes share packages, and a second try keeps the first's."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), DownloadColumn(binary_units=True), TransferSpeedColumn()
    unreachable: set[str] = set()
    archives, done = [], 0
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=sum(package.size for package in packages))

        def fetch(package: Package, folder: Path) -> None:
            failures = []
            # A host that has kept us waiting once goes last.
            for request in sorted(map(_request, package.urls()), key=lambda each: each.host in unreachable):
                try:
                    return _save(
                        package, request, folder, lambda size: bar.update(task, completed=done + size)
                    )
                except _Failed as failure:
                    failures.append(f"{request.full_url}: {failure}")
                    if isinstance(failure, _Interrupted):
                        unreachable.add(request.host)
            raise HarnessError(
                f"cannot download {', nor '.join(failures)}; check the network and any proxy, "
                f"set {mirror_variable} to another mirror or a local folder, or give --runtime PATH"
            )

        for package in packages:
            bar.update(task, description=package.name, completed=done)
            archives.append(
                cached(f"packages/{package.sha256[:16]}", partial(fetch, package)) / package.file_name
            )
            done += package.size
    return archives


def _request(url: str) -> urllib.request.Request:
    """A mirror's password moves from the URL, which messages show, into a header."""
    parts = urllib.parse.urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(
        parts._replace(netloc=host).geturl(), headers={"User-Agent": "hip-regress"}
    )
    if login:
        secret = base64.b64encode(urllib.parse.unquote_to_bytes(login)).decode()
        request.add_unredirected_header("Authorization", f"Basic {secret}")
    return request


def _save(
    package: Package, request: urllib.request.Request, folder: Path, progress: Callable[[int], None]
) -> None:
    for attempts_left in reversed(range(_ATTEMPTS)):
        digest = hashlib.sha256()
        try:
            with (folder / package.file_name).open("wb") as file:
                for chunk in _chunks(request):
                    digest.update(chunk)
                    file.write(chunk)
                    if file.tell() > package.size:
                        break
                    progress(file.tell())
        except _Interrupted:
            if attempts_left:
                continue
            raise
        if digest.hexdigest() == package.sha256:
            return
        (folder / package.file_name).unlink()
        raise _Failed("it does not have the pinned checksum")


def _chunks(request: urllib.request.Request) -> Iterator[bytes]:
    try:
        with urllib.request.urlopen(request, timeout=_STALL_SECONDS) as response:
            while chunk := response.read(256 * KiB):
                yield chunk
            if getattr(response, "length", None):
                raise _Interrupted("the connection closed early")
    except urllib.error.HTTPError as error:
        error.close()
        is_absent = error.code in (403, 404, 410)
        raise (_Failed if is_absent else _Interrupted)(f"HTTP {error.code} {error.reason}") from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = error.reason if isinstance(error, urllib.error.URLError) else error
        is_absent = isinstance(reason, FileNotFoundError)
        raise (_Failed if is_absent else _Interrupted)(getattr(reason, "strerror", None) or reason) from error
