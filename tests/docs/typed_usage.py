"""Read by a type checker, never run. Strict mode reports an `ignore` on a line that has no such error."""

from collections.abc import Iterator

from typing_extensions import assert_type

from hip_regress import (
    NULL,
    Allocation,
    Event,
    Gate,
    Gpu,
    Kernel,
    MemoryHandle,
    Pointer,
    Pool,
    Program,
    Resources,
    Stream,
    Vram,
    Worker,
    Workers,
    hipMemcpyDeviceToHost,
)


def pointers(worker: Worker) -> None:
    base = assert_type(worker.hipMalloc(8), Pointer)
    assert_type(base + 4, Pointer)
    assert_type(4 + base, Pointer)
    assert_type(base + 8 - 4, Pointer)
    assert_type((base + 4) - base, int)
    assert_type(worker.hipMemGetAddressRange(base), tuple[Pointer, int])
    assert_type(worker.hipMemGetAddressRange(base, base=NULL), int)
    worker.hipMemcpyAsync(worker.host_buffer(8), base, 8, hipMemcpyDeviceToHost, stream=NULL)
    worker.hipFree(NULL)
    worker.hipFree(Pointer(1))


def handles(worker: Worker, is_null: bool) -> None:
    stream = assert_type(worker.hipStreamCreate(), Stream)
    worker.hipStreamSynchronize(NULL if is_null else stream)
    assert_type(worker.hipEventCreateWithFlags(), Event)
    assert_type(worker.hipMemPoolCreate(properties=NULL), Pool)
    assert_type(worker.hipMemCreate(8), Allocation)
    assert_type(worker.hipIpcGetMemHandle(NULL), MemoryHandle)
    assert_type(worker.hold(stream), Gate)
    assert_type(worker.load_kernel("square"), Kernel)


def allocate(gpu: Gpu, size: int) -> Pointer:
    return gpu.hipMalloc(size)


def body(gpu: Gpu, rounds: Iterator[int]) -> None: ...


def fixtures(workers: Workers, vram: Vram, resources: Resources) -> None:
    worker = assert_type(workers.spawn("other"), Worker)
    assert_type(workers.run(["true"]), Program)
    with vram.returns(vram.size()), resources.returns(worker):
        assert_type(worker.call(allocate, size=8), Pointer)
        worker.race(body, rounds=2)


def mistakes(worker: Worker, stream: Stream, event: Event) -> None:
    from hip_regress import nonsense  # type: ignore[attr-defined]  # noqa: F401

    worker.hipMallocc("a")  # type: ignore[attr-defined]
    worker.hipMalloc("a")  # type: ignore[arg-type]
    worker.hipMalloc()  # type: ignore[call-arg]
    worker.hipEventSynchronize(stream)  # type: ignore[arg-type]
    worker.hipFree(8)  # type: ignore[arg-type]
    worker.hipIpcOpenMemHandle(worker.hipIpcGetEventHandle(event))  # type: ignore[arg-type]
    worker.hipIpcOpenMemHandle(NULL)  # type: ignore[arg-type]
    worker.release(stream)  # type: ignore[arg-type]
    worker.call(allocate, "a")  # type: ignore[arg-type]
    worker.race(allocate, rounds=2)  # type: ignore[arg-type]
