"""ROCr calls pool memory ordinary device memory, as UCX expects.

UCX asks hsa_amd_pointer_info about each buffer, and takes it for the GPU's only if its type is
HSA_EXT_POINTER_TYPE_HSA. In the report it took a buffer from hipMallocAsync for host memory, and an MPI
reduction crashed. ROCr's answer is true, so this is a difference that UCX has to learn, and no bug of AMD's.
"""

from hip_regress import Bug, MiB, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants
from hip_regress import HSA_EXT_POINTER_TYPE_HSA

SIZE = 2 * MiB


@reproducer("POOL-023", no_cuda_reference="it asks ROCr, which CUDA does not have")
@variants(call=["hipMallocAsync", control("hipMalloc")])
def test_pointer_type(worker: Worker, call: str) -> None:
    buffer = worker.hipMallocAsync(SIZE) if call == "hipMallocAsync" else worker.hipMalloc(SIZE)
    worker.hipDeviceSynchronize()
    with under_test():
        kind, *_ = worker.hsa_amd_pointer_info(buffer)
        expect("pointer type", kind, equals=HSA_EXT_POINTER_TYPE_HSA)


case_notes(
    test_pointer_type,
    reports=["https://github.com/openucx/ucx/issues/11898"],
    known=[
        Bug(
            Wrong("pointer type"),
            title="hsa_amd_pointer_info gives pool memory another type than other device memory",
            trigger=When("hsa_amd_pointer_info", made_by="hipMallocAsync"),
            since="7.0",
            cause="Pools are built on VMM (CLR's VmHeap), and ROCr gives VMM memory a type of its own.",
            where="Runtime::VMemoryPtrInfo in ROCr's runtime.cpp",
            reported_on=["10.0"],
            deliberate=True,
        )
    ],
    workaround="Set DEBUG_HIP_MEM_POOL_VMHEAP=0, or allocate what UCX will send with hipMalloc.",
)
