"""Mapping and unmapping an allocation leaves no descriptor open.

mori maps its own and its peers' allocations for several GPUs. On its own build of ROCr it ran out of
descriptors after about 500 mappings, and hipMemMap failed. No recorded release does that.
"""

from hip_regress import Gpu, MiB, Resources, Worker, case_notes, reproducer, under_test, variants
from hip_regress import hipMemHandleTypePosixFileDescriptor

SIZE = 2 * MiB


@reproducer("VMM-054")
@variants(memory=["own", "imported"])
def test_unmap_keeps_no_descriptor(
    producer: Worker, consumer: Worker, resources: Resources, memory: str
) -> None:
    producer.require_vmm()
    mapper, handle = producer, producer.hipMemCreate(SIZE, handle_type=hipMemHandleTypePosixFileDescriptor)
    if memory == "imported":
        fd = producer.send_descriptor(producer.hipMemExportToShareableHandle(handle), to=consumer)
        mapper, handle = consumer, consumer.hipMemImportFromShareableHandle(fd)
    address = mapper.hipMemAddressReserve(SIZE)

    def map_and_unmap(gpu: Gpu) -> None:
        gpu.hipMemMap(address, SIZE, handle)
        gpu.hipMemSetAccess(address, SIZE)
        gpu.hipMemUnmap(address, SIZE)

    mapper.repeat(map_and_unmap, times=2)
    with under_test(), resources.returns(mapper, "descriptors"):
        mapper.repeat(map_and_unmap, times=50)


case_notes(test_unmap_keeps_no_descriptor, reports=["https://github.com/ROCm/mori/pull/455"])
