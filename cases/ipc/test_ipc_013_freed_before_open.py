"""Opening the handle of a freed buffer returns an error.

The producer exports a buffer, frees it and lives on. ROCr's header promises a late importer an error.
"""

from hip_regress import Bug, Fact, Hang, MiB, When, Worker, case_notes, fails_with, reproducer, under_test

SIZE = 16 * MiB  # runtimes carve small buffers from blocks that outlive them


@reproducer("IPC-013")
def test_stale_handle_is_refused(producer: Worker, consumer: Worker) -> None:
    buffer = producer.hipMalloc(SIZE)
    handle = producer.hipIpcGetMemHandle(buffer)
    producer.hipFree(buffer)
    with under_test(), fails_with():
        consumer.hipIpcOpenMemHandle(handle)


case_notes(
    test_stale_handle_is_refused,
    reports=["https://github.com/ROCm/rocm-systems/issues/9827"],
    known=[
        Bug(
            Hang("hipIpcOpenMemHandle"),
            title="hipIpcOpenMemHandle hangs on the handle of a buffer that has been freed",
            trigger=When("hipIpcOpenMemHandle", Fact.GIVEN_BACK),
            since="6.3",
            cause="The exporter's server thread hangs up when it cannot export the buffer. In the importer, "
            "ROCr's IPCRecvHandle (ReceiveDmaBufFd before 7.13) takes the end of the stream for no data yet, "
            "and reads again for ever.",
            where="IPCRecvHandle in ROCr's os_linux.cpp",
            reported_on=["7.14.0"],
            ipc_mode="dmabuf",
        )
    ],
    workaround="Keep the buffer until every importer has said that it has opened it.",
)
