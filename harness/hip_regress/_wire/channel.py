"""Messages and file descriptors over one end of a socket pair, which no other process can reach."""

import array
import os
import pickle
import socket
import struct
from collections import deque
from typing import Any

_LENGTH = struct.Struct("<I")
_NO_SIGNAL, _CLOSE_ON_EXEC = int(socket.MSG_NOSIGNAL), int(socket.MSG_CMSG_CLOEXEC)
_ANCILLARY = socket.CMSG_SPACE(4)


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._unread = bytearray()
        self._descriptors: deque[int] = deque()

    def fileno(self) -> int:
        return self._socket.fileno()

    def limit_waits(self, sending: float, receiving: float) -> None:
        """After this many seconds without a byte, `send` raises BlockingIOError and `receive` gives None."""
        for option, seconds in ((socket.SO_SNDTIMEO, sending), (socket.SO_RCVTIMEO, receiving)):
            timeval = struct.pack("ll", *divmod(max(1, round(seconds * 1e6)), 10**6))
            self._socket.setsockopt(socket.SOL_SOCKET, option, timeval)

    def send(self, message: object, descriptor: int | None = None) -> None:
        body = pickle.dumps(message)
        frame = _LENGTH.pack(len(body)) + body
        if descriptor is not None:
            frame = frame[socket.send_fds(self._socket, [frame], [descriptor], _NO_SIGNAL) :]
        if frame:
            self._socket.sendall(frame, _NO_SIGNAL)

    def receive(self) -> Any:
        """Reads once, and returns the next message if it is now whole, else None.

        Raises EOFError when the other end is gone.
        """
        unread = self._unread
        if unread and (message := self._take()) is not None:
            return message
        try:
            # Most messages are tiny, and a small buffer is quicker to allocate.
            data, ancillary, _, _ = self._socket.recvmsg(
                1 << 16 if unread else 448, _ANCILLARY, _CLOSE_ON_EXEC
            )
        except BlockingIOError:
            return None
        except ConnectionResetError as error:
            raise EOFError from error
        if not data:
            raise EOFError
        for _, _, descriptors in ancillary:
            self._descriptors.extend(array.array("i", descriptors))
        if not unread and len(data) > 4 and len(data) == 4 + _LENGTH.unpack_from(data)[0]:
            return pickle.loads(data[4:])
        unread += data
        return self._take()

    def take_descriptor(self) -> int:
        """The descriptor that came with the last message. The caller owns it."""
        if not self._descriptors:
            raise OSError("a descriptor was dropped on its way; raise the limit with `ulimit -n`")
        return self._descriptors.popleft()

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popleft())
        self._socket.close()

    def _take(self) -> Any:
        unread = self._unread
        if len(unread) < 4 or len(unread) < (end := 4 + _LENGTH.unpack_from(unread)[0]):
            return None
        body = unread[4:end]
        del unread[:end]
        return pickle.loads(body)
