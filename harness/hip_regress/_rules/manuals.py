"""The pages that the rules come from: HIP's, or CUDA's where HIP's leaves the matter to it."""

from typing import NamedTuple


class Page(NamedTuple):
    title: str
    url: str


_HIP = "https://rocm.docs.amd.com/projects/HIP/en/latest"

STREAM_ORDER = Page(
    "HIP: stream-ordered memory allocator",
    f"{_HIP}/reference/hip_runtime_api/modules/memory_management/stream_ordered_memory_allocator.html",
)
VIRTUAL_MEMORY = Page("HIP: virtual memory management", f"{_HIP}/doxygen/html/group___virtual.html")
