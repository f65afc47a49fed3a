"""IPC works on a mainline kernel.

Legacy IPC uses two driver calls that only AMD's out-of-tree driver has. Distributions' kernels lack them.
"""

from hip_regress import Bug, Error, MiB, When, Worker
from hip_regress import case_notes, reproducer, under_test
from hip_regress import hipErrorInvalidDevicePointer, hipErrorInvalidValue, hipErrorOutOfMemory

SIZE = 4 * MiB


@reproducer(
    "IPC-007", driver="mainline", no_cuda_reference="it is about the two builds of AMD's kernel driver"
)
def test_buffer_is_shared(producer: Worker, consumer: Worker) -> None:
    buffer = producer.hipMalloc(SIZE)
    producer.write(buffer, SIZE, 0xA1)
    with under_test():
        mapping = consumer.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(buffer))
        consumer.expect_bytes(mapping, SIZE, 0xA1)


case_notes(
    test_buffer_is_shared,
    reports=[
        "https://github.com/ROCm/ROCR-Runtime/issues/270",
        "https://github.com/ROCm/rocm-systems/issues/2209",
    ],
    known=[
        Bug(
            Error("hipIpcOpenMemHandle", hipErrorInvalidDevicePointer),
            title="hipIpcGetMemHandle gives a handle that cannot be opened, on a mainline kernel",
            trigger=When(["hipIpcOpenMemHandle", "hipMemPoolImportPointer"]),
            fixed_in="6.2",
            cause="ROCr's Runtime::IPCCreate takes the legacy path, which needs a call that this driver "
            "lacks. IPC-006 hides the failed export, so it is the open that fails.",
            where="Runtime::IPCCreate in ROCr's runtime.cpp, and Device::IpcCreate in CLR's device.cpp",
            ipc_mode="legacy",
            driver="mainline",
            blocks=[
                Error("hipIpcOpenMemHandle", hipErrorInvalidDevicePointer),
                Error("hipMemPoolImportPointer", hipErrorOutOfMemory),
            ],
        ),
        Bug(
            Error("hipIpcGetMemHandle", hipErrorInvalidValue),
            title="hipIpcGetMemHandle fails in legacy IPC mode on a mainline kernel",
            trigger=When(["hipIpcGetMemHandle", "hipMemPoolExportPointer"]),
            since="6.2",
            cause="ROCr's Runtime::IPCCreate takes the legacy path by HSA_ENABLE_IPC_MODE_LEGACY alone, "
            "without asking whether the driver has AMDKFD_IOC_IPC_EXPORT_HANDLE.",
            where="Runtime::IPCCreate in ROCr's runtime.cpp",
            reported_on=["6.3.0", "7.0.3", "7.2.1"],
            ipc_mode="legacy",
            driver="mainline",
            blocks=[
                Error("hipIpcGetMemHandle", hipErrorInvalidValue),
                Error("hipMemPoolExportPointer", hipErrorOutOfMemory),
            ],
        ),
        Bug(
            Error("hipIpcGetMemHandle", hipErrorInvalidValue),
            title="hipIpcGetMemHandle and hipIpcGetEventHandle fail in legacy IPC mode on a mainline kernel",
            trigger=When(["hipIpcGetMemHandle", "hipIpcGetEventHandle"]),
            since="7.14",
            cause="An interprocess event is now a ROCr IPC signal, which Runtime::IPCCreate exports too.",
            where="Runtime::IPCCreate in ROCr's runtime.cpp",
            ipc_mode="legacy",
            driver="mainline",
            blocks=[Error("hipIpcGetEventHandle", hipErrorInvalidValue)],
        ),
    ],
    workaround="From ROCm 6.3, set HSA_ENABLE_IPC_MODE_LEGACY=0. Before that, install amdgpu-dkms.",
)
