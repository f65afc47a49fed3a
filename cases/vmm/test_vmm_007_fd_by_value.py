"""An import takes the descriptor by value, as CUDA's does.

Code ported from CUDA casts the descriptor to a pointer. The other cases pass it in whichever way the runtime
takes it.
"""

from hip_regress import Bug, Crash, Fact, When, Worker
from hip_regress import case_notes, reproducer, under_test
from hip_regress import hipMemHandleTypePosixFileDescriptor


@reproducer("VMM-007")
def test_import_by_value(producer: Worker, consumer: Worker) -> None:
    size = producer.require_vmm()
    handle = producer.hipMemCreate(size, handle_type=hipMemHandleTypePosixFileDescriptor)
    ours = producer.map_handle(handle, size)
    producer.write(ours, size, 0xA1)
    producer.hipMemUnmap(ours, size)
    fd = producer.send_descriptor(producer.hipMemExportToShareableHandle(handle), to=consumer)
    with under_test():
        imported = consumer.hipMemImportFromShareableHandleByValue(fd)
        theirs = consumer.map_handle(imported, size)
        consumer.expect_bytes(theirs, size, 0xA1)
    consumer.hipMemUnmap(theirs, size)


case_notes(
    test_import_by_value,
    reports=["https://github.com/ROCm/rocm-systems/pull/11020"],
    known=[
        Bug(
            Crash("hipMemImportFromShareableHandle", "SIGSEGV"),
            title="hipMemImportFromShareableHandle crashes on a descriptor that is passed by value",
            trigger=When("hipMemImportFromShareableHandle", Fact.BY_VALUE),
            since="6.2",
            fixed_in="7.1",
            cause="CLR's Device::ImportShareableHSAHandle reads the descriptor from the address it is given.",
            where="Device::ImportShareableHSAHandle in CLR's rocdevice.cpp",
            reported_on=["7.0.2"],
        )
    ],
    workaround="Pass the descriptor's address before HIP 7.1, and its value from 7.1 on.",
)
