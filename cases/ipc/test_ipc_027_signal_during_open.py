"""A signal does not make hipIpcOpenMemHandle fail.

The importer has a timer that ticks, as under a sampling profiler. Its handler does nothing, and asks for
system calls to be restarted. A child that ends can do the same harm, if the process handles SIGCHLD.

We found this by reading ROCm's source, and know of no report.
"""

import signal

from hip_regress import Bug, Error, Gpu, MemoryHandle, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidDevicePointer


def open_under_a_timer(gpu: Gpu, handle: MemoryHandle, period: float) -> None:
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, period, period)
    try:
        for _ in range(200):
            gpu.hipIpcCloseMemHandle(gpu.hipIpcOpenMemHandle(handle))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@reproducer("IPC-027")
@variants(period={"ticking": 0.001, "no timer": control(0)})
def test_open_is_restarted(producer: Worker, consumer: Worker, period: float) -> None:
    handle = producer.hipIpcGetMemHandle(producer.hipMalloc(4 * MiB))
    consumer.hipIpcCloseMemHandle(consumer.hipIpcOpenMemHandle(handle))
    try:
        with under_test():
            consumer.call(open_under_a_timer, handle, period)
    finally:
        producer.kill()  # An open that is broken off also ends the exporter's server, as in IPC-026.


case_notes(
    test_open_is_restarted,
    known=[
        Bug(
            Error("hipIpcOpenMemHandle", hipErrorInvalidDevicePointer),
            title="hipIpcOpenMemHandle fails when a signal interrupts it",
            trigger=When("hipIpcOpenMemHandle", unseen="while a signal arrives that the process handles"),
            since="6.3",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/5cfa60e03e",
            cause="ROCr's Runtime::IPCClientImport, in runtime.cpp, waits for the exporter on a socket with "
            "a time limit. Linux never restarts such a wait after a signal, and ROCr gives up at EINTR.",
            where="Runtime::IPCClientImport in ROCr's runtime.cpp",
            ipc_mode="dmabuf",
            intermittent=True,
            checked_to="10.0",
        )
    ],
    workaround="Block signals on the calling thread while it opens a handle.",
)
