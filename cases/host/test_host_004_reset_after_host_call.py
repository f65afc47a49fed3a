"""A process whose kernel used malloc or printf can reset the device and exit.

The host serves both calls, through buffers that HIP makes when a kernel first needs them. In the reports,
hipDeviceReset freed such buffers, and HIP used or freed them again later.
"""

from hip_regress import Bug, Crash, When, Worker, case_notes, control, reproducer, under_test, variants


@reproducer("HOST-004")
@variants(kernel={"malloc": "store_through_heap", "printf": "store_and_print", "neither": control("stamp")})
def test_reset_then_exit(worker: Worker, kernel: str) -> None:
    word = worker.hipMalloc(4)
    worker.launch(worker.load_kernel(kernel), 1, 1, word, 1, 0xA1A1A1A1)
    worker.hipDeviceSynchronize()
    worker.expect_bytes(word, 4, 0xA1)
    with under_test():
        worker.hipDeviceReset()
        worker.exit()


CAUSE = (
    "CLR lists the blocks that it allocates for a kernel's malloc. hipDeviceReset frees them and leaves the "
    "list, so ~Device releases them again."
)
TRIGGER = When("hipDeviceReset", earlier="hipModuleLaunchKernel", unseen="after a kernel has used malloc")

case_notes(
    test_reset_then_exit,
    reports=[
        "https://github.com/ROCm/rocm-systems/pull/1495",
        "https://github.com/ROCm/rocm-systems/pull/3789",
    ],
    known=[
        Bug(
            Crash("exit", "SIGSEGV"),
            title="hipDeviceReset after a kernel's malloc makes the process crash as it exits",
            trigger=TRIGGER,
            variant="malloc",
            since="7.0",  # 6.4.3 keeps no list of these blocks
            fixed_in="7.1.1",
            fix="https://github.com/ROCm/rocm-systems/pull/1495",
            cause=CAUSE,
            where="Device::~Device in CLR's device.cpp",
            reported_on=["7.1"],
        ),
        Bug(
            Crash("exit", "SIGSEGV"),
            title="hipDeviceReset after a kernel's malloc makes the process crash as it exits",
            trigger=TRIGGER,
            variant="malloc",
            since="7.2",
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/3789",
            cause=CAUSE,
            where="Device::~Device in CLR's device.cpp",
        ),
    ],
    workaround="Leave out hipDeviceReset. The exit frees everything anyway.",
)
