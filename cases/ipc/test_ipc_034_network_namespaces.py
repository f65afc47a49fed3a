"""Buffers can be shared whichever network namespaces the processes are in.

Docker gives each container a network of its own by default. In the report, an open between two such
containers failed even once their PIDs differed. It is the same for two exporters that share a network and
have the same PID: the second cannot export.

Legacy IPC needs no network, so these programs broke when dma-buf IPC became the default. On an H200, CUDA
shared a buffer between two network namespaces. It could not be tried with equal PIDs.
"""

from hip_regress import Bug, Crash, Error, Fact, MiB, When, Worker, Workers
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipErrorInvalidDevicePointer, hipErrorInvalidValue

SIZE = 2 * MiB
EXPORTERS = {
    "another network": [["net"]],
    "one network and equal PIDs": [["pid"], ["pid"]],
    "one network and different PIDs": control([[], []]),
}


@reproducer(
    "IPC-034",
    no_cuda_reference="CUDA's manual does not say what containers can share, and in our sandbox CUDA could "
    "not start in a PID namespace",
)
@variants(namespaces=EXPORTERS)
def test_share_from_containers(consumer: Worker, workers: Workers, namespaces: list[list[str]]) -> None:
    exporters = [workers.spawn(f"exporter{number}", unshare=own) for number, own in enumerate(namespaces)]
    with under_test():
        for byte, exporter in enumerate(exporters, 0xA1):
            buffer = exporter.hipMalloc(SIZE)
            exporter.write(buffer, SIZE, byte)
            consumer.expect_bytes(
                consumer.hipIpcOpenMemHandle(exporter.hipIpcGetMemHandle(buffer)), SIZE, byte
            )


FIRST_BAD = "https://github.com/ROCm/rocm-systems/commit/3c63cf521b"
SOCKET = (
    "ROCr's Runtime::IPCCreate, in runtime.cpp, hands out dma-bufs through an abstract Unix socket that is "
    "named after getpid(). Such a name belongs to one network namespace."
)

case_notes(
    test_share_from_containers,
    reports=["https://github.com/ROCm/rocm-aic/pull/88"],
    known=[
        Bug(
            Error("hipIpcOpenMemHandle", hipErrorInvalidDevicePointer),
            title="hipIpcOpenMemHandle fails on a handle from another network namespace",
            trigger=When(["hipIpcOpenMemHandle", "hipIpcOpenEventHandle"], Fact.OTHER_NETWORK),
            after_effects=[Error("hipIpcOpenEventHandle", hipErrorInvalidValue)],
            variant="another network",
            since="6.3",
            introduced_by=FIRST_BAD,
            ipc_mode="dmabuf",
            cause=f"{SOCKET} An importer in another tries to connect for ten seconds, and gives up.",
            where="Runtime::IPCCreate in ROCr's runtime.cpp",
            checked_to="10.0",
        ),
        Bug(
            Error("hipIpcGetMemHandle", hipErrorInvalidValue),
            Crash("hipIpcGetMemHandle", "SIGABRT"),
            title="hipIpcGetMemHandle fails if an exporter in the same network namespace has the same PID",
            trigger=When(["hipIpcGetMemHandle", "hipIpcGetEventHandle"], Fact.PID_OF_AN_EXPORTER),
            after_effects=[Error("hipIpcGetEventHandle", hipErrorInvalidValue)],
            variant="one network and equal PIDs",
            since="6.3",
            introduced_by=FIRST_BAD,
            ipc_mode="dmabuf",
            cause=f"{SOCKET} A second exporter with that PID finds the name taken, and aborts if "
            "assertions are on.",
            where="Runtime::IPCCreate in ROCr's runtime.cpp",
            checked_to="10.0",
        ),
    ],
    workaround="Put the containers in one network namespace and one PID namespace, as Docker's "
    "--network=host and --pid=host do. With amdgpu-dkms, HSA_ENABLE_IPC_MODE_LEGACY=1 helps too.",
)
