"""An export that the driver refuses returns an error.

A mainline kernel refuses every export in legacy IPC mode (IPC-007). The exporter must hear of that, and not
get a handle that fails later, in another process.
"""

from hip_regress import Bug, MiB, When, Worker, Wrong, case_notes, fails_with, reproducer, under_test


@reproducer(
    "IPC-006",
    driver="mainline",
    ipc_mode="legacy",
    no_cuda_reference="it takes a driver without AMD's legacy IPC calls to refuse the export",
)
def test_refusal_reaches_the_caller(producer: Worker) -> None:
    buffer = producer.hipMalloc(4 * MiB)
    with under_test(), fails_with():
        producer.hipIpcGetMemHandle(buffer)


case_notes(
    test_refusal_reaches_the_caller,
    reports=["https://github.com/ROCm/clr/commit/b5fadf9cd"],
    known=[
        Bug(
            Wrong("hipIpcGetMemHandle"),
            title="hipIpcGetMemHandle reports success when the driver has refused the export",
            trigger=When("hipIpcGetMemHandle", unseen="on memory that the driver refuses to export"),
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/b5fadf9cd",
            cause="CLR's Device::IpcCreate drops the result of ExportHandle, and returns true.",
            where="Device::IpcCreate in CLR's device.cpp",
        )
    ],
)
