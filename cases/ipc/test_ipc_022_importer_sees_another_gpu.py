"""A process that sees only another GPU can open a handle.

Launchers give each rank one GPU through HIP_VISIBLE_DEVICES. The buffer is on GPU 0, and the consumer sees
GPU 1 alone. In the report, an open on the second of two Radeon cards failed, although they could copy to each
other. We know no cause.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker, Workers
from hip_regress import case_notes, expect, reproducer, require, under_test
from hip_regress import hipErrorInvalidDevicePointer

SIZE = 2 * MiB


@reproducer("IPC-022", gpus=2, no_cuda_reference="CUDA ignores HIP_VISIBLE_DEVICES")
def test_hidden_gpus_buffer_opens(producer: Worker, workers: Workers) -> None:
    require(producer.hipDeviceCanAccessPeer(1, 0), "GPU 1 cannot reach GPU 0's memory")
    buffer = producer.hipMalloc(SIZE)
    producer.write(buffer, SIZE, 0xA1)
    handle = producer.hipIpcGetMemHandle(buffer)
    consumer = workers.spawn("consumer", env={"HIP_VISIBLE_DEVICES": "1"})
    expect("the consumer's GPUs", consumer.hipGetDeviceCount(), equals=1)
    with under_test():
        consumer.expect_bytes(consumer.hipIpcOpenMemHandle(handle), SIZE, 0xA1)


case_notes(
    test_hidden_gpus_buffer_opens,
    reports=["https://github.com/ROCm/ROCR-Runtime/issues/355"],
    known=[
        Bug(
            Error("hipIpcOpenMemHandle", hipErrorInvalidDevicePointer),
            title="hipIpcOpenMemHandle fails in a process that sees only another GPU",
            trigger=When("hipIpcOpenMemHandle", Fact.UNSEEN_GPU),
            since="7.2",
            reported_on=["7.2.3"],
            ipc_mode="dmabuf",
            driver="mainline",
            target="gfx1201",
        )
    ],
)
