"""Fetch one pinned package from the conda channel, and trust it only if its checksum is the pinned one."""

import base64
import hashlib
import http.client
import os
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hip_regress._cache import cached
from hip_regress._errors import HarnessError, UsageError
from hip_regress._units import KiB

_VARIABLE = "HIP_REGRESS_CONDA_CHANNEL"
_STALL_SECONDS = 30
_ATTEMPTS = 3


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    build: str
    subdir: str
    extension: str
    size: int
    sha256: str

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version}-{self.build}.{self.extension}"


class _Interrupted(Exception):
    """The transfer failed. It is no OSError, which the cache would take for a full disk."""


def channel_url(default: str) -> str:
    chosen = os.environ.get(_VARIABLE, "").strip()
    if not chosen:
        return default.rstrip("/")
    if chosen.lower().startswith(("http://", "https://", "file://")):
        return chosen.rstrip("/")
    if os.path.isdir(folder := os.path.expanduser(chosen)):
        return Path(folder).absolute().as_uri()
    raise UsageError(f"{_VARIABLE} must be the http(s) URL or the folder of a copy of conda-forge")


def fetch(package: Package, channel: str, progress: Callable[[int], None]) -> Path:
    """The package's archive in the cache. Runtimes share packages, and a second try keeps the first's."""

    def fill(folder: Path) -> None:
        request = _request(f"{channel}/{package.subdir}/{package.file_name}")
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                _save(package, request, folder / package.file_name, progress)
                return
            except _Interrupted as failure:
                if not attempts_left:
                    raise HarnessError(
                        f"cannot download {request.full_url}: {failure}; check the network and any proxy, "
                        f"set {_VARIABLE} to a mirror or a local folder, or give --runtime PATH"
                    ) from failure

    return cached(f"packages/{package.sha256[:16]}", fill) / package.file_name


def _request(url: str) -> urllib.request.Request:
    """A mirror's password moves from the URL, which messages show, into a header."""
    try:
        parts = urllib.parse.urlsplit(url)
    except ValueError:
        raise UsageError(f"{_VARIABLE} is not a well-formed URL") from None
    login, _, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(
        parts._replace(netloc=host).geturl(), headers={"User-Agent": "hip-regress"}
    )
    if login:
        secret = base64.b64encode(urllib.parse.unquote_to_bytes(login)).decode()
        request.add_unredirected_header("Authorization", f"Basic {secret}")
    return request


def _save(
    package: Package, request: urllib.request.Request, target: Path, progress: Callable[[int], None]
) -> None:
    digest = hashlib.sha256()
    with target.open("wb") as file:
        for chunk in _chunks(request):
            digest.update(chunk)
            file.write(chunk)
            if file.tell() > package.size:
                break
            progress(file.tell())
    if digest.hexdigest() != package.sha256:
        target.unlink()
        raise HarnessError(
            f"{request.full_url} does not have the pinned checksum, so it was not installed; a proxy or "
            f"mirror may have changed it: try again, or set {_VARIABLE} to another mirror"
        )


def _chunks(request: urllib.request.Request) -> Iterator[bytes]:
    try:
        with urllib.request.urlopen(request, timeout=_STALL_SECONDS) as response:
            while chunk := response.read(256 * KiB):
                yield chunk
            if getattr(response, "length", None):
                raise _Interrupted("the connection closed early")
    except urllib.error.HTTPError as error:
        error.close()
        raise _Interrupted(f"HTTP {error.code} {error.reason}") from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = error.reason if isinstance(error, urllib.error.URLError) else error
        raise _Interrupted(getattr(reason, "strerror", None) or reason) from error
