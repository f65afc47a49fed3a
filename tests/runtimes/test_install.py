import base64
import hashlib
import http.server
import io
import json
import re
import socket
import ssl
import subprocess
import sys
import tarfile
import threading

import pytest
import requests.certs

from hip_regress._comparison.recording import portable_hashes
from hip_regress._errors import HarnessError, UsageError
from hip_regress._runtimes import PINNED, conda, debian, is_installed, pinned, resolve


def conda_package():
    index = {
        "name": "hip-runtime-amd",
        "version": "6.1.0",
        "build": "0",
        "build_number": 0,
        "subdir": "linux-64",
    }
    files = {
        "info/index.json": json.dumps(index),
        "info/files": "lib/libamdhip64.so",
        "lib/libamdhip64.so": "hip",
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:bz2") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content.encode()))
    return archive.getvalue()


CONTENT = conda_package()
PIN = conda.Package(
    name="hip-runtime-amd",
    version="6.1.0",
    build="0",
    subdir="linux-64",
    extension="tar.bz2",
    size=len(CONTENT),
    sha256=hashlib.sha256(CONTENT).hexdigest(),
)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A channel on loopback that gives each request the next of `.replies`, then 404.

    A reply is the content, a status, or a URL to go to.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.logins.append(self.headers["Authorization"])
            server.paths.append(self.path)
            if not server.replies:
                return self.send_error(404)
            body = server.replies.pop(0)
            if isinstance(body, int):
                return self.send_error(body)
            if isinstance(body, str):
                self.send_response(302)
                self.send_header("Location", body)
                return self.end_headers()
            self.send_response(200)
            self.send_header("Content-Length", max(len(body), len(CONTENT)))
            self.end_headers()
            return self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.logins, server.paths = [], [], []
        monkeypatch.setattr(pinned, "_lock", lambda: {"6.1.0": (conda, [PIN])})
        monkeypatch.setenv("HIP_REGRESS_CACHE", str(tmp_path / "a caché"))
        monkeypatch.setenv(
            "HIP_REGRESS_CONDA_CHANNEL", f"http://me:s%40cret@127.0.0.1:{server.server_port}/c"
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_installs_once_and_then_needs_neither_network_nor_installer(mirror, capsys, monkeypatch):
    mirror.replies = [CONTENT]
    assert not is_installed("6.1.0")
    assert resolve("6.1.0").library.read_text() == "hip"
    assert "installing ROCm 6.1.0" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "rattler", None)
    assert is_installed("6.1.0")
    assert resolve("6.1.0").origin == "conda-forge"
    assert mirror.logins == ["Basic " + base64.b64encode(b"me:s@cret").decode()]


def test_broken_transfer_is_tried_again(mirror):
    mirror.replies = [CONTENT[:50], 503, CONTENT]
    assert resolve("6.1.0").library.exists()


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([], "cannot download .*HTTP 404.*HIP_REGRESS_CONDA_CHANNEL"),
        ([CONTENT[:50]] * 3, "cannot download .*closed early"),
        ([CONTENT[::-1]], "does not have the pinned checksum"),
        ([CONTENT + b"more"], "does not have the pinned checksum"),
    ],
    ids=["absent", "cut", "changed", "longer"],
)
def test_failed_download_gives_one_message_and_the_next_try_works(mirror, replies, message):
    mirror.replies = list(replies)
    with pytest.raises(HarnessError, match=message) as failure:
        resolve("6.1.0")
    assert "cret" not in str(failure.value)
    assert not is_installed("6.1.0")
    mirror.replies = [CONTENT]
    assert resolve("6.1.0").library.exists()


def test_password_does_not_follow_a_redirect_to_another_host(mirror):
    mirror.replies = [f"http://localhost:{mirror.server_port}/elsewhere", CONTENT]
    assert resolve("6.1.0").library.exists()
    assert mirror.paths[1] == "/elsewhere" and mirror.logins[0] and mirror.logins[1] is None


def test_proxy_is_used_unless_the_host_is_exempt(mirror, monkeypatch):
    host = f"127.0.0.1:{mirror.server_port}"
    monkeypatch.setenv("http_proxy", f"http://{host}")
    with pytest.raises(HarnessError, match="HTTP 404"):
        resolve("6.1.0")
    monkeypatch.setenv("no_proxy", "another.example")
    monkeypatch.delenv("NO_PROXY", raising=False)
    mirror.replies = [CONTENT]
    assert resolve("6.1.0").library.exists()
    assert mirror.paths == [f"/c/linux-64/{PIN.file_name}", f"http://{host}/c/linux-64/{PIN.file_name}"]


@pytest.mark.parametrize(
    ("variable", "login", "message"),
    [
        ("HIP_REGRESS_CONDA_CHANNEL", "me:secret", "Connection refused"),
        ("HIP_REGRESS_CONDA_CHANNEL", "me:secret/2", "write / as %2F"),
        ("http_proxy", "me:secret", "the proxy failed: Connection refused"),
        ("http_proxy", "me:secret/2", "the proxy's is not a well-formed"),
    ],
)
def test_unreachable_host_is_explained_without_its_password(mirror, monkeypatch, variable, login, message):
    monkeypatch.setenv("no_proxy", "another.example" if variable == "http_proxy" else "127.0.0.1")
    monkeypatch.delenv("NO_PROXY", raising=False)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv(variable, f"http://{login}@127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises((HarnessError, UsageError), match=message) as failure:
            resolve("6.1.0")
    assert "cret" not in str(failure.value)


def test_certificate_is_checked_against_the_machines_authorities(mirror, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=mirror"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), *names, "-out", certificate, "-keyout", key], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    mirror.socket = context.wrap_socket(mirror.socket, server_side=True)
    mirror.replies = [CONTENT]
    for host, cause in (("127.0.0.1", "self.signed certificate"), ("localhost", "Hostname mismatch")):
        monkeypatch.setenv("HIP_REGRESS_CONDA_CHANNEL", f"https://{host}:{mirror.server_port}")
        with pytest.raises(HarnessError, match=cause):
            resolve("6.1.0")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", requests.certs.where())  # another program's setting
    monkeypatch.setenv("HIP_REGRESS_CONDA_CHANNEL", f"https://127.0.0.1:{mirror.server_port}")
    assert resolve("6.1.0").library.exists()


def test_local_folder_serves_as_the_channel(mirror, tmp_path, monkeypatch):
    folder = tmp_path / "my channel/linux-64"
    monkeypatch.setenv("HIP_REGRESS_CONDA_CHANNEL", str(folder.parent))
    with pytest.raises(UsageError, match="HIP_REGRESS_CONDA_CHANNEL must be"):
        resolve("6.1.0")
    folder.mkdir(parents=True)
    with pytest.raises(HarnessError, match=f"{PIN.file_name}: No such file"):
        resolve("6.1.0")
    (folder / PIN.file_name).write_bytes(CONTENT)
    assert resolve("6.1.0").library.exists()


@pytest.mark.parametrize("module", ["rattler", "requests"])
def test_missing_installer_names_the_extra(mirror, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(HarnessError, match=r"hip-regress\[virtual\]"):
        resolve("6.1.0")


@pytest.mark.parametrize("source", [conda, debian])
def test_lock_pins_by_checksum_and_names_no_host(source):
    text = pinned.LOCK_FILES[source].read_text()
    assert "//" not in text
    assert all(
        re.fullmatch("[0-9a-f]{64}", pin["sha256"]) for pins in json.loads(text).values() for pin in pins
    )


@pytest.mark.parametrize("release", PINNED)
def test_hip_and_rocr_are_of_the_release(release):
    names = ("hip-runtime-amd", "rocr-runtime", "libamdhip64-", "libhsa-runtime64-")
    versions = [pin.version for pin in pinned.packages_of(release) if pin.name.startswith(names)]
    assert [re.split("[-+]", version)[0] for version in versions] == [release, release]


@pytest.mark.parametrize("release", PINNED)
def test_recorded_hashes_do_not_depend_on_where_the_cache_is(release):
    runtime = resolve(release)
    stack = {"rocm_version": release, "runtime_origin": runtime.origin, "library_hashes": runtime.hashes()}
    files = [(runtime.root / f"lib/{name}.so").read_bytes() for name in portable_hashes(stack)]
    assert files and not any(bytes(runtime.root) in file for file in files)
