"""vLLM's sleep mode frees the GPU's memory, and wakes at the same addresses.

Each allocation is a reservation that vLLM fills with chunks of 256 MiB, and then opens to the GPU and the
host in one call. To sleep, it copies the weights to the host, and unmaps and releases the chunks. It then
frees the addresses and at once reserves the same ones again. To wake, it maps new chunks there and copies the
weights back.

Freeing the addresses is how vLLM gets round VMM-009, since June 2026. An older vLLM keeps them, and its sleep
frees nothing where VMM-009 fails. That is why the workload still depends on that ID. The replay follows vLLM
0.33.0.
"""

from hip_regress import Allocation, Bug, Error, Leak, MiB, Pointer, Vram, Worker, Crash
from hip_regress import case_notes, expect, reproducer, under_test, workload
from hip_regress import hipErrorInvalidValue, hipMemLocationTypeDevice, hipMemLocationTypeHost

CHUNK = 256 * MiB
SIZE = 2 * CHUNK + 64 * MiB
CHUNKS = {offset: min(CHUNK, SIZE - offset) for offset in range(0, SIZE, CHUNK)}
# Only these weights are copied, to keep the replay quick. They lie across the end of the first chunk.
WEIGHTS, WEIGHTS_SIZE = CHUNK - MiB, 2 * MiB


def create_and_map(worker: Worker, base: Pointer) -> list[Allocation]:
    handles = [worker.hipMemCreate(size) for size in CHUNKS.values()]
    for (offset, size), handle in zip(CHUNKS.items(), handles, strict=True):
        worker.hipMemMap(base + offset, size, handle)
    worker.hipMemSetAccessForLocations(base, SIZE, [hipMemLocationTypeDevice, hipMemLocationTypeHost])
    return handles


def free(worker: Worker, base: Pointer, handles: list[Allocation]) -> None:
    for offset, size in CHUNKS.items():
        worker.hipMemUnmap(base + offset, size)
    for handle in handles:
        worker.hipMemRelease(handle)
    worker.hipMemAddressFree(base, SIZE)


@reproducer("USE-004", no_cuda_reference="vLLM asks for host access only on ROCm, and CUDA refuses it")
def test_sleep_and_wake(worker: Worker, vram: Vram) -> None:
    granule = worker.require_vmm()
    backup = worker.hipHostMalloc(WEIGHTS_SIZE)
    with under_test():
        base = worker.hipMemAddressReserve(SIZE, alignment=granule)
        handles = create_and_map(worker, base)
        worker.write(base + WEIGHTS, WEIGHTS_SIZE, 0xA1)

        worker.hipMemcpy(backup, base + WEIGHTS, WEIGHTS_SIZE)
        with vram.releases(SIZE):
            free(worker, base, handles)
            expect("address after sleep", worker.hipMemAddressReserve(SIZE, address=base), equals=base)

        handles = create_and_map(worker, base)
        worker.hipMemcpy(base + WEIGHTS, backup, WEIGHTS_SIZE)
        worker.expect_stamps(base + WEIGHTS, WEIGHTS_SIZE, 0xA1)
        worker.stamp(base, SIZE, 0xB2)
        worker.expect_stamps(base, SIZE, 0xB2)
        with vram.releases(SIZE):
            worker.hipDeviceSynchronize()
            free(worker, base, handles)


case_notes(
    test_sleep_and_wake,
    reports=["https://github.com/vllm-project/vllm/pull/46203"],
    known=[
        Bug(
            Crash("hipMemSetAccess", "SIGSEGV"),
            since="6.1",
            fixed_in="6.2",
            due_to="VMM-022",
            cause="CLR gives ROCr one access descriptor, and tells it that there are two.",
        ),
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            since="7.0",
            fixed_in="7.2",
            due_to="VMM-027",
            cause="hipMemSetAccess refuses the descriptor that gives the host access.",
        ),
    ],
    blocked_by={"VMM-008": Leak("vram")},
)

workload(
    "vllm-sleep",
    replay=test_sleep_and_wake,
    software="vLLM",
    commit="4ba787ec9",
    source="https://github.com/vllm-project/vllm/blob/4ba787ec9/csrc/cumem_allocator.cpp",
    depends_on=[
        "VMM-008",
        "VMM-009",
        "VMM-011",
        "VMM-012",
        "VMM-014",
        "VMM-020",
        "VMM-024",
        "VMM-026",
        "VMM-027",
        "VMM-032",
    ],
    turn_off="leave out --enable-sleep-mode",
    workarounds=["where VMM-009 fails, use a vLLM that frees its addresses to sleep, as 0.33.0 does"],
    depends_on_host="before ROCm 6.4.3, the host needs as much RAM as the weights and the KV cache take on "
    "the GPU (VMM-011)",
)
