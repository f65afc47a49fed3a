"""hipMemCreate takes memory from the GPU that its properties name.

One thread makes allocations for several GPUs, and names each GPU in the properties without making it current.
If the memory comes from the current GPU, that one fills up, and the other reaches the memory as a peer.
We found this in the source while tracing a finding of our hunt, and we know of no public report.
"""

from hip_regress import Bug, Fact, Leak, MiB, Vram, When, Worker, Wrong
from hip_regress import case_notes, control, expect, reproducer, under_test, variants

NAMED = 0


@reproducer("VMM-034", gpus=2)
@variants(current={"another GPU is current": 1, "that GPU is current": control(NAMED)})
def test_memory_is_on_the_named_gpu(worker: Worker, vram: Vram, current: int) -> None:
    worker.require_vmm()
    size = vram.size(256 * MiB)
    worker.hipSetDevice(NAMED)
    before, _ = worker.hipMemGetInfo()
    with under_test():
        worker.hipSetDevice(current)
        handle = worker.hipMemCreate(size, device=NAMED)
        worker.hipSetDevice(NAMED)
        after, _ = worker.hipMemGetInfo()
        expect("memory taken from the named GPU", before - after, at_least=size // 2)
    worker.hipMemRelease(handle)


case_notes(
    test_memory_is_on_the_named_gpu,
    known=[
        Bug(
            Wrong("memory taken from the named GPU"),
            title="hipMemCreate allocates on the current GPU, and not on the one that its properties name",
            trigger=When("hipMemCreate", Fact.OTHER_GPU),
            # A release frees nothing on the GPU that was named.
            after_effects=[Leak("vram")],
            since="7.1",
            cause="hipMemCreate has allocated in the current device's context ever since it took host "
            "locations. It still records location.id as the memory's device, so the handle's properties hide "
            "the mistake.",
            where="hipMemCreate in CLR's hip_vm.cpp",
            checked_to="10.0",
        )
    ],
    workaround="Call hipSetDevice with the same GPU before hipMemCreate.",
)
