"""Opening a handle twice gives one pointer, good until the second close.

CUDA counts references to one mapping, and AMD's own suite asks the same of HIP.
"""

from hip_regress import Bug, Fact, KiB, When, Worker, Wrong, case_notes, expect, reproducer, under_test

SIZE = 1 * KiB


@reproducer("IPC-005")
def test_opens_are_counted(producer: Worker, consumer: Worker) -> None:
    buffer = producer.hipMalloc(SIZE)
    producer.write(buffer, SIZE, 0xA1)
    handle = producer.hipIpcGetMemHandle(buffer)
    first = consumer.hipIpcOpenMemHandle(handle)
    with under_test():
        second = consumer.hipIpcOpenMemHandle(handle)
        expect("second pointer", second, equals=first)
        consumer.hipIpcCloseMemHandle(first)
        consumer.expect_bytes(second, SIZE, 0xA1)
        consumer.hipIpcCloseMemHandle(second)


case_notes(
    test_opens_are_counted,
    reports=[
        "https://github.com/ROCm/rocm-systems/blob/develop/projects/hip-tests/catch/unit/device/hipIpcCloseMemHandle.cc"
    ],
    known=[
        Bug(
            Wrong("second pointer"),
            title="hipIpcOpenMemHandle gives a second pointer for a handle that is already open",
            trigger=When("hipIpcOpenMemHandle", Fact.ALREADY_OPEN),
            fixed_in="7.2",  # or earlier in 7.x: this is the first release that we checked
            cause="CLR's Device::IpcAttach imports first, and then looks for an earlier import at the same "
            "address. There never is one: the thunk reserves fresh addresses for each import.",
            where="Device::IpcAttach in CLR's device.cpp",
        )
    ],
    workaround="Open each handle once, and keep a table from handles to pointers.",
)
