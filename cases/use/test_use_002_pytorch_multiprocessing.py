"""PyTorch sends GPU tensors to another process, and gets their memory back.

The allocator cuts tensors from blocks that it takes with hipMalloc. For each tensor that it sends, PyTorch
exports the whole block, waits for the stream, and sends the handle with an offset. ROCm builds send no IPC
event. The receiver opens each handle once, and closes it when its last tensor goes. After that, the sender's
`empty_cache()` frees the block.

The calls were read in a fork of PyTorch's main branch.
"""

from hip_regress import NULL, MiB, Ramp, Vram, Worker, Workers, case_notes, reproducer, under_test, workload
from hip_regress._catalogue.replay_bugs import RESEEDING, leaks_of_ipc
from hip_regress._catalogue.entry import real_twin
from hip_regress._session.real import Running

TENSOR = 2 * MiB


@reproducer("USE-002")
def test_send_tensors(producer: Worker, consumer: Worker, vram: Vram) -> None:
    size = vram.size(256 * MiB)
    block = producer.hipMalloc(size)
    first, second = 0, size - TENSOR
    with under_test():
        producer.write(block + first, TENSOR, Ramp(1021))
        handle = producer.hipIpcGetMemHandle(block)
        producer.hipStreamSynchronize(NULL)
        mapping = consumer.hipIpcOpenMemHandle(handle)
        consumer.expect_bytes(mapping + first, TENSOR, Ramp(1021))

        producer.write(block + second, TENSOR, 0xA1)
        producer.hipIpcGetMemHandle(block)
        producer.hipStreamSynchronize(NULL)
        consumer.expect_stamps(mapping + second, TENSOR, 0xA1)
        consumer.stamp(mapping + second, TENSOR, 0xB2)
        producer.expect_stamps(block + second, TENSOR, 0xB2)

        with vram.releases(size):
            consumer.hipIpcCloseMemHandle(mapping)
            consumer.hipStreamSynchronize(NULL)
            producer.hipFree(block)


case_notes(test_send_tensors, known=leaks_of_ipc())

workload(
    "pytorch-multiprocessing",
    replay=test_send_tensors,
    software="PyTorch",
    commit="11dbd44a1",
    source="https://github.com/BakeLab/pytorch/blob/11dbd44a1/torch/csrc/StorageSharing.cpp",
    leaks="for each block of that size that held a tensor which was sent, and is then freed",
    to_leak_less="send the same tensors again, and do not call `empty_cache()` in the sender",
    unaffected_by=RESEEDING,
    turn_off="send CPU tensors",
)


@reproducer("USE-102")
def test_real_pytorch(workers: Workers, vram: Vram) -> None:
    """PyTorch itself sends a tensor to another process, and gets its memory back."""
    size = vram.size(256 * MiB)
    pytorch = Running(workers, "PyTorch", "pytorch_memory.py", "share a plain tensor", size)
    pytorch.reach("started")
    with under_test():
        pytorch.reach("used")
        pytorch.require_call("hipIpcOpenMemHandle")
        with vram.releases(size):
            pytorch.reach("freed")
        pytorch.finish()


real_twin(test_real_pytorch, of=test_send_tensors, software="PyTorch")
