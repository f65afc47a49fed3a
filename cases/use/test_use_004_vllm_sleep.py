"""vLLM's sleep mode frees the GPU's memory, and wakes at the same addresses.

Each allocation is a reservation that vLLM fills with chunks of 256 MiB, and then sets access on in one call.
To sleep, it copies the weights to the host, and unmaps and releases the chunks. To wake, it maps new chunks
at the same addresses and copies the weights back.

The variants are generations of vLLM. Some get round VMM-009 by freeing the addresses and at once reserving
the same ones again. vLLM 0.19 began to do that, 0.21 stopped, and 0.25 began again.
"""

from hip_regress import Allocation, Bug, Error, Leak, MiB, Pointer, Vram, Worker, Crash
from hip_regress import case_notes, expect, reproducer, under_test, variants, workload
from hip_regress import hipErrorInvalidValue, hipMemLocationTypeDevice, hipMemLocationTypeHost

CHUNK = 256 * MiB
SIZE = 2 * CHUNK + 64 * MiB
CHUNKS = {offset: min(CHUNK, SIZE - offset) for offset in range(0, SIZE, CHUNK)}
# Only these weights are copied, to keep the replay quick. They lie across the end of the first chunk.
WEIGHTS, WEIGHTS_SIZE = CHUNK - MiB, 2 * MiB


def create_and_map(worker: Worker, base: Pointer, is_new: bool) -> list[Allocation]:
    handles = [worker.hipMemCreate(size) for size in CHUNKS.values()]
    for (offset, size), handle in zip(CHUNKS.items(), handles, strict=True):
        worker.hipMemMap(base + offset, size, handle)
    if is_new:
        worker.hipMemSetAccessForLocations(base, SIZE, [hipMemLocationTypeDevice, hipMemLocationTypeHost])
    else:
        worker.hipMemSetAccess(base, SIZE)
    return handles


def unmap_and_release(worker: Worker, base: Pointer, handles: list[Allocation]) -> None:
    for offset, size in CHUNKS.items():
        worker.hipMemUnmap(base + offset, size)
    for handle in handles:
        worker.hipMemRelease(handle)


@reproducer("USE-004", no_cuda_reference="vLLM asks for host access only on ROCm, and CUDA refuses it")
@variants(is_new={"addresses kept": False, "addresses freed": True})
def test_sleep_and_wake(worker: Worker, vram: Vram, is_new: bool) -> None:
    granule = worker.require_vmm()
    backup = worker.hipHostMalloc(WEIGHTS_SIZE)
    with under_test():
        base = worker.hipMemAddressReserve(SIZE, alignment=granule)
        handles = create_and_map(worker, base, is_new)
        worker.write(base + WEIGHTS, WEIGHTS_SIZE, 0xA1)

        worker.hipMemcpy(backup, base + WEIGHTS, WEIGHTS_SIZE)
        with vram.releases(SIZE):
            unmap_and_release(worker, base, handles)
            if is_new:
                worker.hipMemAddressFree(base, SIZE)
                expect("address after sleep", worker.hipMemAddressReserve(SIZE, address=base), equals=base)

        handles = create_and_map(worker, base, is_new)
        worker.hipMemcpy(base + WEIGHTS, backup, WEIGHTS_SIZE)
        worker.expect_stamps(base + WEIGHTS, WEIGHTS_SIZE, 0xA1)
        worker.stamp(base, SIZE, 0xB2)
        worker.expect_stamps(base, SIZE, 0xB2)
        with vram.releases(SIZE):
            worker.hipDeviceSynchronize()
            unmap_and_release(worker, base, handles)
            worker.hipMemAddressFree(base, SIZE)


case_notes(
    test_sleep_and_wake,
    reports=["https://github.com/vllm-project/vllm/pull/46203"],
    known=[
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            variant="addresses kept",
            since="6.1",
            fixed_in="6.2",
            due_to="VMM-012",
            cause="hipMemMap tries to map the whole reservation, and hides that this failed.",
        ),
        Bug(
            Leak("vram"),
            variant="addresses kept",
            since="7.1",
            fixed_in="7.13",
            due_to="VMM-009",
            cause="ROCr's CPU mapping of each chunk holds it until the addresses are freed.",
        ),
        Bug(
            Crash("hipMemSetAccess", "SIGSEGV"),
            variant="addresses freed",
            since="6.1",
            fixed_in="6.2",
            due_to="VMM-022",
            cause="CLR gives ROCr one access descriptor, and tells it that there are two.",
        ),
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            variant="addresses freed",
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
    must_free=True,
    package="vllm",
    versions={
        "0.11.1": "addresses kept",
        "0.19.0": "addresses freed",
        "0.21.0": "addresses kept",
        "0.25.0": "addresses freed",
    },
    newest="0.36.0",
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
    depends_on_host="before ROCm 6.4.3, the host needs as much RAM as the weights and the KV cache take on "
    "the GPU (VMM-011)",
    depends_on_host_before="6.4.3",
)
