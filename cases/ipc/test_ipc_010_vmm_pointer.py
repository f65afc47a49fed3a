"""hipIpcGetMemHandle refuses memory that was mapped with hipMemMap.

It happens when one library replaces hipMalloc with VMM calls and another shares the buffer. Opening such a
handle is reported to crash the kernel and hold VRAM until a reboot, so this case stops at the export.
"""

from hip_regress import Bug, Wrong, fails_with, hipErrorInvalidValue, reproducer, under_test


@reproducer(
    "IPC-010",
    reports=["https://github.com/ROCm/clr/issues/265"],
    known=[
        Bug(
            Wrong("hipIpcGetMemHandle"),
            since="6.1",
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/b5fadf9cd",
            cause="The driver refuses the export, since a reservation is pinned host memory to it. "
            "CLR's Device::IpcCreate drops the refusal (IPC-006).",
            seen_virtual=["6.1.0"],
        ),
        Bug(
            Wrong("hipIpcGetMemHandle"),
            since="6.4",
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/4263",
            cause="CLR's Device::IpcCreate does not check the kind of memory. A reservation now has a null "
            "driver handle, which kfd_ipc_export_as_handle takes for the process's first allocation.",
            reported_on=["7.0.0"],
        ),
    ],
    workaround="Share VMM memory with hipMemExportToShareableHandle, as VMM-001 does.",
    harmful="a handle made from VMM memory is reported to end in a kernel crash",
)
def test_vmm_memory_is_refused(producer):
    granule = producer.require_vmm()
    address = producer.map_handle(producer.hipMemCreate(granule), granule)
    with under_test(), fails_with(hipErrorInvalidValue):
        producer.hipIpcGetMemHandle(address)
