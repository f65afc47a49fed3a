"""PyTorch's expandable segments grow, shrink and can be shared.

A segment reserves 9/8 of the GPU's memory. To grow, it creates pages of 20 MiB (2 MiB for small tensors),
maps each, and gives the GPU and the host access to the new run in one call. `empty_cache()` unmaps and
releases the idle pages and keeps the addresses. A tensor is sent to another process as one descriptor for
each page.

PyTorch built for a ROCm before 7.0 ignores the setting, with a warning. The replay makes the calls anyway.
They were read in a fork of PyTorch's main branch.
"""

from hip_regress import Allocation, Bug, Crash, Error, Leak, MiB, Pointer, Vram, Worker, Workers, NULL
from hip_regress import case_notes, reproducer, under_test, variants, workload
from hip_regress import hipErrorInvalidValue, hipErrorNotSupported, hipErrorOutOfMemory
from hip_regress import hipMemHandleTypePosixFileDescriptor, hipMemLocationTypeDevice, hipMemLocationTypeHost

PAGE = 20 * MiB
PAGES = range(6)
IDLE = PAGES[1:5]  # a hole between two pages that stay in use


def reserve(worker: Worker) -> tuple[Pointer, int]:
    worker.require_vmm()
    _, total = worker.hipMemGetInfo()
    size = (total + total // 8 + PAGE - 1) // PAGE * PAGE
    return worker.hipMemAddressReserve(size), size


def map_run(worker: Worker, base: Pointer, handles: dict[int, Allocation]) -> None:
    for page, handle in handles.items():
        worker.hipMemMap(base + page * PAGE, PAGE, handle)
    locations: list[int] = [hipMemLocationTypeDevice, hipMemLocationTypeHost]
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


@reproducer(
    "USE-001",
    harmful="the reservation pins host memory, 9/8 as much as the GPU has (VMM-011)",
    harmful_before="6.4.3",
    no_cuda_reference="PyTorch asks for host access only on ROCm, and CUDA refuses it",
)
@variants(steps=["empty the cache", "share a tensor"])
def test_expandable_segments(worker: Worker, workers: Workers, vram: Vram, steps: str) -> None:
    size = len(PAGES) * PAGE
    with under_test():
        base, span = reserve(worker)
        handles = grow(worker, base, PAGES[:2]) | grow(worker, base, PAGES[2:])
        worker.stamp(base, size, 0xA1)
        if steps == "empty the cache":
            with vram.releases(len(IDLE) * PAGE):
                shrink(worker, base, {page: handles[page] for page in IDLE}, {})
            handles |= grow(worker, base, IDLE)
            worker.stamp(base, size, 0xB2)
            worker.expect_stamps(base, size, 0xB2)
            fds = {}
        else:
            fds = {page: worker.hipMemExportToShareableHandle(handle) for page, handle in handles.items()}
            receive(workers.spawn("receiver"), worker, fds)
        with vram.releases(size):
            shrink(worker, base, handles, fds)
            worker.hipMemAddressFree(base, span)


def receive(receiver: Worker, sender: Worker, fds: dict[int, int]) -> None:
    size = len(fds) * PAGE
    base, handles = receiver.hipMemAddressReserve(size), {}
    for page, fd in fds.items():
        copy = sender.send_descriptor(fd, to=receiver)
        handles[page] = receiver.hipMemImportFromShareableHandleByValue(copy)
        receiver.close(copy)
    map_run(receiver, base, handles)
    receiver.expect_stamps(base, size, 0xA1)
    shrink(receiver, base, handles, {})
    receiver.hipMemAddressFree(base, size)


IMPORT_CRASHES = Crash("hipMemImportFromShareableHandle", "SIGSEGV")
BY_ADDRESS = "PyTorch passes the descriptor by value, and HIP takes it for an address."

case_notes(
    test_expandable_segments,
    known=[
        Bug(
            Error("hipMemAddressReserve", hipErrorOutOfMemory),
            since="6.1",
            fixed_in="6.4.3",
            intermittent=True,  # it depends on the host's RAM
            due_to="VMM-011",
            cause="The thunk takes host memory for the whole reservation, which a host with less RAM "
            "refuses.",
        ),
        Bug(
            Error("hipMemCreate", hipErrorNotSupported),
            since="6.1",
            fixed_in="6.2",
            intermittent=True,  # only a host that grants the reservation gets this far
            due_to="VMM-001",
            cause="hipMemCreate refuses pages that can be shared by descriptor.",
        ),
        Bug(
            IMPORT_CRASHES,
            variant="share a tensor",
            since="6.2",
            fixed_in="6.4.3",
            intermittent=True,  # only a host that grants the reservation gets this far
            due_to="VMM-007",
            cause=BY_ADDRESS,
        ),
        Bug(
            IMPORT_CRASHES,
            variant="share a tensor",
            since="6.4.3",
            fixed_in="7.0",
            due_to="VMM-007",
            cause=BY_ADDRESS,
        ),
        Bug(
            Error("hipMemSetAccess", hipErrorInvalidValue),
            since="7.0",
            fixed_in="7.2",
            due_to="VMM-027",
            cause="hipMemSetAccess refuses the descriptor that gives the host access.",
        ),
        Bug(
            Leak("vram"),
            variant="empty the cache",
            since="7.2",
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
            cause="The receiver closes each descriptor after the import, and ROCr still needs it.",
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
    blocked_by={"VMM-008": Leak("vram")},
)

workload(
    "pytorch-expandable-segments",
    replay=test_expandable_segments,
    software="PyTorch",
    commit="0436bb6cb",
    source="https://github.com/BakeLab/pytorch/blob/0436bb6cb/c10/cuda/CUDACachingAllocator.cpp",
    leaks="each time that `empty_cache()` gives back that much of a segment that is still in use",
    to_leak_less="do not call `empty_cache()`, so that the allocator uses its idle pages again",
    depends_on=[
        "VMM-001",
        "VMM-007",
        "VMM-008",
        "VMM-009",
        "VMM-011",
        "VMM-012",
        "VMM-014",
        "VMM-016",
        "VMM-017",
        "VMM-018",
        "VMM-019",
        "VMM-020",
        "VMM-023",
        "VMM-025",
        "VMM-026",
        "VMM-027",
        "VMM-032",
        "VMM-033",
    ],
    turn_off="set PYTORCH_HIP_ALLOC_CONF=expandable_segments:False, which is the default; PyTorch built for "
    "a ROCm before 7.0 never turns it on",
    depends_on_host="before ROCm 6.4.3, its reservation fails where the host has less RAM than 9/8 of the "
    "GPU's memory (VMM-011), and on a larger host it meets VMM-001 or VMM-007 instead",
    depends_on_host_before="6.4.3",
)
