"""PyTorch's expandable segments grow, shrink and can be shared.

A segment reserves 9/8 of the GPU's memory. To grow, it creates pages of 20 MiB (2 MiB for small tensors),
maps each, and gives the GPU access to the new run in one call. `empty_cache()` unmaps and releases the idle
pages and keeps the addresses. A tensor is sent to another process as one descriptor for each page.

PyTorch built for a ROCm before 7.0 ignores the setting, with a warning. From 7.2 it gives the host access
too. The calls were read in a fork of PyTorch's main branch.
"""

from hip_regress import Allocation, Bug, Error, Leak, MiB, Pointer, Vram, Worker, Workers, NULL
from hip_regress import case_notes, on_rocm, reproducer, require, under_test, variants, workload
from hip_regress import hipErrorInvalidValue
from hip_regress import hipMemHandleTypePosixFileDescriptor, hipMemLocationTypeDevice, hipMemLocationTypeHost
from hip_regress._catalogue.entry import real_twin
from hip_regress._session.real import Running

PAGE = 20 * MiB
PAGES = range(6)
IDLE = PAGES[1:5]  # a hole between two pages that stay in use


def reserve(worker: Worker) -> tuple[Pointer, int]:
    require(not on_rocm(before="7.0"), "this runtime has no expandable segments in PyTorch")
    worker.require_vmm()
    _, total = worker.hipMemGetInfo()
    size = (total + total // 8 + PAGE - 1) // PAGE * PAGE
    return worker.hipMemAddressReserve(size), size


def map_run(worker: Worker, base: Pointer, handles: dict[int, Allocation]) -> None:
    for page, handle in handles.items():
        worker.hipMemMap(base + page * PAGE, PAGE, handle)
    locations: list[int] = [hipMemLocationTypeDevice]
    if on_rocm(since="7.2"):
        locations.append(hipMemLocationTypeHost)
    worker.hipMemSetAccessForLocations(base + min(handles) * PAGE, len(handles) * PAGE, locations)


def grow(worker: Worker, base: Pointer, pages: range) -> dict[int, Allocation]:
    handles = {page: worker.hipMemCreate(PAGE, hipMemHandleTypePosixFileDescriptor) for page in pages}
    map_run(worker, base, handles)
    return handles


def shrink(worker: Worker, base: Pointer, handles: dict[int, Allocation], fds: dict[int, int]) -> None:
    worker.hipStreamSynchronize(NULL)
    for page, handle in handles.items():
        worker.hipMemUnmap(base + page * PAGE, PAGE)
        if page in fds:
            worker.close(fds[page])
        worker.hipMemRelease(handle)


@reproducer("USE-001")
@variants(steps=["empty the cache", "share a tensor"])
def test_expandable_segments(worker: Worker, workers: Workers, vram: Vram, steps: str) -> None:
    size = len(PAGES) * PAGE
    with under_test():
        base, span = reserve(worker)
        handles = grow(worker, base, PAGES[:2]) | grow(worker, base, PAGES[2:])
        if steps == "share a tensor":
            worker.stamp(base, size, 0xA1)
            fds = {page: worker.hipMemExportToShareableHandle(handle) for page, handle in handles.items()}
            receive(workers.spawn("receiver"), worker, fds)
            with vram.releases(size):
                shrink(worker, base, handles, fds)
                worker.hipMemAddressFree(base, span)
        else:
            worker.stamp(base, PAGE, 0xA1)
            shrink(worker, base, {page: handles[page] for page in IDLE}, {})
            refilled = grow(worker, base, IDLE)
            worker.stamp(base + PAGE, size - PAGE, 0xB2)
            worker.expect_stamps(base + PAGE, size - PAGE, 0xB2)
            worker.expect_stamps(base, PAGE, 0xA1)
            with vram.releases(len(IDLE) * PAGE):
                shrink(worker, base, refilled, {})


def receive(receiver: Worker, sender: Worker, fds: dict[int, int]) -> None:
    size = len(fds) * PAGE
    base, handles = receiver.hipMemAddressReserve(size), {}
    for page, fd in fds.items():
        copy = sender.send_descriptor(fd, to=receiver)
        handles[page] = receiver.hipMemImportFromShareableHandle(copy)
        receiver.close(copy)
    map_run(receiver, base, handles)
    receiver.expect_stamps(base, size, 0xA1)
    shrink(receiver, base, handles, {})
    receiver.hipMemAddressFree(base, size)


case_notes(
    test_expandable_segments,
    known=[
        Bug(
            Leak("vram"),
            variant="empty the cache",
            since="7.1",
            fixed_in="7.13",
            due_to="VMM-009",
            cause="ROCr's CPU mapping of each page holds it until the addresses are freed, and the segment "
            "keeps those while any of its pages is in use.",
        ),
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            variant="share a tensor",
            since="7.14",
            fixed_in="10.0",
            due_to="VMM-018",
            title="hipMemImportFromShareableHandle goes on using a descriptor that the caller has closed",
            cause="The receiver closes each descriptor after the import, and ROCr still needs it.",
            where="Runtime::VMemoryImportShareableHandle in ROCr's runtime.cpp",
        ),
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            variant="share a tensor",
            since="10.0",
            fixed_in="10.2",
            due_to="VMM-019",
            cause="ROCr cannot give the host access to the imported pages.",
        ),
    ],
)

workload(
    "pytorch-expandable-segments",
    replay=test_expandable_segments,
    software="PyTorch",
    commit="0436bb6cb",
    source="https://github.com/BakeLab/pytorch/blob/0436bb6cb/c10/cuda/CUDACachingAllocator.cpp",
    leaks="each time that `empty_cache()` gives back that much of a segment that is still in use",
    to_leak_less="do not call `empty_cache()`, so that the allocator uses its idle pages again",
    turn_off="set PYTORCH_HIP_ALLOC_CONF=expandable_segments:False, which is the default",
)


@reproducer("USE-101")
@variants(steps=["empty the cache", "share a tensor"])
def test_real_pytorch(workers: Workers, vram: Vram, steps: str) -> None:
    """PyTorch itself gives back the pages of its expandable segments, and shares them."""
    size = vram.size(16 * PAGE)
    pytorch = Running(workers, "PyTorch", "pytorch_memory.py", steps, size)
    with under_test():
        pytorch.reach("started")
        pytorch.reach("used")
        pytorch.require_call("hipMemCreate")
        with vram.releases(size):
            pytorch.reach("freed")
        pytorch.finish()


real_twin(test_real_pytorch, of=test_expandable_segments, software="PyTorch")
