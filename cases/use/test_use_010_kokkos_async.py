"""Kokkos allocates its views in stream order, and gives their memory back.

Each view is one hipMallocAsync from the default pool, with a header of 256 bytes in front, and is freed with
hipFreeAsync. Kokkos waits for the whole device after each of them. It never sets the pool's threshold or
trims it, so it counts on that wait to return freed memory.

Kokkos 4.5 to 5.0.0 do this by default. Later versions take hipMalloc from ROCm 7.0 on, unless they are asked.
"""

from hip_regress import Bug, GiB, Leak, MiB, Pointer, Ramp, Stream, Vram, Worker
from hip_regress import case_notes, reproducer, under_test, workload

HEADER = 256
SMALL = MiB


def allocate(worker: Worker, size: int, stream: Stream) -> Pointer:
    view = worker.hipMallocAsync(HEADER + size, stream)
    worker.hipDeviceSynchronize()
    return view


def free(worker: Worker, view: Pointer, stream: Stream) -> None:
    worker.hipFreeAsync(view, stream)
    worker.hipDeviceSynchronize()


@reproducer("USE-010")
def test_views_come_and_go(worker: Worker, vram: Vram) -> None:
    size = vram.size(GiB)
    stream = worker.hipStreamCreate()
    with under_test():
        large = allocate(worker, size, stream)
        small = allocate(worker, SMALL, stream)
        worker.write(small + HEADER, SMALL, Ramp(1021))
        worker.stamp(large + HEADER, size, 0xA1)
        worker.expect_stamps(large + HEADER, size, 0xA1)
        with vram.releases(size):
            free(worker, large, stream)
        worker.expect_bytes(small + HEADER, SMALL, Ramp(1021))
        free(worker, small, stream)


case_notes(
    test_views_come_and_go,
    known=[
        Bug(
            Leak("vram"),
            fixed_in="6.1",
            due_to="POOL-006",
            cause="Waiting for the device does not make the pool release what was freed.",
        ),
        Bug(
            Leak("vram"),
            since="7.1",
            fixed_in="7.13",
            due_to="POOL-011",
            cause="The pool unmaps and releases its chunks and keeps their addresses, which frees nothing.",
        ),
    ],
    workaround="From 7.1, set DEBUG_HIP_MEM_POOL_VMHEAP=0. With it, the replay passed on 7.2.4 on the "
    "virtual GPU.",
)

workload(
    "kokkos-async",
    replay=test_views_come_and_go,
    software="Kokkos",
    commit="28848dfa8",
    source="https://github.com/kokkos/kokkos/blob/28848dfa8/core/src/HIP/Kokkos_HIP_Space.cpp",
    leaks="when a view of that size is freed",
    turn_off="build with -DKokkos_ENABLE_IMPL_HIP_MALLOC_ASYNC=OFF",
)
