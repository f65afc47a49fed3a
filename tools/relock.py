"""For maintainers: `python -m tools.relock conda|debian|python` rewrites that lock file."""

import argparse
import asyncio
import dataclasses
import hashlib
import json
import os
import subprocess
import tempfile
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import rattler
from debian.deb822 import Packages

from hip_regress._runtimes import conda, debian
from hip_regress._runtimes.download import Downloader
from hip_regress._runtimes.libraries import ROCM_LIBRARIES, loaded_with, names_of
from hip_regress._runtimes.pin import Pin
from hip_regress._runtimes.pinned import GLIBC, LOCK_FILES, packages_of

_CONDA = {version: f"hip-runtime-amd=={version}" for version in ("6.0.2", "6.1.0", "6.3.3")}
_CONDA["rocm-smi"] = "rocm-smi==7.0.2"
# rocm-smi opens libdrm_amdgpu at run time, where ldd does not see it.
_ENTRY_POINTS = (*ROCM_LIBRARIES, "librocm_smi64", "libdrm_amdgpu")
_OLDEST_GLIBC = "2.17"
# The tests run on conda-forge's builds of the oldest Python that we support, and of the newest.
_PYTHONS = {"oldest": "python=3.10", "newest": "python[build=*_cp3??]"}
_PYTHON_LOCK = Path(__file__).parents[1] / "tests/runtimes/python.lock.json"

_HEADERS = ("headers-6.4.3", "headers-7.2.4")  # without what they depend on, which the releases have
# Packages come from testing, apart from those in _EXPERIMENTAL for the entries that ask for 7.2.4.
_DEBIAN = {
    GLIBC: "libc6 libstdc++6",
    "6.4.3": "libamdhip64-6 libhiprtc6 libhiprtc-builtins6",
    "7.2.4": "libamdhip64-7 libhiprtc7 libhiprtc-builtins7",
    "amd-smi": "amd-smi",
    "ucx": "ucx-utils",
    "hipcc": "hipcc libamdhip64-dev",
    **dict.fromkeys(_HEADERS, "libamdhip64-dev libhsa-runtime-dev"),
    "rccl": "librccl1",
    "openmpi": "openmpi-bin",
    "wheel-libraries": "libibverbs1 libnuma1 libpci3 librocm-smi64-1",
}
_ON_7_2_4 = ("7.2.4", "headers-7.2.4", "hipcc", "rccl")
_EXPERIMENTAL = (
    *("hipcc", "libamdhip64-", "libhiprtc", "libhsa-runtime", "libamd-comgr", "rocm-device-libs"),
    *("librccl", "librocm-smi"),
)
# The software that `--real` runs takes HIP and ROCr from the stack under test, and starts no service.
_CLIENTS = ("rccl", "openmpi", "wheel-libraries")
_NOT_FOR_CLIENTS = ("libamdhip64-", "libhsa-runtime", "libhwloc-plugins", "perl", "openssh", "systemd")
# How the names of packages begin that the machine has its own of, or that nothing here loads.
_LEFT_OUT = (
    *("libc6", "libc-", "gcc-", "binutils", "python3", "libstdc++-", "libgcc-1", "libobjc-"),
    *("libclang1-", "libclang-rt-", "libcurl", "libpfm", "llvm-22-runtime", "kmod", "pciutils"),
)


async def _solve(request: str) -> list[rattler.RepoDataRecord]:
    build = rattler.BuildString("0")
    glibc = rattler.GenericVirtualPackage(
        rattler.PackageName("__glibc"), rattler.Version(_OLDEST_GLIBC), build
    )
    unix = rattler.GenericVirtualPackage(rattler.PackageName("__unix"), rattler.Version("0"), build)
    return await rattler.solve([conda.channel_url()], [request], virtual_packages=[glibc, unix])


def _conda_package(record: dict[str, Any]) -> conda.Package:
    return conda.Package(
        extension="conda" if record["fn"].endswith(".conda") else "tar.bz2",
        **{field: record[field] for field in ("name", "version", "build", "subdir", "size", "sha256")},
    )


async def _python_packages(request: str) -> list[conda.Package]:
    records = sorted(await _solve(request), key=lambda record: record.file_name)
    return [_conda_package({**json.loads(record.to_json()), "fn": record.file_name}) for record in records]


async def _conda_packages(request: str) -> list[conda.Package]:
    """The packages that the libraries load. The rest (curl, OpenSSL, ncurses) serve elfutils' tools."""
    records = await _solve(request)
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder)
        await rattler.install(records, prefix, execute_link_scripts=False, show_progress=False)
        libraries = [path for name in _ENTRY_POINTS for path in names_of(name, prefix / "lib")]
        loaded = {*libraries, *loaded_with(libraries)}
        installed = [json.loads(path.read_bytes()) for path in sorted(prefix.glob("conda-meta/*.json"))]
    return [
        _conda_package(package)
        for package in installed
        if any(prefix / file in loaded for file in package["files"])
    ]


def _debian_entries(wanted: Sequence[str]) -> Iterator[tuple[str, list[debian.Package]]]:
    mirror = debian.mirrors()[0]
    with tempfile.TemporaryDirectory() as folder:
        testing, experimental = (
            _index(mirror, suite, Path(folder, suite)) for suite in ("testing", "experimental")
        )
    newer = {name: fields for name, fields in experimental.items() if name.startswith(_EXPERIMENTAL)}
    for entry in wanted:
        index = testing | newer if entry in _ON_7_2_4 else testing
        names = _DEBIAN[entry].split()
        left_out = _LEFT_OUT + _NOT_FOR_CLIENTS if entry in _CLIENTS else _LEFT_OUT
        for name in () if entry in _HEADERS else names:
            for first, *_ in index[name].relations["depends"] or ():
                if first["name"] not in names and not first["name"].startswith(left_out):
                    names.append(first["name"])
        yield entry, [_debian_package(mirror, index[name]) for name in sorted(names)]


def _index(mirror: str, suite: str, state: Path) -> dict[str, Packages]:
    """apt checks the signature, with a list of sources and a state of its own."""
    (state / "lists/partial").mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(f"deb [arch=amd64 check-valid-until=no] {mirror} {suite} main\n")
    (state / "apt.conf").write_text(
        f'Dir::Etc::SourceList "{state}/sources.list"; Dir::Etc::SourceParts "{state}/lists/partial"; '
        f'Dir::State::Lists "{state}/lists"; Dir::State::Status "{state}/status"; Dir::Cache "{state}";'
    )
    environment = {**os.environ, "APT_CONFIG": str(state / "apt.conf")}
    subprocess.run(["apt-get", "update", "-qq", "--error-on=any"], env=environment, check=True)
    listing = subprocess.check_output(["apt-cache", "dumpavail"], env=environment)
    return {
        paragraph["Package"]: paragraph for paragraph in Packages.iter_paragraphs(listing, use_apt_pkg=False)
    }


def _debian_package(mirror: str, fields: Packages) -> debian.Package:
    with Downloader() as downloader:
        content = b"".join(downloader.chunks(f"{mirror}/{urllib.parse.quote(fields['Filename'])}"))
    if hashlib.sha256(content).hexdigest() != fields["SHA256"]:
        raise SystemExit(f"{fields['Filename']} is not what the signed index describes; try another mirror")
    return debian.Package(
        name=fields["Package"],
        version=fields["Version"],
        size=len(content),
        sha256=fields["SHA256"],
        path=fields["Filename"],
        sha1=hashlib.sha1(content).hexdigest(),
    )


def _text(entry: str, packages: Sequence[Pin]) -> str:
    # One package a line keeps the diff readable.
    lines = ",\n".join(f"    {json.dumps(dataclasses.asdict(pin))}" for pin in packages)
    return f'  "{entry}": [\n{lines}\n  ]'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=("conda", "debian", "python"))
    parser.add_argument("entries", nargs="*", help="of Debian's, pin only these anew (default: all)")
    arguments = parser.parse_args()
    source = arguments.source
    if source == "conda":
        path = LOCK_FILES[conda]
        entries = [_text(entry, asyncio.run(_conda_packages(request))) for entry, request in _CONDA.items()]
    elif source == "python":
        path = _PYTHON_LOCK
        entries = [
            _text(entry, asyncio.run(_python_packages(request))) for entry, request in _PYTHONS.items()
        ]
    else:
        path = LOCK_FILES[debian]
        renewed = dict(_debian_entries(arguments.entries or list(_DEBIAN)))
        entries = [_text(entry, renewed.get(entry) or packages_of(entry)) for entry in _DEBIAN]
    path.write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    main()
