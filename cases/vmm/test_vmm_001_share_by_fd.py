"""A VMM allocation can be shared by file descriptor.

The device advertises VMM. A producer creates an allocation with the POSIX descriptor handle type, exports it
and sends the descriptor over a Unix socket. A consumer imports and maps it. Each must see the other's bytes.
"""

from hip_regress import Bug, Error, When, Worker
from hip_regress import case_notes, reproducer, under_test
from hip_regress import hipErrorNotSupported, hipMemHandleTypePosixFileDescriptor


@reproducer("VMM-001")
def test_each_sees_the_others_bytes(producer: Worker, consumer: Worker) -> None:
    granule = producer.require_vmm()
    size = 2 * granule
    with under_test():
        handle = producer.hipMemCreate(size, handle_type=hipMemHandleTypePosixFileDescriptor)
        ours = producer.map_handle(handle, size)
        fd = producer.send_descriptor(producer.hipMemExportToShareableHandle(handle), to=consumer)
        theirs = consumer.map_handle(consumer.hipMemImportFromShareableHandle(fd), size)
        producer.write(ours, granule, 0xA1)
        consumer.write(theirs + granule, granule, 0xB2)
        consumer.expect_bytes(theirs, granule, 0xA1)
        producer.expect_bytes(ours + granule, granule, 0xB2)
    consumer.hipMemUnmap(theirs, size)
    producer.hipMemUnmap(ours, size)


case_notes(
    test_each_sees_the_others_bytes,
    reports=["https://github.com/ROCm/hip/issues/3584"],
    known=[
        Bug(
            Error("hipMemCreate", hipErrorNotSupported),
            title="hipMemCreate refuses hipMemHandleTypePosixFileDescriptor",
            trigger=When("hipMemCreate", given={"handle_type": hipMemHandleTypePosixFileDescriptor}),
            since="6.1",
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/56ebf5157",
            cause="hipMemCreate refuses every handle type but none; export and import are not implemented.",
            where="hipMemCreate in CLR's hip_vm.cpp",
            reported_on=["6.1.0"],
            blocks=[Error("hipMemCreate", hipErrorNotSupported)],
        )
    ],
    workaround="Share hipMalloc memory with hipIpcGetMemHandle.",
)
