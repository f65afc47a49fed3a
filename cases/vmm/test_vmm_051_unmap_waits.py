"""hipMemUnmap waits for the work of a non-blocking stream.

PyTorch's side streams are non-blocking. An allocator that unmaps while such a stream has work for the mapping
takes the memory from under that work. The case queues nothing that uses the mapping, and so stops short of
the fault.

AMD's changelog for 7.14 lists the wait as a fix, but HIP's manual does not promise it, and CUDA 13.3 does
not wait either. So this is a difference between ROCm's releases, and not a bug. A program that must run
everywhere still has to wait for its own work.
"""

from hip_regress import Bug, Fact, When, Worker, Wrong
from hip_regress import case_notes, control, reproducer, under_test, variants
from hip_regress import hipStreamNonBlocking


@reproducer("VMM-051", no_cuda_reference="on an H200, cuMemUnmap waited for neither kind of stream")
@variants(flags={"non-blocking": hipStreamNonBlocking, "blocking": control(0)})
def test_unmap_waits(worker: Worker, flags: int) -> None:
    granule = worker.require_vmm()
    address = worker.map_handle(worker.hipMemCreate(granule), granule)
    gate = worker.hold(worker.hipStreamCreateWithFlags(flags))
    with under_test(), worker.waits_for(gate):
        worker.hipMemUnmap(address, granule)


case_notes(
    test_unmap_waits,
    reports=["https://github.com/ROCm/rocm-systems/pull/6982"],
    known=[
        Bug(
            Wrong("hipMemUnmap"),
            title="hipMemUnmap does not wait for the work of non-blocking streams",
            trigger=When("hipMemUnmap", Fact.NON_BLOCKING_STREAM_HELD),
            since="6.1",
            fixed_in="7.14",
            fix="https://github.com/ROCm/rocm-systems/pull/6982",
            cause="hipMemUnmap in CLR's hip_vm.cpp queues its command on one GPU's null stream, and so waits "
            "only for that GPU's blocking streams. The fix waits for every stream of each GPU with access.",
            where="hipMemUnmap in CLR's hip_vm.cpp",
            unpromised=True,
        )
    ],
    workaround="Synchronize each stream that uses the mapping, on every GPU, before hipMemUnmap.",
)
