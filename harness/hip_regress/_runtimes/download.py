"""Fetches pinned packages, and trusts one only if its checksum is the pinned one.

It needs the `virtual` extra, so it is imported only when there is something to install.
"""

import hashlib
import urllib.parse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth

from hip_regress._cache import cached
from hip_regress._errors import HarnessError
from hip_regress._progress import counting_bytes
from hip_regress._runtimes.pin import Pin, local_path
from hip_regress._units import KiB

_STALL_SECONDS = 30
_ATTEMPTS = 3
_CHUNK = 256 * KiB
_ABSENT = (401, 403, 404, 410)  # asking again would not help


class _Failed(Exception):
    """One place did not deliver. It is no OSError, which the cache would take for a full disk."""


class _Interrupted(_Failed):
    """Another try may work."""


class _MachineCertificates(HTTPAdapter):
    """Trusts the machine's authorities and SSL_CERT_FILE, where requests would trust only certifi's."""

    def send(self, request: requests.PreparedRequest, *arguments: Any, **settings: Any) -> requests.Response:
        settings["verify"] = True  # and not REQUESTS_CA_BUNDLE, which would replace them
        return super().send(request, *arguments, **settings)

    def cert_verify(self, *_: object, **__: object) -> None:
        """Names no authority, so that urllib3 verifies with the default ones."""


class Downloader(requests.Session):
    """Keeps connections open from one package to the next, and remembers which hosts are slow."""

    def __init__(self) -> None:
        super().__init__()
        self.headers.update({"User-Agent": "hip-regress", "Accept-Encoding": "identity"})
        self.mount("https://", _MachineCertificates())
        self._unreachable: set[str] = set()

    def save(self, package: Pin, cure: str, progress: Callable[[int], None], folder: Path) -> None:
        failures = []
        # A host that has kept us waiting once goes last.
        for url in sorted(package.urls(), key=lambda url: _host(url) in self._unreachable):
            try:
                return self._save_from(url, package, folder / package.file_name, progress)
            except _Failed as failure:
                failures.append(f"{_without_login(url)}: {failure}")
                if isinstance(failure, _Interrupted):
                    self._unreachable.add(_host(url))
        raise HarnessError(f"cannot download {', nor '.join(failures)}; {cure}")

    def chunks(self, url: str) -> Iterator[bytes]:
        try:
            if path := local_path(url):
                with path.open("rb") as file:
                    yield from iter(partial(file.read, _CHUNK), b"")
                return
            with self.get(
                _without_login(url), auth=_login(url), stream=True, timeout=_STALL_SECONDS
            ) as reply:
                if not reply.ok:
                    failure = _Failed if reply.status_code in _ABSENT else _Interrupted
                    raise failure(f"HTTP {reply.status_code} {reply.reason}")
                yield from reply.iter_content(_CHUNK)
        except requests.exceptions.ChunkedEncodingError:
            raise _Interrupted("the connection closed early") from None
        except requests.exceptions.ProxyError as error:
            raise _Interrupted(f"the proxy failed: {_first_cause(error)}") from None
        except (requests.ConnectionError, requests.Timeout) as error:
            raise _Interrupted(_first_cause(error)) from None
        except ValueError:  # its message would quote a proxy's password
            raise _Failed("this URL or the proxy's is not a well-formed http(s) URL") from None
        except OSError as error:
            raise _Failed(error.strerror or error) from None

    def _save_from(self, url: str, package: Pin, path: Path, progress: Callable[[int], None]) -> None:
        for attempts_left in reversed(range(_ATTEMPTS)):
            digest = hashlib.sha256()
            try:
                with path.open("wb") as file:
                    for chunk in self.chunks(url):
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
            path.unlink()
            raise _Failed("it does not have the pinned checksum")


def download(packages: Sequence[Pin], mirror_variable: str) -> list[Path]:
    """Each package's archive in the cache. Runtimes share packages, and a second try keeps the first's."""
    cure = (
        f"check the network and any proxy, set {mirror_variable} to another mirror or a local folder, "
        "or give --runtime PATH"
    )
    archives, done = [], 0

    def arrived(size: int) -> None:
        progress.reach(done + size)

    with counting_bytes(sum(package.size for package in packages)) as progress, Downloader() as downloader:
        for package in packages:
            progress.note = package.name
            folder = cached(
                f"packages/{package.sha256[:16]}", partial(downloader.save, package, cure, arrived)
            )
            archives.append(folder / package.file_name)
            done += package.size
    return archives


def _host(url: str) -> str:
    return urllib.parse.urlsplit(url).netloc.rpartition("@")[2]


def _without_login(url: str) -> str:
    return urllib.parse.urlsplit(url)._replace(netloc=_host(url)).geturl()


def _login(url: str) -> HTTPBasicAuth | None:
    parts = urllib.parse.urlsplit(url)
    if parts.username is None:
        return None
    return HTTPBasicAuth(*map(urllib.parse.unquote_to_bytes, (parts.username, parts.password or "")))


def _first_cause(error: BaseException) -> str:
    """requests wraps "Connection refused" in three other exceptions."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(getattr(error, "strerror", None) or error)
