"""A process that has exported a buffer exits cleanly.

In dma-buf mode an exporter runs a server thread. If that thread is a millisecond or two late while the
runtime shuts down, it corrupts the heap. That is rare, so the case makes it wait for a busy core.
"""

import contextlib
import os
from collections.abc import Iterator

from hip_regress import Bug, Crash, Gpu, MiB, Pointer, When, Worker, case_notes, reproducer, under_test


def export_with_a_late_server(gpu: Gpu, buffer: Pointer) -> None:
    busy, *free = sorted(os.sched_getaffinity(0))
    earlier = os.listdir("/proc/self/task")
    gpu.hipIpcGetMemHandle(buffer)
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), free if free and thread in earlier else [busy])
            if thread not in earlier:  # when it wakes, it must wait for its turn
                os.sched_setscheduler(int(thread), os.SCHED_BATCH, os.sched_param(0))


def keep_the_first_core_busy(gpu: Gpu, rounds: Iterator[int]) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for _ in rounds:
        gpu.hipGetDevice()


@reproducer("IPC-017")
def test_exporter_exits_cleanly(producer: Worker, worker: Worker) -> None:
    producer.call(export_with_a_late_server, producer.hipMalloc(4 * MiB))
    with worker.meanwhile(keep_the_first_core_busy), under_test():
        producer.exit()


case_notes(
    test_exporter_exits_cleanly,
    known=[
        Bug(
            Crash("exit", "SIGABRT"),
            title="hipIpcGetMemHandle starts a server thread that can abort the process as it exits",
            trigger=When(
                "exit", earlier=["hipIpcGetMemHandle", "hipMemPoolExportPointer", "hsa_amd_ipc_memory_create"]
            ),
            since="6.3",
            fixed_in="7.12",
            fix="https://github.com/ROCm/rocm-systems/pull/3256",
            cause="ROCr's Runtime::Unload tells the IPC server thread to end, and does not wait for it. The "
            "thread then clears ipc_sock_server_conns_, which Runtime::Release may have freed already.",
            where="Runtime::Unload in ROCr's runtime.cpp",
            ipc_mode="dmabuf",
            intermittent=True,
            blocks=[Crash("exit", "SIGABRT")],
            blocks_after=["hipIpcGetMemHandle", "hipMemPoolExportPointer"],
        )
    ],
    workaround="End the exporter with _exit, or set HSA_ENABLE_IPC_MODE_LEGACY=1.",
)
