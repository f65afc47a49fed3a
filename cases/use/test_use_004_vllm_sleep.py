"""vLLM's sleep mode frees the GPU's memory, and wakes at the same addresses.

Each allocation is a reservation that vLLM fills with chunks of 256 MiB, and then sets access on in one call.
To sleep, it copies the weights to the host, and unmaps and releases the chunks. To wake, it maps new chunks
at the same addresses and copies the weights back.

The variants are generations of vLLM. Some get round VMM-009 by freeing the addresses and at once reserving
the same ones again: 0.19 began to do that, 0.21 stopped, and 0.25 began again. From 0.32 it zeroes what it
does not restore, and on ROCm 7.2 and later gives the host access too. 0.34 and 0.35 register the backup.
From 0.35 a granule stays unmapped at the end, because HIP was reported to refuse an unmap where a registered
buffer happens to begin there. The replay cannot arrange that, so it does not show that fault in 0.34.
"""

from typing import NamedTuple

from hip_regress import Allocation, Bug, Error, Leak, MiB, Pointer, Vram, Worker
from hip_regress import case_notes, expect, on_rocm, reproducer, under_test, variants, workload
from hip_regress import hipErrorInvalidValue, hipMemLocationTypeDevice, hipMemLocationTypeHost

CHUNK = 256 * MiB
SIZE = 2 * CHUNK + 64 * MiB
CHUNKS = {offset: min(CHUNK, SIZE - offset) for offset in range(0, SIZE, CHUNK)}
# Only these weights are copied, to keep the replay quick. They lie across the end of the first chunk.
WEIGHTS, WEIGHTS_SIZE = CHUNK - MiB, 2 * MiB


class Generation(NamedTuple):
    frees_addresses: bool = True
    zeroes_and_shares_with_host: bool = True
    registers_backup: bool = False
    has_guard: bool = False


GENERATIONS = {
    "addresses kept": Generation(frees_addresses=False, zeroes_and_shares_with_host=False),
    "no host access": Generation(zeroes_and_shares_with_host=False),
    "addresses freed": Generation(),
    "registered backup": Generation(registers_backup=True),
    "registered backup and guard": Generation(registers_backup=True, has_guard=True),
    "guard": Generation(has_guard=True),
}


def create_and_map(worker: Worker, base: Pointer, vllm: Generation) -> list[Allocation]:
    handles = [worker.hipMemCreate(size) for size in CHUNKS.values()]
    for (offset, size), handle in zip(CHUNKS.items(), handles, strict=True):
        worker.hipMemMap(base + offset, size, handle)
    if vllm.zeroes_and_shares_with_host and on_rocm(since="7.2"):
        worker.hipMemSetAccessForLocations(base, SIZE, [hipMemLocationTypeDevice, hipMemLocationTypeHost])
    else:
        worker.hipMemSetAccess(base, SIZE)
    return handles


def unmap_and_release(worker: Worker, base: Pointer, handles: list[Allocation]) -> None:
    for offset, size in CHUNKS.items():
        worker.hipMemUnmap(base + offset, size)
    for handle in handles:
        worker.hipMemRelease(handle)


@reproducer("USE-004", no_cuda_reference="vLLM maps chunks and cycles their addresses only on ROCm")
@variants(vllm=GENERATIONS)
def test_sleep_and_wake(worker: Worker, vram: Vram, vllm: Generation) -> None:
    granule = worker.require_vmm()
    span = SIZE + granule if vllm.has_guard else SIZE
    with under_test():
        base = worker.hipMemAddressReserve(span, alignment=granule)
        expect("offset from alignment", base % granule, equals=0)
        handles = create_and_map(worker, base, vllm)
        worker.write(base + WEIGHTS, WEIGHTS_SIZE, 0xA1)

        if vllm.registers_backup:
            backup = worker.host_buffer(WEIGHTS_SIZE)
            worker.hipHostRegister(backup, WEIGHTS_SIZE)
        else:
            backup = worker.hipHostMalloc(WEIGHTS_SIZE)
        worker.hipMemcpy(backup, base + WEIGHTS, WEIGHTS_SIZE)
        with vram.releases(SIZE):
            unmap_and_release(worker, base, handles)
            if vllm.frees_addresses:
                worker.hipMemAddressFree(base, span)
                expect("address after sleep", worker.hipMemAddressReserve(span, address=base), equals=base)

        handles = create_and_map(worker, base, vllm)
        worker.hipMemcpy(base + WEIGHTS, backup, WEIGHTS_SIZE)
        worker.expect_stamps(base + WEIGHTS, WEIGHTS_SIZE, 0xA1)
        if vllm.zeroes_and_shares_with_host:
            worker.hipMemset(base + WEIGHTS, 0, WEIGHTS_SIZE)
            worker.hipDeviceSynchronize()
            worker.expect_stamps(base + WEIGHTS, WEIGHTS_SIZE, 0)
        worker.stamp(base, SIZE, 0xB2)
        worker.expect_stamps(base, SIZE, 0xB2)
        with vram.releases(SIZE):
            worker.hipDeviceSynchronize()
            unmap_and_release(worker, base, handles)
            worker.hipMemAddressFree(base, SIZE)  # Here vLLM forgets the guard.


case_notes(
    test_sleep_and_wake,
    reports=["https://github.com/vllm-project/vllm/pull/46203"],
    known=[
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            since="6.1",
            fixed_in="6.2",
            due_to="VMM-012",
            cause="hipMemMap tries to map the whole reservation, and hides that this failed.",
        ),
        *(
            Bug(
                Error("hipMemset", hipErrorInvalidValue),
                variant=name,
                since="6.2",
                fixed_in="6.4",
                due_to="VMM-043",
                cause="The fill spans two chunks, and HIP checks its size against the first.",
            )
            for name, vllm in GENERATIONS.items()
            if vllm.zeroes_and_shares_with_host
        ),
        Bug(
            Leak("vram"),
            variant="addresses kept",
            since="7.1",
            fixed_in="7.13",
            due_to="VMM-009",
            cause="ROCr's CPU mapping of each chunk holds it until the addresses are freed.",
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
        "0.19.0": "no host access",
        "0.21.0": "addresses kept",
        "0.25.0": "no host access",
        "0.32.0": "addresses freed",
        "0.34.0": "registered backup",
        "0.35.0": "registered backup and guard",
        "0.36.0": "guard",
    },
    newest="0.36.0",
    unaffected_by={
        "VMM-010": "vLLM sets access on all of a reservation's chunks in one call.",
        "VMM-013": "vLLM asks only for the granule's alignment, which the replay checks.",
        "VMM-037": "vLLM frees a reservation without its guard, and counts on HIP to accept that.",
    },
    turn_off="leave out --enable-sleep-mode",
    depends_on_host="before ROCm 6.4.3, the host needs as much RAM as the weights and the KV cache take on "
    "the GPU (VMM-011)",
    depends_on_host_before="6.4.3",
)
