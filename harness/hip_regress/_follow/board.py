"""The file on which a program's processes report their HIP calls. board.h has the same layout."""

import ctypes
import mmap
import os
import platform
import struct
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from time import monotonic, sleep
from typing import Any, NamedTuple

from hip_regress._calls.call import Call
from hip_regress._errors import HarnessError
from hip_regress._follow.decoding import DECODERS, STACK_WORDS
from hip_regress._follow.roles import ROLES, Role, repeated_word
from hip_regress._runtimes.loader import audit_library

_FUNCTIONS, _THREADS, _RECORDS = 2048, 4096, 16384
_RECORD = struct.Struct(f"QQQIIiHBBII{6 + STACK_WORDS}Q128s")
_SYS_FUTEX, _FUTEX_WAIT, _FUTEX_WAKE = 202, 0, 1


class Topic(IntEnum):
    CALL = 0
    FIRST_CALL = 1
    EXIT = 2
    CRASH = 3
    OVERHEAD_BEGINS = 4
    OVERHEAD_ENDS = 5
    GPU = 6
    SIGNAL_SENT = 7
    VARIABLE = 8


class Posting(NamedTuple):
    """A record of the board's: a call, or another event."""

    function: str
    sequence: int
    start_ns: int
    end_ns: int
    pid: int
    thread: int
    code: int
    event: int
    copied: int
    answers: int
    words: tuple[int, ...]
    pointed: bytes

    @property
    def text(self) -> str:
        return os.fsdecode(struct.pack(f"{len(self.words)}Q", *self.words).partition(b"\0")[0])

    def call(self, process: str, is_over: bool = True) -> Call:
        decoder = DECODERS.get(self.function)
        arguments, results = decoder.values(self.words, self.pointed, self.copied) if decoder else ({}, {})
        code = self.code if is_over else None
        results = results if code == 0 else {}
        return Call(self.function, process, self.thread, arguments, results, code, self.start_ns, self.end_ns)


class _Function(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 76),
        ("roles", ctypes.c_uint32),
        ("pauses", ctypes.c_int32),
        ("pointed", ctypes.c_uint8 * 11),
        ("repeated_word", ctypes.c_uint8),
    )


class _Header(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("watcher", "asked", "answered", "took", "gave")),
        *((name, ctypes.c_uint32) for name in ("functions", "threads")),
        ("", ctypes.c_uint32 * 9),
        ("written", ctypes.c_uint64),
        ("", ctypes.c_uint64 * 7),
        ("read", ctypes.c_uint64),
        ("", ctypes.c_uint64 * 7),
        ("function", _Function * _FUNCTIONS),
    )


_THREAD_SIZE, _PID_OFFSET = 320, 24
_FIRST_THREAD = ctypes.sizeof(_Header)
_JOURNAL = _FIRST_THREAD + _THREADS * _THREAD_SIZE
_libc = ctypes.CDLL(None)


class Board:
    def __init__(self, folder: Path) -> None:
        if platform.machine() != "x86_64":
            raise HarnessError("a program's calls can be followed only on x86-64; try --log")
        sources = [Path(__file__).with_name(name) for name in ("follower.cpp", "board.h")]
        self.follower = audit_library("the follower of HIP calls", sources, "-O2", "-mgeneral-regs-only")
        self.path = folder / "board"
        with self.path.open("w+b") as file:
            os.posix_fallocate(file.fileno(), 0, _JOURNAL + _RECORDS * _RECORD.size)
            self._memory = mmap.mmap(file.fileno(), 0)
        self.header = _Header.from_buffer(self._memory)
        self.header.watcher, self.header.functions = os.getpid(), len(ROLES)
        for function, (name, roles) in zip(self.header.function, ROLES.items(), strict=False):
            function.name, function.roles = name.encode(), roles
            function.pointed[:6] = DECODERS[name].pointed if name in DECODERS else [0] * 6
            function.repeated_word = repeated_word(name) if roles & Role.MAY_REPEAT else 0
        self._names = dict(enumerate(ROLES))
        measured = Role.GIVES_BACK | Role.ALLOCATES | Role.SETTLES_POOL
        self._measured = [function for function in self.header.function if function.roles & measured]

    def environment(self, audit: str) -> dict[str, str]:
        """`audit` is the program's LD_AUDIT so far, which must come first if it hands the process over."""
        libraries = ":".join(filter(None, [audit, str(self.follower)]))
        return {"LD_AUDIT": libraries, "HIP_REGRESS_BOARD": str(self.path)}

    def close(self) -> None:
        """No process waits for us after this."""
        self.path.unlink(missing_ok=True)

    def allow_pauses(self, more: int, most: int) -> None:
        for function in self._measured:
            function.pauses = min(most, max(0, function.pauses) + more)

    def wait(self, seconds: float) -> int:
        """Returns early if a thread pauses for us. `answer` takes the result, and lets it go on."""
        header = self.header
        if (answered := header.answered) == header.asked and header.written - header.read < _RECORDS // 4:
            limit = struct.pack("qq", 0, int(seconds * 1e9))
            self._futex(_Header.asked.offset, _FUTEX_WAIT, answered, limit)
        return int(header.asked)

    def answer(self, ticket: int) -> None:
        if ticket != self.header.answered:
            self.header.answered = ticket
            self._futex(_Header.answered.offset, _FUTEX_WAKE, _THREADS, None)

    def journal(self) -> Iterator[Posting]:
        """What has happened since the last reading."""
        header = self.header
        for place in range(header.read, header.written):
            offset = _JOURNAL + place % _RECORDS * _RECORD.size
            fields = _RECORD.unpack_from(self._memory, offset)
            if fields[0] != place + 1 and not (fields := self._await_entry(offset, place)):
                header.read = place + 1
                continue
            header.read = place + 1
            yield self._entry(fields)

    def threads(self) -> list[Posting]:
        """The call that each thread is in, if its sequence is odd, or else its last."""
        offsets = (
            _FIRST_THREAD + index * _THREAD_SIZE for index in range(min(self.header.threads, _THREADS))
        )
        records = (_RECORD.unpack_from(self._memory, offset) for offset in offsets)
        return [entry for entry in map(self._entry, records) if entry.sequence and entry.pid]

    def forget_threads(self, ended: set[int]) -> None:
        for index in range(min(self.header.threads, _THREADS)):
            offset = _FIRST_THREAD + index * _THREAD_SIZE
            if _RECORD.unpack_from(self._memory, offset)[4] in ended:
                struct.pack_into("Q", self._memory, offset, 0)
                struct.pack_into("II", self._memory, offset + _PID_OFFSET, 0, 0)

    def _await_entry(self, offset: int, place: int) -> tuple[int, ...]:
        """Empty if its writer was killed before it had finished."""
        give_up = monotonic() + 1
        while struct.unpack_from("Q", self._memory, offset)[0] != place + 1:
            if monotonic() > give_up:
                return ()
            sleep(1e-4)
        return _RECORD.unpack_from(self._memory, offset)

    def _entry(self, fields: tuple[Any, ...]) -> Posting:
        index = fields[6] % _FUNCTIONS
        if index not in self._names:
            self._names[index] = os.fsdecode(self.header.function[index].name)
        return Posting._make(
            (self._names[index], *fields[:6], *fields[7:9], fields[10], fields[11:-1], fields[-1])
        )

    def _futex(self, offset: int, operation: int, value: int, limit: bytes | None) -> None:
        address = ctypes.c_void_p(ctypes.addressof(self.header) + offset)
        _libc.syscall(_SYS_FUTEX, address, operation, ctypes.c_uint32(value), limit)
