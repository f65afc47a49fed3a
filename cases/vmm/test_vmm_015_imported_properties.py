"""An imported handle reports its handle type and its owner's device.

A producer creates an allocation on the second GPU. A consumer, whose current device is the first, imports it
and asks for its properties, to learn where the memory lies.

CUDA is no reference for the "handle type" variant: on an H100 it gave type 0 for a handle that was imported
from a descriptor. That variant holds HIP to its own fix.
"""

from hip_regress import Bug, Fact, When, Worker, Wrong
from hip_regress import case_notes, expect, reproducer, under_test, variants
from hip_regress import hipMemHandleTypePosixFileDescriptor

OWNER = 1


@reproducer("VMM-015", gpus=2)
@variants(asked=["handle type", "device"])
def test_properties_survive_the_import(producer: Worker, consumer: Worker, asked: str) -> None:
    size = producer.require_vmm()
    producer.hipSetDevice(OWNER)
    handle = producer.hipMemCreate(size, handle_type=hipMemHandleTypePosixFileDescriptor, device=OWNER)
    fd = producer.send_descriptor(producer.hipMemExportToShareableHandle(handle), to=consumer)
    imported = consumer.hipMemImportFromShareableHandle(fd)
    with under_test():
        handle_type, device = consumer.hipMemGetAllocationPropertiesFromHandle(imported)
        if asked == "device":
            expect("device", device, equals=OWNER)
        else:
            expect("handle type", handle_type, equals=hipMemHandleTypePosixFileDescriptor)


case_notes(
    test_properties_survive_the_import,
    reports=[
        "https://github.com/ROCm/clr/commit/8ddb02351",
        "https://github.com/ROCm/rocm-systems/pull/11606",
    ],
    known=[
        Bug(
            Wrong("handle type"),
            title="hipMemImportFromShareableHandle does not record the handle's type",
            trigger=When(
                "hipMemGetAllocationPropertiesFromHandle", made_by="hipMemImportFromShareableHandle"
            ),
            variant="handle type",
            since="6.2",
            fixed_in="6.4",
            fix="https://github.com/ROCm/clr/commit/8ddb02351",
            cause="hipMemImportFromShareableHandle leaves requestedHandleType unset.",
            where="hipMemImportFromShareableHandle in CLR's hip_vm.cpp",
        ),
        Bug(
            Wrong("device"),
            title="hipMemImportFromShareableHandle records the importer's device, and not the memory's",
            trigger=When("hipMemImportFromShareableHandle", Fact.OTHER_GPU),
            after_effects=[Wrong("the pointer's device"), Wrong("DEVICE_ORDINAL")],
            variant="device",
            since="6.2",
            fixed_in="10.2",
            cause="hipMemImportFromShareableHandle records the importer's current device as the location.",
            where="hipMemImportFromShareableHandle in CLR's hip_vm.cpp",
        ),
    ],
    workaround="Send the owner's device along with the descriptor.",
)
