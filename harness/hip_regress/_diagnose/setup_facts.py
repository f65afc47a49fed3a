"""Notes where a program's processes run, and how things stood whenever an export or an open failed."""

import contextlib
import os
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil

from hip_regress._calls.call import Call
from hip_regress._calls.effects import Sort
from hip_regress._processes.family import describe
from hip_regress._processes.mappings import libraries_of
from hip_regress._runtimes.libraries import ROCR
from hip_regress._state.state import State
from hip_regress._words import IpcMode

# Each with the argument that it exports.
EXPORTS = {
    "hipIpcGetMemHandle": "pointer",
    "hipIpcGetEventHandle": "event",
    "hipMemPoolExportPointer": "pointer",
    "hsa_amd_ipc_memory_create": "pointer",
}
# Each with the place of ROCr's handle in its own. An event's has none before ROCm 7.14.
OPENS = {
    "hipIpcOpenMemHandle": 0,
    "hipIpcOpenEventHandle": None,
    "hipMemPoolImportPointer": 16,
    "hsa_amd_ipc_memory_attach": 0,
}

_MOST_EXPORTS, _MOST_ATTEMPTS = 16384, 256
_ROCR_HANDLE = struct.Struct("8x2I16x")  # with dma-buf: the exporter's PID, and whether it is host memory
_HIP_HANDLE = struct.Struct("32x2Q2I")  # the size, the offset, the exporter's PID and its device
_PID_LIMIT, _SIZE_LIMIT = 1 << 22, 1 << 43  # Linux's, and ROCr's


@dataclass(frozen=True)
class Party:
    """A process that takes part in sharing."""

    name: str
    pid: int  # as it knows itself
    pid_namespace: int
    network_namespace: int
    variables: Mapping[str, str] = field(default_factory=dict)


class Handle(NamedTuple):
    """What a handle's bytes say of the process that made it."""

    mode: IpcMode | None = None
    pid: int | None = None
    device: int | None = None  # as that process numbers them; before ROCm 7 these bytes are left unset


@dataclass(frozen=True)
class Attempt:
    """An export or an open that failed, or never returned."""

    call: Call
    party: Party
    # Of an export:
    sort: Sort | None = None  # None unless the process held what it exported
    namesake: Party | None = None  # an earlier exporter with the same PID, in the same network namespace
    # Of an open:
    handle: Handle = field(default_factory=Handle)
    exporter: Party | None = None
    is_foreign: bool = False  # no process that can be seen from here has made the handle
    gpus: int = 0  # that the process sees, if it has told them


class Sharing:
    def __init__(self, state: State) -> None:
        self._state = state
        self._parties: dict[str, Party] = {}
        self._exporters: dict[str, Party] = {}
        self._makers: dict[bytes, Party] = {}  # of the latest handles
        self._attempts: dict[tuple[object, ...], Attempt] = {}

    def admit(self, name: str, pid: int, variables: Mapping[str, str]) -> None:
        """`variables` may be filled in until its first call is added."""
        if party := _party(name, pid, variables):
            self._parties[name] = party

    def add(self, call: Call) -> None:
        """Give it each call before the state takes that."""
        party = self._parties.get(call.process)
        if not party or (call.function not in EXPORTS and call.function not in OPENS):
            return
        if call.code == 0 and "handle" in call.results:
            self._exporters[party.name] = self._makers[call.results["handle"]] = party
            if len(self._makers) > _MOST_EXPORTS:
                del self._makers[next(iter(self._makers))]
        elif call.code != 0 and len(self._attempts) < _MOST_ATTEMPTS and not self.attempt(call):
            look = self._export if call.function in EXPORTS else self._open
            self._attempts[_key(call)] = look(call, party)

    def attempt(self, call: Call) -> Attempt | None:
        return self._attempts.get(_key(call))

    def _export(self, call: Call, party: Party) -> Attempt:
        name, sort = EXPORTS[call.function], None
        if (hold := self._state.hold_of(call, name)) and hold.count:
            sort = (self._state.mapping_at(hold, call.arguments[name]) or hold).object.sort
        namesakes = (
            other
            for other in self._exporters.values()
            if (other.pid, other.network_namespace) == (party.pid, party.network_namespace)
            and other.pid_namespace != party.pid_namespace
        )
        return Attempt(call, party, sort, next(namesakes, None))

    def _open(self, call: Call, party: Party) -> Attempt:
        data = call.arguments.get("handle") or b""
        handle, exporter, is_foreign = read_handle(call.function, data), self._makers.get(data), False
        if handle.pid and not exporter and not self._may_be_ours(handle.pid, party):
            with contextlib.suppress(PermissionError):
                exporter = _stranger(handle.pid, party)
                is_foreign = not exporter
        gpus = len(self._state.process(call.process).gpus)
        return Attempt(call, party, handle=handle, exporter=exporter, is_foreign=is_foreign, gpus=gpus)

    def _may_be_ours(self, pid: int, opener: Party) -> bool:
        """A handle that names one of our exporters may have been damaged on its way, or forgotten by us."""
        exporters = {party.name for party in self._exporters.values() if party.pid == pid}
        return bool(exporters - ({opener.name} if len(self._makers) < _MOST_EXPORTS else set()))


def read_handle(function: str, data: bytes) -> Handle:
    """It says nothing if the bytes are none that ROCm would write."""
    if (start := OPENS[function]) is None or not any(data[start : start + _ROCR_HANDLE.size]):
        return Handle()
    pid, is_host_memory = _ROCR_HANDLE.unpack_from(data, start)
    # In a legacy handle, these words are part of a random key.
    mode = IpcMode.DMABUF if 0 < pid <= _PID_LIMIT and is_host_memory <= 1 else IpcMode.LEGACY
    if function != "hipIpcOpenMemHandle":
        return Handle(mode, pid if mode is IpcMode.DMABUF else None)
    size, offset, owner, device = _HIP_HANDLE.unpack_from(data)
    is_sound = offset < size < _SIZE_LIMIT and 0 < owner <= _PID_LIMIT
    return Handle(mode, owner, device) if is_sound and (mode is IpcMode.LEGACY or owner == pid) else Handle()


def _key(call: Call) -> tuple[object, ...]:
    return call.process, call.function, call.code, call.arguments.get(EXPORTS.get(call.function, "handle"))


def _party(name: str, pid: int, variables: Mapping[str, str]) -> Party | None:
    with contextlib.suppress(OSError):  # It has ended, or is another user's.
        spaces = (os.stat(f"/proc/{pid}/ns/{kind}").st_ino for kind in ("pid", "net"))
        return Party(name, _own_pid(pid), next(spaces), next(spaces), variables)
    return None


def _own_pid(pid: int) -> int:
    """psutil does not give the number that a process has in its own namespace."""
    found = re.search(rb"^NSpid:.*\t(\d+)$", Path(f"/proc/{pid}/status").read_bytes(), re.MULTILINE)
    return int(found[1]) if found else pid


def _stranger(own_pid: int, opener: Party) -> Party | None:
    """The process of this machine that goes by that PID and has ROCm loaded, though it is not followed.

    It raises PermissionError if only another user's process could be the one.
    """
    is_hidden = False
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if _own_pid(pid) != own_pid:
                continue
            party = _party(describe([pid]), pid, {})
            is_hidden |= not party
            is_another = party and (party.pid, party.pid_namespace) != (opener.pid, opener.pid_namespace)
            if is_another and any(ROCR in path for path in libraries_of(pid)):
                return party
    if is_hidden:
        raise PermissionError
    return None
