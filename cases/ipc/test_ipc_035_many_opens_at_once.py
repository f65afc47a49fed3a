"""Many buffers that threads open at once each show their own bytes.

SGLang moved KV caches through mori, which opened dozens of handles side by side. On MI300Xs some opens
succeeded and gave other memory. A later fix in mori, of offsets that it had ignored, may explain that, so no
bug is on record.
"""

from collections.abc import Callable, Iterator

from hip_regress import Error, Gpu, KiB, MiB, Worker, case_notes, reproducer, under_test, variants
from hip_regress import hipErrorInvalidDevicePointer

BUFFERS, THREADS = 40, 4


@reproducer("IPC-035")
@variants(size={"small": 64 * KiB, "large": 4 * MiB})
def test_each_open_gives_its_own_buffer(producer: Worker, consumer: Worker, size: int) -> None:
    handles = {}
    for byte in range(1, BUFFERS + 1):
        buffer = producer.hipMalloc(size)
        producer.write(buffer, 4 * KiB, byte)
        handles[byte] = producer.hipIpcGetMemHandle(buffer)

    def reader_of(share: range) -> Callable[[Gpu, Iterator[int]], None]:
        def read(gpu: Gpu, rounds: Iterator[int]) -> None:
            for _ in rounds:
                gpu.line_up()
                mappings = [gpu.hipIpcOpenMemHandle(handles[byte]) for byte in share]
                for byte, mapping in zip(share, mappings, strict=True):
                    gpu.expect_bytes(mapping, 4 * KiB, byte)
                    gpu.hipIpcCloseMemHandle(mapping)

        return read

    with under_test():
        consumer.race(
            *[reader_of(range(1 + first, BUFFERS + 1, THREADS)) for first in range(THREADS)], rounds=2
        )


case_notes(
    test_each_open_gives_its_own_buffer,
    reports=["https://github.com/ROCm/mori/pull/267", "https://github.com/ROCm/mori/pull/416"],
    # Small buffers share a block, so on 7.12 each export but the first is a second one of that block.
    blocked_by={"IPC-014": Error("hipIpcOpenMemHandle", hipErrorInvalidDevicePointer)},
)
