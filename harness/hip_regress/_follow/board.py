"""The file on which a program's processes report their HIP calls. board.h has the same layout."""

import ctypes
import mmap
import os
import platform
import shutil
import struct
from collections import deque
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from time import monotonic, monotonic_ns, sleep
from typing import NamedTuple

from hip_regress._errors import HarnessError
from hip_regress._follow.decoding import DECODERS, HAS_ARRAY, HAS_KERNEL_POINTERS
from hip_regress._follow.namespaces import FIRST_FOREIGN, Namespaces
from hip_regress._follow.roles import ROLES, Role
from hip_regress._runtimes.loader import audit_library
from hip_regress._units import KiB, MiB
from hip_regress._wire.leftovers import is_alive

_FUNCTIONS, _THREADS, _POINTERS, _NAMESPACES = 2048, 4096, 4, 512
_ENTRY, _THREAD, _STAMP = struct.Struct("QIIQQiIHBBHH"), struct.Struct("QII"), struct.Struct("Q")
_THREAD_SIZE = 512
_STAMP_MASK = 0x5BD1E995A3C6
_LARGEST_JOURNAL, _SMALLEST_JOURNAL = 128 * MiB, MiB  # a call takes about 64 bytes
_BEHIND, _SLICE = 64 * KiB, 128 * KiB  # the latter holds the longest entry
_PATIENCE_WITH_THE_DEAD, _PATIENCE_WITH_THE_LIVING = 1, 30  # seconds for a writer to finish an entry
# Under LD_AUDIT, glibc sizes each thread's storage before it loads the libraries, and rustc's would not fit.
_SPARE_TLS = f"glibc.rtld.optional_static_tls={64 * KiB}"
_SYS_FUTEX, _FUTEX_WAIT, _FUTEX_WAKE = 202, 0, 1


class Topic(IntEnum):
    """board.h says what each one's code, words and text are."""

    CALL = 0
    FIRST_CALL = 1
    EXIT = 2
    CRASH = 3
    OVERHEAD_BEGINS = 4
    OVERHEAD_ENDS = 5
    GPU = 6
    SIGNAL_SENT = 7
    VARIABLE = 8
    CALL_BEGINS = 9
    CALL_ENDED = 10
    FILE = 11
    STACK = 12
    PYTEST = 13
    GOOGLETEST = 14
    CTEST = 15
    CTEST_CHILD = 16


class Posting(NamedTuple):
    """An entry of the board's: a call, or another event."""

    function: str
    pid: int
    thread: int
    start_ns: int
    end_ns: int
    code: int
    stack: int
    event: int
    copied: int
    data: bytes
    sequence: int = 0  # of a thread's record
    answers: int = 0

    @property
    def words(self) -> tuple[int, ...]:
        """Of an event, as are `tail` and `text`."""
        return struct.unpack_from("QQ", self.data)

    @property
    def tail(self) -> bytes:
        return self.data[16:]

    @property
    def text(self) -> str:
        return os.fsdecode(self.tail)


class _Pointed(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint8) for name in ("word", "is_input", "is_array", "size_in_words")),
        ("size", ctypes.c_uint32),
    )


class _Function(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 84),
        ("roles", ctypes.c_uint32),
        ("pauses", ctypes.c_int32),
        ("words", ctypes.c_uint32),
        ("pointed", _Pointed * _POINTERS),
    )


class _Header(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("watcher", "asked", "answered", "took", "gave")),
        *((name, ctypes.c_uint32) for name in ("functions", "threads")),
        *((name, ctypes.c_uint16) for name in ("holds_back", "avoids_reuse")),
        *((name, ctypes.c_uint64) for name in ("capacity", "start_ns")),
        *((name, ctypes.c_uint64) for name in ("waited_behind_ns", "waited_for_large_ns")),
        ("written", ctypes.c_uint64),
        ("", ctypes.c_uint64 * 7),
        ("read", ctypes.c_uint64),
        ("", ctypes.c_uint64 * 7),
        ("pid_namespaces", ctypes.c_uint64 * _NAMESPACES),
        ("function", _Function * _FUNCTIONS),
    )


_FIRST_THREAD = ctypes.sizeof(_Header)
_JOURNAL = _FIRST_THREAD + _THREADS * _THREAD_SIZE
_libc = ctypes.CDLL(None)


class Board:
    """The journal is a ring on disk, so a program may run about two million calls ahead of its watcher."""

    def __init__(self, folder: Path) -> None:
        if platform.machine() != "x86_64":
            raise HarnessError("a program's calls can be followed only on x86-64; try --log")
        sources = [Path(__file__).with_name("follower.cpp"), *sorted(Path(__file__).parent.glob("*.h"))]
        self.follower = audit_library("the follower of HIP calls", sources, "-O2", "-mgeneral-regs-only")
        self.path = folder / "board"
        spare = 1 << (shutil.disk_usage(folder).free // 16).bit_length()
        capacity = max(_SMALLEST_JOURNAL, min(_LARGEST_JOURNAL, spare))
        self._file = self.path.open("w+b", buffering=0)
        os.posix_fallocate(
            self._file.fileno(), 0, _JOURNAL + capacity
        )  # or a full disk would kill the program
        self._memory = mmap.mmap(self._file.fileno(), _JOURNAL)
        self.header = header = _Header.from_buffer(self._memory)
        header.watcher, header.functions = os.getpid(), len(ROLES)
        header.capacity, header.start_ns = capacity, monotonic_ns()
        self.namespaces = Namespaces(header.pid_namespaces)
        for function, (name, roles) in zip(header.function, ROLES.items(), strict=False):
            function.name, function.roles = name.encode(), roles
            if decoder := DECODERS.get(name):
                function.words, function.pointed = decoder.words, tuple(map(tuple, decoder.pointed))
        self._names = dict(enumerate(ROLES))
        measured = Role.GIVES_BACK | Role.ALLOCATES | Role.SETTLES_POOL
        self._measured = [function for function in header.function if function.roles & measured]
        self._fetched: deque[Posting] = deque()
        self._place = 0  # of the first entry that has not been fetched

    def environment(self, audit: str) -> dict[str, str]:
        """`audit` is the program's LD_AUDIT so far, which must come first if it hands the process over."""
        libraries = ":".join(filter(None, [audit, str(self.follower)]))
        tunables = ":".join(filter(None, [_SPARE_TLS, os.environ.get("GLIBC_TUNABLES")]))
        return {"LD_AUDIT": libraries, "HIP_REGRESS_BOARD": str(self.path), "GLIBC_TUNABLES": tunables}

    def close(self) -> None:
        """No process waits for us after this."""
        self.path.unlink(missing_ok=True)
        self._file.close()

    def allow_pauses(self, more: int, most: int) -> None:
        for function in self._measured:
            function.pauses = min(most, max(0, function.pauses) + more)

    @property
    def is_behind(self) -> bool:
        """Whether the program is far ahead of what has been read. A pause would then be long."""
        return bool(self.header.written - self._place > _BEHIND)

    def hold_back(self) -> None:
        """From now on, the program runs no faster than its calls are read."""
        self.header.holds_back = 1

    def wait(self, seconds: float) -> int:
        """Returns early if a thread pauses for us. `answer` takes the result, and lets it go on."""
        header = self.header
        if (answered := header.answered) == header.asked and not self.is_behind:
            limit = struct.pack("qq", 0, int(seconds * 1e9))
            self._futex(_Header.asked.offset, _FUTEX_WAIT, answered, limit)
        return int(header.asked)

    def answer(self, ticket: int) -> None:
        if ticket != self.header.answered:
            self.header.answered = ticket
            self._futex(_Header.answered.offset, _FUTEX_WAKE, _THREADS, None)

    def journal(self, only_some: bool = False) -> Iterator[Posting]:
        """What has happened since the last reading, or only the first thousand or so calls of that."""
        end, fetched = self._place + 1 if only_some else self.header.written, self._fetched
        while fetched or self._place < min(end, self.header.written):
            if not fetched:
                self._fetch()
            while fetched:
                yield fetched.popleft()
            self.header.read = self._place

    def threads(self) -> list[Posting]:
        """The call that each thread is in, if its sequence is odd, or else its last."""
        found = []
        for offset in self._thread_offsets():
            sequence, _, answers = _THREAD.unpack_from(self._memory, offset)
            record = self._memory[offset : offset + _THREAD_SIZE]
            if sequence and (entry := self._posting(record, _THREAD.size)).pid:
                # A thread that is about to make another call may have written half of that.
                is_whole = sequence % 2 and _THREAD.unpack_from(self._memory, offset)[0] == sequence
                data = entry.data if is_whole else record[_THREAD.size + _ENTRY.size :]
                copied = entry.copied & ~(
                    HAS_KERNEL_POINTERS if is_whole else HAS_KERNEL_POINTERS | HAS_ARRAY
                )
                found.append(entry._replace(data=data, copied=copied, sequence=sequence, answers=answers))
        return found

    def forget_threads(self, ended: set[int]) -> None:
        for offset in self._thread_offsets():
            ids = offset + _THREAD.size + _STAMP.size
            if self.namespaces.ours(struct.unpack_from("II", self._memory, ids)[1]) in ended:
                _STAMP.pack_into(self._memory, offset, 0)
                _STAMP.pack_into(self._memory, ids, 0)

    def _thread_offsets(self) -> range:
        count = min(self.header.threads, _THREADS)
        return range(_FIRST_THREAD, _FIRST_THREAD + count * _THREAD_SIZE, _THREAD_SIZE)

    def _fetch(self) -> None:
        """Moves on by at least one entry."""
        size = min(self.header.written - self._place, _SLICE)
        # An entry's stamp is written last, so the entry is whole in a copy that is made after the stamp's.
        stamps, entries = memoryview(self._read(self._place, size)).cast("Q"), self._read(self._place, size)
        first, word, words = self._place // 8, 0, size // 8
        while word < words and (stamp := stamps[word]) >> 16 == (first + word) ^ _STAMP_MASK:
            if word + (stamp & 0xFFFF) > words:
                break
            self._fetched.append(self._posting(entries, 8 * word))
            word += stamp & 0xFFFF
        self._place += 8 * word
        if not word:
            self._await_entry()

    def _await_entry(self) -> None:
        """Skips it if its writer was killed before it had finished."""
        start = monotonic()
        while not self._is_stamped(self._place):
            (writer,) = struct.unpack("I", self._read(self._place + _STAMP.size, 4))
            is_living = writer and is_alive(self.namespaces.ours(writer))
            if monotonic() - start > (_PATIENCE_WITH_THE_LIVING if is_living else _PATIENCE_WITH_THE_DEAD):
                later = range(self._place, self.header.written, 8)
                self._place = next(filter(self._is_stamped, later), later.stop)
                return
            sleep(1e-4)

    def _is_stamped(self, place: int) -> bool:
        return bool(_STAMP.unpack(self._read(place, 8))[0] >> 16 == (place // 8) ^ _STAMP_MASK)

    def _read(self, place: int, size: int) -> bytes:
        """The journal is not mapped here, so that its pages do not count as our memory."""
        file = self._file.fileno()
        data = os.pread(file, size, _JOURNAL + place % self.header.capacity)
        return data if len(data) == size else data + os.pread(file, size - len(data), _JOURNAL)

    def _posting(self, data: bytes, offset: int) -> Posting:
        _, pid, thread, start, end, code, stack, index, event, copied, words, tail = _ENTRY.unpack_from(
            data, offset
        )
        if index not in self._names:
            self._names[index] = os.fsdecode(self.header.function[index].name)
        if pid >= FIRST_FOREIGN:
            if event == Topic.FIRST_CALL:
                self.namespaces.forget()  # Its numbers may have been another's.
            pid, thread = self.namespaces.ours(pid), self.namespaces.ours(thread)
            if event == Topic.SIGNAL_SENT:
                code = self.namespaces.ours(abs(code)) * (1 if code > 0 else -1)
        offset += _ENTRY.size
        data = data[offset : offset + 8 * words + tail]
        return Posting(self._names[index], pid, thread, start, end, code, stack, event, copied, data)

    def _futex(self, offset: int, operation: int, value: int, limit: bytes | None) -> None:
        address = ctypes.c_void_p(ctypes.addressof(self.header) + offset)
        _libc.syscall(_SYS_FUTEX, address, operation, ctypes.c_uint32(value), limit)
