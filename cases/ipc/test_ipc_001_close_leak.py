"""Closing an imported buffer frees it once the exporter is gone.

A producer allocates and exports a buffer, and a consumer opens it. The producer ends. When the consumer
closes its mapping, nobody holds the buffer, so its VRAM must be free while the consumer lives on.
"""

from hip_regress import Bug, GiB, Leak, Vram, When, Worker
from hip_regress import case_notes, control, reproducer, under_test, variants


@reproducer("IPC-001")
@variants(way=["producer exits", "producer is killed", "30 GiB", control("nobody opens")])
def test_close_releases_memory(producer: Worker, consumer: Worker, vram: Vram, way: str) -> None:
    size = vram.size(30 * GiB if way == "30 GiB" else 1 * GiB)
    handle = producer.hipIpcGetMemHandle(producer.hipMalloc(size))
    if way == "nobody opens":
        with under_test(), vram.releases(size):
            producer.exit()
        return
    mapping = consumer.hipIpcOpenMemHandle(handle)
    if way == "producer is killed":
        producer.kill()
    else:
        producer.exit()
    with under_test(), vram.releases(size):
        consumer.hipIpcCloseMemHandle(mapping)


TRIGGER = When(["hipIpcCloseMemHandle", "hsa_amd_ipc_memory_detach"])

case_notes(
    test_close_releases_memory,
    reports=["https://github.com/ROCm/hip/issues/3580"],
    known=[
        Bug(
            Leak("vram"),
            title="hipIpcCloseMemHandle never releases the imported buffer, so its VRAM leaks",
            trigger=TRIGGER,
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/c74bdf212",
            cause="CLR's roc::Buffer::~Buffer detaches the import's host pointer, which is null, in place of "
            "its device pointer. The detach fails, and hipIpcCloseMemHandle returns success all the same.",
            where="Buffer::~Buffer in CLR's rocmemory.cpp",
            reported_on=["6.1.0"],
        ),
        Bug(
            Leak("vram"),
            title="hipIpcCloseMemHandle keeps a reference to the imported buffer, so its VRAM leaks",
            trigger=TRIGGER,
            since="7.2",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/6151",
            cause="ROCr imports the buffer into libdrm to check its tag. Runtime::IPCAttach then overwrites "
            "its record of that reference, so IPCDetach never drops it.",
            where="Runtime::IPCAttach in ROCr's runtime.cpp",
            ipc_mode="dmabuf",
        ),
    ],
    workaround="Let the importing process exit. From 7.2, you can also set HSA_ENABLE_IPC_MODE_LEGACY=1.",
)
