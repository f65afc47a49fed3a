"""Exporting a buffer again does not disturb a process that is opening it.

PyTorch's DataLoader exports a dataset once for each of its workers, while the earlier ones open it. In the
report either call could fail under load, or the open succeeded and mapped some other memory.
"""

from hip_regress import (
    Bug,
    Error,
    KiB,
    MiB,
    Wrong,
    hipErrorInvalidDevicePointer,
    hipErrorInvalidValue,
    reproducer,
    rounds,
    under_test,
)

SIZE = 4 * MiB
SAMPLE = 4 * KiB


@reproducer(
    "IPC-014",
    reports=["https://github.com/ROCm/rocm-systems/issues/11892"],
    known=[
        Bug(
            Error("hipIpcGetMemHandle", hipErrorInvalidValue),
            Error("hipIpcOpenMemHandle", hipErrorInvalidDevicePointer),
            Wrong("bytes"),
            since="7.2",  # the first release whose exports and opens tag the buffer
            reported_on=["10.0"],
            ipc_mode="dmabuf",
            intermittent=True,
        )
    ],
    workaround="Export each buffer once, and give every importer that handle.",
)
def test_open_during_exports(producer, consumer):
    buffer = producer.hipMalloc(SIZE)
    producer.write(buffer, SAMPLE, 0xA1)

    def export_again(gpu, rounds):
        for _ in rounds:
            gpu.hipIpcGetMemHandle(buffer)

    with under_test(), producer.meanwhile(export_again):
        for _ in rounds(50):
            mapping = consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(buffer))
            consumer.expect_bytes(mapping, SAMPLE, 0xA1)
            consumer.hipIpcCloseMemHandle(mapping)
