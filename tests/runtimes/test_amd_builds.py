"""AMD's wheels and tarballs, made here in their true layout, and served only from a folder or on loopback."""

import http.server
import io
import json
import shutil
import subprocess
import tarfile
import threading
import zipfile
from functools import partial

import pytest

from hip_regress._cache import cache_root
from hip_regress._errors import HarnessError, UsageError
from hip_regress._release import Release
from hip_regress._runtimes import archives, resolve, wheels
from hip_regress._runtimes.libraries import ROCM_LIBRARIES, loaded_with, names_of

HIP = "lib/libamdhip64.so.7"
NIGHTLY = "7.14.0a20260520"


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    """An empty folder for an index, and a cache of the test's own that shares what is slow to make."""
    (tmp_path / "cache").mkdir(mode=0o700)
    for shared in cache_root().glob("*"):
        if shared.name not in ("wheels", "archives", "links"):
            (tmp_path / "cache" / shared.name).symlink_to(shared)
    monkeypatch.setenv("HIP_REGRESS_CACHE", str(tmp_path / "cache"))
    (tmp_path / "index/rocm-sdk-core").mkdir(parents=True)
    monkeypatch.setenv(wheels.INDEX_VARIABLE, str(tmp_path / "index"))
    return tmp_path / "index/rocm-sdk-core"


def wheel(folder, version, files=None):
    path, record = (
        folder / f"rocm_sdk_core-{version}-py3-none-linux_x86_64.whl",
        f"rocm_sdk_core-{version}.dist-info",
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            f"{record}/METADATA", f"Metadata-Version: 2.1\nName: rocm-sdk-core\nVersion: {version}\n"
        )
        archive.writestr(f"{record}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-linux_x86_64\n")
        archive.writestr(
            "_rocm_sdk_core/.info/version", ".".join(map(str, Release.parse(version).series)) + ".0"
        )
        for name, content in (files or {HIP: version}).items():
            archive.writestr(f"_rocm_sdk_core/{name}", content)
    return path


def tarball(path, members):
    """A member is a file's content, or the kind and the target of a link."""
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                info.type, info.linkname = content
                content = ""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content.encode()))
    return path


@pytest.mark.parametrize("part", [".", "lib/python3.12/site-packages"])
def test_a_venv_or_its_site_packages_is_a_runtime(tmp_path, part):
    packages = tmp_path / "venv/lib/python3.12/site-packages"
    shutil.unpack_archive(wheel(tmp_path, NIGHTLY), packages, "zip")
    (tmp_path / "venv/lib64").symlink_to("lib")
    runtime = resolve(str(tmp_path / "venv" / part))
    assert (str(runtime.release), runtime.library) == (NIGHTLY, packages / "_rocm_sdk_core" / HIP)


def test_a_folder_with_two_runtimes_is_refused(tmp_path):
    for python in ("python3.11", "python3.12"):
        shutil.unpack_archive(
            wheel(tmp_path, NIGHTLY), tmp_path / "venv/lib" / python / "site-packages", "zip"
        )
    with pytest.raises(UsageError, match="several runtimes"):
        resolve(str(tmp_path / "venv"))


def test_a_wheel_is_unpacked_once_and_again_when_it_is_replaced(tmp_path):
    path = str(wheel(tmp_path, NIGHTLY))
    first = resolve(path)
    assert str(first.release) == NIGHTLY and resolve(path) == first
    wheel(tmp_path, NIGHTLY, {HIP: "another build"})
    assert resolve(path).library.read_text() == "another build"


@pytest.mark.parametrize(
    ("name", "top", "release"),
    [
        ("therock-dist-linux-gfx94X-dcgpu-7.14.0.tar.gz", ".", "7.14.0"),
        (f"therock-dist-linux-gfx110X-all-{NIGHTLY}.tar.gz", ".", NIGHTLY),
        ("rocm-7.14.0.tgz", "install", "7.14.0rc2"),
    ],
)
def test_a_tarball_is_a_runtime(tmp_path, name, top, release):
    members = {
        f"{top}/{HIP}.14": "hip",
        f"{top}/{HIP}": (tarfile.SYMTYPE, "libamdhip64.so.7.14"),
        f"{top}/lib/copy": (tarfile.LNKTYPE, f"{top}/{HIP}.14"),
        f"{top}/share/therock/therock_manifest.json": json.dumps({"rocm_package_version": "7.14.0rc2"}),
    }
    runtime = resolve(str(tarball(tmp_path / name, members)))
    assert str(runtime.release) == release and (runtime.root / "lib/copy").read_text() == "hip"


@pytest.mark.parametrize(
    "members",
    [
        {"../../../../outside/file": "x"},
        {"OUTSIDE/file": "x"},
        {"lib": (tarfile.SYMTYPE, "OUTSIDE"), "lib/file": "x"},
        {"lib": (tarfile.SYMTYPE, "OUTSIDE"), "lib/link": (tarfile.SYMTYPE, "x")},
        {"here": (tarfile.SYMTYPE, "."), "up": (tarfile.SYMTYPE, "here/..")},
        {"file": (tarfile.LNKTYPE, "OUTSIDE/kept")},
    ],
)
def test_an_archive_cannot_reach_outside_its_folder(tmp_path, members):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_text("kept")

    def placed(part):
        return (
            (part[0], placed(part[1])) if isinstance(part, tuple) else part.replace("OUTSIDE", str(outside))
        )

    path = tarball(tmp_path / "rocm.tar.gz", {placed(name): placed(part) for name, part in members.items()})
    with pytest.raises(UsageError, match="will not unpack"):
        resolve(str(path))
    assert [path.name for path in outside.iterdir()] == ["kept"]
    assert not [*(tmp_path / "cache/archives").glob("*/*")]


def test_a_damaged_or_oversized_archive_is_refused(tmp_path, monkeypatch):
    whole = tarball(tmp_path / "rocm.tar.gz", {HIP: "hip"}).read_bytes()
    for name, content in {
        "short.tgz": whole[:-9],
        "sum.tgz": whole[:-8] + bytes(8),
        "page.whl": b"<html>",
    }.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(UsageError, match="download it again"):
            resolve(str(tmp_path / name))
    monkeypatch.setattr(archives, "MOST_BYTES", 2)
    for path in (tmp_path / "rocm.tar.gz", wheel(tmp_path, NIGHTLY)):
        with pytest.raises(UsageError, match="holds more than"):
            resolve(str(path))


@pytest.mark.parametrize(
    ("given", "version", "host"),
    [
        ("10.0", "10.0.0", "stable"),
        ("7.14.0~20260520", NIGHTLY, "nightly"),
        ("7.14.0~pre1", "7.14.0rc1", "rc"),
        ("10.1.0~20260811.bkc.20260814", "10.1.0a20260811+bkc.20260814", "bkc"),
        ("10.1.0.dev0+a1a2c3", "10.1.0.dev0+a1a2c3", "dev"),
    ],
)
def test_each_kind_of_version_has_its_wheel_and_its_index(given, version, host):
    assert wheels.wheel_version(Release.parse(given)) == version
    assert wheels.amds_indexes(version)[0].startswith(f"https://{host}.repo.amd.com/")


@pytest.mark.parametrize("version", ["7.0", "8.0", "7.15", "10", "7.14.x", "7.14.0~dev20260520"])
def test_a_version_that_has_no_wheel_is_refused_without_asking(version):
    with pytest.raises(UsageError):
        resolve(version)


def test_only_the_named_index_and_the_very_version_are_taken(index, tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    wheel(tmp_path / "other", "10.0.0")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "other"))
    for version in (NIGHTLY, f"{NIGHTLY}+bkc.20260601", "10.0.1"):
        wheel(index, version)
    with pytest.raises(HarnessError, match=r"cannot download rocm-sdk-core 10\.0\.0 .*10\.0\.1"):
        resolve("10.0")
    assert resolve(NIGHTLY).library.read_text() == NIGHTLY


def test_an_index_with_a_login_is_asked_once_and_its_password_is_not_shown(index, monkeypatch, capsys):
    class Guarded(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            is_known = self.headers["Authorization"] == "Basic bWU6czNjcmV0"
            super().do_GET() if is_known else self.send_error(401)

    wheel(index, "10.0.0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Guarded, directory=index.parent)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv(wheels.INDEX_VARIABLE, f"http://me:s3cret@127.0.0.1:{server.server_port}/")
        with pytest.raises(HarnessError) as refusal:
            resolve("10.1")
        runtime = resolve("10.0")
        server.shutdown()
    assert (str(runtime.release), runtime.origin) == ("10.0.0", "index") and resolve("10.0") == runtime
    assert "s3cret" not in f"{refusal.value}{capsys.readouterr()}"


def as_amd_lays_it_out(runtime, folder):
    """Only sonames, no links, and the libraries of others renamed, in folders that only an RPATH names."""
    patchelf = partial(subprocess.run, check=True, capture_output=True, text=True)
    own = [path for library in ROCM_LIBRARIES for path in names_of(library, runtime.library.parent)[:1]]
    places = {}
    for path in (*own, *(path for path in loaded_with(own) if path.is_relative_to(runtime.root))):
        soname = patchelf(["patchelf", "--print-soname", path]).stdout.strip()
        is_own = soname.startswith(ROCM_LIBRARIES)
        renamed = soname.replace("libdrm", "librocm_sysdeps_drm")
        places[soname] = path, folder / ("lib" if is_own else "lib/rocm_sysdeps/lib") / renamed
    renaming = [
        word
        for name, (_, copy) in places.items()
        if "drm" in name
        for word in ("--replace-needed", name, copy.name)
    ]
    for path, copy in places.values():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        patchelf(["patchelf", *renaming, copy])
        patchelf(["patchelf", "--set-rpath", "$ORIGIN:$ORIGIN/rocm_sysdeps/lib", "--force-rpath", copy])
        if "drm" in copy.name:
            patchelf(["patchelf", "--set-soname", copy.name, copy])
    return {str(copy.relative_to(folder)): copy.read_bytes() for _, copy in places.values()}


@pytest.mark.exhaustive
def test_the_virtual_gpu_runs_a_wheel_from_an_index_in_a_matrix_and_a_bisection(index, tmp_path, hip_regress):
    files = as_amd_lays_it_out(resolve("6.3.3"), tmp_path / "layout")
    assert (
        "lib/rocm_sysdeps/lib/librocm_sysdeps_drm_amdgpu.so.1" in files and "lib/libamdhip64.so" not in files
    )
    wheel(index, NIGHTLY, files)
    stacks = ("--device", "virtual", "--runtime", "6.1.0", NIGHTLY)
    done = hip_regress("matrix", "IPC-004", *stacks, "--ipc-mode", "legacy", "--out", tmp_path / "matrix")
    assert done.status == 0, done.stderr
    stored = json.loads((tmp_path / f"matrix/{NIGHTLY}-legacy/results.json").read_text())
    assert stored["results"][0]["outcome"] == "passed" and "/wheels/" in stored["environment"]["library"]
    done = hip_regress("bisect", "VMM-001", *stacks)
    assert f"fixed between 6.1.0 and {NIGHTLY}" in done.stdout, done.stdout + done.stderr
    for large in ("layout", "index", "cache/wheels"):
        shutil.rmtree(tmp_path / large)
