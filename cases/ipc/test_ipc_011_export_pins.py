"""Freeing an exported buffer that nobody opened gives its memory back.

Communication libraries export buffers in case a peer wants them. In the report, a server's 120 GB cache
stayed in VRAM after hipFree for as long as the process lived.
"""

from hip_regress import Bug, GiB, Leak, Vram, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants


@reproducer("IPC-011")
@variants(kind=["exported", control("never exported")])
def test_free_releases_an_export(producer: Worker, vram: Vram, kind: str) -> None:
    size = vram.size(1 * GiB)
    buffer = producer.hipMalloc(size)
    if kind == "exported":
        producer.hipIpcGetMemHandle(buffer)
    with under_test(), vram.releases(size):
        producer.hipFree(buffer)


case_notes(
    test_free_releases_an_export,
    reports=[
        "https://github.com/ROCm/hip/issues/3886",
        "https://github.com/ROCm/rocm-systems/issues/4754",
        "https://github.com/radixark/miles/pull/1707",
    ],
    known=[
        Bug(
            Leak("vram"),
            title="hipIpcGetMemHandle keeps a reference to the buffer, so hipFree leaks its VRAM",
            trigger=When("hipFree", after=["hipIpcGetMemHandle", "hsa_amd_ipc_memory_create"]),
            since="7.2",
            fixed_in="7.12",
            fix="https://github.com/ROCm/rocm-systems/pull/1912",
            cause="ROCr's Runtime::IPCCreate imports the buffer into libdrm to tag it. FreeMemory clears the "
            "tag, and never drops that reference.",
            where="Runtime::IPCCreate in ROCr's runtime.cpp",
            reported_on=["7.2.0 to 7.2.4"],
            ipc_mode="dmabuf",
        )
    ],
    workaround="Set HSA_ENABLE_IPC_MODE_LEGACY=1, which needs amdgpu-dkms (IPC-007).",
)
