"""Exporting a buffer again does not disturb a process that is opening it.

PyTorch's DataLoader exports a dataset once for each of its workers, while the earlier ones open it. In the
report either call could fail under load, or the open succeeded and mapped some other memory. On 7.12 it takes
no race: only a buffer's first handle can be opened.
"""

from collections.abc import Iterator

from hip_regress import Bug, Error, Fact, Gpu, KiB, MiB, When, Worker, Wrong
from hip_regress import case_notes, reproducer, rounds, under_test
from hip_regress import hipErrorInvalidDevicePointer, hipErrorInvalidValue

SIZE = 4 * MiB
SAMPLE = 4 * KiB


@reproducer("IPC-014")
def test_open_during_exports(producer: Worker, consumer: Worker) -> None:
    buffer = producer.hipMalloc(SIZE)
    producer.write(buffer, SAMPLE, 0xA1)

    def export_again(gpu: Gpu, rounds: Iterator[int]) -> None:
        for _ in rounds:
            gpu.hipIpcGetMemHandle(buffer)

    with under_test(), producer.meanwhile(export_again):
        for _ in rounds(50):
            mapping = consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(buffer))
            consumer.expect_bytes(mapping, SAMPLE, 0xA1)
            consumer.hipIpcCloseMemHandle(mapping)


RACE = (
    Error("hipIpcGetMemHandle", hipErrorInvalidValue),
    Error("hipIpcOpenMemHandle", hipErrorInvalidDevicePointer),
    Wrong("bytes"),
)
OVERLAP = "hipIpcGetMemHandle and hipIpcOpenMemHandle of one buffer go wrong when they overlap"
TRIGGER = When("hipIpcGetMemHandle", Fact.THREADS, after="hipIpcGetMemHandle")

case_notes(
    test_open_during_exports,
    reports=["https://github.com/ROCm/rocm-systems/issues/11892"],
    known=[
        Bug(
            Error("hipIpcOpenMemHandle", hipErrorInvalidDevicePointer),
            title="hipIpcGetMemHandle gives a handle that cannot be opened when it exports a buffer again",
            trigger=When("hipIpcOpenMemHandle", after="hipIpcGetMemHandle", times=2),
            since="7.12",
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/4568",
            cause="ROCr's Runtime::IPCCreate puts a new random tag in every handle, but the buffer keeps its "
            "first. The importer compares the two, and refuses.",
            where="Runtime::IPCCreate in ROCr's runtime.cpp",
            ipc_mode="dmabuf",
        ),
        # The race is reported on 10.0, but exports and opens have tagged the buffer since 7.2.
        Bug(
            *RACE,
            title=OVERLAP,
            trigger=TRIGGER,
            since="7.2",
            fixed_in="7.12",
            ipc_mode="dmabuf",
            intermittent=True,
        ),
        Bug(
            *RACE,
            title=OVERLAP,
            trigger=TRIGGER,
            since="7.13",
            reported_on=["10.0"],
            ipc_mode="dmabuf",
            intermittent=True,
        ),
    ],
    workaround="Export each buffer once, and give every importer that handle.",
)
