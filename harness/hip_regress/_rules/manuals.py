"""The pages that the rules come from: HIP's, or CUDA's where HIP's leaves the matter to it."""

from typing import NamedTuple


class Page(NamedTuple):
    title: str
    url: str


_ROCM = "https://rocm.docs.amd.com/projects"
_CUDA = "https://docs.nvidia.com"

MEMORY = Page("HIP: memory management", f"{_ROCM}/HIP/en/docs-7.14.0/doxygen/html/group___memory.html")
DEVICES = Page("HIP: device management", f"{_ROCM}/HIP/en/docs-6.0.0/doxygen/html/group___device.html")
GRAPHS = Page("HIP: graph management", f"{_ROCM}/HIP/en/docs-6.2.1/doxygen/html/group___graph.html")
VIRTUAL_MEMORY = Page("HIP: virtual memory management", f"{_ROCM}/HIP/en/latest/how-to/virtual_memory.html")
STREAM_ORDER = Page(
    "HIP: stream-ordered memory allocator",
    f"{_ROCM}/HIP/en/latest/reference/hip_runtime_api/modules/memory_management/"
    "stream_ordered_memory_allocator.html",
)
START = Page(
    "HIP: hipInit, in hipfort's reference",
    f"{_ROCM}/hipfort/en/docs-10.2.0/doxygen/html/interfacehipfort_1_1hipinit.html",
)
CUDA_STREAM_ORDER = Page(
    "CUDA: stream-ordered memory allocator",
    f"{_CUDA}/cuda/cuda-runtime-api/group__CUDART__MEMORY__POOLS.html",
)
CUDA_VIRTUAL_MEMORY = Page(
    "CUDA: virtual memory management", f"{_CUDA}/cuda/cuda-driver-api/group__CUDA__VA.html"
)
CUDA_GRAPHS = Page(
    "CUDA: cudaGraphInstantiateWithFlags",
    "https://nvidia.github.io/cuda-python/cuda-bindings/latest/module/generated/runtime_v2/"
    "cuda.bindings._v2.runtime.graph_instantiate_with_flags.html",
)
CUDA_CAPTURE = Page("CUDA: capture failures", f"{_CUDA}/dl-cuda-graph/troubleshooting/capture-failures.html")
