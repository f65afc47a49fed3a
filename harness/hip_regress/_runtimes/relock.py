"""For maintainers: `python -m hip_regress._runtimes.relock` solves the pinned releases into lock.json."""

import asyncio
import dataclasses
import json
import tempfile
from pathlib import Path

import rattler

from hip_regress._runtimes.download import Package, channel_url
from hip_regress._runtimes.libraries import ROCM_LIBRARIES, loaded_with, names_of
from hip_regress._runtimes.pinned import LOCK_FILE, PINNED
from hip_regress._runtimes.runtime import CONDA_FORGE

_REQUESTS = {version: f"hip-runtime-amd=={version}" for version in PINNED} | {"rocm-smi": "rocm-smi==7.0.2"}
# rocm-smi opens libdrm_amdgpu at run time, where ldd does not see it.
_ENTRY_POINTS = (*ROCM_LIBRARIES, "librocm_smi64", "libdrm_amdgpu")
_OLDEST_GLIBC = "2.17"


async def _packages(request: str) -> list[Package]:
    """The packages that the libraries load. The rest (curl, OpenSSL, ncurses) serve elfutils' tools."""
    build = rattler.BuildString("0")
    glibc = rattler.GenericVirtualPackage(
        rattler.PackageName("__glibc"), rattler.Version(_OLDEST_GLIBC), build
    )
    unix = rattler.GenericVirtualPackage(rattler.PackageName("__unix"), rattler.Version("0"), build)
    channel = channel_url(rattler.Channel(CONDA_FORGE).base_url)
    records = await rattler.solve([channel], [request], virtual_packages=[glibc, unix])
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder)
        await rattler.install(records, prefix, execute_link_scripts=False, show_progress=False)
        libraries = [path for name in _ENTRY_POINTS for path in names_of(name, prefix / "lib")]
        loaded = {*libraries, *loaded_with(libraries)}
        installed = [json.loads(path.read_bytes()) for path in sorted(prefix.glob("conda-meta/*.json"))]
    return [
        Package(
            extension="conda" if record["fn"].endswith(".conda") else "tar.bz2",
            **{field: record[field] for field in ("name", "version", "build", "subdir", "size", "sha256")},
        )
        for record in installed
        if any(prefix / file in loaded for file in record["files"])
    ]


def main() -> None:
    entries = []
    for entry, request in _REQUESTS.items():
        # One package a line keeps the diff readable.
        lines = [f"    {json.dumps(dataclasses.asdict(pin))}" for pin in asyncio.run(_packages(request))]
        entries.append(f'  "{entry}": [\n' + ",\n".join(lines) + "\n  ]")
    LOCK_FILE.write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    main()
