import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from hip_regress._devices.virtual import VirtualConfig, VirtualGpu


class Client:
    """`client.allocate(4096)` calls that function of client.py; `client("...")` evaluates an expression."""

    def __init__(self, gpu, mailbox):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel.settimeout(60)
        fds = [end.fileno() for end in (theirs, *mailbox)]
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", Path(__file__).with_name("client.py"), *map(str, fds)],
                env=os.environ | gpu.environment,
                pass_fds=fds,
            )
        self("None")

    def __call__(self, expression):
        self._channel.send(expression.encode())
        reply = self._channel.recv(65536)
        return json.loads(reply) if reply else f"exit status {self.process.wait()}"

    def __getattr__(self, name):
        return lambda *args, **kwargs: self(f"{name}(*{args!r}, **{kwargs!r})")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self._channel.close()


@pytest.fixture
def config(request):
    return VirtualConfig(**getattr(request, "param", {}))


@pytest.fixture
def gpu(tmp_path, config):
    with VirtualGpu(tmp_path / "with spaces and accènts", config) as gpu:
        yield gpu


@pytest.fixture
def start(gpu):
    with ExitStack() as stack:
        mailbox = [stack.enter_context(end) for end in socket.socketpair(type=socket.SOCK_SEQPACKET)]

        def start(on=gpu):
            client = Client(on, mailbox)
            stack.callback(client.close)
            return client

        yield start


@pytest.fixture
def client(start):
    return start()
