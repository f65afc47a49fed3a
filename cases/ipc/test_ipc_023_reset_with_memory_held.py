"""hipDeviceReset copes with an open import or pool memory, and the device works afterwards.

Programs reset the device as they finish, or between tests, without first closing and freeing what they hold.
The reset must also give back an import whose exporter has gone. CUDA's manual does not promise that for pool
memory, so the case does not ask it.
"""

from hip_regress import Bug, Crash, Fact, Hang, Leak, MiB, Vram, When, Worker, Workers
from hip_regress import case_notes, control, reproducer, under_test, variants

SMALL = 2 * MiB


@reproducer("IPC-023")
@variants(held=["import", "pool memory", control("plain buffer")])
def test_device_works_after_a_reset(worker: Worker, workers: Workers, vram: Vram, held: str) -> None:
    if held == "pool memory":
        worker.hipMallocAsync(SMALL)
        worker.hipDeviceSynchronize()
        with under_test():
            worker.hipDeviceReset()
    else:
        size = vram.size()
        if held == "import":
            producer = workers.spawn("producer")
            worker.hipIpcOpenMemHandle(producer.hipIpcGetMemHandle(producer.hipMalloc(size)))
            producer.kill()
        else:
            worker.hipMalloc(size)
        with under_test(), vram.releases(size):
            worker.hipDeviceReset()
    with under_test():
        buffer = worker.hipMallocAsync(SMALL)
        worker.write(buffer, SMALL, 0xA1)
        worker.expect_bytes(buffer, SMALL, 0xA1)
    worker.hipFreeAsync(buffer)
    worker.hipDeviceSynchronize()


TRIGGER = When("hipDeviceReset", Fact.IMPORT_OPEN)

case_notes(
    test_device_works_after_a_reset,
    reports=[
        "https://github.com/ROCm/rocm-systems/pull/3913",
        "https://github.com/ROCm/rocm-systems/pull/4323",
    ],
    known=[
        Bug(
            Leak("vram"),
            title="hipDeviceReset leaks the VRAM of an open IPC import",
            trigger=TRIGGER,
            fixed_in="6.2",
            fix="https://github.com/ROCm/clr/commit/c74bdf212",
            cause="The reset destroys the import as a close does, and so meets IPC-001: the detach is given "
            "the import's host pointer, which is null, and fails.",
            where="Buffer::~Buffer in CLR's rocmemory.cpp",
            variant="import",
        ),
        Bug(
            Crash("hipDeviceReset", "SIGABRT"),
            Hang("hipDeviceReset"),
            title="hipDeviceReset deadlocks or aborts while an IPC import is open",
            trigger=TRIGGER,
            since="7.2",  # or earlier in 7.x, with the table that mended IPC-005
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/3913",
            cause="CLR's MemObjMap::Purge holds the map's lock while it releases the import, which takes "
            "that lock again in RemoveIpcHandleMemObj. The process deadlocks, or aborts if libc notices.",
            where="MemObjMap::Purge in CLR's device.cpp",
            variant="import",
        ),
        Bug(
            Leak("vram"),
            title="hipDeviceReset leaks the VRAM of an open IPC import",
            trigger=TRIGGER,
            since="7.13",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/6151",
            cause="Once the reset gets as far as the detach, it meets IPC-001: ROCr has lost its record of a "
            "reference in libdrm, and never drops it.",
            where="Runtime::IPCAttach in ROCr's runtime.cpp",
            ipc_mode="dmabuf",
            variant="import",
        ),
    ],
    workaround="Close every import before you reset the device.",
)
