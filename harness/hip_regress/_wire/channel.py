"""Messages and file descriptors over one end of a socket pair, which no other process can reach."""

import array
import os
import pickle
import socket
import struct
from collections import deque
from typing import Any

_LENGTH = struct.Struct("<I")
_CHUNK = 1 << 16
_ANCILLARY = socket.CMSG_SPACE(4)


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._unread = bytearray()
        self._descriptors: deque[int] = deque()

    def fileno(self) -> int:
        return self._socket.fileno()

    def limit_sending(self, seconds: float) -> None:
        """Makes `send` raise BlockingIOError when the other end stops reading for this long."""
        self._socket.setsockopt(
            socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", max(1, round(seconds)), 0)
        )

    def send(self, message: object, descriptor: int | None = None) -> None:
        body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        frame = _LENGTH.pack(len(body)) + body
        if descriptor is not None:
            frame = frame[socket.send_fds(self._socket, [frame], [descriptor], socket.MSG_NOSIGNAL) :]
        if frame:
            self._socket.sendall(frame, socket.MSG_NOSIGNAL)

    def read(self) -> None:
        """Takes in what has arrived, blocking if nothing has. Raises EOFError when the other end is gone."""
        try:
            data, ancillary, _, _ = self._socket.recvmsg(_CHUNK, _ANCILLARY, socket.MSG_CMSG_CLOEXEC)
        except ConnectionResetError as error:
            raise EOFError from error
        if not data:
            raise EOFError
        for _, _, descriptors in ancillary:
            self._descriptors.extend(array.array("i", descriptors))
        self._unread += data

    def take(self) -> Any:
        """The next whole message, or None."""
        unread = self._unread
        if len(unread) < _LENGTH.size:
            return None
        end = _LENGTH.size + _LENGTH.unpack_from(unread)[0]
        if len(unread) < end:
            return None
        body = unread[_LENGTH.size : end]
        del unread[:end]
        return pickle.loads(body)

    def receive(self) -> Any:
        while (message := self.take()) is None:
            self.read()
        return message

    def take_descriptor(self) -> int:
        """The descriptor that came with the last message. The caller owns it."""
        if not self._descriptors:
            raise OSError("a descriptor was dropped on its way; raise the limit with `ulimit -n`")
        return self._descriptors.popleft()

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popleft())
        self._socket.close()
