"""Works out from a program's calls how much of each GPU's memory it holds.

Where HIP may keep memory for the program, as a pool does, this errs towards saying that it is held.
"""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from hip_regress._calls.constants import PoolAttribute
from hip_regress._diagnose.decoding import Call
from hip_regress._units import MiB

_BLOCK = 2 * MiB  # ROCr packs smaller buffers into blocks of this size, and caches two for each in use
_PINNED_BY_A_BUFFER = 64 * MiB  # a pool maps chunks, and cannot release those that a live buffer touches

_File = tuple[int, int]  # device and inode


@dataclass(eq=False)
class Share:
    """What the program has of one card's memory."""

    held: int = 0
    given_back: int = 0  # in all
    given_by_calls: int = 0  # which leaves out what the end of a process frees
    last_giver: tuple[int, str] = (0, "")  # process and call
    is_used: bool = False


@dataclass(eq=False)
class _Pool:
    share: Share
    threshold: int = 0
    buffers: int = 0
    cached: int = 0
    # By stream, the bytes whose free may not have completed, and when the last was asked for.
    pending: dict[Hashable, tuple[int, int]] = field(default_factory=dict)
    is_gone: bool = False


@dataclass(eq=False)
class _Buffer:
    share: Share
    size: int
    pool: _Pool | None = None
    references: int = 0
    twins: int = 0  # bytes that the runtime took beside it, and must free with it
    files: set[_File] = field(default_factory=set)  # that stand for it
    handles: list[bytes] = field(default_factory=list)


class _Reference(NamedTuple):
    buffer: _Buffer
    size: int
    maker: str


class _Device:
    """A GPU as one process has it."""

    def __init__(self, share: Share) -> None:
        self.share = share
        self.default = self.current = _Pool(share)
        self.small, self.graphs = _Pool(share), _Pool(share)
        self.largest_in_graph = 0


class _Process:
    def __init__(self) -> None:
        self.references: dict[tuple[str, int], list[_Reference]] = {}
        self.devices: dict[int, _Device] = {}  # by the process's own numbers
        self.devices_of_streams: dict[int, int] = {}
        self.pools: dict[int, _Pool] = {}
        self.blocks: dict[int, _Buffer] = {}
        self.importing_pools: dict[int, int] = {}  # by pointer
        self.captures = 0
        self.captured: dict[int, tuple[_Device, int]] = {}  # sizes, by pointer
        self.has_allocated = False

    def device_of(self, call: Call) -> _Device:
        """The one that the call names, or else its stream's, or else its thread's."""
        of_stream = self.devices_of_streams.get(call.arguments.get("stream", 0), call.device)
        return self.devices[call.arguments.get("device", of_stream)]

    @property
    def stream_ordered_pools(self) -> set[_Pool]:
        return {*(device.default for device in self.devices.values()), *self.pools.values()}

    @property
    def all_pools(self) -> set[_Pool]:
        others = (pool for device in self.devices.values() for pool in (device.small, device.graphs))
        return {*self.stream_ordered_pools, *others}


class Holdings:
    def __init__(self) -> None:
        self.shares: defaultdict[str, Share] = defaultdict(Share)  # by card
        self.calls = 0
        self.has_unplaced_memory = False  # A process has taken some without naming its devices.
        self._just_created: _Buffer | None = None
        self._call: Call | None = None  # that is being added
        self._processes: defaultdict[int, _Process] = defaultdict(_Process)
        self._by_handle: dict[bytes, _Buffer] = {}
        self._by_file: dict[_File, _Buffer] = {}
        self._runtimes_descriptors: set[tuple[int, int, _File]] = set()
        self.only_in_descriptors: set[_Buffer] = set()

    def add_device(self, pid: int, number: int, card: str) -> None:
        """A process names its devices before its first call that takes memory."""
        self._processes[pid].devices.setdefault(number, _Device(self.shares[card]))

    def add(self, call: Call) -> None:
        process = self._processes[call.pid]
        self.calls, self._just_created, self._call = self.calls + 1, None, call
        apply = _EFFECTS.get(call.function.removesuffix("_spt"))
        if call.code == 0 and not process.devices and apply in (Holdings._allocate, Holdings._take_from_pool):
            self.has_unplaced_memory = True
        with contextlib.suppress(KeyError):  # a value that could not be copied
            if call.code == 0 and apply:
                apply(self, process, call)
            elif call.code and apply is Holdings._take_from_pool:
                self._fail_to_take(process, call)
        self._call = None

    def end(self, pid: int) -> None:
        process = self._processes.pop(pid, None) or _Process()
        for key in list(process.references):
            while self._drop(process, key):
                continue
        for pool in process.all_pools:
            self._shrink(pool, 0)
            pool.is_gone = True

    def look_at_descriptors(self, pids: Iterable[int]) -> None:
        """The program gives back an exported buffer's last hold with close(), which is no HIP call."""
        found = {(pid, fd, file) for pid in pids for fd, file in _descriptors(pid).items()}
        self._runtimes_descriptors &= found
        open_files = {file for *_, file in found - self._runtimes_descriptors}
        for buffer in [each for each in self.only_in_descriptors if not each.files & open_files]:
            self.only_in_descriptors.remove(buffer)
            self._release(buffer)

    def may_be_free(self, share: Share) -> int:
        """What counts as held, but may go at any time."""
        pools = {pool for process in self._processes.values() for pool in process.all_pools}
        cached = sum(pool.cached for pool in pools if pool.share is share)
        return cached + sum(buffer.size for buffer in self.only_in_descriptors if buffer.share is share)

    def charge_to_last_call(self, share: Share, taken: int) -> None:
        """It took this much more than it was asked for. Its buffer over again is no overhead."""
        buffer = self._just_created
        if buffer and buffer.share is share and abs(taken - buffer.size) <= buffer.size // 64:
            buffer.twins += taken
            share.held += taken

    def summary(self, pid: int) -> Counter[str]:
        """The bytes that a process holds, by what gave them."""
        process, found, counted = self._processes[pid], Counter[str](), set()
        small_pools = {device.small for device in process.devices.values()}
        for (kind, _), references in process.references.items():
            buffer, size, maker = references[0]
            if buffer not in counted or (kind == "pointer" and buffer.pool in small_pools):
                found[f"from {maker}"] += size
            counted.add(buffer)
        found["kept by its pools"] = sum(pool.cached for pool in process.stream_ordered_pools)
        found["behind descriptors"] = sum(each.size for each in self.only_in_descriptors)
        return +found

    def _hold(self, process: _Process, key: tuple[str, int], buffer: _Buffer | None, call: Call) -> None:
        if buffer:
            buffer.references += 1
            self.only_in_descriptors.discard(buffer)
            size = call.arguments.get("size", buffer.size) if key[0] == "pointer" else buffer.size
            process.references.setdefault(key, []).append(_Reference(buffer, size, call.function))

    def _drop(self, process: _Process, key: tuple[str, int]) -> _Buffer | None:
        if key not in process.references:
            return None
        buffer = process.references[key].pop().buffer
        if not process.references[key]:
            del process.references[key]
        buffer.references -= 1
        if not buffer.references and buffer.files:
            self.only_in_descriptors.add(buffer)
        elif not buffer.references:
            self._release(buffer)
        return buffer

    def _new(self, share: Share, size: int, pool: _Pool | None = None) -> _Buffer:
        share.held, share.is_used = share.held + size, True
        if pool:
            reused = min(size, pool.cached)
            pool.buffers, pool.cached = pool.buffers + 1, pool.cached - reused
            share.held -= reused
        return _Buffer(share, size, pool)

    def _give_back(self, share: Share, size: int) -> None:
        share.held, share.given_back = share.held - size, share.given_back + size
        if self._call and size:
            share.given_by_calls += size
            share.last_giver = self._call.pid, self._call.function

    def _release(self, buffer: _Buffer) -> None:
        for handle in buffer.handles:
            if self._by_handle.get(handle) is buffer:
                del self._by_handle[handle]
        for file in buffer.files:
            if self._by_file.get(file) is buffer:
                del self._by_file[file]
        if buffer.pool and not buffer.pool.is_gone:
            buffer.pool.buffers -= 1
            buffer.pool.cached += buffer.size
        else:
            self._give_back(buffer.share, buffer.size + buffer.twins)

    def _shrink(self, pool: _Pool, most: int) -> None:
        released = max(0, pool.cached - most)
        pool.cached -= released
        self._give_back(pool.share, released)

    def _trim(self, pool: _Pool, keep: int) -> None:
        pending = sum(size for size, _ in pool.pending.values())
        self._shrink(pool, keep + pending + pool.buffers * _PINNED_BY_A_BUFFER)

    def _find(self, process: _Process, call: Call) -> _Buffer | None:
        if "pointer" not in call.arguments:
            references = process.references.get(("handle", call.arguments["handle"]))
            return references[-1].buffer if references else None
        pointer = call.arguments["pointer"]
        if references := process.references.get(("pointer", pointer)):
            return references[-1].buffer
        for (kind, start), (reference, *_) in process.references.items():
            if kind in ("pointer", "mapping") and start <= pointer < start + reference.size:
                return reference.buffer
        return None

    def _allocate(self, process: _Process, call: Call) -> None:
        size, process.has_allocated = call.arguments["size"], True
        if not size:
            return
        device = process.device_of(call)
        if "handle" in call.results:
            self._just_created = self._new(device.share, size)
            self._hold(process, ("handle", call.results["handle"]), self._just_created, call)
            return
        pointer = call.results["pointer"]
        if size > _BLOCK:
            buffer = self._new(device.share, size)
        elif not (known := process.blocks.get(pointer // _BLOCK)) or not known.references:
            buffer = process.blocks[pointer // _BLOCK] = self._new(device.share, _BLOCK, device.small)
        else:
            buffer = known
        self._hold(process, ("pointer", pointer), buffer, call)

    def _pool_of(self, process: _Process, call: Call) -> _Pool:
        if (handle := call.arguments.get("pool")) is None:
            return process.device_of(call).current
        return process.pools.get(handle) or process.pools.setdefault(
            handle, _Pool(process.device_of(call).share)
        )

    def _take_from_pool(self, process: _Process, call: Call) -> None:
        pool, size, pointer = self._pool_of(process, call), call.arguments["size"], call.results["pointer"]
        if process.captures:
            process.captured[pointer] = process.device_of(call), size
        else:
            self._hold(process, ("pointer", pointer), self._new(pool.share, size, pool), call)

    def _fail_to_take(self, process: _Process, call: Call) -> None:
        """Whatever it got is due back, unless the runtime may have needed that for starting up."""
        if process.has_allocated and not (pool := self._pool_of(process, call)).threshold:
            pool.share.given_back, pool.share.is_used = pool.share.given_back + call.arguments["size"], True
            pool.share.last_giver = call.pid, call.function

    def _free(self, process: _Process, call: Call) -> None:
        pointer = call.arguments["pointer"]
        if (captured := process.captured.pop(pointer, None)) and process.captures:
            device, size = captured
            device.largest_in_graph = max(device.largest_in_graph, size)
        elif call.function == "hipFreeAsync" and process.captures:
            return  # it is freed when the graph runs, if ever
        if handle := process.importing_pools.pop(pointer, None):
            self._hold(process, ("pool", handle), self._find(process, call), call)
        buffer = self._drop(process, ("pointer", pointer))
        if not buffer or not (pool := buffer.pool):
            return
        if any(pool is device.small for device in process.devices.values()):
            self._shrink(pool, 2 * _BLOCK * pool.buffers)
        else:
            stream = _stream_of(call)
            earlier, _ = pool.pending.get(stream, (0, 0))
            pool.pending[stream] = earlier + buffer.size, call.end_ns

    def _name_stream(self, process: _Process, call: Call) -> None:
        process.devices_of_streams[call.results["stream"]] = call.device

    def _synchronize(self, process: _Process, call: Call) -> None:
        share = process.device_of(call).share
        for pool in (pool for pool in process.stream_ordered_pools if pool.share is share):
            for stream in [_stream_of(call)] if "stream" in call.arguments else list(pool.pending):
                if stream in pool.pending and pool.pending[stream][1] <= call.start_ns:
                    del pool.pending[stream]
            self._trim(pool, pool.threshold)

    def _name_pool(self, process: _Process, call: Call) -> None:
        device = process.device_of(call)
        known = {"hipDeviceGetDefaultMemPool": device.default, "hipDeviceGetMemPool": device.current}
        process.pools[call.results["pool"]] = known.get(call.function) or _Pool(device.share)

    def _set_pool(self, process: _Process, call: Call) -> None:
        process.device_of(call).current = self._pool_of(process, call)

    def _set_threshold(self, process: _Process, call: Call) -> None:
        if call.arguments["attribute"] == PoolAttribute.hipMemPoolAttrReleaseThreshold:
            self._pool_of(process, call).threshold = call.arguments["value"]

    def _trim_pool(self, process: _Process, call: Call) -> None:
        self._trim(self._pool_of(process, call), call.arguments["size"])

    def _destroy_pool(self, process: _Process, call: Call) -> None:
        pool = self._pool_of(process, call)
        while self._drop(process, ("pool", call.arguments["pool"])):
            continue
        self._trim(pool, 0)
        process.pools.pop(call.arguments["pool"])  # what it still has stays held
        for device in process.devices.values():
            if device.current is pool:
                device.current = device.default

    def _capture(self, process: _Process, call: Call) -> None:
        process.captures = max(0, process.captures + (1 if "Begin" in call.function else -1))

    def _launch_graph(self, process: _Process, call: Call) -> None:
        device = process.device_of(call)
        device.share.held += device.largest_in_graph - device.graphs.cached
        device.share.is_used |= bool(device.largest_in_graph)
        device.graphs.cached = device.largest_in_graph

    def _trim_graphs(self, process: _Process, call: Call) -> None:
        self._shrink(process.device_of(call).graphs, 0)

    def _reset(self, process: _Process, call: Call) -> None:
        share = process.device_of(call).share
        for key, references in list(process.references.items()):
            if key[0] == "pointer" and references[-1].buffer.share is share:
                while references and not references[-1].buffer.pool:
                    self._drop(process, key)

    def _map(self, process: _Process, call: Call) -> None:
        references = process.references[("handle", call.arguments["handle"])]
        self._hold(process, ("mapping", call.arguments["pointer"]), references[-1].buffer, call)

    def _unmap(self, process: _Process, call: Call) -> None:
        start = call.arguments["pointer"]
        end = start + call.arguments["size"]
        while start < end and (buffer := self._drop(process, ("mapping", start))):
            start += buffer.size

    def _retain(self, process: _Process, call: Call) -> None:
        self._hold(process, ("handle", call.results["handle"]), self._find(process, call), call)

    def _release_handle(self, process: _Process, call: Call) -> None:
        ((kind, value),) = call.arguments.items()
        self._drop(process, (kind, value))

    def _export_handle(self, process: _Process, call: Call) -> None:
        if (buffer := self._find(process, call)) and self._by_handle.get(
            call.results["handle"]
        ) is not buffer:
            self._by_handle[call.results["handle"]] = buffer
            buffer.handles.append(call.results["handle"])

    def _import_handle(self, process: _Process, call: Call) -> None:
        pointer = call.results["pointer"]
        self._hold(process, ("pointer", pointer), self._by_handle.get(call.arguments["handle"]), call)
        if "pool" in call.arguments:
            process.importing_pools[pointer] = call.arguments["pool"]

    def _export_file(self, process: _Process, call: Call) -> None:
        is_first = (buffer := self._find(process, call)) and not buffer.files
        if buffer and (file := self._file_of(call, call.results["fd"], bool(is_first))):
            self._by_file[file] = buffer
            buffer.files.add(file)

    def _import_file(self, process: _Process, call: Call) -> None:
        (key,) = call.results.items() or [("", 0)]
        if file := self._file_of(call, call.arguments["fd"], is_first=True):
            self._hold(process, key, self._by_file.get(file), call)

    def _map_external(self, process: _Process, call: Call) -> None:
        references = process.references[("memory", call.arguments["memory"])]
        self._hold(process, ("pointer", call.results["pointer"]), references[-1].buffer, call)

    def _file_of(self, call: Call, fd: int, is_first: bool) -> _File | None:
        """At a process's first sight of a file, any other descriptor that it has for it is the runtime's."""
        descriptors = _descriptors(call.pid)
        file = descriptors.pop(fd, None)
        if is_first:
            self._runtimes_descriptors |= {
                (call.pid, n, each) for n, each in descriptors.items() if each == file
            }
        return file


def _stream_of(call: Call) -> Hashable:
    """The special streams, which are small numbers, may mean another stream in each thread."""
    stream = call.arguments.get("stream", 0)
    return stream if stream > 2 else (stream, call.thread, call.function.endswith("_spt"))


def _descriptors(pid: int) -> dict[int, _File]:
    found = {}
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                status = entry.stat()
                found[int(entry.name)] = status.st_dev, status.st_ino
    return found


_EFFECTS: dict[str, Callable[[Holdings, _Process, Call], None]] = {
    name: effect
    for names, effect in {
        "hipMalloc hipExtMallocWithFlags hipMemCreate": Holdings._allocate,
        "hipMallocAsync hipMallocFromPoolAsync": Holdings._take_from_pool,
        "hipFree hipFreeAsync hipIpcCloseMemHandle hsa_amd_ipc_memory_detach": Holdings._free,
        "hipStreamCreate hipStreamCreateWithFlags hipStreamCreateWithPriority": Holdings._name_stream,
        "hipStreamSynchronize hipDeviceSynchronize": Holdings._synchronize,
        "hipDeviceGetDefaultMemPool hipDeviceGetMemPool hipMemPoolCreate": Holdings._name_pool,
        "hipDeviceSetMemPool": Holdings._set_pool,
        "hipMemPoolSetAttribute": Holdings._set_threshold,
        "hipMemPoolTrimTo": Holdings._trim_pool,
        "hipMemPoolDestroy": Holdings._destroy_pool,
        "hipStreamBeginCapture hipStreamBeginCaptureToGraph hipStreamEndCapture": Holdings._capture,
        "hipGraphLaunch": Holdings._launch_graph,
        "hipDeviceGraphMemTrim": Holdings._trim_graphs,
        "hipDeviceReset": Holdings._reset,
        "hipMemMap": Holdings._map,
        "hipMemUnmap": Holdings._unmap,
        "hipMemRetainAllocationHandle": Holdings._retain,
        "hipMemRelease hipDestroyExternalMemory": Holdings._release_handle,
        "hipIpcGetMemHandle hsa_amd_ipc_memory_create hipMemPoolExportPointer": Holdings._export_handle,
        "hipIpcOpenMemHandle hsa_amd_ipc_memory_attach hipMemPoolImportPointer": Holdings._import_handle,
        "hipMemExportToShareableHandle hipMemGetHandleForAddressRange": Holdings._export_file,
        "hsa_amd_portable_export_dmabuf": Holdings._export_file,
        "hipMemImportFromShareableHandle hipImportExternalMemory": Holdings._import_file,
        "hipExternalMemoryGetMappedBuffer": Holdings._map_external,
    }.items()
    for name in names.split()
}
