"""A small buffer's handle can be opened after another exported buffer is freed.

A producer sends two small tensors, and frees the first when the consumer is done with it. The consumer must
still be able to open the second. The runtime has cut both from one block.

Our hunt found this, and we know of no public report.
"""

from hip_regress import Bug, Error, KiB, MiB, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidDevicePointer

BLOCK = 2 * MiB


@reproducer("IPC-037")
@variants(size={"small": 4 * KiB, "a block each": control(BLOCK)})
def test_handle_outlives_its_neighbour(producer: Worker, consumer: Worker, size: int) -> None:
    first, second = producer.hipMalloc(size), producer.hipMalloc(size)
    producer.write(second, KiB, 0xA1)
    producer.hipIpcGetMemHandle(first)
    handle = producer.hipIpcGetMemHandle(second)
    producer.hipFree(first)
    with under_test():
        consumer.expect_bytes(consumer.hipIpcOpenMemHandle(handle), KiB, 0xA1)


EXPORT = When("hipIpcGetMemHandle", size_below=BLOCK)
SECOND_EXPORT = When("hipIpcGetMemHandle", size_below=BLOCK, earlier=EXPORT)

case_notes(
    test_handle_outlives_its_neighbour,
    known=[
        Bug(
            Error("hipIpcOpenMemHandle", hipErrorInvalidDevicePointer),
            title="hipFree of one small exported buffer invalidates the IPC handles of its neighbours",
            trigger=When("hipFree", after="hipIpcGetMemHandle", size_below=BLOCK, earlier=SECOND_EXPORT),
            since="7.2",
            introduced_by="https://github.com/ROCm/rocm-systems/commit/c23c320b4d",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/6151",
            cause="ROCr's Runtime::IPCCreate, in runtime.cpp, puts a tag on the whole block, and the "
            "importer compares its handle with that. Runtime::FreeMemory clears the tag when one buffer "
            "of the block is freed.",
            where="Runtime::FreeMemory in ROCr's runtime.cpp",
            ipc_mode="dmabuf",
        )
    ],
    workaround="Make each buffer that you export 2 MiB or more, or free none until every handle is open.",
)
