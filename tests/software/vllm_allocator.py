"""vLLM's own allocator, without PyTorch: one allocation of SIZE bytes sleeps, wakes and is freed."""

import ctypes
import sys

import ranks
from buffers import Buffer, ramp

SIZE, WEIGHTS = int(sys.argv[1]), 1 << 20


def main(rank):
    import cumem_allocator as vllm

    library, handles = ctypes.CDLL(vllm.__file__), {}
    library.my_malloc.restype = ctypes.c_void_p
    callbacks = (lambda handle: handles.update({handle[2]: handle})), handles.pop  # vLLM only borrows them
    vllm.init_module(*callbacks)
    weights = Buffer(library, library.my_malloc(ctypes.c_ssize_t(SIZE), 0, None))
    weights.write(ramp(WEIGHTS))
    backup = weights.read(WEIGHTS)
    rank.reached("awake")
    vllm.python_unmap_and_release(*handles[weights.address])
    rank.reached("asleep")
    vllm.python_create_and_map(*handles[weights.address])
    weights.write(backup)
    ranks.expect(weights.read(WEIGHTS), ramp(WEIGHTS))
    library.my_free(ctypes.c_void_p(weights.address), ctypes.c_ssize_t(SIZE), 0, None)


ranks.run(main, 1, is_bound=True)
