"""The host can be given access to an imported allocation.

PyTorch's expandable segments set access for the device and the host, and do so again in a process that
imports a segment. The CPU must then read the producer's bytes at the mapped address.
"""

from hip_regress import Bug, Crash, Error, When, Worker
from hip_regress import case_notes, control, reproducer, require, under_test, variants
from hip_regress import hipDeviceAttributeIsLargeBar, hipErrorInvalidValue
from hip_regress import hipMemHandleTypePosixFileDescriptor, hipMemLocationTypeHost

FIRST_WITH_HOST_ACCESS = 70200000  # no attribute advertises it; see VMM-027


@reproducer("VMM-019", no_cuda_reference="CUDA gives the host no access to device allocations")
@variants(reader=["importer", control("creator")])
def test_host_reads_the_mapping(producer: Worker, consumer: Worker, reader: str) -> None:
    size = producer.require_vmm()
    require(producer.hipRuntimeGetVersion() >= FIRST_WITH_HOST_ACCESS, "host access to VMM needs HIP 7.2")
    require(producer.hipDeviceGetAttribute(hipDeviceAttributeIsLargeBar), "the CPU cannot reach all VRAM")
    handle = producer.hipMemCreate(size, handle_type=hipMemHandleTypePosixFileDescriptor)
    process, address = producer, producer.map_handle(handle, size)
    producer.write(address, size, 0xA1)
    if reader == "importer":
        producer.hipMemUnmap(address, size)
        fd = producer.send_descriptor(producer.hipMemExportToShareableHandle(handle), to=consumer)
        process, address = consumer, consumer.map_handle(consumer.hipMemImportFromShareableHandle(fd), size)
    with under_test():
        process.hipMemSetAccess(address, size, location=hipMemLocationTypeHost)
        process.host_expect(address, size, 0xA1)
    process.hipMemUnmap(address, size)


TRIGGER = When(
    "hipMemSetAccess", given={"location": hipMemLocationTypeHost}, made_by="hipMemImportFromShareableHandle"
)

case_notes(
    test_host_reads_the_mapping,
    reports=["https://github.com/ROCm/rocm-systems/issues/11185"],
    known=[
        Bug(
            Crash("hipMemSetAccess", "SIGSEGV"),
            title="hipMemSetAccess crashes when it gives the host access to an imported allocation",
            trigger=TRIGGER,
            since="7.14",
            fixed_in="10.0",
            fix="https://github.com/ROCm/rocm-systems/pull/7892",
            cause="ROCr's EnableAccess asks the handle's region for its owner, and an imported handle has no "
            "region. The fix takes the first GPU in its place.",
            where="MappedHandleAllowedAgent::EnableAccess in ROCr's runtime.cpp",
        ),
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            title="hipMemSetAccess cannot give the host access to an imported allocation",
            trigger=TRIGGER,
            since="10.0",
            fixed_in="10.2",
            fix="https://github.com/ROCm/rocm-systems/pull/11380",
            cause="ROCr's EnableAccess has no offset at which to map an imported buffer for the CPU.",
            where="MappedHandleAllowedAgent::EnableAccess in ROCr's runtime.cpp",
            reported_on=["HIP 7.15"],
        ),
    ],
    workaround="Give only the device access to imported memory.",
)
