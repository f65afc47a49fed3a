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
            fix="https://github.com/ROCm/rocm-systems/pull/4263",
            cause="CLR's Device::IpcCreate finds the mapping in the table that also holds hipMalloc's "
            "buffers, and exports it without looking at its kind.",
            seen_virtual=["6.1.0", "6.3.3"],
            reported_on=["7.0.0"],
            ipc_mode="legacy",
        )
    ],
    workaround="Share VMM memory with hipMemExportToShareableHandle, as VMM-001 does.",
    harmful="a handle made from VMM memory is reported to end in a kernel crash",
)
def test_vmm_memory_is_refused(producer):
    granule = producer.require_vmm()
    address = producer.map_handle(producer.hipMemCreate(granule), granule)
    with under_test(), fails_with(hipErrorInvalidValue):
        producer.hipIpcGetMemHandle(address)
