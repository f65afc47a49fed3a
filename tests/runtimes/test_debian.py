"""Installing from Debian, with a package of our own making and servers on loopback."""

import hashlib
import http.server
import io
import platform
import shutil
import sys
import tarfile
import threading

import pytest

from hip_regress._cache import cache_root
from hip_regress._errors import HarnessError
from hip_regress._runtimes import debian, is_installed, pinned, resolve

needs_apt = pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")


def deb(files):
    def tar(files):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:xz") as packed:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                packed.addfile(member, io.BytesIO(content))
        return archive.getvalue()

    members = {"debian-binary": b"2.0\n", "control.tar.xz": tar({}), "data.tar.xz": tar(files)}
    return b"!<arch>\n" + b"".join(
        f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(body):<10}`\n".encode() + body + b"\n" * (len(body) % 2)
        for name, body in members.items()
    )


CONTENT = deb({"./usr/lib/x86_64-linux-gnu/libamdhip64.so.7.2.53211": b"hip"})
PIN = debian.Package(
    name="libamdhip64-7",
    version="7.2.4+dfsg-1~exp2",
    size=len(CONTENT),
    sha256=hashlib.sha256(CONTENT).hexdigest(),
    path="pool/main/r/rocm-hipamd/libamdhip64-7_7.2.4+dfsg-1~exp2_amd64.deb",
    sha1=hashlib.sha1(CONTENT).hexdigest(),
)
PLACES = ["named", "apt", "snapshot"]


@pytest.fixture
def places(tmp_path, monkeypatch):
    """One server is every place. `.holds` has what they serve, and `.asked` the order."""
    pool = PIN.path.replace("+", "%2B")
    paths = {f"/named/{pool}": "named", f"/apt/{pool}": "apt", f"/snapshot/file/{PIN.sha1}": "snapshot"}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(place := paths.get(self.path, self.path))
            if place not in server.holds:
                return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(server.holds[place])

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.holds, server.asked, url = {}, [], f"http://127.0.0.1:{server.server_port}"
        server.url, server.sources = url, tmp_path / "sources.list"
        server.sources.write_text(
            f"deb {url}/security bookworm-security main\n"
            f"deb {url}/others/debian bookworm stable\n"
            f"deb {url}/apt bookworm main contrib\n"
        )
        (tmp_path / "apt.conf").write_text(
            f'Dir::Etc::SourceList "{server.sources}"; Dir::Etc::SourceParts "/dev/null";'
        )
        system = {"ID": "debian", "VERSION_CODENAME": "bookworm"}
        monkeypatch.setattr(platform, "freedesktop_os_release", lambda: system)
        monkeypatch.setattr(pinned, "_lock", lambda: {"7.2.4": (debian, [PIN])})
        monkeypatch.setattr(debian, "SNAPSHOT", f"{url}/snapshot")
        monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
        monkeypatch.setenv("HIP_REGRESS_CACHE", str(tmp_path / "a caché"))
        monkeypatch.setenv("HIP_REGRESS_DEBIAN_MIRROR", f"{url}/named")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        debian._apt_mirrors.cache_clear()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
        debian._apt_mirrors.cache_clear()


@needs_apt
@pytest.mark.parametrize("first", range(3))
def test_named_mirror_then_apts_then_the_snapshot_archive(places, first):
    places.holds = dict.fromkeys(PLACES[first:], CONTENT)
    assert resolve("7.2.4").library.read_text() == "hip"
    assert places.asked == PLACES[: first + 1]


@needs_apt
def test_changed_package_is_passed_over(places):
    places.holds = {"named": CONTENT[::-1], "apt": CONTENT}
    assert resolve("7.2.4").library.read_text() == "hip"


@needs_apt
def test_one_message_names_every_place_and_the_cure(places):
    places.holds = {"apt": CONTENT[:-9]}
    told = "named/.* 404.*apt/.*pinned checksum.*snapshot/.* 404.*HIP_REGRESS_DEBIAN_MIRROR"
    with pytest.raises(HarnessError, match=told):
        resolve("7.2.4")
    assert not is_installed("7.2.4")


@needs_apt
def test_list_of_mirrors_in_a_cloud_image(places, tmp_path, monkeypatch):
    monkeypatch.delenv("HIP_REGRESS_DEBIAN_MIRROR")
    (tmp_path / "mirrors").write_text(f"{places.url}/apt\tpriority:1\n")
    places.sources.write_text(f"deb mirror+file:{tmp_path}/mirrors bookworm main\n")
    places.holds = {"apt": CONTENT}
    assert resolve("7.2.4").library.exists()


def test_another_distributions_mirror_is_not_asked(places, monkeypatch):
    system = {"ID": "ubuntu", "ID_LIKE": "debian", "VERSION_CODENAME": "bookworm", "UBUNTU_CODENAME": "noble"}
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: system)
    monkeypatch.delenv("HIP_REGRESS_DEBIAN_MIRROR")
    places.holds = dict.fromkeys(PLACES, CONTENT)
    resolve("7.2.4")
    assert places.asked == ["snapshot"]


def test_archives_carried_over_serve_without_a_network(places, tmp_path, monkeypatch):
    places.holds = {"named": CONTENT}
    resolve("7.2.4")
    (carried := tmp_path / "my debs").mkdir()
    for archive in cache_root().glob("packages/*/*.deb"):
        shutil.copy(archive, carried)
    monkeypatch.setenv("HIP_REGRESS_CACHE", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("HIP_REGRESS_DEBIAN_MIRROR", str(carried))
    assert resolve("7.2.4").library.read_text() == "hip"
    assert places.asked == ["named"]


def test_latest_is_the_newest_and_its_tree_serves_by_path(places, monkeypatch):
    places.holds = {"named": CONTENT}
    runtime = resolve("latest")
    assert (str(runtime.release), runtime.origin) == ("7.2.4", "Debian")
    assert (runtime.root / "lib/libamdhip64.so").read_text() == "hip"
    monkeypatch.setitem(sys.modules, "debian", None)
    by_path = resolve(str(runtime.root))
    assert (by_path.release, by_path.library) == (runtime.release, runtime.library)


def test_missing_installer_names_the_extra(places, monkeypatch):
    monkeypatch.setitem(sys.modules, "debian", None)
    with pytest.raises(HarnessError, match=r"python-debian.*hip-regress\[virtual\]"):
        resolve("7.2.4")
