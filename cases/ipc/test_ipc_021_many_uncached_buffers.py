"""Many uncached buffers can be shared between two GPUs at once.

As RCCL starts, each rank exports an uncached buffer of 6 MiB for every channel, and opens those of its
peers. In one report an export failed, and in another an open, on some starts only. Both ran on machines with
eight GPUs, and we know no cause, so a pass with two processes does not rule them out.
"""

from hip_regress import Bug, Error, KiB, MiB, When, Worker
from hip_regress import case_notes, reproducer, require, under_test
from hip_regress import hipDeviceMallocUncached, hipErrorInvalidDevicePointer, hipErrorInvalidValue

CHANNELS = 32
SIZE = 6 * MiB
SAMPLE = 4 * KiB


@reproducer("IPC-021", gpus=2, no_cuda_reference="CUDA has no uncached device memory")
def test_every_channel_opens(producer: Worker, consumer: Worker) -> None:
    require(consumer.hipDeviceCanAccessPeer(1, 0), "GPU 1 cannot reach GPU 0's memory")
    consumer.hipSetDevice(1)
    buffers = [producer.hipExtMallocWithFlags(SIZE, hipDeviceMallocUncached) for _ in range(CHANNELS)]
    for byte, buffer in enumerate(buffers, 1):
        producer.write(buffer, SAMPLE, byte)
    with under_test():
        handles = [producer.hipIpcGetMemHandle(buffer) for buffer in buffers]
        mappings = [consumer.hipIpcOpenMemHandle(handle) for handle in handles]
        for byte, mapping in enumerate(mappings, 1):
            consumer.expect_bytes(mapping, SAMPLE, byte)
    for mapping in mappings:
        consumer.hipIpcCloseMemHandle(mapping)


case_notes(
    test_every_channel_opens,
    reports=[
        "https://github.com/ROCm/rocm-systems/issues/8178",
        "https://github.com/ROCm/rocm-systems/issues/10609",
    ],
    known=[
        Bug(
            Error("hipIpcGetMemHandle", hipErrorInvalidValue),
            Error("hipIpcOpenMemHandle", hipErrorInvalidDevicePointer),
            title="hipIpcGetMemHandle or hipIpcOpenMemHandle can fail when many uncached buffers are shared",
            trigger=When("hipIpcGetMemHandle", made_with={"flags": hipDeviceMallocUncached}),
            since="7.2",
            reported_on=["7.2.3", "7.2.4"],
            ipc_mode="dmabuf",  # the default there; in legacy mode the same answer may be IPC-007
            intermittent=True,
        )
    ],
)
