"""Writes a bundle's files as one archive."""

import gzip
import io
import stat
import tarfile
import time
import zipfile
from pathlib import Path

from hip_regress._files import write_file

_MEMBERS_TIME = 946_684_800  # The year 2000, since tar warns of a time of 0 and zip cannot hold it.


def write_archive(path: Path, top: str, files: dict[str, str]) -> None:
    """A zip file if the name says so, else a gzipped tar.

    Its members have no owner and no time of their own, so the same evidence always gives the same file.
    """
    members = {f"{top}/{name}": text.encode(errors="backslashreplace") for name, text in files.items()}
    archive = io.BytesIO()
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive, "w") as zipped:
            for name, data in members.items():
                entry = zipfile.ZipInfo(name, time.gmtime(_MEMBERS_TIME)[:6])
                entry.external_attr = (stat.S_IFREG | _mode(name)) << 16
                zipped.writestr(entry, data, zipfile.ZIP_DEFLATED)
    else:
        with (
            gzip.GzipFile(fileobj=archive, mode="wb", mtime=0) as packed,
            tarfile.open(fileobj=packed, mode="w") as tar,
        ):
            for name, data in members.items():
                info = tarfile.TarInfo(name)
                info.size, info.mtime, info.mode = len(data), _MEMBERS_TIME, _mode(name)
                tar.addfile(info, io.BytesIO(data))
    write_file(path, archive.getvalue())


def _mode(name: str) -> int:
    return 0o755 if name.endswith(".sh") else 0o644
