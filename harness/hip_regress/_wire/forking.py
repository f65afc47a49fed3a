"""How the supervisor has a template fork a worker, and learns how that worker has ended.

A request is `(serial, (variables, libraries to load first) or PID)`.
Its reply is `(serial, PID or exit status)`.
"""

import ctypes
import itertools
import os
import pickle
import socket
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from hip_regress._wire import namespaces

Variables = Mapping[str, str | None]  # None removes one
_LARGEST, _MOST_DESCRIPTORS = 1 << 17, 8


def serve(connection: socket.socket) -> tuple[Variables, list[int]]:
    """Returns only in a new worker, with what it was given."""
    while True:
        message, descriptors, _, _ = socket.recv_fds(connection, _LARGEST, _MOST_DESCRIPTORS)
        if not message:
            os._exit(0)
        serial, request = pickle.loads(message)
        answer: int | OSError | None
        try:
            if isinstance(request, int):
                ended, status = os.waitpid(request, os.WNOHANG)
                answer = os.waitstatus_to_exitcode(status) if ended else None
            elif not (answer := _fork(*request)):
                connection.close()
                for descriptor in descriptors:
                    os.set_inheritable(descriptor, False)
                return request[0], descriptors
        except OSError as error:
            answer = error
        for descriptor in descriptors:
            os.close(descriptor)
        connection.send(pickle.dumps((serial, answer)))


def _fork(variables: Variables, libraries: Sequence[str]) -> int:
    for library in libraries:
        ctypes.CDLL(library)
    return namespaces.fork(variables.get(namespaces.VARIABLE))


class Client:
    """Its methods raise EOFError if the template has ended, and TimeoutError if it does not answer."""

    def __init__(self, connection: socket.socket) -> None:
        self.close = connection.close
        self._connection = connection
        self._serials = itertools.count()
        self._turn = threading.Lock()

    def fork(
        self, variables: Variables, libraries: Sequence[str], descriptors: Sequence[int], patience: float
    ) -> int:
        pid: int = self._ask((variables, libraries), descriptors, patience)
        return pid

    def reap(self, pid: int, patience: float) -> int | None:
        status: int | None = self._ask(pid, (), patience)
        return status

    def _ask(self, request: object, descriptors: Sequence[int], patience: float) -> Any:
        with self._turn:
            serial, answered, answer = next(self._serials), None, None
            self._connection.settimeout(patience)
            try:
                message = pickle.dumps((serial, request))
                socket.send_fds(self._connection, [message], descriptors, socket.MSG_NOSIGNAL)
                while answered != serial:  # Ctrl-C may have left an earlier reply unread.
                    answered, answer = pickle.loads(self._connection.recv(_LARGEST))
            except ConnectionError as error:
                raise EOFError from error
        if isinstance(answer, OSError):
            raise answer
        return answer
