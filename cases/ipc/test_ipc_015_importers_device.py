"""An imported pointer belongs to the device that opened it.

The buffer is on GPU 0, and the consumer opens it with GPU 1 current. Libraries ask a pointer for its
device to choose where to work on it.
"""

from hip_regress import Bug, Error, MiB, Wrong, expect, reproducer, under_test


@reproducer(
    "IPC-015",
    reports=["https://github.com/ROCm/clr/commit/c398c7551"],
    known=[
        Bug(
            Wrong("the pointer's device"),
            fixed_in="6.1",
            fix="https://github.com/ROCm/clr/commit/c398c7551",
            cause="hipIpcOpenMemHandle never sets the import's device number, so it stays 0.",
            seen_virtual=["6.0.2"],
        )
    ],
    blocked_by={"IPC-007": Error()},
    gpus=2,
    no_cuda_reference="the rule comes from AMD's fix, and has not been tried on two NVIDIA GPUs",
)
def test_import_carries_the_current_device(producer, consumer):
    handle = producer.hipIpcGetMemHandle(producer.hipMalloc(4 * MiB))
    consumer.hipSetDevice(1)
    with under_test():
        mapping = consumer.hipIpcOpenMemHandle(handle)
        expect("the pointer's device", consumer.hipPointerGetAttributes(mapping), equals=1)
