"""What counts as kept by the runtime in a process, with this process playing the runtime."""

import ctypes
import mmap
import os
from pathlib import Path

import pytest

from hip_regress import GiB, MiB
from hip_regress._calls.call import Call
from hip_regress._diagnose.remnants import Remnants
from hip_regress._state.state import State
from hip_regress._state.verbs import apply


class Process:
    def __init__(self):
        self.state = State()
        self.remnants = Remnants(self.state)

    def call(self, function, inside=lambda: None, results=(), **arguments):
        self.remnants.begin(os.getpid(), 1)
        inside()
        call = Call(function, "main", 1, arguments, dict(results))
        apply(self.state, call)
        self.remnants.add(call)
        self.remnants.end(os.getpid(), 1)

    def exit(self):
        self.remnants.conclude(os.getpid(), "main")
        return [(found.resource, found.amount, found.givers[-1].function) for found in self.remnants.found]


@pytest.mark.parametrize("mistake", [None, "kept the buffer", "opened it itself", "closed late"])
def test_a_descriptor_leaks_if_a_call_opened_it_for_what_was_given_back(tmp_path, mistake):
    (buffers := tmp_path / "gpu-0/buffers").mkdir(parents=True)
    process, files = Process(), []

    def open_one():
        files.append(Path(buffers, str(len(files))).open("w"))  # noqa: SIM115

    for pointer in (GiB, 2 * GiB, 3 * GiB):
        process.call("hipMalloc", size=4 * MiB, results={"pointer": pointer})
        if mistake == "opened it itself":
            open_one()
        inside = (lambda: None) if mistake == "opened it itself" else open_one
        process.call("hipIpcGetMemHandle", inside, {"handle": b"%d" % pointer}, pointer=pointer)
        if mistake != "kept the buffer":
            process.call("hipFree", pointer=pointer)
        if mistake == "closed late":
            files[-1].close()
    found = process.exit()
    for file in files:
        file.close()
    assert found == ([] if mistake else [("descriptors", 3, "hipFree")])


@pytest.mark.parametrize("then", ["kept", "unmapped late", "used again", "touched only later"])
def test_pinned_memory_leaks_if_its_pages_stay_from_the_free_to_the_exit(then):
    process, size = Process(), 48 * MiB
    with mmap.mmap(-1, size) as pages:
        pointer = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        process.call("hipHostMalloc", size=size, results={"pointer": pointer})
        if then != "touched only later":
            ctypes.memset(pointer, 1, size)
        process.call("hipHostFree", pointer=pointer)
        ctypes.memset(pointer, 1, size)
        if then == "unmapped late":
            pages.close()
        elif then == "used again":
            process.call("hipHostMalloc", size=size, results={"pointer": pointer})
        assert process.exit() == ([("shared memory", size, "hipHostFree")] if then == "kept" else [])
