"""An imported pointer belongs to the device that opened it.

The buffer is on GPU 0, and the consumer opens it with GPU 1 current. Libraries ask a pointer for its
device to choose where to work on it.
"""

from hip_regress import Bug, Error, Fact, MiB, When, Worker, Wrong
from hip_regress import case_notes, expect, reproducer, require, under_test
from hip_regress import hipErrorOutOfMemory


@reproducer(
    "IPC-015",
    gpus=2,
    no_cuda_reference="the rule comes from AMD's fix, and has not been tried on two NVIDIA GPUs",
)
def test_import_carries_the_current_device(producer: Worker, consumer: Worker) -> None:
    require(consumer.hipDeviceCanAccessPeer(1, 0), "GPU 1 cannot reach GPU 0's memory")
    handle = producer.hipIpcGetMemHandle(producer.hipMalloc(4 * MiB))
    consumer.hipSetDevice(1)
    with under_test():
        mapping = consumer.hipIpcOpenMemHandle(handle)
        expect("the pointer's device", consumer.hipPointerGetAttributes(mapping), equals=1)


case_notes(
    test_import_carries_the_current_device,
    reports=["https://github.com/ROCm/clr/commit/c398c7551"],
    known=[
        Bug(
            Error("hipPointerGetAttributes", hipErrorOutOfMemory),
            Wrong("the pointer's device"),
            title="hipIpcOpenMemHandle does not record which device opened the buffer",
            trigger=When(
                "hipPointerGetAttributes",
                made_by="hipIpcOpenMemHandle",
                earlier=When("hipIpcOpenMemHandle", Fact.OTHER_GPU),
            ),
            fixed_in="6.1",
            fix="https://github.com/ROCm/clr/commit/c398c7551",
            cause="hipIpcOpenMemHandle never sets the import's device number, so it stays 0. "
            "hipPointerGetAttributes then imports the buffer again for GPU 0, through a stale pointer to "
            "the handle, and fails unless those bytes happen to survive on the stack.",
            where="hipIpcOpenMemHandle in CLR's hip_memory.cpp",
        )
    ],
)
