"""A buffer of more than 2 GiB can be opened.

In dma-buf mode the importer spins for ever instead. Model weights and caches are often this large.
"""

from hip_regress import Bug, GiB, Hang, KiB, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants

TAIL = 4 * KiB


@reproducer("IPC-012")
@variants(size={"just over 2 GiB": 2 * GiB + 2 * MiB, "just under": control(2 * GiB - 2 * MiB)})
def test_large_buffer_opens(producer: Worker, consumer: Worker, size: int) -> None:
    buffer = producer.hipMalloc(size)
    producer.write(buffer + (size - TAIL), TAIL, 0xA1)
    with under_test():
        mapping = consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(buffer))
        consumer.expect_bytes(mapping + (size - TAIL), TAIL, 0xA1)


TRIGGER = When("hipIpcOpenMemHandle", size_from=2 * GiB)

case_notes(
    test_large_buffer_opens,
    reports=[
        "https://github.com/ROCm/rocm-systems/pull/1945",
        "https://github.com/ROCm/rocm-systems/pull/4114",
    ],
    known=[
        Bug(
            Hang("hipIpcOpenMemHandle"),
            title="hipIpcOpenMemHandle hangs on a buffer of more than 2 GiB",
            trigger=TRIGGER,
            since="6.3",
            fixed_in="7.2",
            fix="https://github.com/ROCm/rocm-systems/pull/1999",
            cause="ROCr's Runtime::IPCCreate keeps the size in an int. The exporter's server thread fails on "
            "the overflowed size and hangs up, which the importer never notices (IPC-013).",
            where="Runtime::IPCCreate in ROCr's runtime.cpp",
            ipc_mode="dmabuf",
            blocks=[Hang("hipIpcOpenMemHandle")],
            blocks_from_size=2 * GiB,
        ),
        Bug(
            Hang("hipIpcOpenMemHandle"),
            title="hipIpcOpenMemHandle hangs on a buffer of more than 2 GiB",
            trigger=TRIGGER,
            since="7.9",
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/3211",
            cause="ROCr's Runtime::IPCCreate keeps the size in an int, as it did before 7.2, and the "
            "importer never notices that the exporter hangs up (IPC-013). The development branch, which "
            "these releases come from, was fixed again.",
            where="Runtime::IPCCreate in ROCr's runtime.cpp",
            reported_on=["7.12"],
            ipc_mode="dmabuf",
            blocks=[Hang("hipIpcOpenMemHandle")],
            blocks_from_size=2 * GiB,
        ),
    ],
    workaround="Share buffers of less than 2 GiB, or set HSA_ENABLE_IPC_MODE_LEGACY=1.",
)
