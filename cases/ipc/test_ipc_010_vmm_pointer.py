"""hipIpcGetMemHandle refuses memory that was mapped with hipMemMap.

It happens when one library replaces hipMalloc with VMM calls and another shares the buffer. Opening such a
handle is reported to crash the kernel and hold VRAM until a reboot, so this case stops at the export.
"""

from hip_regress import Bug, Crash, When, Worker, Wrong
from hip_regress import case_notes, fails_with, reproducer, under_test
from hip_regress import hipErrorInvalidValue


@reproducer("IPC-010", harmful="a handle made from VMM memory is reported to end in a kernel crash")
def test_vmm_memory_is_refused(producer: Worker) -> None:
    granule = producer.require_vmm()
    address = producer.map_handle(producer.hipMemCreate(granule), granule)
    with under_test(), fails_with(hipErrorInvalidValue):
        producer.hipIpcGetMemHandle(address)
    producer.hipMemUnmap(address, granule)  # see VMM-032


TRIGGER = When("hipIpcGetMemHandle", made_by="hipMemMap")

case_notes(
    test_vmm_memory_is_refused,
    reports=["https://github.com/ROCm/clr/issues/265"],
    known=[
        Bug(
            Wrong("hipIpcGetMemHandle"),
            title="hipIpcGetMemHandle reports success for memory that was mapped with hipMemMap",
            trigger=TRIGGER,
            since="6.1",
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/b5fadf9cd",
            cause="The driver refuses the export, since a reservation is pinned host memory to it. "
            "CLR's Device::IpcCreate drops the refusal (IPC-006).",
            where="Device::IpcCreate in CLR's device.cpp",
        ),
        Bug(
            Wrong("hipIpcGetMemHandle"),
            title="hipIpcGetMemHandle exports another allocation when it is given a VMM mapping",
            trigger=TRIGGER,
            since="6.4",
            fixed_in="7.2",  # or in 7.1: ROCr stopped finding a block to export, and 7.13 added the check
            fix="https://github.com/ROCm/rocm-systems/pull/305",
            cause="CLR's Device::IpcCreate does not check the kind of memory. A reservation now has a null "
            "driver handle, which kfd_ipc_export_as_handle takes for the process's first allocation.",
            where="Device::IpcCreate in CLR's device.cpp",
            reported_on=["7.0.0"],
            ipc_mode="legacy",
            driver="amdgpu-dkms",
        ),
        Bug(
            Crash("hipIpcGetMemHandle", "SIGABRT"),
            title="hipIpcGetMemHandle of a VMM mapping aborts on an assertion",
            trigger=TRIGGER,
            since="6.3",
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/4263",
            cause="The driver refuses the export, and ROCr's Runtime::IPCCreate asserts on the export's "
            "offset, which was never set, before it looks at the result. So it can pass by chance. "
            "AMD's builds have no assertions, and return the error.",
            where="Runtime::IPCCreate in ROCr's runtime.cpp",
            intermittent=True,
            ipc_mode="dmabuf",
            build="assertions",
        ),
    ],
    workaround="Share VMM memory with hipMemExportToShareableHandle, as VMM-001 does.",
)
