"""An exporter survives an importer that is killed while it opens a handle.

One client of a server is killed at a bad moment, and the others must still get their buffers. The case stops
the exporter for a while, so that the importer is sure to die before its answer. The exporter treats SIGPIPE
as a C program does. One that ignores it, as Python does, lives on, but nobody can open its handles any more.
The signal strikes a thread of ROCr's, so a call that is named with the crash has no part in it.

We found this by reading ROCm's source, and know of no report.
"""

import os
import signal
import threading

from hip_regress import Bug, Crash, Error, Gpu, MemoryHandle, MiB, When, Worker, Workers
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidDevicePointer

SIZE = 4 * MiB


def restore_sigpipe(gpu: Gpu) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)


def begin_to_open(gpu: Gpu, handle: MemoryHandle) -> None:
    opener = threading.Thread(target=gpu.hipIpcOpenMemHandle, args=[handle], daemon=True)
    opener.start()
    opener.join(timeout=0.3)


@reproducer("IPC-026", no_cuda_reference="the case kills a process in the middle of a call")
@variants(killed=["during its open", control("after its open")])
def test_exporter_outlives_an_importer(
    producer: Worker, consumer: Worker, workers: Workers, killed: str
) -> None:
    producer.call(restore_sigpipe)
    buffer = producer.hipMalloc(SIZE)
    producer.write(buffer, SIZE, 0xA1)
    handle = producer.hipIpcGetMemHandle(buffer)
    victim = workers.spawn("victim")
    victim.hipMalloc(SIZE)
    if killed == "after its open":
        victim.hipIpcOpenMemHandle(handle)
    with under_test():
        os.kill(producer.pid, signal.SIGSTOP)
        try:
            if killed == "during its open":
                victim.call(begin_to_open, handle)
            victim.kill()
        finally:
            os.kill(producer.pid, signal.SIGCONT)
        try:
            consumer.expect_bytes(consumer.hipIpcOpenMemHandle(handle), SIZE, 0xA1)
        finally:
            producer.hipGetDevice()  # The open can fail before the exporter's death is noticed.


case_notes(
    test_exporter_outlives_an_importer,
    known=[
        Bug(
            Crash(signal="SIGPIPE"),
            Error("hipIpcOpenMemHandle", hipErrorInvalidDevicePointer),
            title="An importer that is killed in hipIpcOpenMemHandle takes down the exporter's IPC server",
            trigger=When("hipIpcGetMemHandle", unseen="for an importer that dies while it opens the handle"),
            since="6.3",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/3c63cf521b",
            cause="ROCr's Runtime::AsyncIPCSockServerConnLoop, in runtime.cpp, sends the dma-buf without "
            "MSG_NOSIGNAL. If the process survives that, the loop ends for good at the failed exchange.",
            where="Runtime::AsyncIPCSockServerConnLoop in ROCr's runtime.cpp",
            ipc_mode="dmabuf",
            intermittent=True,
            checked_to="10.0",
        )
    ],
    workaround="Set HSA_ENABLE_IPC_MODE_LEGACY=1, if the driver is AMD's own.",
)
