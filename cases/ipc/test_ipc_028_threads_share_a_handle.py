"""Threads can open and close the same handle side by side.

Opens of one handle are counted (IPC-005), so each thread of a server may open a client's buffer for a
request, and close it afterwards. One thread's open then meets another's last close.

CUDA 13.3 fails this case too, though with an error (already mapped). It counts as a bug since ROCm uses freed
memory and crashes, while HIP's manual lets threads share a device, and a process open a handle again.

We found this by reading ROCm's source, and know of no report.
"""

from collections.abc import Iterator

from hip_regress import Bug, Crash, Error, Fact, Gpu, Hang, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidValue


@reproducer("IPC-028", no_cuda_reference="on an H200, CUDA refused one of the opens with error 208")
@variants(threads=[4, control(1)])
def test_opens_race_with_closes(producer: Worker, consumer: Worker, threads: int) -> None:
    handle = producer.hipIpcGetMemHandle(producer.hipMalloc(4 * MiB))

    def open_and_close(gpu: Gpu, rounds: Iterator[int]) -> None:
        for _ in rounds:
            gpu.hipIpcCloseMemHandle(gpu.hipIpcOpenMemHandle(handle))

    try:
        with under_test():
            consumer.race(open_and_close, threads=threads, rounds=400 * threads)
            consumer.exit()
    finally:
        producer.kill()  # A crash during an open may end the exporter's server, as in IPC-026.


USE_AFTER_FREE = (
    Error("hipIpcCloseMemHandle", hipErrorInvalidValue),
    *(
        Crash(call, signal)
        for call in ("hipIpcOpenMemHandle", "hipIpcCloseMemHandle", "exit")
        for signal in ("SIGSEGV", "SIGABRT")
    ),
    Hang("hipIpcCloseMemHandle"),
)
TRIGGER = When("hipIpcOpenMemHandle", Fact.THREADS, unseen="while another thread closes an import")

case_notes(
    test_opens_race_with_closes,
    known=[
        Bug(
            *USE_AFTER_FREE,
            title="hipIpcOpenMemHandle uses freed memory when it races with hipIpcCloseMemHandle",
            trigger=TRIGGER,
            since="6.2",  # Until then a close kept its addresses, as IPC-001 tells.
            fixed_in="7.2",  # or earlier in 7.x, with the table that mended IPC-005
            cause="CLR's Device::IpcDetach frees the import, and only then takes its address out of the map. "
            "An open that is given the same address in between finds the freed import there.",
            where="Device::IpcDetach in CLR's device.cpp",
            intermittent=True,
        ),
        Bug(
            *USE_AFTER_FREE,
            title="hipIpcOpenMemHandle uses freed memory when it races with hipIpcCloseMemHandle",
            trigger=TRIGGER,
            since="7.2",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/81a566e397",
            cause="hipIpcOpenMemHandle, in hip_memory.cpp, finds the import in a table and retains it, with "
            "no lock across the two. The last close takes it out of that table only as it destroys it.",
            where="hipIpcOpenMemHandle in CLR's hip_memory.cpp",
            intermittent=True,
            checked_to="10.0",
        ),
    ],
    workaround="Hold one lock of your own around every open and close.",
)
