"""Released memory comes back while its addresses stay reserved.

An allocator that puts a model to sleep unmaps and releases its memory, but keeps the addresses, so that
pointers are valid again when it wakes.
"""

from hip_regress import Bug, Fact, Leak, MiB, Vram, When, Worker, case_notes, reproducer, under_test


@reproducer("VMM-009")
def test_release_frees_memory_under_a_reservation(worker: Worker, vram: Vram) -> None:
    worker.require_vmm()
    size = vram.size(256 * MiB)
    with under_test(), vram.returns(size):
        handle = worker.hipMemCreate(size)
        address = worker.map_handle(handle, size)
        worker.hipMemUnmap(address, size)
        worker.hipMemRelease(handle)


TRIGGER = When(["hipMemGetInfo", "hipMemCreate", "hipMalloc"], Fact.ADDRESSES_KEPT)

case_notes(
    test_release_frees_memory_under_a_reservation,
    reports=[
        "https://github.com/ROCm/legacy-rocm-build/issues/6021",
        "https://github.com/fzyzcjy/torch_memory_saver/issues/83",
    ],
    known=[
        Bug(
            Leak("vram"),
            title="hipMemRelease never frees the allocation's VRAM",
            trigger=TRIGGER,
            since="6.1",
            fixed_in="6.3",
            cause="The leak of VMM-008: CLR never releases the VMM handle, whatever becomes of the "
            "addresses.",
            where="Buffer::create in CLR's rocmemory.cpp, and GenericAllocation::~GenericAllocation in "
            "CLR's hip_vm.hpp",
        ),
        Bug(
            Leak("vram"),
            title="hipMemRelease never frees the allocation's VRAM",
            trigger=TRIGGER,
            since="6.4",
            fixed_in="6.4.2",
            cause="The leak of VMM-008: CLR takes the allocation out of the map in which its release later "
            "looks for it.",
            where="hipMemCreate in CLR's hip_vm.cpp, and Device::svmFree in CLR's rocdevice.cpp",
        ),
        Bug(
            Leak("vram"),
            title="hipMemUnmap and hipMemRelease free no VRAM until the addresses are freed too",
            trigger=TRIGGER,
            since="7.1",  # 7.0 is reported to be free of it
            fixed_in="7.13",
            fix="https://github.com/ROCm/rocm-systems/pull/4363",
            cause="ROCr's MappedHandle maps the buffer for the CPU too, and ~MappedHandleAllowedAgent leaves "
            "that mapping in place. It holds the memory until the addresses are freed.",
            where="MappedHandleAllowedAgent::~MappedHandleAllowedAgent in ROCr's runtime.cpp",
            reported_on=["7.2", "7.11"],
        ),
    ],
    workaround="On 7.x, free the addresses too, and reserve the same ones again at once.",
)
